//! Round trips, forward delay, and where on the path the capture was taken.
//!
//! The capture point cuts the round trip in two. The downstream part runs from data to its ACK,
//! the upstream part from an ACK to the data that echoes its timestamp. Within each, the far
//! host's TSval separates the forward leg from the ACK's leg. The ACK's leg is replaced by its
//! lowest value, which removes queues on the ACK path and drift between the clocks together.

mod hull;
mod leg;
mod rate;
mod recent_acks;
mod window_bound;

use std::collections::VecDeque;

use pathlens_capture::{Packet, Tcp};

use super::handshake::Handshake;
use super::scoreboard::Row;
use crate::clock::{DELAY_SWING_NS, is_after};
use crate::flow::{TURNAROUND_NS, is_initial_ttl};
use crate::least::Least;
use crate::{DelaySource, Flow, MICROSECOND, MILLISECOND, SECOND, Segment, Vantage};
use leg::{Calibrated, Leg, Sample};
use recent_acks::RecentAcks;
use window_bound::WindowBound;

/// Half of Linux's shortest delayed-ACK timeout. A segment with a successor this close behind it
/// did not wait for the timer.
pub const DELAYED_ACK_NS: i64 = 20 * MILLISECOND;
/// A longer round trip is a step of the capture's clock. Timers are multiples of it, and must fit.
pub const MAX_RTT_NS: i64 = 3600 * SECOND;
/// No ACK comes sooner than this share of the shortest round trip seen.
const SOONEST_ACK_SHARE: f64 = 0.9;
/// ACKs remembered until they are echoed: 4 s of a millisecond clock.
const MAX_UNECHOED_ACKS: usize = 4096;
/// If fewer than one sample in this many met a queue on the ACK path, TSval's step hardly matters.
const CLEAN_ACK_PATH_SAMPLES: u64 = 20;
/// A mean wait of this many steps on the ACK path is a queue, and no error of the clocks.
const BUSY_ACK_PATH_STEPS: f64 = 4.0;

/// A coarser clock's steps would pass for a queue, so it only caps the round trip.
const FINE_STEP_NS: i64 = 2 * MILLISECOND;

/// What the receiver may have held an ACK for.
#[derive(Clone, Copy, Debug)]
pub enum Promptness {
    AtOnce,
    MayAwaitTimer,
    /// It rode on data, which its application may have taken any time to write.
    MayAwaitAnswer,
}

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
    /// That of the last ACK with this TSval, any of which the sender may have seen.
    view: Option<AckView>,
    had_data: bool,
}

#[derive(Debug, Default)]
pub struct DelayMeter {
    data_ttl: u8,
    ack_ttl: Option<u8>,
    least_downstream: Least,
    least_upstream: Least,
    /// The latest downstream round trip that did not wait for the delayed-ACK timer.
    downstream_ns: Option<i64>,
    upstream_ns: Option<i64>,
    /// No leg's delay has varied by more.
    longest_rtt_ns: i64,
    /// What the sender knew before the stream began.
    first_view: Option<AckView>,
    unechoed: VecDeque<PassedAck>,
    echoed: Option<PassedAck>,
    first_tsecr: Option<u32>,
    latest_tsecr: Option<u32>,
    window_bound: WindowBound,
    unstamped: RecentAcks,
    senders_clock: Leg,
    receivers_clock: Leg,
    samples: u64,
    samples_with_ack_queueing: u64,
    ack_queueing_ns: f64,
}

impl DelayMeter {
    pub fn new(data_ttl: u8, first_view: Option<AckView>) -> Self {
        Self { data_ttl, first_view, ..Self::default() }
    }

    #[inline]
    pub fn on_ack(
        &mut self,
        packet: &Packet,
        timestamps: Option<(u32, u32)>,
        view: Option<AckView>,
    ) {
        self.ack_ttl = Some(packet.ttl);
        let Some((tsval, _)) = timestamps else {
            self.window_bound.on_ack(packet.time_ns, view.and_then(|it| it.window_end));
            return self.unstamped.add(packet.time_ns, view);
        };
        self.receivers_clock.ticker.read(packet.time_ns, tsval);
        let has_room = self.unechoed.len() < MAX_UNECHOED_ACKS;
        match self.unechoed.back_mut().or(self.echoed.as_mut()) {
            Some(latest) if latest.tsval == tsval => latest.view = view,
            Some(latest) if !is_after(tsval, latest.tsval) || !has_room => {}
            _ => {
                let (time_ns, had_data) = (packet.time_ns, packet.payload_bytes > 0);
                self.unechoed.push_back(PassedAck { tsval, time_ns, view, had_data });
            }
        }
    }

    /// Returns the age in microseconds of the ACK that this data echoes, and whether it is the
    /// first to do so.
    #[inline]
    pub fn on_data(
        &mut self,
        time_ns: i64,
        end: i64,
        tcp: &Tcp,
        handshake: &Handshake,
    ) -> Option<(u32, bool)> {
        let Some((tsval, tsecr)) = tcp.timestamps else {
            self.window_bound.on_data(time_ns, end);
            return None;
        };
        self.senders_clock.ticker.read(time_ns, tsval);
        (self.first_tsecr, self.latest_tsecr) = (self.first_tsecr.or(Some(tsecr)), Some(tsecr));
        let mut is_first = false;
        while let Some(ack) = self.unechoed.pop_front_if(|ack| !is_after(ack.tsval, tsecr)) {
            (self.echoed, is_first) = (Some(ack), true);
        }
        let ack = self.echoed.filter(|ack| ack.tsval == tsecr && ack.time_ns <= time_ns)?;
        let age_ns = time_ns - ack.time_ns;
        if ack.had_data && is_own_delay(age_ns, TURNAROUND_NS, self.data_ttl, handshake) {
            return None;
        }
        if is_first {
            self.upstream_ns = Some(age_ns);
            self.least_upstream.add(age_ns);
        }
        Some((u32::try_from(age_ns / MICROSECOND).ok()?, is_first))
    }

    /// Whether the time that an ACK took is only that for which the receiver held it.
    #[inline]
    pub fn is_receivers_delay(
        &self,
        rtt_ns: i64,
        prompt: Promptness,
        handshake: &Handshake,
    ) -> bool {
        let least_ns = match prompt {
            Promptness::AtOnce => return false,
            Promptness::MayAwaitTimer => DELAYED_ACK_NS,
            Promptness::MayAwaitAnswer => TURNAROUND_NS,
        };
        self.downstream_ns.is_none()
            && self.ack_ttl.is_some_and(|ttl| is_own_delay(rtt_ns, least_ns, ttl, handshake))
    }

    /// Takes a downstream round trip. Returns whether it can be trusted to hold no ACK delay.
    #[inline]
    pub fn on_sample(&mut self, rtt_ns: i64, prompt: Promptness, handshake: &Handshake) -> bool {
        self.least_downstream.add(rtt_ns);
        let last_ns = self.downstream_ns.or(handshake.downstream_rtt.ns());
        let trusted = match prompt {
            Promptness::AtOnce => true,
            Promptness::MayAwaitTimer => last_ns.is_none_or(|ns| rtt_ns < ns + DELAYED_ACK_NS),
            Promptness::MayAwaitAnswer => last_ns.is_none_or(|ns| rtt_ns < ns + TURNAROUND_NS),
        };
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
        self.least_downstream.min(handshake.downstream_rtt).ns()
    }

    #[inline]
    pub fn upstream_rtt_ns(&self, handshake: &Handshake) -> Option<i64> {
        let measured = self.least_upstream.min(handshake.upstream_rtt);
        measured.ns().and(measured.min(self.window_bound.rtt).ns())
    }

    /// A host that was slow to finish the handshake makes its round trip too long for the window.
    pub fn refutes(&self, handshake: &Handshake) -> bool {
        let bound = self.window_bound.rtt.ns().zip(self.downstream_rtt_ns(handshake));
        bound.zip(handshake.rtt_ns()).is_some_and(|((up, down), whole)| whole > 2 * (up + down))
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
        let by_ttl = || Vantage::by_ttl(self.data_ttl, self.ack_ttl);
        Vantage::by_legs(self.downstream_rtt_ns(handshake), self.upstream_rtt_ns(handshake), by_ttl)
    }

    /// What the sender knew when it sent the latest data: away from it, the ACK that it echoes,
    /// or without timestamps the last that could have reached it.
    #[inline]
    pub fn senders_view(
        &mut self,
        now_ns: i64,
        handshake: &Handshake,
        latest: Option<AckView>,
    ) -> Option<AckView> {
        match self.vantage(handshake) {
            Some(Vantage::Sender) => latest,
            _ if self.echoed.is_none() && self.unechoed.is_empty() => {
                match self.upstream_rtt_ns(handshake) {
                    Some(rtt_ns) => self.unstamped.view_at(now_ns - rtt_ns).or(self.first_view),
                    // The latest ACK still shows a window that has closed.
                    None => latest.map(|view| AckView { delivered_bytes: None, ..view }),
                }
            }
            _ if self.echoed.is_some() => self.echoed?.view,
            _ if self.first_tsecr == self.latest_tsecr => self.first_view,
            // Its TSecr moves, and yet echoes no ACK that was seen.
            _ => latest,
        }
    }

    pub fn shrink(&mut self) {
        self.unechoed.shrink_to_fit();
        self.unstamped.shrink();
    }

    /// Calibrates the clocks on all the rows at hand, and records what the delays rest on.
    pub fn read(&mut self, rows: &[Row], flow: &mut Flow, handshake: &Handshake) -> DelayReader {
        self.longest_rtt_ns = self.longest_rtt_ns.max(self.recent_rtt_ns(handshake).unwrap_or(0));
        let swing_ns = self.longest_rtt_ns.clamp(DELAY_SWING_NS, MAX_RTT_NS);
        let uses_downstream = flow.acks_seen && flow.vantage != Some(Vantage::Receiver);
        let uses_upstream = flow.vantage != Some(Vantage::Sender);
        let acks = rows.iter().filter_map(|Row { segment, ack_tsval, .. }| {
            let rtt_ns = segment.rtt_ns?;
            Some(Sample { time_ns: segment.time_ns + rtt_ns, tsval: (*ack_tsval)?, rtt_ns })
        });
        let echoes = rows.iter().filter(|row| row.is_first_echo).filter_map(|row| {
            let (rtt_ns, tsval) = (echo_age_ns(row)?, row.segment.tsval?);
            Some(Sample { time_ns: row.segment.time_ns - rtt_ns, tsval, rtt_ns })
        });
        let arrivals = rows.iter().filter_map(|Row { segment, .. }| {
            Some(Sample { time_ns: segment.time_ns, tsval: segment.tsval?, rtt_ns: MAX_RTT_NS })
        });
        let acks = if uses_downstream { gather(acks) } else { Vec::new() };
        let downstream = uses_downstream
            .then(|| self.receivers_clock.calibrate(&acks, 1, &[], swing_ns))
            .flatten();
        let upstream = match (uses_upstream, flow.acks_seen) {
            (false, _) => None,
            (true, true) => {
                self.senders_clock.calibrate(&gather(echoes), -1, &gather(arrivals), swing_ns)
            }
            // With no ACKs to measure drift on, the data's own floor serves, upside down.
            (true, false) => {
                let leg = self.senders_clock.calibrate(&gather(arrivals), 1, &[], swing_ns);
                leg.map(Calibrated::negated)
            }
        };
        if let Some(leg) = &downstream {
            for Sample { time_ns, tsval, .. } in acks {
                let queueing_ns = leg.ack_queueing_ns(tsval, time_ns);
                self.samples += 1;
                self.samples_with_ack_queueing += u64::from(queueing_ns > 0);
                self.ack_queueing_ns += queueing_ns as f64;
            }
        }
        let is_coarse = self.samples_with_ack_queueing * CLEAN_ACK_PATH_SAMPLES > self.samples;
        let busy_ns = downstream.map_or(0.0, |leg| BUSY_ACK_PATH_STEPS * leg.step_ns as f64);
        let acks_queue = self.ack_queueing_ns > busy_ns * self.samples as f64;
        (flow.delay_source, flow.delay_resolution_ns) = match (upstream, downstream) {
            (Some(leg), _) => (Some(DelaySource::Timestamps), Some(leg.step_ns)),
            (_, Some(leg)) if is_coarse => (Some(DelaySource::Timestamps), Some(leg.step_ns)),
            (_, Some(_)) => (Some(DelaySource::Timestamps), Some(MICROSECOND)),
            _ if flow.delay_source.is_some() => (flow.delay_source, flow.delay_resolution_ns),
            _ if uses_downstream => (Some(DelaySource::Rtt), Some(MICROSECOND)),
            _ => (None, None),
        };
        flow.timestamps_bad = self.senders_clock.has_jumped || self.receivers_clock.has_jumped;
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

/// Without a handshake to time the path by, a host that is no router away is taken to be near. A
/// reply that it may have held, and that took `least_ns` or more, then says nothing of the path.
#[inline]
fn is_own_delay(elapsed_ns: i64, least_ns: i64, ttl: u8, handshake: &Handshake) -> bool {
    !handshake.seen && is_initial_ttl(ttl) && elapsed_ns >= least_ns
}

/// Calibration passes over its samples several times, and they are a tenth the size of their rows.
fn gather(samples: impl Iterator<Item = Sample>) -> Vec<Sample> {
    let mut gathered = Vec::with_capacity(samples.size_hint().1.unwrap_or(0));
    samples.for_each(|sample| gathered.push(sample));
    gathered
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
    /// The whole round trip, and the forward delay.
    #[inline(always)]
    pub fn delays_ns(&self, row: &Row) -> (Option<i64>, Option<i64>) {
        let Segment { time_ns, tsval, rtt_ns, .. } = row.segment;
        let upstream_ns = self.upstream.zip(tsval).and_then(|(leg, tsval)| {
            let by_clock_ns = leg.since(tsval, time_ns) + leg.floor.at(time_ns);
            if leg.step_ns <= FINE_STEP_NS || leg.is_one_way {
                // No segment waited for longer than it has been since the ACK that it echoes.
                return Some(
                    echo_age_ns(row).map_or(by_clock_ns, |age_ns| age_ns.min(by_clock_ns)),
                );
            }
            let age_ns = echo_age_ns(row).filter(|_| row.is_first_echo)?;
            Some(age_ns.min(by_clock_ns + leg.step_ns))
        });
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
            (echo_age_ns(row).filter(|age_ns| row.is_first_echo && is_prompt(age_ns)), upstream_ns)
        };
        (rtt_ns, forward_delay_ns.map(|ns| ns + self.fallen_ns))
    }
}

#[inline]
fn echo_age_ns(row: &Row) -> Option<i64> {
    row.echo_age_us.map(|age_us| i64::from(age_us) * MICROSECOND)
}
