//! The methods that make no effort to keep a flow on one link.

use super::load::{Meter, Policy};
use super::{HASH_UNITS, Method};
use crate::random::Random;
use crate::time::Nanos;
use crate::wiring::Split;

/// Ji's "no hash": the policy places each packet (section 5.2).
struct NoHash {
    policy: Policy,
    meters: Vec<Meter>,
}

pub fn build_no_hash(split: &Split, policy: Policy, _random: Random) -> Box<dyn Method> {
    Box::new(NoHash { meters: vec![policy.meter(); split.links.len()], policy })
}

impl Method for NoHash {
    fn choose(&mut self, now: Nanos, _hash: u32, size_bytes: u32) -> usize {
        let link = self.policy.place_packet(|link| self.meters[link].read(now));
        self.meters[link].count(now, size_bytes);
        link
    }
}

/// The links in turn.
struct RoundRobin {
    count: usize,
    link: usize,
}

pub fn build_round_robin(split: &Split, _policy: Policy, _random: Random) -> Box<dyn Method> {
    Box::new(RoundRobin { count: split.links.len(), link: 0 })
}

impl Method for RoundRobin {
    fn choose(&mut self, _now: Nanos, _hash: u32, _size_bytes: u32) -> usize {
        self.link = (self.link + 1) % self.count;
        self.link
    }

    fn redirects(&self) -> bool {
        false
    }
}

/// Spraying as a capture shows it: each flow moves between the links as a Markov chain.
struct Spray {
    steps: Vec<Vec<f64>>,
    /// The latest link of each hash.
    links: Vec<usize>,
    random: Random,
}

pub fn build_spray(split: &Split, _policy: Policy, random: Random) -> Box<dyn Method> {
    Box::new(Spray { steps: split.steps.clone(), links: vec![0; HASH_UNITS as usize], random })
}

impl Method for Spray {
    fn choose(&mut self, _now: Nanos, hash: u32, _size_bytes: u32) -> usize {
        let link = &mut self.links[hash as usize];
        *link = self.random.pick(&self.steps[*link]);
        *link
    }

    fn redirects(&self) -> bool {
        false
    }
}
