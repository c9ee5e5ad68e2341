//! Active queue management: when a queue signals congestion before it is full.

use crate::random::Random;
use crate::time::{MILLISECOND, Nanos};

/// Gentle RED (Floyd and Jacobson 1993; Floyd 2000), with thresholds tied to the buffer.
/// It draws for each packet independently, without the original's spacing of drops.
pub struct Red {
    low_packets: f64,
    high_packets: f64,
    average_packets: f64,
    random: Random,
}

impl Red {
    const WEIGHT: f64 = 0.01;
    const MAX_PROBABILITY: f64 = 0.1;

    pub fn new(buffer_packets: usize, random: Random) -> Self {
        // Floyd's rule of thumb puts the upper threshold at three times the lower.
        let high_packets = buffer_packets as f64 / 2.0;
        Self { low_packets: high_packets / 3.0, high_packets, average_packets: 0.0, random }
    }

    /// Judges a packet that arrives to find `waiting` others.
    pub fn signals(&mut self, waiting: usize) -> bool {
        self.average_packets += Self::WEIGHT * (waiting as f64 - self.average_packets);
        let (average, low, high) = (self.average_packets, self.low_packets, self.high_packets);
        self.random.chance(if average < high {
            Self::MAX_PROBABILITY * (average - low) / (high - low)
        } else {
            Self::MAX_PROBABILITY + (1.0 - Self::MAX_PROBABILITY) * (average - high) / high
        })
    }
}

/// CoDel with its default settings (RFC 8289 section 5).
#[derive(Default)]
pub struct Codel {
    above_since: Option<Nanos>,
    dropping: bool,
    count: u32,
    /// `count` when the last dropping state began.
    last_count: u32,
    next_drop: Nanos,
}

impl Codel {
    const TARGET: Nanos = 5 * MILLISECOND;
    const INTERVAL: Nanos = 100 * MILLISECOND;
    /// A dropping state that starts within this many intervals of the last resumes its pace.
    const MEMORY_INTERVALS: Nanos = 16;

    /// Judges a packet that leaves after `sojourn`, with `waiting` others behind it.
    pub fn signals(&mut self, now: Nanos, sojourn: Nanos, waiting: usize) -> bool {
        if sojourn < Self::TARGET || waiting == 0 {
            (self.above_since, self.dropping) = (None, false);
            return false;
        }
        let above_for = now - *self.above_since.get_or_insert(now);
        if above_for < Self::INTERVAL || (self.dropping && now < self.next_drop) {
            return false;
        }
        if self.dropping {
            self.count += 1;
        } else {
            let is_recent = now < self.next_drop + Self::MEMORY_INTERVALS * Self::INTERVAL;
            self.count = if is_recent { (self.count - self.last_count).max(1) } else { 1 };
            (self.dropping, self.last_count, self.next_drop) = (true, self.count, now);
        }
        self.next_drop += (Self::INTERVAL as f64 / f64::from(self.count).sqrt()) as Nanos;
        true
    }
}
