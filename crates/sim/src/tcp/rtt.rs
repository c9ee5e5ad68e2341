//! Round-trip estimates and the retransmission timeout (RFC 6298).

use crate::time::{NEVER, Nanos, SECOND};

const MAX_RTO: Nanos = 120 * SECOND;

pub struct RttEstimator {
    pub smoothed: Nanos,
    pub min: Nanos,
    deviation: Nanos,
    /// Linux puts its floor under the variance term, not under the whole timeout.
    margin_floor: Nanos,
    /// Timeouts since the last sample.
    pub backoffs: u32,
}

impl RttEstimator {
    pub fn new(margin_floor: Nanos) -> Self {
        Self { smoothed: 0, min: NEVER, deviation: 0, margin_floor, backoffs: 0 }
    }

    pub fn update(&mut self, rtt: Nanos) {
        if self.min == NEVER {
            (self.smoothed, self.deviation) = (rtt, rtt / 2);
        } else {
            self.deviation = (3 * self.deviation + self.smoothed.abs_diff(rtt)) / 4;
            self.smoothed = (7 * self.smoothed + rtt) / 8;
        }
        self.min = self.min.min(rtt);
        self.backoffs = 0;
    }

    pub fn timeout(&self) -> Nanos {
        let base = self.smoothed + (4 * self.deviation).max(self.margin_floor);
        (base.min(MAX_RTO) << self.backoffs.min(16)).min(MAX_RTO)
    }
}
