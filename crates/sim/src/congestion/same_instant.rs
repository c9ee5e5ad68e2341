//! The core of the same-instant test, as a sender can run it: segments that enter one queue
//! together wait equally long. `pathlens/detect/same_instant.py` has the whole test, for captures.

/// In one queue, the differences hold less than this share of the two delays' variance. Separate
/// queues give about 1, and seldom under a third when their cycles happen to be in step.
const MOST_UNEXPLAINED: f64 = 0.1;
const LEAST_PAIRS: usize = 20;

/// A subflow's round trips since the last decision, each with the time at which its segment left.
#[derive(Default)]
pub struct Delays(Vec<(f64, f64)>);

impl Delays {
    pub fn add(&mut self, now_s: f64, rtt_s: f64) {
        let sent_s = now_s - rtt_s;
        if self.0.last().is_none_or(|&(last_s, _)| sent_s > last_s) {
            self.0.push((sent_s, rtt_s));
        }
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Two subflows reach a queue together, or up to as far apart as their round trips differ.
    pub fn matches(&self, other: &Self) -> bool {
        let (sparse, dense) =
            if self.0.len() < other.0.len() { (self, other) } else { (other, self) };
        let gap_s = sparse.least_s() - dense.least_s();
        [0.0, gap_s / 2.0, gap_s].into_iter().any(|lag_s| {
            let pairs =
                sparse.0.iter().filter_map(|&(at_s, rtt_s)| Some((rtt_s, dense.at(at_s + lag_s)?)));
            let pairs: Vec<_> = pairs.collect();
            let swings = squares(&pairs, |own, _| own) + squares(&pairs, |_, other| other);
            pairs.len() >= LEAST_PAIRS
                && squares(&pairs, |own, other| own - other) < MOST_UNEXPLAINED * swings
        })
    }

    fn least_s(&self) -> f64 {
        self.0.iter().map(|&(_, rtt_s)| rtt_s).fold(f64::MAX, f64::min)
    }

    fn at(&self, time_s: f64) -> Option<f64> {
        let next = self.0.partition_point(|&(sent_s, _)| sent_s <= time_s);
        let (&(from_s, before_s), &(until_s, after_s)) =
            (&self.0[next.checked_sub(1)?], self.0.get(next)?);
        Some(before_s + (after_s - before_s) * (time_s - from_s) / (until_s - from_s))
    }
}

/// The sum of squares about the mean.
fn squares(pairs: &[(f64, f64)], value: impl Fn(f64, f64) -> f64) -> f64 {
    let values = pairs.iter().map(|&(own, other)| value(own, other));
    let mean = values.clone().sum::<f64>() / pairs.len() as f64;
    values.map(|value| (value - mean).powi(2)).sum()
}
