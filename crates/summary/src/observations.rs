//! What is kept of a flow's rows until it is judged. Nothing here depends on where a run of rows
//! ends, or on what the tracker has learnt of the flow by then.

use std::hint::select_unpredictable;

use pathlens_episodes::LossEvents;
use pathlens_track::{Flow, MICROSECOND, MILLISECOND, Marks, Segment, Trigger, Vantage};

use crate::jitter::Bursts;
use crate::round::{Round, SenderState};
use crate::thinned::{Absorb, Thinned};
use crate::trains::Trains;

/// Stands in for an unknown round trip: a typical wide-area one.
pub const DEFAULT_RTT_NS: i64 = 100 * MILLISECOND;
/// Within a host or a rack, shorter rounds would hold a single segment.
const SHORTEST_ROUND_NS: i64 = 100 * MICROSECOND;
/// IPv4 and TCP headers with timestamps, which a policer counts.
pub const HEADER_BYTES: u64 = 52;
/// A pause ends a burst if it takes this part of a round trip. So do eight full segments.
const BURST_DIVISOR: i64 = 32;
const STRAIGHT_BYTES: u64 = 12_000;
/// A host hands the segments of one burst to its interface within this.
const SAME_INSTANT_NS: i64 = 100 * MICROSECOND;
/// One sample this far above both its neighbours holds most of that delay.
const SPIKE_NS: i64 = 30 * MILLISECOND;
/// A queue stands if it does not drain for this long: CoDel's interval (RFC 8289).
const STANDING_NS: i64 = 100 * MILLISECOND;

/// A lost segment.
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    pub time_ns: i64,
    /// Its row's own time and offset, which tell it from the others.
    pub row: (i64, i64),
    /// The IP bytes that got through before it, and when the last of them did.
    pub passed_bytes: u64,
    pub passed_ns: i64,
    /// The forward delays sampled just before and just after it.
    pub before_ns: Option<i64>,
    pub after_ns: Option<i64>,
    /// The mean forward delay of the round before.
    pub recent_ns: Option<i64>,
    /// The least forward delay of late.
    pub standing_ns: Option<i64>,
    /// For one loss of each loss event: how long after the first its fast retransmission passed.
    pub repair_ns: Option<i64>,
    /// The number of its loss event.
    pub event: u32,
}

impl Loss {
    pub fn delay_ns(&self) -> Option<i64> {
        self.before_ns.max(self.after_ns)
    }

    pub fn moment(&self) -> Option<Moment> {
        let delay_ns = self.delay_ns()?;
        Some(Moment {
            time_ns: self.time_ns,
            passed_bytes: self.passed_bytes,
            delay_ns,
            recent_ns: self.recent_ns.unwrap_or(delay_ns),
            standing_ns: self.standing_ns.unwrap_or(delay_ns),
        })
    }
}

impl Absorb for Loss {
    fn absorb(&mut self, _: &Self) {}
}

/// The forward delays around any segment, measured as for a [`Loss`].
#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub time_ns: i64,
    pub passed_bytes: u64,
    /// The higher of two successive samples.
    pub delay_ns: i64,
    pub recent_ns: i64,
    pub standing_ns: i64,
}

/// The least delay of the latest `STANDING_NS`, or of half as long.
#[derive(Clone, Copy, Debug, Default)]
struct Standing {
    until_ns: i64,
    /// Of the half that is under way, and of the one before.
    least_ns: [Option<i64>; 2],
}

impl Standing {
    #[inline]
    fn add(&mut self, time_ns: i64, delay_ns: i64) {
        if time_ns >= self.until_ns {
            self.until_ns = time_ns + STANDING_NS / 2;
            self.least_ns = [None, self.least_ns[0]];
        }
        self.least_ns[0] = Some(self.least_ns[0].map_or(delay_ns, |ns| ns.min(delay_ns)));
    }

    #[inline]
    fn delay_ns(&self) -> Option<i64> {
        let [latest_ns, earlier_ns] = self.least_ns;
        latest_ns.map(|ns| ns.min(earlier_ns.unwrap_or(ns)))
    }
}

impl Absorb for Moment {
    #[inline]
    fn absorb(&mut self, _: &Self) {}
}

/// The longest pause among a few segments. The curve of bytes over time bends most there.
#[derive(Clone, Copy, Debug)]
pub struct Pause {
    pub end_ns: i64,
    pub length_ns: i64,
    pub passed_bytes: u64,
}

impl Absorb for Pause {
    #[inline]
    fn absorb(&mut self, later: &Self) {
        let is_longer = later.length_ns > self.length_ns;
        self.end_ns = select_unpredictable(is_longer, later.end_ns, self.end_ns);
        self.passed_bytes = select_unpredictable(is_longer, later.passed_bytes, self.passed_bytes);
        self.length_ns = self.length_ns.max(later.length_ns);
    }
}

#[derive(Clone, Debug)]
pub struct Observations {
    pub losses: Thinned<Loss, 32_768>,
    pub exposures: Thinned<Moment, 512>,
    pub pauses: Thinned<Pause, 8192>,
    pub rounds: Thinned<Round, 2048>,
    pub trains: Trains,
    pub bursts: Bursts,
    pub passed_bytes: u64,
    /// When the latest segment got through, and when the latest was sent.
    pub passed_ns: i64,
    latest_ns: i64,
    /// When the data so far had left the queues that lie beyond the capture point.
    drained_ns: i64,
    /// `passed_bytes` at the latest pause.
    bent_bytes: u64,
    is_at_sender: bool,
    round: Round,
    rtt_ns: i64,
    /// The latest two samples, newest first, and the lowest.
    delays_ns: [Option<i64>; 2],
    least_delay_ns: i64,
    recent_ns: Option<i64>,
    standing: Standing,
    events: LossEvents,
    /// The offset and the time of the latest loss event's first loss, until it is resent.
    unrepaired: Option<(i64, i64)>,
    sender: SenderState,
}

impl Observations {
    pub fn new(flow: &Flow, start_ns: i64) -> Self {
        Self {
            losses: Thinned::with_stride(1),
            exposures: Thinned::with_stride(1),
            pauses: Thinned::with_stride(1),
            rounds: Thinned::with_stride(1),
            trains: Trains::new(),
            bursts: Bursts::default(),
            passed_bytes: 0,
            passed_ns: start_ns,
            latest_ns: start_ns,
            drained_ns: start_ns,
            bent_bytes: 0,
            is_at_sender: matches!(flow.vantage, Some(Vantage::Sender | Vantage::Both)),
            round: Round::starting(start_ns),
            rtt_ns: flow.handshake_rtt_ns.unwrap_or(DEFAULT_RTT_NS).max(SHORTEST_ROUND_NS),
            delays_ns: [None; 2],
            least_delay_ns: i64::MAX,
            recent_ns: None,
            standing: Standing::default(),
            events: LossEvents::default(),
            unrepaired: None,
            sender: SenderState::new(flow.protocol),
        }
    }

    #[inline]
    pub fn add(&mut self, row: &Segment) {
        // An inferred row can carry a slightly earlier time than the one before it.
        let pause_ns = (row.time_ns - self.latest_ns).max(0);
        self.latest_ns += pause_ns;
        if pause_ns > 0 && matches!(row.trigger, Trigger::Turn | Trigger::Nagle) {
            self.end_message(pause_ns);
        } else {
            self.sender.explain(pause_ns, row, self.rtt_ns, &mut self.round);
            if self.latest_ns - self.round.start_ns >= self.rtt_ns && row.length_bytes > 0 {
                self.end_round();
            }
        }
        if pause_ns > SAME_INSTANT_NS {
            self.bursts.end();
        }
        self.sample(row);
        if row.is(Marks::LOST) {
            self.lose(row);
        } else {
            self.pass(row);
        }
        self.round.peak_flight_bytes =
            self.round.peak_flight_bytes.max(row.in_flight_bytes.unwrap_or(0));
        self.round.marks |= row.marks;
        self.sender.note(row);
    }

    /// `end_ns` may lie a round trip after the last row.
    pub fn finish(&mut self, end_ns: i64) {
        self.latest_ns = self.latest_ns.max(end_ns);
        self.end_message(0);
    }

    fn end_message(&mut self, pause_ns: i64) {
        self.round.between_turns_ns = (self.latest_ns - self.drained_ns).clamp(0, pause_ns);
        self.round.ends_message = true;
        self.end_round();
    }

    fn end_round(&mut self) {
        self.round.length_ns = self.latest_ns - self.round.start_ns;
        self.rounds.add(self.round);
        self.recent_ns = self.round.mean_delay_ns().map(|ns| ns as i64);
        self.round = Round::starting(self.latest_ns);
    }

    #[inline]
    fn sample(&mut self, row: &Segment) {
        self.rtt_ns = row.rtt_ns.unwrap_or(self.rtt_ns).max(SHORTEST_ROUND_NS);
        // A reordered segment's extra delay is another path's or a retry's, not a queue's.
        if let Some(delay_ns) = row.forward_delay_ns.filter(|_| !row.is(Marks::REORDERED)) {
            if self.losses.last().is_some_and(|loss| loss.after_ns.is_none()) {
                self.settle_losses(delay_ns);
            }
            self.delays_ns = [Some(delay_ns), self.delays_ns[0]];
            self.standing.add(self.latest_ns, delay_ns);
            let flight_bytes = row.in_flight_bytes.unwrap_or(0);
            self.round.add_delay(delay_ns, flight_bytes, self.bursts.sent_bytes);
            self.least_delay_ns = self.least_delay_ns.min(delay_ns);
            if self.is_at_sender {
                self.drained_ns = row.time_ns + (delay_ns - self.least_delay_ns);
            }
        }
        if let Some(delay_ns) = self.delays_ns[0].max(self.delays_ns[1]) {
            self.exposures.add(Moment {
                time_ns: self.latest_ns,
                passed_bytes: self.passed_bytes,
                delay_ns,
                recent_ns: self.recent_ns.unwrap_or(delay_ns),
                standing_ns: self.standing.delay_ns().unwrap_or(delay_ns),
            });
        }
    }

    /// The segment before a hole often waits for the delayed-ACK timer, which is no queue.
    fn settle_losses(&mut self, after_ns: i64) {
        let around_ns = self.delays_ns[1].map(|earlier_ns| earlier_ns.max(after_ns));
        let is_spike = |before_ns: i64| around_ns.is_some_and(|ns| before_ns - ns > SPIKE_NS);
        for loss in self.losses.iter_mut().rev().take_while(|loss| loss.after_ns.is_none()) {
            loss.after_ns = Some(after_ns);
            if loss.before_ns.is_some_and(is_spike) {
                loss.before_ns = around_ns;
            }
        }
    }

    #[inline]
    fn pass(&mut self, row: &Segment) {
        let (end_ns, passed_bytes) = (self.latest_ns, self.passed_bytes);
        let length_ns = end_ns - self.passed_ns;
        // Within a burst the curve is straight.
        if length_ns >= self.rtt_ns / BURST_DIVISOR
            || self.pauses.is_empty()
            || passed_bytes - self.bent_bytes >= STRAIGHT_BYTES
        {
            self.pauses.add(Pause { end_ns, length_ns, passed_bytes });
            self.bent_bytes = passed_bytes;
        }
        let bytes = u64::from(row.length_bytes) + HEADER_BYTES;
        self.bursts.add(bytes, row.forward_delay_ns.is_some());
        self.passed_bytes += bytes;
        self.round.passed_bytes += bytes;
        self.passed_ns = end_ns;
        let way_ns = if self.is_at_sender { row.forward_delay_ns } else { row.frame.and(Some(0)) };
        if let Some(way_ns) = way_ns {
            self.trains.add(row.time_ns + way_ns, self.passed_bytes);
        }
        if row.trigger == Trigger::FastRetransmit
            && let Some((_, lost_ns)) = self.unrepaired.take_if(|(offset, _)| *offset == row.offset)
            && let Some(loss) = self.losses.last_mut()
        {
            loss.repair_ns = Some(end_ns - lost_ns);
        }
    }

    fn lose(&mut self, row: &Segment) {
        if self.events.add(self.latest_ns, self.rtt_ns) {
            self.unrepaired = (!row.is(Marks::RESENT)).then_some((row.offset, self.latest_ns));
        }
        self.losses.add(Loss {
            time_ns: self.latest_ns,
            row: (row.time_ns, row.offset),
            passed_bytes: self.passed_bytes,
            passed_ns: self.passed_ns,
            before_ns: self.delays_ns[0],
            after_ns: None,
            recent_ns: self.recent_ns,
            standing_ns: self.standing.delay_ns(),
            repair_ns: None,
            event: self.events.count as u32,
        });
    }

    pub fn loss_events(&self) -> impl Iterator<Item = &[Loss]> {
        self.losses.chunk_by(|a, b| a.event == b.event)
    }
}
