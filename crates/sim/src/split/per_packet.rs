//! The methods that pay no heed to flows.

use super::Method;
use super::load::{Meter, Policy};
use crate::random::Random;
use crate::scenario::Split;
use crate::time::Nanos;

/// Ji's "no hash": the policy places each packet (section 5.2).
struct NoHash {
    policy: Policy,
    meters: Vec<Meter>,
}

pub fn build_no_hash(split: &Split, policy: Policy, _random: Random) -> Box<dyn Method> {
    Box::new(NoHash { policy, meters: vec![Meter::default(); split.links.len()] })
}

impl Method for NoHash {
    fn choose(&mut self, now: Nanos, _hash: u32, size_bytes: u32) -> usize {
        let link = self.policy.place_packet(|link| self.meters[link].read(now));
        self.meters[link].count(now, size_bytes);
        link
    }
}

/// Each packet's link depends only on the link of the packet before.
struct Spray {
    steps: Vec<Vec<f64>>,
    link: usize,
    random: Random,
}

pub fn build_spray(split: &Split, _policy: Policy, random: Random) -> Box<dyn Method> {
    Box::new(Spray { steps: split.steps.clone(), link: 0, random })
}

pub fn build_round_robin(split: &Split, _policy: Policy, random: Random) -> Box<dyn Method> {
    let count = split.links.len();
    let to_next = |from| (0..count).map(|to| f64::from(to == (from + 1) % count)).collect();
    Box::new(Spray { steps: (0..count).map(to_next).collect(), link: 0, random })
}

impl Method for Spray {
    fn choose(&mut self, _now: Nanos, _hash: u32, _size_bytes: u32) -> usize {
        self.link = self.random.pick(&self.steps[self.link]);
        self.link
    }

    fn redirects(&self) -> bool {
        false
    }
}
