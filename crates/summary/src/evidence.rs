//! A finished flow, ready to be judged.

use pathlens_track::Flow;

use crate::ledger::Ledger;
use crate::observations::{DEFAULT_RTT_NS, HEADER_BYTES, Loss, Observations};
use crate::{Totals, quantile};

/// A clock must take this many steps in a round trip, or in the mean queue if that is longer.
const LEAST_CLOCK_STEPS: f64 = 4.0;
/// Waiting for duplicate ACKs or a timer only lengthens a repair, so the quick ones are taken.
const QUICK_REPAIRS: f64 = 0.25;

#[derive(Debug)]
pub struct FlowEvidence {
    pub flow: Flow,
    pub totals: Totals,
    pub seen: Observations,
    pub(crate) ledger: Ledger,
}

impl FlowEvidence {
    /// Until the flow has finished, its `flow` and its ledger are only stand-ins.
    pub(crate) fn new(flow: &Flow, totals: Totals, start_ns: i64) -> Self {
        let seen = Observations::new(flow, start_ns);
        Self { flow: flow.clone(), totals, seen, ledger: Ledger::default() }
    }

    /// The base round trip, or a stand-in for it.
    pub fn base_rtt_ns(&self) -> f64 {
        self.totals.base_rtt_ns(&self.flow).unwrap_or(DEFAULT_RTT_NS).max(1) as f64
    }

    pub fn packet_bytes(&self) -> f64 {
        (u64::from(self.flow.mss_bytes) + HEADER_BYTES) as f64
    }

    pub fn delay_resolution_ns(&self) -> f64 {
        self.flow.delay_resolution_ns.unwrap_or(0) as f64
    }

    /// The delay floor, if the clock behind it is fine enough to show a queue.
    pub fn usable_floor_ns(&self) -> Option<f64> {
        let scale_ns = self.base_rtt_ns().max(self.totals.queue_delay_ns()? as f64);
        let is_fine = LEAST_CLOCK_STEPS * self.delay_resolution_ns() <= scale_ns;
        self.totals.delay_floor_ns.filter(|_| is_fine).map(|ns| ns as f64)
    }

    /// The queue that each lost segment met, as its neighbours show it.
    pub fn queue_ns(&self) -> impl Fn(&Loss) -> Option<f64> + use<> {
        let floor_ns = self.usable_floor_ns();
        move |loss| Some(loss.delay_ns()? as f64 - floor_ns?)
    }

    /// The queue at its losses where there are no delays: a repair takes one round trip.
    pub fn queue_by_repairs_ns(&self) -> Option<f64> {
        let repairs_ns = self.seen.losses.iter().filter_map(|loss| loss.repair_ns);
        let repair_ns = quantile(repairs_ns.map(|ns| ns as f64), QUICK_REPAIRS)?;
        Some(repair_ns - self.totals.base_rtt_ns(&self.flow)? as f64)
    }
}
