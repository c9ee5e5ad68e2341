//! Judges flows: the cause of each loss, what held each round back, and so each wait's cause.

use std::mem::take;

use crate::attribution::{self, Attribution, Causes, Policer};
use crate::evidence::FlowEvidence;
use crate::floor::lower_floors;
use crate::ledger::Limit;
use crate::link::{Link, shared_links};
use crate::{QueuePosterior, Summary, jitter, limits, routes};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct FlowVerdict {
    /// The share of its time under each of [`Limit::ALL`].
    pub limit_shares: [f64; Limit::ALL.len()],
    /// `None` without losses, or without evidence of their cause.
    pub systemic_share: Option<f64>,
    pub policer: Option<Policer>,
    pub queue: Option<QueuePosterior>,
    pub peak_rate_bps: Option<f64>,
}

impl FlowVerdict {
    pub fn limit(&self) -> Option<Limit> {
        Limit::longest(self.limit_shares)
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

fn summarise(
    evidence: &mut FlowEvidence,
    mut attribution: Attribution,
    link: Option<&Link>,
    in_detail: bool,
) -> Summary {
    let mut ledger = take(&mut evidence.ledger);
    if evidence.flow.black_hole_passes_bytes.is_some() {
        let rtt_ns = evidence.base_rtt_ns() as i64;
        for (causes, loss) in attribution.causes.iter_mut().zip(evidence.seen.losses.iter()) {
            if ledger.is_in_black_hole(loss.time_ns, rtt_ns) {
                *causes = Causes { systemic: 1.0, ..Causes::default() };
            }
        }
    }
    let waits = ledger.close(evidence, &limits::causes(evidence, &attribution, link));
    let limit_shares = ledger.limit_shares(evidence);
    jitter::discount(evidence, attribution.queue);
    let FlowEvidence { flow, totals, seen, .. } = evidence;
    let losses = || attribution.causes.iter().zip(seen.losses.weights());
    let systemic: f64 = losses().map(|(causes, count)| causes.systemic * count as f64).sum();
    let verdict = FlowVerdict {
        limit_shares,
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
    let losses = in_detail.then(|| judged.collect());
    Summary { flow: flow.clone(), totals: take(totals), verdict, waits, losses }
}

/// Judges flows that ran between the same hosts at the same time.
pub fn judge(flows: &mut [FlowEvidence], in_detail: bool) -> impl Iterator<Item = Summary> {
    flows.iter_mut().for_each(routes::level);
    lower_floors(flows);
    let attributions = attribution::attribute(flows);
    let (links, owners) = shared_links(flows);
    flows.iter_mut().zip(attributions).zip(owners).map(move |((flow, attribution), owner)| {
        summarise(flow, attribution, owner.map(|index| &links[index]), in_detail)
    })
}
