//! The judgement of a flow, in sum and in detail.

use crate::Summary;
use crate::case::Case;
use crate::causes::{self, Blame, Causes, Policer};
use crate::limits::{self, Limit, Span};
use crate::standing::lower_floors;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Verdict {
    /// What held the flow back for longest. `None` if more time than that is unexplained.
    pub limit: Option<Limit>,
    /// The share of its time under each of [`Limit::ALL`].
    pub limit_shares: [f64; Limit::ALL.len()],
    /// `None` without losses, or without evidence of their cause.
    pub systemic_share: Option<f64>,
    pub policer: Option<Policer>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Detail {
    pub spans: Vec<Span>,
    /// One for each lost row, in order.
    pub causes: Vec<Causes>,
}

impl Verdict {
    fn new(case: &Case, blame: &Blame, spans: &[Span]) -> Self {
        let time_ns = |limit: Option<Limit>| -> i64 {
            spans.iter().filter(|it| it.limit == limit).map(|it| it.end_ns - it.start_ns).sum()
        };
        let (times_ns, unexplained_ns) = (Limit::ALL.map(|it| time_ns(Some(it.0))), time_ns(None));
        let whole_ns = (times_ns.iter().sum::<i64>() + unexplained_ns).max(1);
        let longest = Limit::ALL.iter().zip(times_ns).max_by_key(|&(_, time_ns)| time_ns);
        let weighted = blame.causes.iter().zip(case.evidence.losses.weights());
        let systemic: f64 = weighted.map(|(causes, count)| causes.systemic * count as f64).sum();
        Self {
            limit: longest.filter(|&(_, time_ns)| time_ns > unexplained_ns).map(|(it, _)| it.0),
            limit_shares: times_ns.map(|time_ns| time_ns as f64 / whole_ns as f64),
            systemic_share: (blame.is_informed && case.totals.lost > 0)
                .then(|| systemic / case.totals.lost as f64),
            policer: blame.policer,
        }
    }
}

impl Detail {
    fn new(case: &Case, blame: &Blame, spans: Vec<Span>) -> Self {
        let weighted = blame.causes.iter().zip(case.evidence.losses.weights());
        let causes = weighted.flat_map(|(&causes, count)| std::iter::repeat_n(causes, count));
        Self { spans, causes: causes.collect() }
    }
}

/// Judges flows that ran between the same hosts at the same time.
pub fn judge(mut cases: Vec<Case>, in_detail: bool) -> impl Iterator<Item = Summary> {
    lower_floors(&mut cases);
    let blames = causes::blame(&cases);
    cases.into_iter().zip(blames).map(move |(case, blame)| {
        let spans = limits::spans(&case, &blame);
        Summary {
            verdict: Verdict::new(&case, &blame, &spans),
            detail: in_detail.then(|| Detail::new(&case, &blame, spans)),
            flow: case.flow,
            totals: case.totals,
        }
    })
}
