//! BBR's picture of the path: its bandwidth, its round trip, and how its ACKs bunch.

use super::policing::PolicerDetector;
use crate::congestion::Ack;
use crate::time::{self, Nanos, SECOND};

const BANDWIDTH_ROUNDS: usize = 10;
const MIN_RTT_LIFETIME: Nanos = 10 * SECOND;
/// The pipe is full after this many rounds in which the bandwidth has not grown by this factor.
const FLAT_ROUNDS: u32 = 3;
const GROWTH: f64 = 1.25;
/// Bunching is the larger of two maxima that each span this many rounds, up to this much data.
const BUNCHING_ROUNDS: usize = 5;
const MAX_BUNCHING_S: f64 = 0.1;

#[derive(Default)]
pub struct Model {
    pub min_rtt: Nanos,
    pub min_rtt_at: Nanos,
    round: usize,
    round_ends_at_delivered: u32,
    /// The highest delivery rate in each recent round, and the highest of them all.
    round_rates: [f64; BANDWIDTH_ROUNDS],
    rated_round: usize,
    max_rate: f64,
    rate_to_beat: f64,
    flat_rounds: u32,
    bunching: [f64; 2],
    bunch_start: Nanos,
    bunch_segments: f64,
    policer: PolicerDetector,
}

impl Model {
    /// Segments per second.
    pub fn bandwidth(&self) -> f64 {
        self.policer.rate().unwrap_or(self.max_rate)
    }

    pub fn bdp_segments(&self) -> f64 {
        self.bandwidth() * time::to_s(self.min_rtt)
    }

    pub fn is_pipe_full(&self) -> bool {
        self.flat_rounds >= FLAT_ROUNDS
    }

    pub fn is_policed(&self) -> bool {
        self.policer.rate().is_some()
    }

    /// How far ACKs have lately run ahead of the bandwidth (Linux's `extra_acked`).
    pub fn bunched_segments(&self) -> f64 {
        let most = self.bunching[0].max(self.bunching[1]).min(self.bandwidth() * MAX_BUNCHING_S);
        if self.is_pipe_full() { most } else { 0.0 }
    }

    /// After a timeout, any rate counts as growth again (`full_bw`).
    pub fn forget_growth(&mut self) {
        self.rate_to_beat = 0.0;
    }

    pub fn restart_round(&mut self, ack: &Ack) {
        self.round_ends_at_delivered = ack.total_delivered;
    }

    /// Returns whether the ACK starts a round. `is_throttled` says that BBR holds itself back.
    pub fn update(&mut self, ack: &Ack, cwnd: f64, is_throttled: bool) -> bool {
        let Some(sample) = ack.rate else { return false };
        let understates = sample.app_limited || is_throttled;
        let starts_round = sample.prior_delivered >= self.round_ends_at_delivered;
        if starts_round {
            self.round += 1;
            self.restart_round(ack);
        }
        self.policer.update(ack, starts_round, understates);
        if !understates || sample.segments_per_s >= self.max_rate {
            self.add_rate(sample.segments_per_s);
        }
        self.update_bunching(ack, cwnd, starts_round);
        if starts_round && !understates && !self.is_pipe_full() {
            if self.max_rate >= self.rate_to_beat {
                (self.rate_to_beat, self.flat_rounds) = (GROWTH * self.max_rate, 0);
            } else {
                self.flat_rounds += 1;
            }
        }
        starts_round
    }

    /// Returns whether the minimum had grown too old to trust.
    pub fn update_min_rtt(&mut self, ack: &Ack) -> bool {
        let expired = ack.now > self.min_rtt_at + MIN_RTT_LIFETIME;
        if let Some(rtt) = ack.rtt
            && (rtt < self.min_rtt || (expired && !ack.may_be_delayed))
        {
            (self.min_rtt, self.min_rtt_at) = (rtt, ack.now);
        }
        expired
    }

    fn add_rate(&mut self, rate: f64) {
        if self.rated_round < self.round {
            for round in (self.rated_round + 1..=self.round).take(BANDWIDTH_ROUNDS) {
                self.round_rates[round % BANDWIDTH_ROUNDS] = 0.0;
            }
            self.rated_round = self.round;
            self.max_rate = self.round_rates.into_iter().fold(0.0, f64::max);
        }
        let best = &mut self.round_rates[self.round % BANDWIDTH_ROUNDS];
        *best = best.max(rate);
        self.max_rate = self.max_rate.max(rate);
    }

    fn update_bunching(&mut self, ack: &Ack, cwnd: f64, starts_round: bool) {
        let slot = self.round / BUNCHING_ROUNDS % 2;
        if starts_round && self.round.is_multiple_of(BUNCHING_ROUNDS) {
            self.bunching[slot] = 0.0;
        }
        let mut expected =
            f64::from((self.bandwidth() * time::to_s(ack.now - self.bunch_start)) as u32);
        if self.bunch_segments <= expected {
            (self.bunch_start, self.bunch_segments, expected) = (ack.now, 0.0, 0.0);
        }
        self.bunch_segments += f64::from(ack.delivered);
        self.bunching[slot] = self.bunching[slot].max((self.bunch_segments - expected).min(cwnd));
    }
}
