//! Active queue management: when a queue signals congestion before it is full.

use crate::random::Random;
use crate::time::{self, MILLISECOND, Nanos};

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

    /// Judges a packet that leaves after `sojourn`, with `waiting` others left at its link.
    pub fn signals(&mut self, now: Nanos, sojourn: Nanos, waiting: usize) -> bool {
        if sojourn < Self::TARGET || waiting <= 1 {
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

/// PIE with its default settings (RFC 8033 sections 4, 5.4 and 5.5), as Linux has it.
pub struct Pie {
    probability: f64,
    /// Its sum over the packets since the last drop.
    accumulated: f64,
    /// The latest packet's wait, and that at the last update.
    delay_s: f64,
    old_delay_s: f64,
    /// Until then a burst passes unharmed.
    tolerant_until: Nanos,
    update_at: Nanos,
    random: Random,
}

impl Pie {
    const TARGET_S: f64 = 0.015;
    const UPDATE_EVERY: Nanos = 15 * MILLISECOND;
    const MAX_BURST: Nanos = 150 * MILLISECOND;
    const ALPHA: f64 = 0.125;
    const BETA: f64 = 1.25;
    /// Under each probability, a step is divided by this much (section 4.2).
    const DIVISORS: [(f64, f64); 6] =
        [(1e-6, 2048.0), (1e-5, 512.0), (1e-4, 128.0), (1e-3, 32.0), (1e-2, 8.0), (1e-1, 2.0)];
    const MAX_STEP: f64 = 0.02;
    /// Over this delay each update adds a whole step.
    const GRAVE_S: f64 = 0.25;
    /// No drop comes before the first accumulated probability, and one comes at the second.
    const SPACING: (f64, f64) = (0.85, 8.5);
    const IDLE_DECAY: f64 = 0.98;
    /// Above this probability it drops even what it could mark (section 5.1).
    const MOST_MARKED: f64 = 0.1;

    pub fn new(random: Random) -> Self {
        let (probability, delay_s, old_delay_s) = (0.0, 0.0, 0.0);
        Self {
            probability,
            accumulated: 0.0,
            delay_s,
            old_delay_s,
            tolerant_until: 0,
            update_at: 0,
            random,
        }
    }

    pub fn may_mark(&self) -> bool {
        self.probability <= Self::MOST_MARKED
    }

    pub fn on_departure(&mut self, now: Nanos, sojourn: Nanos, waiting: usize) {
        self.catch_up(now);
        self.delay_s = if waiting == 0 { 0.0 } else { time::to_s(sojourn) };
    }

    /// Judges a packet that arrives to find `waiting` others.
    pub fn signals(&mut self, now: Nanos, waiting: usize) -> bool {
        self.catch_up(now);
        let is_mild = self.delay_s < Self::TARGET_S / 2.0 && self.probability < 0.2;
        if now <= self.tolerant_until || is_mild || waiting < 2 {
            return false;
        }
        self.accumulated =
            if self.probability > 0.0 { self.accumulated + self.probability } else { 0.0 };
        let (least, most) = Self::SPACING;
        let signals = self.accumulated >= most
            || (self.accumulated >= least && self.random.chance(self.probability));
        if signals {
            self.accumulated = 0.0;
        }
        signals
    }

    fn catch_up(&mut self, now: Nanos) {
        while self.update_at <= now {
            let (delay_s, old_s) = (self.delay_s, self.old_delay_s);
            let step = Self::ALPHA * (delay_s - Self::TARGET_S) + Self::BETA * (delay_s - old_s);
            self.probability += match Self::DIVISORS.iter().find(|row| self.probability < row.0) {
                Some((_, divisor)) => step / divisor,
                None => step.min(Self::MAX_STEP),
            };
            self.probability += if delay_s > Self::GRAVE_S { Self::MAX_STEP } else { 0.0 };
            let decay = if delay_s == 0.0 && old_s == 0.0 { Self::IDLE_DECAY } else { 1.0 };
            self.probability = (decay * self.probability).clamp(0.0, 1.0);
            if self.probability == 0.0 && delay_s.max(old_s) < Self::TARGET_S / 2.0 {
                self.tolerant_until = self.update_at + Self::MAX_BURST;
            }
            self.old_delay_s = delay_s;
            self.update_at += Self::UPDATE_EVERY;
        }
    }
}
