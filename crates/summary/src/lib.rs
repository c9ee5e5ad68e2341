//! What a flow's segments add up to: totals, causes of loss and limits.
//!
//! A [`Summariser`] reads each row once and keeps none, so it runs beside the tracker at its
//! speed. Fed stored rows, it gives the same answers.

mod totals;

use foldhash::HashMap;
use pathlens_track::{Flow, FlowId, Segment, Sink};

pub use totals::Totals;

#[derive(Clone, Debug)]
pub struct Summary {
    pub flow: Flow,
    pub totals: Totals,
}

#[derive(Debug, Default)]
pub struct Summariser {
    live: HashMap<FlowId, Totals>,
    finished: Vec<Summary>,
}

impl Summariser {
    /// Before part of a flow is fed: the lowest forward delay of the whole, which that part's
    /// queueing delay is measured from.
    pub fn set_delay_floor(&mut self, flow: FlowId, floor_ns: Option<i64>) {
        self.live.entry(flow).or_default().delay_floor_ns = floor_ns;
    }

    /// The summaries that are ready. A flow without rows has none.
    pub fn take(&mut self) -> Vec<Summary> {
        std::mem::take(&mut self.finished)
    }

    /// The remaining summaries, once every flow has finished.
    pub fn close(self) -> Vec<Summary> {
        self.finished
    }
}

impl Sink for Summariser {
    fn segments(&mut self, flow: &Flow, rows: &[Segment]) {
        let totals = self.live.entry(flow.id).or_default();
        rows.iter().for_each(|row| totals.add(flow, row));
    }

    fn finish(&mut self, flow: Flow) {
        if let Some(totals) = self.live.remove(&flow.id).filter(|totals| totals.segments > 0) {
            self.finished.push(Summary { flow, totals });
        }
    }
}
