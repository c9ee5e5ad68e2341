//! Dial-controlled hash (section 3), with and without path rotation.
//!
//! Each link is a vertex, and each pair of vertices has a dial that owns a stretch of the hash
//! range. Load therefore moves between any two links without disturbing a third.

use super::load::{Meter, Policy};
use super::{HASH_UNITS, Method};
use crate::random::Random;
use crate::time::{self, NEVER, Nanos};
use crate::wiring::Split;

/// Most TCP connections end sooner than this (section 3.3).
const ROTATION_S: (f64, f64) = (60.0, 90.0);

/// Hashes from `start` up to `pointer` go to the first end, and those up to `end` to the second.
#[derive(Clone, Debug)]
struct Dial {
    ends: [usize; 2],
    start: u32,
    pointer: u32,
    end: u32,
}

impl Dial {
    fn units_of(&self, vertex: usize) -> u32 {
        match self.ends.iter().position(|&end| end == vertex) {
            Some(0) => self.pointer - self.start,
            Some(_) => self.end - self.pointer,
            None => 0,
        }
    }

    fn take_from(&mut self, vertex: usize, units: u32) {
        if vertex == self.ends[0] { self.pointer -= units } else { self.pointer += units }
    }
}

#[derive(Clone, Debug)]
struct Dials(Vec<Dial>);

impl Dials {
    /// The dial between i and j gets (cᵢ + cⱼ) / ((n − 1)·C) of the range, and starts out split
    /// between them by capacity.
    fn new(capacities: &[f64]) -> Self {
        let count = capacities.len();
        let whole = (count - 1) as f64 * capacities.iter().sum::<f64>();
        let mut covered = 0.0;
        let mut advance = |capacity: f64| {
            covered += capacity;
            (covered / whole * f64::from(HASH_UNITS)).round() as u32
        };
        let pairs = (0..count).flat_map(|i| (i + 1..count).map(move |j| [i, j]));
        let dials = pairs.map(|ends| Dial {
            ends,
            start: advance(0.0),
            pointer: advance(capacities[ends[0]]),
            end: advance(capacities[ends[1]]),
        });
        Self(dials.collect())
    }

    fn vertex_of(&self, hash: u32) -> usize {
        let dial = &self.0[self.0.partition_point(|dial| dial.end <= hash)];
        dial.ends[usize::from(hash >= dial.pointer)]
    }

    /// Ji's `AdjustPointers`. No vertex both gains and loses, so the fewest flows move.
    fn adjust(&mut self, loads: &mut [f64], changes: &mut [f64]) {
        for from in ascending(changes) {
            for to in ascending(changes).into_iter().rev() {
                if changes[from] < 0.0 && changes[to] > 0.0 {
                    let moved =
                        self.shift([from, to], loads[from], changes[to].min(-changes[from]));
                    (changes[from], loads[from]) = (changes[from] + moved, loads[from] - moved);
                    (changes[to], loads[to]) = (changes[to] - moved, loads[to] + moved);
                }
            }
        }
    }

    /// Ji's `AdjustPointer`: moves up to `wanted` of the first vertex's `load`, and says how much.
    fn shift(&mut self, [from, to]: [usize; 2], load: f64, wanted: f64) -> f64 {
        let units: u32 = self.0.iter().map(|dial| dial.units_of(from)).sum();
        let dial = self.0.iter_mut().find(|dial| dial.ends == [from.min(to), from.max(to)]);
        let Some(dial) = dial.filter(|_| units > 0) else { return 0.0 };
        let weight = load / f64::from(units);
        let delta = ((wanted / weight).round() as u32).min(dial.units_of(from));
        dial.take_from(from, delta);
        (f64::from(delta) * weight).min(wanted)
    }
}

fn ascending(values: &[f64]) -> Vec<usize> {
    let mut order: Vec<_> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    order
}

struct Dch {
    dials: Dials,
    policy: Policy,
    /// For each vertex: what is hashed to it, before any redirection, and the link it stands for.
    meters: Vec<Meter>,
    links: Vec<usize>,
    rotate_at: Nanos,
    random: Random,
}

pub fn build(split: &Split, policy: Policy, random: Random) -> Box<dyn Method> {
    Box::new(Dch::new(policy, split.equal_dials, random))
}

pub fn build_rotating(_split: &Split, policy: Policy, random: Random) -> Box<dyn Method> {
    // Every vertex stands for every link in turn, so no dial can be weighted by capacity.
    let mut dch = Dch::new(policy, true, random);
    // The router has been running, so the first rotation may come at any time.
    dch.rotate_at = time::from_s(dch.rotation_s() * dch.random.uniform());
    Box::new(dch)
}

impl Dch {
    fn new(policy: Policy, equal_dials: bool, random: Random) -> Self {
        let count = policy.capacities.len();
        let weights = if equal_dials { &vec![1.0; count] } else { &policy.capacities };
        Self {
            dials: Dials::new(weights),
            meters: vec![policy.meter(); count],
            policy,
            links: (0..count).collect(),
            rotate_at: NEVER,
            random,
        }
    }

    fn rotation_s(&mut self) -> f64 {
        ROTATION_S.0 + (ROTATION_S.1 - ROTATION_S.0) * self.random.uniform()
    }

    /// Every vertex moves to the next better link, and the one on the best to the worst.
    fn rotate(&mut self, now: Nanos) {
        let ranked = &self.policy.best_first;
        for link in &mut self.links {
            let rank = ranked.iter().position(|other| other == link).unwrap_or_default();
            *link = ranked[(rank + ranked.len() - 1) % ranked.len()];
        }
        self.rotate_at = now + time::from_s(self.rotation_s());
    }

    fn rebalance(&mut self, now: Nanos) {
        let mut loads: Vec<_> = self.meters.iter().map(|meter| meter.read(now)).collect();
        let mut by_link = loads.clone();
        self.links.iter().zip(&loads).for_each(|(&link, &load)| by_link[link] = load);
        let Some(changes) = self.policy.desired_changes(&by_link) else { return };
        let mut changes: Vec<_> = self.links.iter().map(|&link| changes[link]).collect();
        self.dials.adjust(&mut loads, &mut changes);
        // Left alone, the averages would ask for the same move again until they caught up.
        self.meters.iter_mut().zip(loads).for_each(|(meter, load)| meter.set(now, load));
    }
}

impl Method for Dch {
    fn choose(&mut self, now: Nanos, hash: u32, size_bytes: u32) -> usize {
        if now >= self.rotate_at {
            self.rotate(now);
        }
        if self.policy.is_due(now) {
            self.rebalance(now);
        }
        let vertex = self.dials.vertex_of(hash);
        self.meters[vertex].count(now, size_bytes);
        self.links[vertex]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(dials: &Dials) -> [f64; 4] {
        let mut shares = [0.0; 4];
        (0..HASH_UNITS).for_each(|hash| shares[dials.vertex_of(hash)] += 1.0);
        shares.map(|units| (units / f64::from(HASH_UNITS) * 100.0).round())
    }

    #[test]
    fn weighted_edges_let_a_large_link_take_over_half_the_flows() {
        assert_eq!(shares(&Dials::new(&[70.0, 10.0, 15.0, 5.0])), [70.0, 10.0, 15.0, 5.0]);
    }

    #[test]
    fn load_moves_only_from_overloaded_to_underloaded_links() {
        let before = Dials::new(&[1.0; 4]);
        let mut after = before.clone();
        after.adjust(&mut [25.0; 4], &mut [-12.0, 6.0, 9.0, -3.0]);
        assert_eq!(shares(&after), [13.0, 31.0, 34.0, 22.0]);
        for hash in 0..HASH_UNITS {
            let moved = (before.vertex_of(hash), after.vertex_of(hash));
            assert!(moved.0 == moved.1 || matches!(moved, (0 | 3, 1 | 2)), "{moved:?}");
        }
    }

    #[test]
    fn a_pointer_stops_at_the_end_of_its_dial() {
        let mut dials = Dials::new(&[1.0; 4]);
        dials.adjust(&mut [25.0; 4], &mut [75.0, -25.0, -25.0, -25.0]);
        assert_eq!(shares(&dials), [50.0, 17.0, 17.0, 17.0]);
    }
}
