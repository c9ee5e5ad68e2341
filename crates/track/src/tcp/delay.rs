//! Round trips, forward delay, and where on the path the capture was taken.
//!
//! The capture point cuts the round trip in two. The downstream part runs from data to its ACK,
//! the upstream part from an ACK to the data that echoes its timestamp. Within each, the far
//! host's TSval separates the forward leg from the ACK's leg. The ACK's leg is replaced by its
//! lowest value, which removes queues on the ACK path and drift between the clocks together.

use std::collections::VecDeque;

use pathlens_capture::Packet;

use super::acks::DELAYED_ACK_NS;
use super::ledger::Row;
use super::leg::{Calibrated, Leg};
use super::stream::Handshake;
use crate::clock::{DELAY_SWING_NS, is_after};
use crate::flow::is_initial_ttl;
use crate::{DelaySource, Flow, MICROSECOND, MILLISECOND, SECOND, Segment, Vantage};

/// The capture is at one end if the rest of the path takes this many times longer.
const END_RATIO: i64 = 9;
/// With only the downstream round trip known, one shorter than this is a host's own turnaround.
const TURNAROUND_NS: i64 = MILLISECOND;
/// A longer round trip is a step of the capture's clock. Timers are multiples of it, and must fit.
pub const MAX_RTT_NS: i64 = 3600 * SECOND;
/// No ACK comes sooner than this share of the shortest round trip seen.
const SOONEST_ACK_SHARE: f64 = 0.9;
/// ACKs remembered until they are echoed: 4 s of a millisecond clock.
const MAX_UNECHOED_ACKS: usize = 4096;
/// If fewer than one sample in this many met a queue on the ACK path, TSval's step hardly matters.
const CLEAN_ACK_PATH_SAMPLES: u64 = 20;
/// A mean wait of this many ticks on the ACK path is a queue, and no error of the clocks.
const BUSY_ACK_PATH_TICKS: f64 = 4.0;

/// What an ACK tells the sender.
#[derive(Clone, Copy, Debug)]
pub struct AckView {
    pub delivered_bytes: Option<i64>,
    pub window_end: Option<i64>,
}

#[derive(Clone, Copy, Debug)]
struct PassedAck {
    tsval: u32,
    time_ns: i64,
    view: Option<AckView>,
}

#[derive(Debug, Default)]
pub struct DelayMeter {
    data_ttl: u8,
    ack_ttl: Option<u8>,
    downstream_min_ns: Option<i64>,
    upstream_min_ns: Option<i64>,
    /// The latest downstream round trip that did not wait for the delayed-ACK timer.
    downstream_ns: Option<i64>,
    upstream_ns: Option<i64>,
    /// No leg's delay has varied by more.
    longest_rtt_ns: i64,
    unechoed: VecDeque<PassedAck>,
    echoed: Option<PassedAck>,
    senders_clock: Leg,
    receivers_clock: Leg,
    samples: u64,
    samples_with_ack_queueing: u64,
    ack_queueing_ticks: f64,
}

impl DelayMeter {
    pub fn new(data_ttl: u8) -> Self {
        Self { data_ttl, ..Self::default() }
    }

    #[inline]
    pub fn on_ack(
        &mut self,
        packet: &Packet,
        timestamps: Option<(u32, u32)>,
        view: Option<AckView>,
    ) {
        self.ack_ttl = Some(packet.ttl);
        let Some((tsval, _)) = timestamps else { return };
        self.receivers_clock.ticker.read(packet.time_ns, tsval);
        let latest = self.unechoed.back().or(self.echoed.as_ref());
        if latest.is_none_or(|latest| is_after(tsval, latest.tsval))
            && self.unechoed.len() < MAX_UNECHOED_ACKS
        {
            self.unechoed.push_back(PassedAck { tsval, time_ns: packet.time_ns, view });
        }
    }

    /// Returns the age in microseconds of the ACK that this data is the first to echo.
    #[inline]
    pub fn on_data(&mut self, time_ns: i64, timestamps: Option<(u32, u32)>) -> Option<u32> {
        let (tsval, tsecr) = timestamps?;
        self.senders_clock.ticker.read(time_ns, tsval);
        let mut age_ns = None;
        while let Some(ack) = self.unechoed.pop_front_if(|ack| !is_after(ack.tsval, tsecr)) {
            age_ns =
                (ack.tsval == tsecr && ack.time_ns <= time_ns).then_some(time_ns - ack.time_ns);
            self.echoed = Some(ack);
        }
        self.upstream_ns = Some(age_ns?);
        self.upstream_min_ns = lowest(self.upstream_min_ns, age_ns);
        u32::try_from(age_ns? / MICROSECOND).ok()
    }

    /// Takes a downstream round trip. Returns whether it can be trusted to hold no ACK delay.
    #[inline]
    pub fn on_sample(&mut self, rtt_ns: i64, answered_at_once: bool) -> bool {
        self.downstream_min_ns = lowest(self.downstream_min_ns, Some(rtt_ns));
        let trusted = answered_at_once
            || self.downstream_ns.is_none_or(|last_ns| rtt_ns < last_ns + DELAYED_ACK_NS);
        if trusted {
            self.downstream_ns = Some(rtt_ns);
            self.longest_rtt_ns = self.longest_rtt_ns.max(rtt_ns);
        }
        trusted
    }

    /// Whether an ACK this soon after a transmission must have been caused by another.
    pub fn is_too_soon(&self, elapsed_ns: i64, handshake: &Handshake) -> bool {
        self.downstream_rtt_ns(handshake)
            .is_some_and(|least_ns| (elapsed_ns as f64) < SOONEST_ACK_SHARE * least_ns as f64)
    }

    #[inline]
    pub fn downstream_rtt_ns(&self, handshake: &Handshake) -> Option<i64> {
        lowest(self.downstream_min_ns, handshake.downstream_rtt_ns)
    }

    #[inline]
    fn upstream_rtt_ns(&self, handshake: &Handshake) -> Option<i64> {
        lowest(self.upstream_min_ns, handshake.upstream_rtt_ns)
    }

    pub fn base_rtt_ns(&self, handshake: &Handshake) -> Option<i64> {
        let downstream_ns = self.downstream_rtt_ns(handshake)?;
        let at_sender = || (downstream_ns >= TURNAROUND_NS).then_some(0);
        let upstream_ns = self.upstream_rtt_ns(handshake).or_else(at_sender)?;
        Some((downstream_ns + upstream_ns).min(MAX_RTT_NS))
    }

    pub fn recent_rtt_ns(&self, handshake: &Handshake) -> Option<i64> {
        let latest_ns = self.downstream_ns? + self.upstream_ns.unwrap_or(0);
        self.base_rtt_ns(handshake).max(Some(latest_ns.min(MAX_RTT_NS)))
    }

    #[inline]
    pub fn vantage(&self, handshake: &Handshake) -> Option<Vantage> {
        let by_ttl = || match (is_initial_ttl(self.data_ttl), self.ack_ttl.map(is_initial_ttl)) {
            (true, None | Some(false)) => Some(Vantage::Sender),
            (false, Some(true)) => Some(Vantage::Receiver),
            _ => None,
        };
        match (self.downstream_rtt_ns(handshake), self.upstream_rtt_ns(handshake)) {
            (Some(down), Some(up)) if down >= END_RATIO.saturating_mul(up) => Some(Vantage::Sender),
            (Some(down), Some(up)) if up >= END_RATIO.saturating_mul(down) => {
                Some(Vantage::Receiver)
            }
            (Some(down), Some(up)) if down + up < TURNAROUND_NS => {
                by_ttl().or(Some(if down >= up { Vantage::Sender } else { Vantage::Receiver }))
            }
            (Some(_), Some(_)) => Some(Vantage::Middle),
            (Some(down), None) if down >= TURNAROUND_NS => by_ttl().or(Some(Vantage::Sender)),
            _ => by_ttl(),
        }
    }

    /// What the sender knew when it sent the latest data: away from it, the ACK that it echoes.
    #[inline]
    pub fn senders_view(&self, handshake: &Handshake, latest: Option<AckView>) -> Option<AckView> {
        match self.vantage(handshake) {
            Some(Vantage::Sender) => latest,
            // Without timestamps, the latest ACK still shows a window that has closed.
            _ if self.echoed.is_none() && self.unechoed.is_empty() => {
                latest.map(|view| AckView { delivered_bytes: None, ..view })
            }
            _ => self.echoed?.view,
        }
    }

    pub fn shrink(&mut self) {
        self.unechoed.shrink_to_fit();
    }

    /// Calibrates the clocks on all the rows at hand, and records what the delays rest on.
    pub fn read<'a>(
        &mut self,
        rows: impl Iterator<Item = &'a Row> + Clone,
        flow: &mut Flow,
        handshake: &Handshake,
    ) -> DelayReader {
        self.longest_rtt_ns = self.longest_rtt_ns.max(self.recent_rtt_ns(handshake).unwrap_or(0));
        let swing_ns = DELAY_SWING_NS.max(self.longest_rtt_ns);
        let uses_downstream = flow.acks_seen && flow.vantage != Some(Vantage::Receiver);
        let uses_upstream = flow.vantage != Some(Vantage::Sender);
        let acks = rows
            .clone()
            .filter_map(|row| Some((row.segment.time_ns + row.segment.rtt_ns?, row.ack_tsval?)));
        let echoes = rows
            .clone()
            .filter_map(|row| Some((row.segment.time_ns - echo_age_ns(row)?, row.segment.tsval?)));
        let downstream = if uses_downstream {
            self.receivers_clock.calibrate(acks.clone(), 1, swing_ns)
        } else {
            None
        };
        let upstream = match (uses_upstream, flow.acks_seen) {
            (false, _) => None,
            (true, true) => self.senders_clock.calibrate(echoes, -1, swing_ns),
            // With no ACKs to measure drift on, the data's own floor serves, upside down.
            (true, false) => {
                let arrivals =
                    rows.filter_map(|row| Some((row.segment.time_ns, row.segment.tsval?)));
                self.senders_clock.calibrate(arrivals, 1, swing_ns).map(Calibrated::negated)
            }
        };
        if let Some(leg) = &downstream {
            for (time_ns, tsval) in acks {
                let queueing_ns = leg.ack_queueing_ns(tsval, time_ns);
                self.samples += 1;
                self.samples_with_ack_queueing += u64::from(queueing_ns > 0);
                self.ack_queueing_ticks += queueing_ns as f64 / leg.scale.tick_ns;
            }
        }
        let is_coarse = self.samples_with_ack_queueing * CLEAN_ACK_PATH_SAMPLES > self.samples;
        let acks_queue = self.ack_queueing_ticks > BUSY_ACK_PATH_TICKS * self.samples as f64;
        (flow.delay_source, flow.delay_resolution_ns) = match (upstream, downstream) {
            (Some(leg), _) => (Some(DelaySource::Timestamps), Some(leg.scale.tick_ns as i64)),
            (_, Some(leg)) if is_coarse => {
                (Some(DelaySource::Timestamps), Some(leg.scale.tick_ns as i64))
            }
            (_, Some(_)) => (Some(DelaySource::Timestamps), Some(MICROSECOND)),
            _ if uses_downstream => (Some(DelaySource::Rtt), Some(MICROSECOND)),
            _ => (None, None),
        };
        DelayReader {
            fallen_ns: downstream.iter().chain(&upstream).map(|leg| leg.fallen_ns).sum(),
            uses_downstream,
            downstream,
            upstream,
            // A tick's error must not pass for an emptier queue. But if the ACKs often queue, both
            // paths may never have been empty at once, and the lowest round trip is no bound.
            least_forward_ns: self
                .downstream_rtt_ns(handshake)
                .filter(|_| !acks_queue)
                .unwrap_or(0),
            upstream_min_ns: if uses_upstream {
                self.upstream_rtt_ns(handshake).unwrap_or(0)
            } else {
                0
            },
        }
    }
}

/// Turns a row's raw readings into its round trip and forward delay.
pub struct DelayReader {
    uses_downstream: bool,
    downstream: Option<Calibrated>,
    upstream: Option<Calibrated>,
    least_forward_ns: i64,
    upstream_min_ns: i64,
    fallen_ns: i64,
}

impl DelayReader {
    #[inline]
    pub fn segment(&self, row: &Row) -> Segment {
        let Segment { time_ns, tsval, rtt_ns, .. } = row.segment;
        let upstream_ns = self
            .upstream
            .zip(tsval)
            .map(|(leg, tsval)| leg.since(tsval, time_ns) + leg.floor.at(time_ns));
        let (rtt_ns, forward_delay_ns) = if self.uses_downstream {
            let upstream_ns = upstream_ns.unwrap_or(0).max(self.upstream_min_ns);
            let forward_ns = rtt_ns.filter(|_| !row.ack_may_be_delayed).map(|rtt_ns| {
                let ack = self.downstream.zip(row.ack_tsval);
                let ack_queueing_ns =
                    ack.map_or(0, |(leg, tsval)| leg.ack_queueing_ns(tsval, time_ns + rtt_ns));
                (rtt_ns - ack_queueing_ns).max(self.least_forward_ns)
            });
            (rtt_ns.map(|ns| ns + upstream_ns), forward_ns.map(|ns| ns + upstream_ns))
        } else {
            // An echo that took twice the path's delay waited for the application to write.
            let is_prompt =
                |age_ns: &i64| *age_ns <= 2 * upstream_ns.unwrap_or(0).max(self.upstream_min_ns);
            (echo_age_ns(row).filter(is_prompt), upstream_ns)
        };
        let forward_delay_ns = forward_delay_ns.map(|ns| ns + self.fallen_ns);
        Segment { rtt_ns, forward_delay_ns, ..row.segment }
    }
}

#[inline]
fn echo_age_ns(row: &Row) -> Option<i64> {
    row.echo_age_us.map(|age_us| i64::from(age_us) * MICROSECOND)
}

#[inline]
fn lowest(a: Option<i64>, b: Option<i64>) -> Option<i64> {
    match (a, b) {
        (Some(a), Some(b)) => Some(a.min(b)),
        _ => a.or(b),
    }
}
