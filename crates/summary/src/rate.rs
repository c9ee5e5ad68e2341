//! The token rate at which the losses come closest to finding a bucket dry.

use std::array::from_fn;

use crate::curve::{Curve, Drop};

/// Rates that one pass over the curve tries side by side.
const LANES: usize = 16;
/// Rates are tried as the least times `1 + 2^x`. The first pass spans x from -12 to 5.
const MIDDLE_EXPONENT: f64 = -3.5;
const FIRST_STEP: f64 = 17.0 / (LANES - 1) as f64;
/// Each further pass spans the two steps around the best rate so far.
const PASSES: usize = 3;
/// Where other loss came first, a bucket is taken to be dry once this share of the losses is over.
const EARLY_SHARE: f64 = 0.25;
/// Any flow that began fast fits such a bucket loosely. So the later losses must typically find no
/// more tokens than this: two first windows (RFC 6928), which a sender may draw in one burst.
const PINNED_BYTES: f32 = 30_000.0;

struct Fit {
    bytes_per_ns: f64,
    /// The tokens that a typical loss found.
    left_bytes: f32,
}

/// In bytes per nanosecond. A bucket that is dry at two losses has at least the mean rate between
/// them, and exactly that if it never overflowed. But the first loss may be of another kind, and
/// strike while the bucket is still full, so the search starts from a later one too.
pub fn best_rate(curve: &Curve) -> Option<f64> {
    let mut drops = curve.drops.clone();
    drops.sort_by_key(|drop| drop.step);
    let mean_rate = |drops: &[Drop]| {
        let lossy = curve.between(drops.iter().map(|drop| drop.step));
        (lossy.elapsed_ns > 0.0).then(|| lossy.bytes / lossy.elapsed_ns)
    };
    let least_rate = mean_rate(&drops)?;
    let whole = search(curve, &drops, least_rate)?;
    let later = &drops[(EARLY_SHARE * drops.len() as f64) as usize..];
    let pinned = mean_rate(later)
        .filter(|&rate| rate < least_rate && whole.left_bytes > PINNED_BYTES)
        .and_then(|rate| search(curve, later, rate))
        .filter(|fit| fit.left_bytes <= PINNED_BYTES);
    Some(pinned.unwrap_or(whole).bytes_per_ns)
}

fn search(curve: &Curve, drops: &[Drop], least_rate: f64) -> Option<Fit> {
    let rate = |exponent: f64| least_rate * (1.0 + exponent.exp2());
    let events = drops.iter().map(|drop| drop.weight as f32).sum::<f32>();
    let (mut best, mut step, mut left_bytes) = (MIDDLE_EXPONENT, FIRST_STEP, 0.0);
    for _ in 0..PASSES {
        let exponents: [f64; LANES] =
            from_fn(|lane| best + step * (lane as f64 - (LANES - 1) as f64 / 2.0));
        let (misfits, depths) =
            misfits(curve, drops, exponents.map(|exponent| rate(exponent) as f32));
        let lane = (0..LANES).min_by(|&a, &b| misfits[a].total_cmp(&misfits[b]))?;
        (best, left_bytes) = (exponents[lane], (misfits[lane] / events).powi(2) * depths[lane]);
        step *= 2.0 / (LANES - 1) as f64;
    }
    Some(Fit { bytes_per_ns: rate(best), left_bytes })
}

/// And the depth that the bucket has at each rate.
#[multiversion::multiversion(targets("x86_64+avx512f", "x86_64+avx2"))]
fn misfits(curve: &Curve, drops: &[Drop], rates: [f32; LANES]) -> ([f32; LANES], [f32; LANES]) {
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
    let misfits = drops.iter().zip(at_drops).fold([0.0; LANES], |sums, (drop, debts)| {
        // The root keeps losses of another kind from pulling the rate their way.
        let miss = |lane: usize| (1.0 - debts[lane] / deepest[lane]).sqrt();
        from_fn(|lane| sums[lane] + drop.weight as f32 * miss(lane))
    });
    (misfits, deepest)
}

/// Unlike a float's own `max`, this is one instruction.
#[inline(always)]
pub fn larger<T: PartialOrd>(a: T, b: T) -> T {
    if a > b { a } else { b }
}
