//! The judgement of a flow, in sum and in detail.

use pathlens_track::{Cause, Protocol};

use crate::attribution::{self, Attribution, Causes, Policer};
use crate::evidence::FlowEvidence;
use crate::floor::lower_floors;
use crate::{QueuePosterior, Summary, jitter, limits, routes};

/// The causes that can hold a flow back, in broader terms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Application,
    ReceiveWindow,
    Congestion,
    SystemicLoss,
    Policer,
    SlowStart,
}

impl Limit {
    /// Each limit with its name, in the order of their numbers.
    pub const ALL: [(Self, &str); 6] = [
        (Self::Application, "application"),
        (Self::ReceiveWindow, "receive-window"),
        (Self::Congestion, "congestion"),
        (Self::SystemicLoss, "systemic-loss"),
        (Self::Policer, "policer"),
        (Self::SlowStart, "slow-start"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    fn of(cause: Cause) -> Option<Self> {
        Some(match cause {
            Cause::Application | Cause::SendBuffer => Self::Application,
            Cause::ReceiveWindow | Cause::SlowReader => Self::ReceiveWindow,
            Cause::Congestion => Self::Congestion,
            Cause::SystemicLoss => Self::SystemicLoss,
            Cause::Policer => Self::Policer,
            Cause::SlowStart => Self::SlowStart,
            _ => return None,
        })
    }
}

/// A stretch of a flow's time with one label. They follow each other without gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span<T> {
    pub start_ns: i64,
    pub end_ns: i64,
    pub label: T,
}

fn joined<T: PartialEq>(spans: impl Iterator<Item = Span<T>>) -> Vec<Span<T>> {
    let mut spans: Vec<_> = spans.filter(|span| span.end_ns > span.start_ns).collect();
    spans.dedup_by(|later, earlier| {
        let is_same = later.label == earlier.label;
        earlier.end_ns = if is_same { later.end_ns } else { earlier.end_ns };
        is_same
    });
    spans
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FlowVerdict {
    /// What held the flow back for longest. `None` if more time than that went to none of them.
    pub limit: Option<Limit>,
    /// The share of its time under each of [`Limit::ALL`].
    pub limit_shares: [f64; Limit::ALL.len()],
    /// What would hold a message back, at each time.
    pub causes: Vec<Span<Cause>>,
    /// `None` without losses, or without evidence of their cause.
    pub systemic_share: Option<f64>,
    pub policer: Option<Policer>,
    pub queue: Option<QueuePosterior>,
    pub peak_rate_bps: Option<f64>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detail {
    pub limits: Vec<Span<Option<Limit>>>,
    pub losses: Vec<JudgedLoss>,
}

impl Detail {
    /// One for each lost row, in order.
    pub fn causes(&self) -> impl Iterator<Item = Causes> {
        self.losses.iter().flat_map(|loss| std::iter::repeat_n(loss.causes, loss.count))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct JudgedLoss {
    pub time_ns: i64,
    pub offset: i64,
    /// In a flow with very many losses, it stands for the next few too.
    pub count: usize,
    pub causes: Causes,
}

/// Nothing limits a flow between its messages, in an outage, or when it takes a single round.
fn limit_spans(evidence: &FlowEvidence, causes: &[Cause]) -> Vec<Span<Option<Limit>>> {
    let has_black_hole = evidence.flow.black_hole_passes_bytes.is_some();
    let spans = evidence.seen.rounds.iter().zip(causes).flat_map(|(round, &cause)| {
        let outage_ns =
            if cause == Cause::Policer && !has_black_hole { 0 } else { round.outage_ns };
        let (start_ns, end_ns) = (round.start_ns, round.end_ns());
        let cut_ns = start_ns + round.active_ns() - outage_ns;
        let label = Limit::of(cause).filter(|_| causes.len() > 1);
        [Span { start_ns, end_ns: cut_ns, label }, Span { start_ns: cut_ns, end_ns, label: None }]
    });
    joined(spans)
}

fn summarise(mut evidence: FlowEvidence, attribution: Attribution, in_detail: bool) -> Summary {
    let causes = limits::causes(&evidence, &attribution);
    let limits = limit_spans(&evidence, &causes);
    jitter::discount(&mut evidence, attribution.queue);
    let FlowEvidence { flow, totals, seen } = evidence;
    let time_ns = |limit: Option<Limit>| -> i64 {
        limits.iter().filter(|it| it.label == limit).map(|it| it.end_ns - it.start_ns).sum()
    };
    let (times_ns, unlimited_ns) = (Limit::ALL.map(|it| time_ns(Some(it.0))), time_ns(None));
    let whole_ns = (times_ns.iter().sum::<i64>() + unlimited_ns).max(1);
    let longest = Limit::ALL.iter().zip(times_ns).max_by_key(|&(_, time_ns)| time_ns);
    let losses = || attribution.causes.iter().zip(seen.losses.weights());
    let systemic: f64 = losses().map(|(causes, count)| causes.systemic * count as f64).sum();
    let rounds = seen
        .rounds
        .iter()
        .zip(causes)
        .filter(|_| flow.protocol == Protocol::Tcp && totals.segments > 1);
    let verdict = FlowVerdict {
        limit: longest.filter(|&(_, time_ns)| time_ns > unlimited_ns).map(|(it, _)| it.0),
        limit_shares: times_ns.map(|time_ns| time_ns as f64 / whole_ns as f64),
        causes: joined(rounds.map(|(it, label)| Span {
            start_ns: it.start_ns,
            end_ns: it.end_ns(),
            label,
        })),
        systemic_share: (attribution.is_informed && totals.lost > 0)
            .then(|| systemic / totals.lost as f64),
        policer: attribution.policer,
        queue: attribution.queue.filter(|_| totals.lost > 0 && attribution.policer.is_none()),
        peak_rate_bps: seen.trains.peak_rate().map(|bytes_per_ns| 8e9 * bytes_per_ns),
    };
    let judged = losses().zip(seen.losses.iter()).map(|((&causes, count), loss)| JudgedLoss {
        time_ns: loss.row.0,
        offset: loss.row.1,
        count,
        causes,
    });
    let detail = in_detail.then(|| Detail { limits, losses: judged.collect() });
    Summary { flow, totals, verdict, detail }
}

/// Judges flows that ran between the same hosts at the same time.
pub fn judge(mut flows: Vec<FlowEvidence>, in_detail: bool) -> impl Iterator<Item = Summary> {
    flows.iter_mut().for_each(routes::level);
    lower_floors(&mut flows);
    let attributions = attribution::attribute(&flows);
    flows
        .into_iter()
        .zip(attributions)
        .map(move |(flow, attribution)| summarise(flow, attribution, in_detail))
}
