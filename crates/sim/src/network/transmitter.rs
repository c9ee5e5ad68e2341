//! When a link may send: at its rate, with a shaper's bucket, or in batches.

use crate::random::Random;
use crate::time::{self, Nanos};
use crate::wiring::Link;

pub struct Transmitter<'a> {
    spec: &'a Link,
    ns_per_byte: f64,
    /// When the last packet has been paid for. Behind a shaper this may lie in the past.
    paid_until: i64,
    batch: Batch,
    random: Random,
}

enum Batch {
    Closed,
    OpensAt(Nanos),
    Open { packets_left: usize },
}

impl<'a> Transmitter<'a> {
    pub fn new(spec: &'a Link, rate_mbps: f64, random: Random) -> Self {
        let ns_per_byte = 8e3 / rate_mbps;
        Self { spec, ns_per_byte, paid_until: i64::MIN, batch: Batch::Closed, random }
    }

    /// When it next needs to be asked.
    pub fn deadline(&self) -> Nanos {
        match self.batch {
            Batch::OpensAt(at) => at,
            _ => self.paid_until.max(0) as Nanos,
        }
    }

    /// Whether the first of `waiting` packets may leave now.
    pub fn is_ready(&mut self, now: Nanos, waiting: usize) -> bool {
        if self.deadline() > now {
            return false;
        }
        let Some(batches) = self.spec.batches else { return true };
        match self.batch {
            Batch::Closed => {
                let wait_ms = 2.0 * batches.mean_wait_ms * self.random.uniform();
                self.batch = Batch::OpensAt(now + time::from_ms(wait_ms));
                return false;
            }
            Batch::OpensAt(_) => {
                self.batch = Batch::Open { packets_left: waiting.min(batches.most_packets) };
            }
            Batch::Open { .. } => {}
        }
        true
    }

    /// Starts on a packet, and returns how long that takes.
    pub fn send(&mut self, now: Nanos, size_bytes: u32) -> Nanos {
        if let Batch::Open { packets_left } = self.batch {
            self.batch = match packets_left {
                ..=1 => Batch::Closed,
                _ => Batch::Open { packets_left: packets_left - 1 },
            };
        }
        let ns_per_byte = match &self.spec.rate_factors {
            Some(factors) => self.ns_per_byte / factors.at(time::to_s(now)),
            None => self.ns_per_byte,
        };
        let [cost, bucket] = [f64::from(size_bytes), self.spec.burst_bytes]
            .map(|bytes| time::from_ns(bytes * ns_per_byte) as i64);
        self.paid_until = self.paid_until.max(now as i64 - bucket) + cost;
        (self.paid_until - now as i64).max(0) as Nanos
    }
}
