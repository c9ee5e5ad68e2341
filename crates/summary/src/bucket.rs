//! Finds the token bucket, if any, whose running dry explains the losses.
//!
//! Replayed at the right rate, the bytes that got through draw a bucket down to the same depth at
//! every loss, and never further. At any other rate, and for loss of any other kind, they do not.
//! A queue that the flows have to themselves is such a bucket too: its delay tells it apart.

use crate::case::Case;
use crate::curve::Curve;

/// Rates are tried as the mean rate times `1 + 2^x`, for x in this range.
const EXCESS_EXPONENTS: std::ops::RangeInclusive<i32> = -12..=5;
/// Each refinement halves the step in x.
const REFINEMENTS: i32 = 6;
/// How far from dry a bucket may seem at a loss, as parts of its depth. The best one is used.
const TOLERANCES: [f64; 5] = [0.0, 0.03, 0.08, 0.15, 0.3];
/// A packet is refused with up to a packet of tokens left, and timing adds about as much.
const LEAST_TOLERANCE_PACKETS: f64 = 2.0;
/// A shallower bucket cannot be told from the spacing of the packets.
const LEAST_DEPTH_PACKETS: f64 = 4.0;
/// Choosing a rate and a depth can line up this many episodes by chance.
const FREE_EPISODES: f64 = 2.0;
/// The bucket must explain this share of the other episodes.
const LEAST_EXPLAINED: f64 = 0.4;
/// The log likelihood ratio against systemic loss that a bucket must reach.
const LEAST_EVIDENCE: f64 = 6.0;

#[derive(Clone, Debug)]
pub struct Bucket {
    pub bytes_per_ns: f64,
    pub depth_bytes: f64,
    /// For each loss of each flow in turn, the probability that the bucket refused it.
    pub refusals: Vec<f64>,
}

/// A curve played through a bottomless bucket.
struct Replay<'a> {
    curve: &'a Curve,
    bytes_per_ns: f64,
    /// The tokens missing after each step.
    debts_bytes: Vec<f64>,
    deepest_bytes: f64,
}

/// How the losses and the traffic fall on either side of a tolerance.
struct Split {
    least_debt_bytes: f64,
    episodes: f64,
    /// The shares of the episodes, and of all bytes, that met a dry bucket.
    explained: f64,
    exposed: f64,
}

impl<'a> Replay<'a> {
    fn new(curve: &'a Curve, bytes_per_ns: f64) -> Self {
        let (mut debt_bytes, mut deepest_bytes) = (0.0, 1.0);
        let debts = curve.steps.iter().map(|step| {
            debt_bytes = larger(debt_bytes + (step.bytes - bytes_per_ns * step.elapsed_ns), 0.0);
            deepest_bytes = larger(debt_bytes, deepest_bytes);
            debt_bytes
        });
        Self { curve, bytes_per_ns, debts_bytes: debts.collect(), deepest_bytes }
    }

    /// The root keeps losses of another kind from pulling the rate their way.
    fn misfit(&self) -> f64 {
        let left = |step: usize| 1.0 - self.debts_bytes[step] / self.deepest_bytes;
        self.curve.drops.iter().map(|drop| drop.weight * left(drop.step).sqrt()).sum()
    }

    fn split(&self, tolerance_bytes: f64) -> Split {
        let least_debt_bytes = self.deepest_bytes - tolerance_bytes;
        let (mut episodes, mut explained) = (0.0, 0.0);
        for drop in &self.curve.drops {
            episodes += drop.weight;
            explained += drop.weight * f64::from(self.debts_bytes[drop.step] >= least_debt_bytes);
        }
        let (mut bytes, mut exposed) = (0.0, 0.0);
        for (step, &debt_bytes) in self.curve.steps.iter().zip(&self.debts_bytes) {
            bytes += step.bytes;
            exposed += step.bytes * f64::from(debt_bytes >= least_debt_bytes);
        }
        let episodes = episodes - FREE_EPISODES;
        let explained = ((explained - FREE_EPISODES) / episodes).clamp(0.0, 1.0);
        Split { least_debt_bytes, episodes, explained, exposed: (exposed / bytes).max(0.01) }
    }
}

impl Split {
    fn evidence(&self) -> f64 {
        if self.explained <= self.exposed.max(LEAST_EXPLAINED) {
            return 0.0;
        }
        let term = |seen: f64, due: f64| if seen > 0.0 { seen * (seen / due).ln() } else { 0.0 };
        let divergence =
            term(self.explained, self.exposed) + term(1.0 - self.explained, 1.0 - self.exposed);
        self.episodes * divergence
    }

    /// Losses that met tokens show how many of the rest would have been lost anyway.
    fn refused_share(&self) -> f64 {
        let anyway = (1.0 - self.explained) * self.exposed / (1.0 - self.exposed);
        1.0 - anyway / self.explained
    }
}

/// `f64::max` without its care for NaN, which costs as much as the rest of a step.
#[inline]
fn larger(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}

/// A bucket that is dry at the first loss and the last has at least the mean rate between them.
fn best_replay(curve: &Curve) -> Option<Replay<'_>> {
    let mean_rate = curve.rate_between_losses()?;
    let replay = |exponent: f64| Replay::new(curve, mean_rate * (1.0 + exponent.exp2()));
    let tried = |exponent: f64| (replay(exponent).misfit(), exponent);
    let better = |a: (f64, f64), b: (f64, f64)| if b.0 < a.0 { b } else { a };
    let mut best = EXCESS_EXPONENTS.map(f64::from).map(tried).reduce(better)?;
    for step in (1..=REFINEMENTS).map(|halvings| 0.5_f64.powi(halvings)) {
        best = [best.1 - step, best.1 + step].map(tried).into_iter().fold(best, better);
    }
    Some(replay(best.1))
}

/// The bucket that these flows share.
pub fn find(cases: &[Case]) -> Option<Bucket> {
    let episodes: usize = cases.iter().map(|case| case.evidence.episodes().count()).sum();
    if episodes as f64 <= FREE_EPISODES {
        return None;
    }
    let packet_bytes = cases.iter().map(Case::packet_bytes).fold(0.0, f64::max);
    let curve = Curve::of(cases);
    let replay = best_replay(&curve)?;
    let split = TOLERANCES
        .map(|part| (part * replay.deepest_bytes).max(LEAST_TOLERANCE_PACKETS * packet_bytes))
        .map(|tolerance_bytes| replay.split(tolerance_bytes))
        .into_iter()
        .max_by(|a, b| a.evidence().total_cmp(&b.evidence()))?;
    if split.evidence() < LEAST_EVIDENCE
        || replay.deepest_bytes < LEAST_DEPTH_PACKETS * packet_bytes
    {
        return None;
    }
    let debts = || curve.drops.iter().map(|drop| replay.debts_bytes[drop.step]);
    let is_dry = |debt_bytes: &f64| *debt_bytes >= split.least_debt_bytes;
    Some(Bucket {
        bytes_per_ns: replay.bytes_per_ns,
        depth_bytes: crate::median(debts().filter(is_dry))?,
        refusals: debts().map(|debt| f64::from(is_dry(&debt)) * split.refused_share()).collect(),
    })
}
