//! Bucket-based hash (section 4), and the static hash of equal-cost multipath routing.

use super::load::{Meter, Policy};
use super::{HASH_UNITS, Method};
use crate::random::Random;
use crate::time::Nanos;
use crate::wiring::Split;

/// In bytes a second. A bucket that makes up a link's whole excess may go, despite rounding.
const TOLERANCE: f64 = 1e-3;

struct Bucket {
    link: usize,
    meter: Meter,
}

struct Bbh {
    buckets: Vec<Bucket>,
    policy: Policy,
}

/// n links have n² buckets (section 5.2), dealt out at first by capacity.
pub fn build(_split: &Split, policy: Policy, _random: Random) -> Box<dyn Method> {
    let count = policy.capacities.len().pow(2);
    let link = |index| policy.link_at((index as f64 + 0.5) / count as f64);
    let buckets = (0..count).map(|index| Bucket { link: link(index), meter: policy.meter() });
    Box::new(Bbh { buckets: buckets.collect(), policy })
}

impl Bbh {
    /// Ji's `MoveBuckets`. A bucket moves only if neither link then overshoots its target.
    fn rebalance(&mut self, now: Nanos) {
        let mut loads = vec![0.0; self.policy.capacities.len()];
        self.buckets.iter().for_each(|bucket| loads[bucket.link] += bucket.meter.read(now));
        let Some(mut changes) = self.policy.desired_changes(&loads) else { return };
        let mut orphans = Vec::new();
        for bucket in &mut self.buckets {
            let (load, change) = (bucket.meter.read(now), &mut changes[bucket.link]);
            if *change < 0.0 && *change + load <= TOLERANCE {
                *change += load;
                orphans.push((load, bucket));
            }
        }
        orphans.sort_by(|a, b| b.0.total_cmp(&a.0));
        for (load, bucket) in orphans {
            let neediest = changes.iter_mut().enumerate().max_by(|a, b| a.1.total_cmp(b.1));
            if let Some((link, change)) = neediest
                && *change - load >= -TOLERANCE
            {
                *change -= load;
                bucket.link = link;
            }
        }
    }
}

impl Method for Bbh {
    fn choose(&mut self, now: Nanos, hash: u32, size_bytes: u32) -> usize {
        if self.policy.is_due(now) {
            self.rebalance(now);
        }
        let index = hash as usize % self.buckets.len();
        self.buckets[index].meter.count(now, size_bytes);
        self.buckets[index].link
    }
}

/// Each link owns a fixed stretch of the hash range, in proportion to its capacity.
struct Static(Policy);

pub fn build_static(_split: &Split, policy: Policy, _random: Random) -> Box<dyn Method> {
    Box::new(Static(policy))
}

impl Method for Static {
    fn choose(&mut self, _now: Nanos, hash: u32, _size_bytes: u32) -> usize {
        self.0.link_at(f64::from(hash) / f64::from(HASH_UNITS))
    }

    fn redirects(&self) -> bool {
        false
    }
}
