//! Drops that no queue causes: a loss chain and a policer.

use crate::random::Random;
use crate::time::{self, NEVER, Nanos};
use crate::wiring::{ChainClock, LossChain, Policer};

pub struct Chain<'a> {
    spec: &'a LossChain,
    /// The transitions; a timed chain's have a zero diagonal.
    exits: Vec<Vec<f64>>,
    state: usize,
    state_until: Nanos,
    /// Apart from the draws for drops, so that bursts fall alike whatever the traffic.
    weather: Random,
    drops: Random,
}

impl<'a> Chain<'a> {
    pub fn new(spec: &'a LossChain, mut drops: Random) -> Self {
        let mut weather = drops.fork();
        let state = weather.pick(&spec.initial);
        let exits = spec.transitions.clone();
        let mut chain = Self { spec, exits, state, state_until: NEVER, weather, drops };
        if spec.clock == ChainClock::Time {
            chain.exits.iter_mut().enumerate().for_each(|(state, row)| row[state] = 0.0);
            chain.state_until = chain.dwell();
        }
        chain
    }

    pub fn drops(&mut self, now: Nanos) -> bool {
        while self.state_until <= now {
            self.step();
            self.state_until += self.dwell();
        }
        if self.spec.clock == ChainClock::Packet && self.exits.len() > 1 {
            self.step();
        }
        self.drops.chance(self.spec.drop_probabilities[self.state])
    }

    fn step(&mut self) {
        self.state = self.weather.pick(&self.exits[self.state]);
    }

    fn dwell(&mut self) -> Nanos {
        let rate: f64 = self.exits[self.state].iter().sum();
        if rate == 0.0 {
            return NEVER;
        }
        time::from_s(match self.spec.dwell_sd_s.get(self.state) {
            Some(&Some(deviation_s)) => self.weather.normal(1.0 / rate, deviation_s),
            _ => self.weather.exponential(1.0 / rate),
        })
    }
}

pub struct TokenBucket {
    spec: Policer,
    tokens_bytes: f64,
    filled_at: Nanos,
}

impl TokenBucket {
    pub fn new(spec: Policer) -> Self {
        Self { spec, tokens_bytes: spec.burst_bytes, filled_at: 0 }
    }

    pub fn drops(&mut self, now: Nanos, size_bytes: u32) -> bool {
        let earned_bytes = time::to_s(now - self.filled_at) * self.spec.rate_mbps / 8e-6;
        self.tokens_bytes = (self.tokens_bytes + earned_bytes).min(self.spec.burst_bytes);
        self.filled_at = now;
        let exceeds = self.tokens_bytes < f64::from(size_bytes);
        if !exceeds {
            self.tokens_bytes -= f64::from(size_bytes);
        }
        exceeds
    }
}
