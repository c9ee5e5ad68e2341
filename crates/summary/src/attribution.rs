//! The cause of each loss, from what the queue and the token bucket say.

use crate::bucket::{self, Bucket};
use crate::discipline::deep_ns;
use crate::evidence::FlowEvidence;
use crate::median;
use crate::queue::{self, QueuePosterior};

/// A bucket is a queue if its victims' neighbours waited this part of the time it takes to drain.
const QUEUE_WAIT_SHARE: f64 = 0.5;
/// No bucket is sought where a deep queue explains this share of the loss events.
const PLAIN_QUEUE_SHARE: f64 = 0.5;

/// The probability of each cause of one loss. They add up to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Causes {
    pub congestion: f64,
    pub systemic: f64,
    pub policer: f64,
}

impl Causes {
    const EVEN_ODDS: Self = Self::unpoliced(0.5);

    const fn unpoliced(congestion: f64) -> Self {
        Self { congestion, systemic: 1.0 - congestion, policer: 0.0 }
    }
}

/// A token bucket that drops what exceeds it, in IP bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Policer {
    pub rate_bps: f64,
    pub burst_bytes: f64,
}

/// Why a flow's segments were lost.
#[derive(Debug)]
pub struct Attribution {
    /// One for each of the flow's losses.
    pub causes: Vec<Causes>,
    /// Without delays or a bucket, the causes are even odds.
    pub is_informed: bool,
    pub policer: Option<Policer>,
    pub queue: Option<QueuePosterior>,
}

impl Attribution {
    fn by_delay(evidence: &FlowEvidence) -> Self {
        let (congestion, queue) = queue::judge(evidence).unzip();
        let causes = match &congestion {
            Some(congestion) => congestion.iter().copied().map(Causes::unpoliced).collect(),
            None => vec![Causes::EVEN_ODDS; evidence.seen.losses.len()],
        };
        Self { causes, is_informed: congestion.is_some(), policer: None, queue }
    }

    fn is_plainly_a_queue(&self, evidence: &FlowEvidence) -> bool {
        let (mut first, mut events, mut explained) = (0, 0.0, 0.0);
        let (deep_ns, queue_ns) = (Some(deep_ns(evidence)), evidence.queue_ns());
        for event in evidence.seen.loss_events() {
            if queue_ns(&event[0]) >= deep_ns {
                explained += self.causes[first].congestion;
            }
            (first, events) = (first + event.len(), events + 1.0);
        }
        explained >= PLAIN_QUEUE_SHARE * events
    }

    fn add_bucket(&mut self, drop_probabilities: &[f64], policer: Option<Policer>) {
        for (causes, &dropped) in self.causes.iter_mut().zip(drop_probabilities) {
            *causes = match policer {
                // What the delays say of a policed flow is only the trace of its own bursts.
                Some(_) => Causes { congestion: 0.0, systemic: 1.0 - dropped, policer: dropped },
                None => Causes::unpoliced(causes.congestion.max(dropped)),
            };
        }
        self.is_informed = true;
        self.policer = policer.filter(|_| drop_probabilities.iter().any(|&dropped| dropped > 0.0));
    }
}

/// Without delays or repairs a bucket counts as a queue, which is by far the commoner of the two.
fn as_policer(bucket: &Bucket, flows: &[FlowEvidence]) -> Option<Policer> {
    let losses =
        flows.iter().flat_map(|evidence| evidence.seen.losses.iter().map(evidence.queue_ns()));
    let dropped = losses.zip(&bucket.drop_probabilities).filter(|(_, dropped)| **dropped > 0.0);
    let waited_ns = median(dropped.filter_map(|(queue_ns, _)| queue_ns))
        .or_else(|| median(flows.iter().filter_map(FlowEvidence::queue_by_repairs_ns)))?;
    (waited_ns < QUEUE_WAIT_SHARE * bucket.depth_bytes / bucket.bytes_per_ns)
        .then_some(Policer { rate_bps: 8e9 * bucket.bytes_per_ns, burst_bytes: bucket.depth_bytes })
}

/// Looks for one bucket behind all these flows, and failing that for one behind each.
fn seek_bucket(flows: &[FlowEvidence], attributions: &mut [Attribution]) {
    if flows
        .iter()
        .zip(&*attributions)
        .all(|(evidence, attribution)| attribution.is_plainly_a_queue(evidence))
    {
        return;
    }
    if let Some(bucket) = bucket::find(flows) {
        let (policer, mut drop_probabilities) =
            (as_policer(&bucket, flows), &bucket.drop_probabilities[..]);
        if policer.is_some() || flows.len() == 1 {
            for attribution in attributions {
                let own =
                    drop_probabilities.split_off(..attribution.causes.len()).unwrap_or_default();
                attribution.add_bucket(own, policer);
            }
            return;
        }
    }
    if flows.len() > 1 {
        flows
            .chunks(1)
            .zip(attributions.chunks_mut(1))
            .for_each(|(one, own)| seek_bucket(one, own));
    }
}

/// Judges flows that ran between the same hosts at the same time.
pub fn attribute(flows: &[FlowEvidence]) -> Vec<Attribution> {
    let mut attributions: Vec<Attribution> = flows.iter().map(Attribution::by_delay).collect();
    seek_bucket(flows, &mut attributions);
    attributions
}
