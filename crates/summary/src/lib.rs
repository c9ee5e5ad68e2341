//! What a flow's segments add up to: totals, causes of loss and limits.
//!
//! A [`Summariser`] reads each row once and keeps none, so it runs beside the tracker at its
//! speed. Fed stored rows, it gives the same answers. `docs/methods/causes.md` describes the method.

mod attribution;
mod bucket;
mod curve;
mod discipline;
mod evidence;
mod floor;
mod jitter;
mod limits;
mod observations;
mod queue;
mod rate;
mod round;
mod routes;
mod siblings;
mod thinned;
mod totals;
mod trains;
mod verdict;

use foldhash::HashMap;
use pathlens_track::{Flow, FlowId, Segment, Sink};

pub use attribution::{Causes, Policer};
use evidence::FlowEvidence;
use observations::Observations;
pub use queue::QueuePosterior;
pub use routes::Route;
use siblings::Siblings;
pub use totals::{Floors, Totals};
pub use verdict::{Detail, FlowVerdict, JudgedLoss, Limit, Span};

#[derive(Clone, Debug)]
pub struct Summary {
    pub flow: Flow,
    pub totals: Totals,
    pub verdict: FlowVerdict,
    /// Only from [`Summariser::in_detail`].
    pub detail: Option<Detail>,
}

#[derive(Debug, Default)]
pub struct Summariser {
    live: HashMap<FlowId, Box<(Totals, Observations)>>,
    /// Of flows that are fed only in part.
    wholes: HashMap<FlowId, Floors>,
    siblings: Siblings,
    finished: Vec<Summary>,
    in_detail: bool,
}

impl Summariser {
    /// One that also gives the cause of each loss, and the limit over time.
    pub fn in_detail() -> Self {
        Self { in_detail: true, ..Self::default() }
    }

    /// To be called before part of a flow is fed.
    pub fn set_floors(&mut self, flow: FlowId, floors: Floors) {
        self.wholes.insert(flow, floors);
    }

    /// The summaries that are ready. A flow without rows has none.
    pub fn take(&mut self) -> Vec<Summary> {
        std::mem::take(&mut self.finished)
    }

    /// The remaining summaries, once every flow has finished.
    pub fn close(mut self) -> Vec<Summary> {
        let groups = self.siblings.drain();
        self.judge(groups);
        self.finished
    }

    fn judge(&mut self, groups: Vec<Vec<FlowEvidence>>) {
        let summaries = groups.into_iter().flat_map(|group| verdict::judge(group, self.in_detail));
        self.finished.extend(summaries);
    }
}

impl Sink for Summariser {
    fn open(&mut self, flow: &Flow) {
        self.siblings.open(flow);
    }

    fn segments(&mut self, flow: &Flow, rows: &[Segment]) {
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

    fn finish(&mut self, flow: Flow) {
        let evidence =
            self.live.remove(&flow.id).map(|live| FlowEvidence::new(flow.clone(), live.0, live.1));
        let groups = self.siblings.finish(&flow, evidence);
        self.judge(groups);
    }
}

fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    let rank = (values.len().checked_sub(1)? as f64 * share) as usize;
    Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1)
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    quantile(values, 0.5)
}
