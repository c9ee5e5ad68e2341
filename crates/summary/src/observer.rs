//! Reads the rows and the waits of live flows.

use foldhash::HashMap;
use pathlens_track::{Cause, Flow, FlowId, Segment, Wait};

use crate::ledger::Ledger;
use crate::{Floors, FlowEvidence, Totals};

#[derive(Debug, Default)]
pub struct Observer {
    live: HashMap<FlowId, Box<FlowEvidence>>,
    pub(crate) ledgers: HashMap<FlowId, Ledger>,
    /// Of flows that are fed only in part.
    pub(crate) wholes: HashMap<FlowId, Floors>,
}

impl Observer {
    pub fn segments(&mut self, flow: &Flow, rows: &[Segment]) {
        let Some(first) = rows.first() else { return };
        let FlowEvidence { totals, seen, .. } =
            &mut **self.live.entry(flow.id).or_insert_with(|| {
                let totals = Totals::of_part(self.wholes.remove(&flow.id).unwrap_or_default());
                Box::new(FlowEvidence::new(flow, totals, first.time_ns))
            });
        for row in rows {
            totals.add(flow, row);
            seen.add(row);
        }
    }

    /// Returns the wait if its cause is final. Any other comes back with its flow's summary.
    pub fn wait(&mut self, wait: Wait) -> Option<Wait> {
        match wait.flow {
            Some(flow) if Ledger::concerns(wait.cause) => {
                self.ledgers.entry(flow).or_default().enter(wait)
            }
            None if wait.cause == Cause::Transfer => {
                Some(Wait { cause: Cause::Unexplained, ..wait })
            }
            _ => Some(wait),
        }
    }

    /// `None` for a flow without rows.
    pub fn finish(&mut self, flow: &Flow) -> Option<Box<FlowEvidence>> {
        let ledger = self.ledgers.remove(&flow.id).unwrap_or_default();
        let mut evidence = self.live.remove(&flow.id)?;
        evidence.seen.finish(evidence.totals.end_ns);
        (evidence.flow, evidence.ledger) = (flow.clone(), ledger);
        Some(evidence)
    }
}
