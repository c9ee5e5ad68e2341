//! What is kept of a flow's rows until it is judged. Nothing here depends on where a run of rows
//! ends, or on what the tracker has learnt of the flow by then.

use std::hint::select_unpredictable;

use pathlens_track::{Flow, MICROSECOND, MILLISECOND, Marks, Segment};

use crate::thinned::{Absorb, Thinned};

/// Stands in for an unknown round trip: a typical wide-area one.
pub const DEFAULT_RTT_NS: i64 = 100 * MILLISECOND;
/// Within a host or a rack, shorter rounds would hold a single segment.
const SHORTEST_ROUND_NS: i64 = 100 * MICROSECOND;
/// IPv4 and TCP headers with timestamps, which a policer counts.
pub const HEADER_BYTES: u64 = 52;
/// The default MSS (RFC 9293). Anything much smaller is not a full segment.
const SMALLEST_MSS_BYTES: u16 = 536;
/// TCP options can take this much from a full segment.
const OPTION_BYTES: u16 = 40;
/// A sender that defers for offload leaves this part of its flight unused in the window.
const WINDOW_SLACK_DIVISOR: u32 = 16;
/// With two round trips, more than an ACK can take: Linux delays one by 40 ms.
const ACK_PATIENCE_NS: i64 = 50 * MILLISECOND;
/// One sample this far above both its neighbours holds most of that delay.
const SPIKE_NS: i64 = 30 * MILLISECOND;

/// A lost segment.
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    pub time_ns: i64,
    /// The IP bytes that got through before it, and when the last of them did.
    pub passed_bytes: u64,
    pub passed_ns: i64,
    /// The forward delays sampled just before and just after it.
    pub before_ns: Option<i64>,
    pub after_ns: Option<i64>,
    /// The mean forward delay of the round before.
    pub recent_ns: Option<i64>,
    /// Losses within a round trip of an episode's first share its number.
    pub episode: u32,
}

impl Loss {
    pub fn delay_ns(&self) -> Option<i64> {
        self.before_ns.max(self.after_ns)
    }
}

impl Absorb for Loss {
    fn absorb(&mut self, _: &Self) {}
}

/// The forward delays around any segment, measured as for a [`Loss`].
#[derive(Clone, Copy, Debug)]
pub struct Exposure {
    /// The higher of two successive samples.
    pub delay_ns: i64,
    pub recent_ns: i64,
}

impl Absorb for Exposure {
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

/// About a round trip of sending, with the silence after it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Round {
    pub start_ns: i64,
    pub length_ns: i64,
    /// Time spent with nothing to send.
    pub starved_ns: i64,
    /// Time spent with the receiver's window full.
    pub blocked_ns: i64,
    /// Summed over the rounds that this one has absorbed.
    pub longest_pause_ns: i64,
    pub passed_bytes: u64,
    pub peak_flight_bytes: u32,
    pub marks: Marks,
    delay_samples: u64,
    delay_sum_ns: f64,
}

impl Round {
    pub fn end_ns(&self) -> i64 {
        self.start_ns + self.length_ns
    }

    pub fn mean_delay_ns(&self) -> Option<f64> {
        (self.delay_samples > 0).then(|| self.delay_sum_ns / self.delay_samples as f64)
    }
}

impl Absorb for Round {
    fn absorb(&mut self, later: &Self) {
        self.length_ns += later.length_ns;
        self.starved_ns += later.starved_ns;
        self.longest_pause_ns += later.longest_pause_ns;
        self.blocked_ns += later.blocked_ns;
        self.passed_bytes += later.passed_bytes;
        self.peak_flight_bytes = self.peak_flight_bytes.max(later.peak_flight_bytes);
        self.marks |= later.marks;
        self.delay_samples += later.delay_samples;
        self.delay_sum_ns += later.delay_sum_ns;
    }
}

#[derive(Clone, Debug)]
pub struct Evidence {
    pub losses: Thinned<Loss, 32_768>,
    pub exposures: Thinned<Exposure, 512>,
    pub pauses: Thinned<Pause, 4096>,
    pub rounds: Thinned<Round, 2048>,
    pub passed_bytes: u64,
    /// When the latest segment got through, and when the latest was sent.
    pub passed_ns: i64,
    pub latest_ns: i64,
    round: Round,
    rtt_ns: i64,
    /// The latest two samples, newest first.
    delays_ns: [Option<i64>; 2],
    recent_ns: Option<i64>,
    episode: u32,
    episode_end_ns: i64,
    mss_bytes: u16,
    filled_window: bool,
    ended_write: bool,
}

impl Evidence {
    pub fn new(flow: &Flow, start_ns: i64) -> Self {
        Self {
            losses: Thinned::with_stride(1),
            exposures: Thinned::with_stride(1),
            pauses: Thinned::with_stride(4),
            rounds: Thinned::with_stride(1),
            passed_bytes: 0,
            passed_ns: start_ns,
            latest_ns: start_ns,
            round: Round { start_ns, ..Round::default() },
            rtt_ns: flow.handshake_rtt_ns.unwrap_or(DEFAULT_RTT_NS).max(SHORTEST_ROUND_NS),
            delays_ns: [None; 2],
            recent_ns: None,
            episode: 0,
            episode_end_ns: i64::MIN,
            mss_bytes: SMALLEST_MSS_BYTES,
            filled_window: false,
            ended_write: false,
        }
    }

    #[inline]
    pub fn add(&mut self, row: &Segment) {
        // An inferred row can carry a slightly earlier time than the one before it.
        let pause_ns = (row.time_ns - self.latest_ns).max(0);
        self.latest_ns += pause_ns;
        self.explain_pause(pause_ns, row);
        if self.latest_ns - self.round.start_ns >= self.rtt_ns {
            self.end_round(self.latest_ns);
        }
        self.sample(row);
        if row.is(Marks::LOST) {
            self.lose();
        } else {
            self.pass(row);
        }
        self.note_sender(row);
    }

    pub fn end_round(&mut self, end_ns: i64) {
        self.rounds.add(Round { length_ns: end_ns - self.round.start_ns, ..self.round });
        self.recent_ns = self.round.mean_delay_ns().map(|ns| ns as i64);
        self.round = Round { start_ns: end_ns, ..Round::default() };
    }

    /// The wait before a resend is the loss's doing, whatever went before.
    #[inline]
    fn explain_pause(&mut self, pause_ns: i64, next: &Segment) {
        let outlasted_acks = pause_ns / 2 > self.rtt_ns + ACK_PATIENCE_NS / 2;
        let is_window_probe = next.length_bytes <= 1;
        let wait_ns = if next.is(Marks::RESENT) && !is_window_probe { 0 } else { pause_ns };
        let is_starved = !self.filled_window & (self.ended_write | outlasted_acks);
        self.round.longest_pause_ns = self.round.longest_pause_ns.max(pause_ns);
        self.round.blocked_ns += wait_ns * i64::from(self.filled_window);
        self.round.starved_ns += wait_ns * i64::from(is_starved);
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
            self.round.delay_samples += 1;
            self.round.delay_sum_ns += delay_ns as f64;
        }
        if let Some(delay_ns) = self.delays_ns[0].max(self.delays_ns[1]) {
            self.exposures
                .add(Exposure { delay_ns, recent_ns: self.recent_ns.unwrap_or(delay_ns) });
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
        self.pauses.add(Pause { end_ns, length_ns: end_ns - self.passed_ns, passed_bytes });
        let bytes = u64::from(row.length_bytes) + HEADER_BYTES;
        self.passed_bytes += bytes;
        self.round.passed_bytes += bytes;
        self.passed_ns = end_ns;
    }

    fn lose(&mut self) {
        if self.latest_ns > self.episode_end_ns {
            self.episode = self.episode.wrapping_add(1);
            self.episode_end_ns = self.latest_ns.saturating_add(self.rtt_ns);
        }
        self.losses.add(Loss {
            time_ns: self.latest_ns,
            passed_bytes: self.passed_bytes,
            passed_ns: self.passed_ns,
            before_ns: self.delays_ns[0],
            after_ns: None,
            recent_ns: self.recent_ns,
            episode: self.episode,
        });
    }

    /// A sender with more to send fills its segments, so a short one marks the end of its data.
    #[inline]
    fn note_sender(&mut self, row: &Segment) {
        let flight_bytes = row.in_flight_bytes.unwrap_or(0);
        self.round.peak_flight_bytes = self.round.peak_flight_bytes.max(flight_bytes);
        self.round.marks |= row.marks;
        self.mss_bytes = self.mss_bytes.max(row.length_bytes);
        let slack_bytes = u32::from(self.mss_bytes) + flight_bytes / WINDOW_SLACK_DIVISOR;
        self.filled_window = row.window_free_bytes.is_some_and(|free| free < slack_bytes);
        self.ended_write =
            !row.is(Marks::RESENT) & (row.length_bytes < self.mss_bytes - OPTION_BYTES);
    }

    pub fn episodes(&self) -> impl Iterator<Item = &[Loss]> {
        self.losses.chunk_by(|a, b| a.episode == b.episode)
    }
}
