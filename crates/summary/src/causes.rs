//! The cause of each loss, from what the queue and the token bucket say.

use crate::bucket::{self, Bucket};
use crate::case::Case;
use crate::discipline::deep_ns;
use crate::{median, queue};

/// A bucket is a queue if its victims' neighbours waited this part of the time it takes to drain.
const QUEUE_WAIT_SHARE: f64 = 0.5;
/// No bucket is sought where a deep queue explains this share of the loss episodes.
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
pub struct Blame {
    /// One for each of the evidence's losses.
    pub causes: Vec<Causes>,
    /// Without delays or a bucket, the causes are even odds.
    pub is_informed: bool,
    pub policer: Option<Policer>,
}

impl Blame {
    fn by_delay(case: &Case) -> Self {
        let congestion = queue::congestion_probabilities(case);
        let causes = match &congestion {
            Some(congestion) => congestion.iter().copied().map(Causes::unpoliced).collect(),
            None => vec![Causes::EVEN_ODDS; case.evidence.losses.len()],
        };
        Self { causes, is_informed: congestion.is_some(), policer: None }
    }

    fn is_plainly_a_queue(&self, case: &Case) -> bool {
        let (mut first, mut episodes, mut explained) = (0, 0.0, 0.0);
        let deep_ns = Some(deep_ns(case));
        for episode in case.evidence.episodes() {
            if case.queue_ns(&episode[0]) >= deep_ns {
                explained += self.causes[first].congestion;
            }
            (first, episodes) = (first + episode.len(), episodes + 1.0);
        }
        explained >= PLAIN_QUEUE_SHARE * episodes
    }

    fn add_bucket(&mut self, refusals: &[f64], policer: Option<Policer>) {
        for (causes, &refused) in self.causes.iter_mut().zip(refusals) {
            *causes = match policer {
                // What the delays say of a policed flow is only the trace of its own bursts.
                Some(_) => Causes { congestion: 0.0, systemic: 1.0 - refused, policer: refused },
                None => Causes::unpoliced(causes.congestion.max(refused)),
            };
        }
        self.is_informed = true;
        self.policer = policer.filter(|_| refusals.iter().any(|&refused| refused > 0.0));
    }
}

/// Without delays a bucket counts as a queue, which is by far the commoner of the two.
fn as_policer(bucket: &Bucket, cases: &[Case]) -> Option<Policer> {
    let losses =
        cases.iter().flat_map(|case| case.evidence.losses.iter().map(|it| case.queue_ns(it)));
    let refused = losses.zip(&bucket.refusals).filter(|(_, refused)| **refused > 0.0);
    let waited_ns = median(refused.filter_map(|(queue_ns, _)| queue_ns))?;
    (waited_ns < QUEUE_WAIT_SHARE * bucket.depth_bytes / bucket.bytes_per_ns)
        .then_some(Policer { rate_bps: 8e9 * bucket.bytes_per_ns, burst_bytes: bucket.depth_bytes })
}

/// Looks for one bucket behind all these flows, and failing that for one behind each.
fn seek_bucket(cases: &[Case], blames: &mut [Blame]) {
    if cases.iter().zip(&*blames).all(|(case, blame)| blame.is_plainly_a_queue(case)) {
        return;
    }
    if let Some(bucket) = bucket::find(cases) {
        let (policer, mut refusals) = (as_policer(&bucket, cases), &bucket.refusals[..]);
        if policer.is_some() || cases.len() == 1 {
            for blame in blames {
                let own = refusals.split_off(..blame.causes.len()).unwrap_or_default();
                blame.add_bucket(own, policer);
            }
            return;
        }
    }
    if cases.len() > 1 {
        cases.chunks(1).zip(blames.chunks_mut(1)).for_each(|(one, own)| seek_bucket(one, own));
    }
}

/// Judges flows that ran between the same hosts at the same time.
pub fn blame(cases: &[Case]) -> Vec<Blame> {
    let mut blames: Vec<Blame> = cases.iter().map(Blame::by_delay).collect();
    seek_bucket(cases, &mut blames);
    blames
}
