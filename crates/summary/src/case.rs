//! A finished flow, ready to be judged.

use pathlens_track::Flow;

use crate::Totals;
use crate::evidence::{DEFAULT_RTT_NS, Evidence, HEADER_BYTES, Loss};

#[derive(Debug)]
pub struct Case {
    pub flow: Flow,
    pub totals: Totals,
    pub evidence: Evidence,
}

impl Case {
    pub fn new(flow: Flow, totals: Totals, mut evidence: Evidence) -> Self {
        evidence.end_round(totals.end_ns.max(evidence.latest_ns));
        Self { flow, totals, evidence }
    }

    pub fn base_rtt_ns(&self) -> f64 {
        let known = [self.totals.rtt_min_ns, self.flow.handshake_rtt_ns].into_iter().flatten();
        known.min().unwrap_or(DEFAULT_RTT_NS).max(1) as f64
    }

    pub fn packet_bytes(&self) -> f64 {
        (u64::from(self.flow.mss_bytes) + HEADER_BYTES) as f64
    }

    pub fn delay_resolution_ns(&self) -> f64 {
        self.flow.delay_resolution_ns.unwrap_or(0) as f64
    }

    /// The lowest forward delay, if the clock behind it is fine enough to show a queue.
    pub fn delay_floor_ns(&self) -> Option<f64> {
        let floor_ns = self.totals.delay_floor_ns? as f64;
        (self.delay_resolution_ns() <= self.base_rtt_ns()).then_some(floor_ns)
    }

    pub fn queue_ns(&self, loss: &Loss) -> Option<f64> {
        Some(loss.delay_ns? as f64 - self.delay_floor_ns()?)
    }
}
