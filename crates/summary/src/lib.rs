//! What a flow's segments add up to: totals, causes of loss and limits.
//!
//! A [`Summariser`] reads each row once and keeps none, so it runs beside the tracker at its
//! speed. Fed stored rows, it gives the same answers. `docs/methods/time.md` describes the method.

mod attribution;
mod bucket;
mod curve;
mod discipline;
mod evidence;
mod floor;
mod gauge;
mod jitter;
mod ledger;
mod limits;
mod link;
mod observations;
mod observer;
mod queue;
mod ranks;
mod rate;
mod round;
mod routes;
mod siblings;
mod thinned;
mod totals;
mod trains;
mod verdict;

use pathlens_track::{Cause, Flow, FlowId, Segment, Sink, Wait};

pub use attribution::{Causes, Policer};
pub use evidence::FlowEvidence;
pub use ledger::Limit;
pub use observer::Observer;
pub use queue::QueuePosterior;
use ranks::{median, quantile};
pub use routes::Route;
pub use siblings::{Siblings, judge_if_alone};
pub use totals::{Floors, Totals};
pub use verdict::{FlowVerdict, JudgedLoss, judge};

#[derive(Clone, Debug)]
pub struct Summary {
    pub flow: Flow,
    pub totals: Totals,
    pub verdict: FlowVerdict,
    /// Those that had to wait for this verdict.
    pub waits: Vec<Wait>,
    /// Only from [`Summariser::in_detail`].
    pub losses: Option<Vec<JudgedLoss>>,
}

/// An [`Observer`], [`Siblings`] and [`judge`] on one thread.
#[derive(Debug, Default)]
pub struct Summariser {
    observer: Observer,
    siblings: Siblings,
    finished: Vec<Summary>,
    in_detail: bool,
}

impl Summariser {
    /// One that also gives the cause of each loss.
    pub fn in_detail() -> Self {
        Self { in_detail: true, ..Self::default() }
    }

    /// To be called before part of a flow is fed.
    pub fn set_floors(&mut self, flow: FlowId, floors: Floors) {
        self.observer.wholes.insert(flow, floors);
    }

    /// Takes the time of stored waits, whose causes are final.
    pub fn count(&mut self, flow: FlowId, cause: Cause, time_ns: i64) {
        self.observer.ledgers.entry(flow).or_default().count(cause, time_ns);
    }

    /// The summaries, once every flow has finished. A flow without rows has none.
    pub fn close(mut self) -> Vec<Summary> {
        let groups = self.siblings.drain();
        self.judge(groups);
        self.finished
    }

    fn judge(&mut self, groups: Vec<Vec<FlowEvidence>>) {
        for mut group in groups {
            self.finished.extend(judge(&mut group, self.in_detail));
        }
    }
}

impl Sink for Summariser {
    fn open(&mut self, flow: &Flow) {
        self.siblings.open(flow);
    }

    fn segments(&mut self, flow: &Flow, rows: &[Segment]) {
        self.observer.segments(flow, rows);
    }

    fn wait(&mut self, wait: Wait) {
        self.observer.wait(wait);
    }

    fn finish(&mut self, flow: Flow) {
        let mut evidence = self.observer.finish(&flow);
        self.finished.extend(judge_if_alone(&mut evidence, self.in_detail));
        let groups = self.siblings.finish(&flow, evidence);
        self.judge(groups);
    }
}
