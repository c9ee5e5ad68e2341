//! Measuring load, and the share of it that each link should carry. Loads are in bytes a second.

use crate::time::{self, Nanos};
use crate::wiring::{Link, LossChain, Split, SplitPolicy};

/// Nothing moves until some link is off its target by this share of the whole load. Ji names such
/// a threshold, but gives no value.
const IMBALANCE_THRESHOLD: f64 = 0.02;
/// The biased policy fills a link this far before it uses a worse one (section 5.2).
const BIASED_UTILISATION: f64 = 0.95;

/// An exponentially weighted moving average of load.
#[derive(Clone, Copy)]
pub struct Meter {
    memory_s: f64,
    load: f64,
    at: Nanos,
}

impl Meter {
    pub fn read(&self, now: Nanos) -> f64 {
        self.load * (-time::to_s(now - self.at) / self.memory_s).exp()
    }

    pub fn set(&mut self, now: Nanos, load: f64) {
        (self.load, self.at) = (load, now);
    }

    pub fn count(&mut self, now: Nanos, size_bytes: u32) {
        self.set(now, self.read(now) + f64::from(size_bytes) / self.memory_s);
    }
}

pub struct Policy {
    kind: SplitPolicy,
    pub capacities: Vec<f64>,
    /// The links by loss rate, and where that is equal by delay.
    pub best_first: Vec<usize>,
    period_s: f64,
    rebalance_at: Nanos,
}

impl Policy {
    pub fn new(split: &Split, links: &[Link]) -> Self {
        let links: Vec<_> = split.links.iter().map(|&index| &links[index]).collect();
        let loss = |link: usize| links[link].loss.as_ref().map_or(0.0, LossChain::loss_rate);
        let mut best_first: Vec<_> = (0..links.len()).collect();
        best_first.sort_by(|&a, &b| {
            loss(a).total_cmp(&loss(b)).then(links[a].delay_ms.total_cmp(&links[b].delay_ms))
        });
        let capacities = links.iter().filter_map(|link| Some(link.rate_mbps? / 8e-6)).collect();
        let (kind, period_s) = (split.policy, split.period_s);
        Self { kind, capacities, best_first, period_s, rebalance_at: time::from_s(period_s) }
    }

    pub fn meter(&self) -> Meter {
        Meter { memory_s: self.period_s, load: 0.0, at: 0 }
    }

    /// Says yes once in each period.
    pub fn is_due(&mut self, now: Nanos) -> bool {
        let is_due = now >= self.rebalance_at;
        if is_due {
            self.rebalance_at = now + time::from_s(self.period_s);
        }
        is_due
    }

    /// Ji's `dLoad`: what each link should gain, or if negative shed. None if it is too little.
    pub fn desired_changes(&self, loads: &[f64]) -> Option<Vec<f64>> {
        let total: f64 = loads.iter().sum();
        let changes: Vec<_> =
            self.targets(total).iter().zip(loads).map(|(target, load)| target - load).collect();
        changes.iter().any(|change| change.abs() > IMBALANCE_THRESHOLD * total).then_some(changes)
    }

    /// What the biased policy cannot place is spread by capacity, as is all under the even one.
    fn targets(&self, mut left: f64) -> Vec<f64> {
        let mut targets = vec![0.0; self.capacities.len()];
        if self.kind == SplitPolicy::Biased {
            for &link in &self.best_first {
                targets[link] = left.min(BIASED_UTILISATION * self.capacities[link]);
                left -= targets[link];
            }
        }
        let capacity: f64 = self.capacities.iter().sum();
        (targets.iter().zip(&self.capacities))
            .map(|(target, own)| target + left * own / capacity)
            .collect()
    }

    /// The link for one more packet, whatever its flow.
    pub fn place_packet(&self, load: impl Fn(usize) -> f64) -> usize {
        let utilisation = |link: &usize| load(*link) / self.capacities[*link];
        let links = || self.best_first.iter().copied();
        let is_biased = self.kind == SplitPolicy::Biased;
        (links().find(|link| is_biased && utilisation(link) < BIASED_UTILISATION))
            .or_else(|| links().min_by(|a, b| utilisation(a).total_cmp(&utilisation(b))))
            .unwrap_or_default()
    }

    /// The link at `position`, from 0 to 1, when links lie end to end as long as their capacity.
    pub fn link_at(&self, position: f64) -> usize {
        let mut left = position * self.capacities.iter().sum::<f64>();
        let found = self.capacities.iter().position(|capacity| {
            left -= capacity;
            left < 0.0
        });
        found.unwrap_or(self.capacities.len() - 1)
    }
}
