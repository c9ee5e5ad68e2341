//! CUBIC (RFC 9438) with HyStart, using Linux's constants.

use super::{Ack, Built, Controller, Setup, Window};
use crate::packet::Seq;
use crate::time::{self, MILLISECOND, NEVER, Nanos};

const BETA: f64 = 717.0 / 1024.0;
const C: f64 = 410.0 / 1024.0;
/// In the Reno-friendly region the window gains a segment for this many windows acknowledged.
const FRIENDLY_WINDOWS: f64 = 15.0 / 8.0;
/// Bounds on the segments acknowledged for each segment of growth.
const FASTEST_GROWTH: f64 = 2.0;
const SLOWEST_GROWTH_BEFORE_LOSS: f64 = 20.0;
const PLATEAU_WINDOWS: f64 = 100.0;

#[derive(Default)]
struct Cubic {
    /// W_max; 0 until the first loss.
    last_max: f64,
    epoch: Option<Epoch>,
    min_rtt: Option<Nanos>,
    hystart: HyStart,
}

/// The stretch of growth since the last reduction.
struct Epoch {
    start: Nanos,
    plateau: f64,
    /// K, the time from the start to the plateau.
    plateau_s: f64,
    /// W_est, the window that Reno would have.
    friendly: f64,
}

pub fn build(setup: &mut Setup) -> Built {
    let hystart = HyStart { is_paced: setup.flow.stack.pacing, ..HyStart::default() };
    Ok(Box::new(Cubic { hystart, ..Cubic::default() }))
}

/// `trunc`, without the library call that it costs on baseline x86-64.
fn whole(value: f64) -> f64 {
    value as i64 as f64
}

impl Cubic {
    fn acks_per_increase(&mut self, window: &Window, acknowledged: f64, now: Nanos) -> f64 {
        let (cwnd, c) = (window.cwnd, C / window.scale);
        let epoch = self.epoch.get_or_insert_with(|| Epoch {
            start: now,
            plateau: self.last_max.max(cwnd),
            plateau_s: ((self.last_max - cwnd).max(0.0) / c).cbrt(),
            friendly: cwnd,
        });
        let ahead_s = time::to_s(now - epoch.start + self.min_rtt.unwrap_or(0)) - epoch.plateau_s;
        // Linux works in whole segments, which flattens the curve around the plateau.
        let target = epoch.plateau + whole(c * ahead_s.powi(3));
        epoch.friendly += acknowledged / (FRIENDLY_WINDOWS * cwnd * window.scale);
        let gap = target.max(whole(epoch.friendly)) - cwnd;
        let mut acks = if gap > 0.0 { cwnd / gap } else { PLATEAU_WINDOWS * cwnd * window.scale };
        if self.last_max == 0.0 {
            acks = acks.min(SLOWEST_GROWTH_BEFORE_LOSS);
        }
        whole(acks).max(FASTEST_GROWTH)
    }
}

impl Controller for Cubic {
    fn on_ack(&mut self, window: &mut Window, ack: &Ack) {
        if let Some(rtt) = ack.rtt {
            let min_rtt = self.min_rtt.map_or(rtt, |min| min.min(rtt));
            self.min_rtt = Some(min_rtt);
            if window.in_slow_start() && self.hystart.says_stop(window.cwnd, ack, rtt, min_rtt) {
                window.ssthresh = window.cwnd;
            }
        }
        let left = window.slow_start(ack.growth);
        if left > 0.0 {
            let per_increase = self.acks_per_increase(window, left, ack.now);
            window.increase(left, per_increase);
        }
    }

    fn on_congestion(&mut self, window: &Window) -> f64 {
        // Fast convergence: a flow that is losing ground gives up more.
        let share = if window.cwnd < self.last_max { (1.0 + BETA) / 2.0 } else { 1.0 };
        self.last_max = (window.cwnd * share).floor();
        self.epoch = None;
        window.cwnd * BETA
    }

    /// The curve stands still while nothing is sent.
    fn on_restart(&mut self, now: Nanos, idle: Nanos) {
        if let Some(epoch) = &mut self.epoch {
            epoch.start = (epoch.start + idle).min(now);
        }
    }

    fn on_timeout(&mut self, _window: &mut Window) {
        let hystart = HyStart { is_paced: self.hystart.is_paced, ..HyStart::default() };
        *self = Self { hystart, ..Self::default() };
    }
}

/// Leaves slow start before a loss: when ACKs come in a long train, or the delay rises.
#[derive(Default)]
struct HyStart {
    is_paced: bool,
    round_until: Seq,
    round_start: Nanos,
    train_end: Nanos,
    samples: u32,
    round_min_rtt: Nanos,
}

impl HyStart {
    const MIN_WINDOW: f64 = 16.0;
    const MIN_SAMPLES: u32 = 8;
    const TRAIN_GAP: Nanos = 2 * MILLISECOND;
    const MIN_RISE: Nanos = 4 * MILLISECOND;
    const MAX_RISE: Nanos = 16 * MILLISECOND;

    fn says_stop(&mut self, cwnd: f64, ack: &Ack, rtt: Nanos, min_rtt: Nanos) -> bool {
        if ack.snd_una > self.round_until {
            (self.round_until, self.round_start, self.train_end) = (ack.next, ack.now, ack.now);
            (self.samples, self.round_min_rtt) = (0, NEVER);
        }
        if cwnd < Self::MIN_WINDOW {
            return false;
        }
        if ack.now - self.train_end <= Self::TRAIN_GAP {
            self.train_end = ack.now;
        }
        self.samples += 1;
        self.round_min_rtt = self.round_min_rtt.min(rtt);
        let full_train = if self.is_paced { min_rtt } else { min_rtt / 2 };
        let rise = (min_rtt / 8).clamp(Self::MIN_RISE, Self::MAX_RISE);
        self.train_end - self.round_start > full_train
            || (self.samples > Self::MIN_SAMPLES && self.round_min_rtt > min_rtt + rise)
    }
}
