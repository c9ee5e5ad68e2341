//! A loss sequence as a product of few distinct matrices.

use std::collections::HashMap;

/// Names a matrix: one of the three below, or the product of two earlier ones.
pub(crate) type Symbol = u32;

pub(crate) const STEP: Symbol = 0;
pub(crate) const DELIVER: Symbol = 1;
pub(crate) const LOSE: Symbol = 2;
pub(crate) const FIRST_PRODUCT: usize = 3;

/// Waits keep this many leading bits, so that runs share their matrices. The error is under 3.2%,
/// and none for a power of two.
const WAIT_BITS: u32 = 5;

/// Packets with one fate, each after the same number of the chain's steps.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    pub packets: u64,
    pub steps_before_each: u64,
    pub lost: bool,
}

#[derive(Default)]
pub struct Sequence {
    /// The two factors of each symbol from `FIRST_PRODUCT` on.
    pub(crate) products: Vec<(Symbol, Symbol)>,
    /// The whole sequence, left to right.
    pub(crate) factors: Vec<Symbol>,
    /// How many factors make up the runs so far.
    pub(crate) run_ends: Vec<usize>,
    known: HashMap<(Symbol, Symbol), Symbol>,
}

impl Sequence {
    pub fn new(runs: impl IntoIterator<Item = Run>) -> Self {
        let mut sequence = Self::default();
        let mut packets = HashMap::new();
        for run in runs {
            let steps = round_to_leading_bits(run.steps_before_each);
            let packet = *packets
                .entry((steps, run.lost))
                .or_insert_with(|| sequence.packet(steps, run.lost));
            let powers = sequence.powers(packet, run.packets);
            sequence.factors.extend(powers);
            sequence.run_ends.push(sequence.factors.len());
        }
        sequence
    }

    /// Waiting for some steps, then meeting a fate.
    fn packet(&mut self, steps: u64, lost: bool) -> Symbol {
        let fate = if lost { LOSE } else { DELIVER };
        let wait = self.powers(STEP, steps).into_iter().reduce(|a, b| self.product(a, b));
        wait.map_or(fate, |wait| self.product(wait, fate))
    }

    /// The repeated squares of `base` whose product is `base` to the `exponent`.
    fn powers(&mut self, mut base: Symbol, mut exponent: u64) -> Vec<Symbol> {
        let mut powers = Vec::new();
        while exponent > 0 {
            if exponent & 1 == 1 {
                powers.push(base);
            }
            exponent >>= 1;
            if exponent > 0 {
                base = self.product(base, base);
            }
        }
        powers
    }

    fn product(&mut self, left: Symbol, right: Symbol) -> Symbol {
        *self.known.entry((left, right)).or_insert_with(|| {
            self.products.push((left, right));
            (FIRST_PRODUCT + self.products.len() - 1) as Symbol
        })
    }
}

fn round_to_leading_bits(value: u64) -> u64 {
    let unit = 1 << (u64::BITS - value.leading_zeros()).saturating_sub(WAIT_BITS);
    value.saturating_add(unit / 2) / unit * unit
}
