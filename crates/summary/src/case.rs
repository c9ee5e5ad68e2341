//! A finished flow, ready to be judged.

use pathlens_track::Flow;

use crate::Totals;
use crate::evidence::{DEFAULT_RTT_NS, Evidence, HEADER_BYTES, Loss};

/// Full segments take longer than the handshake by less than this part of the round trip.
const STANDING_QUEUE_RTTS: f64 = 0.25;
/// A clock must take this many steps in a round trip, or in the mean queue if that is longer.
const LEAST_CLOCK_STEPS: f64 = 4.0;

#[derive(Debug)]
pub struct Case {
    pub flow: Flow,
    pub totals: Totals,
    pub evidence: Evidence,
    /// The forward delay without a queue, if the clock behind it is fine enough to show one.
    pub delay_floor_ns: Option<f64>,
}

impl Case {
    pub fn new(flow: Flow, totals: Totals, mut evidence: Evidence) -> Self {
        evidence.end_round(totals.end_ns.max(evidence.latest_ns));
        let case = Self { flow, totals, evidence, delay_floor_ns: None };
        Self { delay_floor_ns: case.find_delay_floor_ns(), ..case }
    }

    pub fn lower_floor(&mut self, floor_ns: i64) {
        self.totals.delay_floor_ns = Some(floor_ns);
        self.delay_floor_ns = self.find_delay_floor_ns();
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

    fn find_delay_floor_ns(&self) -> Option<f64> {
        let floor_ns = self.totals.delay_floor_ns? as f64 - self.standing_queue_ns();
        let queue_ns = self.totals.queue_delay_ns()? as f64;
        let scale_ns = self.base_rtt_ns().max(queue_ns);
        (LEAST_CLOCK_STEPS * self.delay_resolution_ns() <= scale_ns).then_some(floor_ns)
    }

    /// A queue that never drained while the data flowed shows only against the handshake.
    /// This serves the verdict alone; `standing` asks for more before it moves the reported floor.
    fn standing_queue_ns(&self) -> f64 {
        let excess_ns =
            self.totals.rtt_min_ns.min(self.totals.delay_floor_ns).map_or(0.0, |ns| ns as f64)
                - self.base_rtt_ns();
        if excess_ns > STANDING_QUEUE_RTTS * self.base_rtt_ns() { excess_ns } else { 0.0 }
    }

    /// The queue that a lost segment met, as its neighbours show it.
    pub fn queue_ns(&self, loss: &Loss) -> Option<f64> {
        Some(loss.delay_ns()? as f64 - self.delay_floor_ns?)
    }
}
