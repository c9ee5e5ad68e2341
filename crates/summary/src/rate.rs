//! The token rate at which the losses come closest to finding a bucket dry.

use std::array::from_fn;

use crate::curve::{Curve, Drop};

/// Rates that one pass over the curve tries side by side.
const LANES: usize = 16;
/// Rates are tried as the mean rate times `1 + 2^x`. The first pass spans x from -12 to 5.
const MIDDLE_EXPONENT: f64 = -3.5;
const FIRST_STEP: f64 = 17.0 / (LANES - 1) as f64;
/// Each further pass spans the two steps around the best rate so far.
const PASSES: usize = 3;

/// In bytes per nanosecond. A bucket that is dry at the first loss and at the last has at least
/// the mean rate between them, and exactly that if it never overflowed.
pub fn best_rate(curve: &Curve) -> Option<f64> {
    let lossy = curve.between(curve.drops.iter().map(|drop| drop.step));
    let mean_rate = (lossy.elapsed_ns > 0.0).then(|| lossy.bytes / lossy.elapsed_ns)?;
    let rate = |exponent: f64| mean_rate * (1.0 + exponent.exp2());
    let mut drops = curve.drops.clone();
    drops.sort_by_key(|drop| drop.step);
    let (mut best, mut step) = (MIDDLE_EXPONENT, FIRST_STEP);
    for _ in 0..PASSES {
        let exponents: [f64; LANES] =
            from_fn(|lane| best + step * (lane as f64 - (LANES - 1) as f64 / 2.0));
        let misfits = misfits(curve, &drops, exponents.map(|exponent| rate(exponent) as f32));
        best = exponents[(0..LANES).min_by(|&a, &b| misfits[a].total_cmp(&misfits[b]))?];
        step *= 2.0 / (LANES - 1) as f64;
    }
    Some(rate(best))
}

fn misfits(curve: &Curve, drops: &[Drop], rates: [f32; LANES]) -> [f32; LANES] {
    // Unlike `f32::max`, this is one vector instruction.
    let larger = |a: f32, b: f32| if a > b { a } else { b };
    let (mut debts, mut deepest) = ([0.0; LANES], [1.0; LANES]);
    let (mut at_drops, mut played) = (Vec::with_capacity(drops.len() + 1), 0);
    for end in drops.iter().map(|drop| drop.step + 1).chain([curve.steps.len()]) {
        for step in &curve.steps[played..end] {
            let (bytes, elapsed_ns) = (step.bytes as f32, step.elapsed_ns as f32);
            debts = from_fn(|lane| larger(debts[lane] + (bytes - rates[lane] * elapsed_ns), 0.0));
            deepest = from_fn(|lane| larger(debts[lane], deepest[lane]));
        }
        at_drops.push(debts);
        played = end;
    }
    drops.iter().zip(at_drops).fold([0.0; LANES], |sums, (drop, debts)| {
        // The root keeps losses of another kind from pulling the rate their way.
        let miss = |lane: usize| (1.0 - debts[lane] / deepest[lane]).sqrt();
        from_fn(|lane| sums[lane] + drop.weight as f32 * miss(lane))
    })
}
