//! What a flow's segments add up to: totals, causes of loss and limits.
//!
//! A [`Summariser`] reads each row once and keeps none, so it runs beside the tracker at its
//! speed. Fed stored rows, it gives the same answers. `docs/causes.md` describes the method.

mod bucket;
mod case;
mod causes;
mod curve;
mod discipline;
mod evidence;
mod limits;
mod queue;
mod rate;
mod siblings;
mod standing;
mod thinned;
mod totals;
mod verdict;

use foldhash::HashMap;
use pathlens_track::{Flow, FlowId, Segment, Sink};

use case::Case;
pub use causes::{Causes, Policer};
use evidence::Evidence;
pub use limits::{Limit, Span};
use siblings::Siblings;
pub use totals::Totals;
pub use verdict::{Detail, Verdict};

#[derive(Clone, Debug)]
pub struct Summary {
    pub flow: Flow,
    pub totals: Totals,
    pub verdict: Verdict,
    /// Only from [`Summariser::in_detail`].
    pub detail: Option<Detail>,
}

#[derive(Debug, Default)]
pub struct Summariser {
    live: HashMap<FlowId, Box<(Totals, Evidence)>>,
    delay_floors_ns: HashMap<FlowId, i64>,
    siblings: Siblings,
    finished: Vec<Summary>,
    in_detail: bool,
}

impl Summariser {
    /// One that also gives the cause of each loss, and the limit over time.
    pub fn in_detail() -> Self {
        Self { in_detail: true, ..Self::default() }
    }

    /// Before part of a flow is fed: the lowest forward delay of the whole, which that part's
    /// queueing delay is measured from.
    pub fn set_delay_floor(&mut self, flow: FlowId, floor_ns: Option<i64>) {
        self.delay_floors_ns.extend(floor_ns.map(|floor_ns| (flow, floor_ns)));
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

    fn judge(&mut self, groups: Vec<Vec<Case>>) {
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
        let (totals, evidence) = &mut **self.live.entry(flow.id).or_insert_with(|| {
            let mut totals = Totals::default();
            totals.delay_floor_ns = self.delay_floors_ns.remove(&flow.id);
            Box::new((totals, Evidence::new(flow, first.time_ns)))
        });
        for row in rows {
            totals.add(flow, row);
            evidence.add(row);
        }
    }

    fn finish(&mut self, flow: Flow) {
        let case = self.live.remove(&flow.id).map(|live| Case::new(flow.clone(), live.0, live.1));
        let groups = self.siblings.finish(&flow, case);
        self.judge(groups);
    }
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
