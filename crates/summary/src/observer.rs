//! Reads the rows of live flows.

use foldhash::HashMap;
use pathlens_track::{Flow, FlowId, Segment};

use crate::observations::Observations;
use crate::{Floors, FlowEvidence, Totals};

#[derive(Debug, Default)]
pub struct Observer {
    live: HashMap<FlowId, Box<(Totals, Observations)>>,
    /// Of flows that are fed only in part.
    pub(crate) wholes: HashMap<FlowId, Floors>,
}

impl Observer {
    pub fn segments(&mut self, flow: &Flow, rows: &[Segment]) {
        let Some(first) = rows.first() else { return };
        let (totals, seen) = &mut **self.live.entry(flow.id).or_insert_with(|| {
            let totals = Totals::of_part(self.wholes.remove(&flow.id).unwrap_or_default());
            Box::new((totals, Observations::new(flow, first.time_ns)))
        });
        for row in rows {
            totals.add(flow, row);
            seen.add(row);
        }
    }

    /// `None` for a flow without rows.
    pub fn finish(&mut self, flow: &Flow) -> Option<FlowEvidence> {
        self.live.remove(&flow.id).map(|live| FlowEvidence::new(flow.clone(), live.0, live.1))
    }
}
