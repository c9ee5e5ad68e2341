//! The forward and backward passes over a sequence's factors.

use std::array::from_fn;
use std::ops::RangeInclusive;

use crate::sequence::{DELIVER, FIRST_PRODUCT, LOSE, STEP, Sequence};

type Vector<const K: usize> = [f64; K];
type Matrix<const K: usize> = [Vector<K>; K];

/// A hidden Markov chain of `K` states.
#[derive(Clone, Copy)]
pub struct Chain<const K: usize> {
    pub start: Vector<K>,
    /// The transition probabilities of one step.
    pub step: Matrix<K>,
    pub loss: Vector<K>,
}

/// What the chain did, on average over the state paths that explain the sequence.
pub struct Expectation<const K: usize> {
    pub log_likelihood: f64,
    pub steps: Matrix<K>,
    pub delivered: Vector<K>,
    pub lost: Vector<K>,
}

/// A matrix kept with its largest entry at 1, since a long product would underflow.
#[derive(Clone, Copy)]
struct Scaled<const K: usize> {
    matrix: Matrix<K>,
    log_scale: f64,
    /// What the product of its two scaled factors was multiplied by.
    boost: f64,
}

impl<const K: usize> Chain<K> {
    /// The log-probability of each run, given the runs before it.
    pub fn run_log_likelihoods(&self, sequence: &Sequence) -> Vec<f64> {
        let symbols = self.symbols(sequence);
        let (mut state, mut done) = (self.start, 0);
        let of_run = |&end: &usize| {
            let mut log_likelihood = 0.0;
            for &factor in &sequence.factors[done..end] {
                let symbol = &symbols[factor as usize];
                state = row_times(&state, &symbol.matrix);
                log_likelihood += normalise(&mut state).ln() + symbol.log_scale;
            }
            done = end;
            log_likelihood
        };
        sequence.run_ends.iter().map(of_run).collect()
    }

    /// The probability of each state at the end of each run, given the whole sequence.
    pub fn states(&self, sequence: &Sequence) -> Vec<Vector<K>> {
        let symbols = self.symbols(sequence);
        let matrices = |run: usize| {
            let first = run.checked_sub(1).map_or(0, |before| sequence.run_ends[before]);
            let factors = &sequence.factors[first..sequence.run_ends[run]];
            factors.iter().map(|&factor| &symbols[factor as usize].matrix)
        };
        let mut state = self.start;
        let forward = |run| {
            for matrix in matrices(run) {
                state = row_times(&state, matrix);
                normalise(&mut state);
            }
            state
        };
        let mut states: Vec<_> = (0..sequence.run_ends.len()).map(forward).collect();
        let mut after = [1.0; K];
        for (run, state) in states.iter_mut().enumerate().rev() {
            *state = from_fn(|i| state[i] * after[i]);
            normalise(state);
            for matrix in matrices(run).rev() {
                after = matrix.map(|row| dot(&row, &after));
                normalise(&mut after);
            }
        }
        states
    }

    /// The E-step. An entry's expected count is the entry times the log-likelihood's slope in it.
    pub fn expect(&self, sequence: &Sequence) -> Expectation<K> {
        let symbols = self.symbols(sequence);
        let (log_likelihood, mut slopes) = self.forward_backward(sequence, &symbols);
        for (index, &(left, right)) in sequence.products.iter().enumerate().rev() {
            let (left, right, product) = (left as usize, right as usize, FIRST_PRODUCT + index);
            let slope = scale(&slopes[product], symbols[product].boost);
            add(&mut slopes[left], &multiply(&slope, &transpose(&symbols[right].matrix)));
            add(&mut slopes[right], &multiply(&transpose(&symbols[left].matrix), &slope));
        }
        let count = |symbol: u32, i: usize, j: usize| {
            symbols[symbol as usize].matrix[i][j] * slopes[symbol as usize][i][j]
        };
        Expectation {
            log_likelihood,
            steps: from_fn(|i| from_fn(|j| count(STEP, i, j))),
            delivered: from_fn(|i| count(DELIVER, i, i)),
            lost: from_fn(|i| count(LOSE, i, i)),
        }
    }

    /// The log-likelihood, and its slope in each symbol where that stands as a factor.
    fn forward_backward(
        &self,
        sequence: &Sequence,
        symbols: &[Scaled<K>],
    ) -> (f64, Vec<Matrix<K>>) {
        // Rescaling after every factor would double the cost of the pass.
        const SAFE: RangeInclusive<f64> = 1e-30..=1e30;
        let mut before = Vec::with_capacity(sequence.factors.len());
        let (mut state, mut log_likelihood) = (self.start, 0.0);
        for &factor in &sequence.factors {
            let (symbol, prior) = (&symbols[factor as usize], state);
            state = row_times(&state, &symbol.matrix);
            log_likelihood += symbol.log_scale;
            let mut boost = 1.0;
            if !SAFE.contains(&state.iter().sum()) {
                boost = 1.0 / normalise(&mut state);
                log_likelihood -= boost.ln();
            }
            before.push((prior, boost));
        }
        let total = normalise(&mut state);
        let mut slopes = vec![[[0.0; K]; K]; symbols.len()];
        let mut after = [1.0 / total; K];
        for (&factor, (prior, boost)) in sequence.factors.iter().zip(&before).rev() {
            let (slope, matrix) = (&mut slopes[factor as usize], &symbols[factor as usize].matrix);
            let weight = after.map(|value| value * boost);
            for i in 0..K {
                for j in 0..K {
                    slope[i][j] += prior[i] * weight[j];
                }
                after[i] = dot(&matrix[i], &weight);
            }
        }
        (log_likelihood + total.ln(), slopes)
    }

    fn symbols(&self, sequence: &Sequence) -> Vec<Scaled<K>> {
        let diagonal = |of: Vector<K>| from_fn(|i| from_fn(|j| if i == j { of[i] } else { 0.0 }));
        let bases = [self.step, diagonal(self.loss.map(|p| 1.0 - p)), diagonal(self.loss)];
        let mut symbols =
            bases.map(|matrix| Scaled { matrix, log_scale: 0.0, boost: 1.0 }).to_vec();
        for &(left, right) in &sequence.products {
            let (left, right) = (&symbols[left as usize], &symbols[right as usize]);
            let product = multiply(&left.matrix, &right.matrix);
            let largest = product.as_flattened().iter().fold(f64::MIN_POSITIVE, |a, &b| a.max(b));
            let log_scale = left.log_scale + right.log_scale + largest.ln();
            let boost = 1.0 / largest;
            symbols.push(Scaled { matrix: scale(&product, boost), log_scale, boost });
        }
        symbols
    }
}

/// Scales `state` to a distribution, and returns what it added up to.
fn normalise<const K: usize>(state: &mut Vector<K>) -> f64 {
    let total = state.iter().sum::<f64>();
    *state = state.map(|share| share / total);
    total
}

#[inline]
fn dot<const K: usize>(a: &Vector<K>, b: &Vector<K>) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

#[inline]
fn row_times<const K: usize>(row: &Vector<K>, matrix: &Matrix<K>) -> Vector<K> {
    let mut product = [0.0; K];
    for (weight, row) in row.iter().zip(matrix) {
        for (sum, entry) in product.iter_mut().zip(row) {
            *sum += weight * entry;
        }
    }
    product
}

fn multiply<const K: usize>(a: &Matrix<K>, b: &Matrix<K>) -> Matrix<K> {
    a.map(|row| row_times(&row, b))
}

fn transpose<const K: usize>(matrix: &Matrix<K>) -> Matrix<K> {
    from_fn(|i| from_fn(|j| matrix[j][i]))
}

fn scale<const K: usize>(matrix: &Matrix<K>, by: f64) -> Matrix<K> {
    matrix.map(|row| row.map(|entry| entry * by))
}

fn add<const K: usize>(sum: &mut Matrix<K>, term: &Matrix<K>) {
    for (sum, term) in sum.as_flattened_mut().iter_mut().zip(term.as_flattened()) {
        *sum += term;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Run;

    const CHAIN: Chain<2> =
        Chain { start: [0.7, 0.3], step: [[0.99, 0.01], [0.2, 0.8]], loss: [0.01, 0.4] };

    fn run(packets: u64, steps_before_each: u64, lost: bool) -> Run {
        Run { packets, steps_before_each, lost }
    }

    fn runs() -> [Run; 5] {
        [run(100, 3, false), run(2, 0, true), run(7, 1, false), run(1, 21, true), run(45, 3, false)]
    }

    #[test]
    fn shared_powers_give_the_packet_by_packet_likelihood() {
        let mut state = CHAIN.start;
        for run in runs().into_iter().flat_map(|run| vec![run; run.packets as usize]) {
            for _ in 0..run.steps_before_each {
                state = row_times(&state, &CHAIN.step);
            }
            state =
                from_fn(|i| state[i] * if run.lost { CHAIN.loss[i] } else { 1.0 - CHAIN.loss[i] });
        }
        let (sequence, plain) = (Sequence::new(runs()), state.iter().sum::<f64>().ln());
        assert!((CHAIN.expect(&sequence).log_likelihood - plain).abs() < 1e-10);
        assert!((CHAIN.run_log_likelihoods(&sequence).iter().sum::<f64>() - plain).abs() < 1e-10);
    }

    #[test]
    fn expected_counts_add_up_to_what_happened() {
        let counts = CHAIN.expect(&Sequence::new(runs()));
        assert!((counts.lost.iter().sum::<f64>() - 3.0).abs() < 1e-9);
        assert!((counts.delivered.iter().sum::<f64>() - 152.0).abs() < 1e-9);
        assert!((counts.steps.as_flattened().iter().sum::<f64>() - 463.0).abs() < 1e-9);
    }

    #[test]
    fn the_states_at_single_losses_add_up_to_the_expected_losses() {
        let lone = |run: Run| if run.lost { Run { packets: 1, ..run } } else { run };
        let sequence = Sequence::new(runs().map(lone));
        let states = CHAIN.states(&sequence);
        assert!((states[1][1] + states[3][1] - CHAIN.expect(&sequence).lost[1]).abs() < 1e-9);
    }

    #[test]
    fn a_billion_deliveries_do_not_underflow() {
        let chain = Chain { loss: [0.01; 2], ..CHAIN };
        let sequence = Sequence::new([run(1_000_000_000, 1, false), run(1, 1, true)]);
        let expected = 1e9 * 0.99_f64.ln() + 0.01_f64.ln();
        assert!((chain.expect(&sequence).log_likelihood / expected - 1.0).abs() < 1e-9);
    }
}
