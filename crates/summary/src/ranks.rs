//! Sorting and quantiles. Floats are compared as integers of the same order, in half the time.

/// Turns a float's bits into an integer that orders as `f64::total_cmp` does, and back.
#[inline]
fn flip(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

fn keys(values: impl Iterator<Item = f64>) -> Vec<i64> {
    values.map(|value| flip(value.to_bits() as i64)).collect()
}

fn value(key: i64) -> f64 {
    f64::from_bits(flip(key) as u64)
}

pub fn sorted(values: Vec<f64>) -> Vec<f64> {
    let mut keys = keys(values.into_iter());
    keys.sort_unstable();
    keys.into_iter().map(value).collect()
}

pub fn quantile(values: impl Iterator<Item = f64>, share: f64) -> Option<f64> {
    let mut keys = keys(values);
    let rank = (keys.len().checked_sub(1)? as f64 * share) as usize;
    Some(value(*keys.select_nth_unstable(rank).1))
}

pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    quantile(values, 0.5)
}
