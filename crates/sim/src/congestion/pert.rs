//! PERT (Bhandarkar et al., SIGCOMM 2007): Reno that emulates an AQM from its own RTT samples.
//!
//! `pert` emulates gentle RED; options `min_threshold_ms`, `max_threshold_ms`, `max_probability`.
//! `pert-pi` emulates a PI controller; options `target_ms`, and the round trip R and the window
//! RC/N for which Theorem 2 sets its gains, `design_rtt_ms` and `design_window`.
//! Both take `decrease`, the share of the window given up in an early response.

use super::reno::Reno;
use super::{Ack, Built, Controller, Setup, Window};
use crate::packet::Seq;
use crate::random::Random;
use crate::tcp::Phase;
use crate::time::{self, Nanos};
use crate::validate::require;

/// The weight of history in the smoothed RTT.
const ALPHA: f64 = 0.99;
/// A lone segment's round trip this far above the smoothed one includes the delayed-ACK timer.
const DELAYED_ACK_S: f64 = 0.03;

/// Turns the smoothed and the latest queueing delay into the probability of a response to an ACK.
trait Emulation {
    fn probability(&mut self, now: Nanos, queue_s: f64, latest_s: f64) -> f64;
}

struct Pert<E> {
    emulation: E,
    /// The weight of history at each sample, which in a scaled replay stands for several.
    alpha: f64,
    decrease: f64,
    /// Whether the receiver ever acknowledges a lone segment at once.
    has_quick_acks: bool,
    random: Random,
    /// The smoothed and the lowest RTT.
    rtt_s: Option<(f64, f64)>,
    probability: f64,
    /// It responds once in a round trip: not again until this has been acknowledged.
    quiet_until: Seq,
}

fn build(setup: &mut Setup, emulation: impl Emulation + 'static) -> Built {
    let decrease = setup.option("decrease", 0.35)?;
    require(decrease < 1.0, "decrease must be under 1")?;
    let random = setup.random.fork();
    Ok(Box::new(Pert {
        emulation,
        alpha: ALPHA.powf(setup.flow.scale),
        decrease,
        has_quick_acks: setup.flow.stack.quick_acks,
        random,
        rtt_s: None,
        probability: 0.0,
        quiet_until: 0,
    }))
}

impl<E: Emulation> Controller for Pert<E> {
    fn on_ack(&mut self, window: &mut Window, ack: &Ack) {
        // The delayed-ACK timer would read as a queue, and pin the window at two or three segments.
        let late_s = self.rtt_s.map_or(f64::INFINITY, |(smoothed_s, _)| smoothed_s + DELAYED_ACK_S);
        if let Some(sample_s) = ack.rtt.map(time::to_s)
            && !(ack.may_be_delayed && (!self.has_quick_acks || sample_s > late_s))
        {
            let (smoothed_s, min_s) = self.rtt_s.get_or_insert((sample_s, sample_s));
            *smoothed_s = self.alpha * *smoothed_s + (1.0 - self.alpha) * sample_s;
            *min_s = min_s.min(sample_s);
            self.probability =
                self.emulation.probability(ack.now, *smoothed_s - *min_s, sample_s - *min_s);
        }
        let may_respond =
            ack.delivered > 0 && ack.phase == Phase::Open && ack.snd_una > self.quiet_until;
        if may_respond && self.random.chance(self.probability * window.scale) {
            window.cut(1.0 - self.decrease);
            self.quiet_until = ack.next;
        } else {
            { Reno::STANDARD }.on_ack(window, ack);
        }
    }

    fn on_congestion(&mut self, window: &Window) -> f64 {
        window.cwnd / 2.0
    }
}

struct Red {
    low_s: f64,
    high_s: f64,
    max_probability: f64,
}

pub fn build_red(setup: &mut Setup) -> Built {
    let low_s = setup.option("min_threshold_ms", 5.0)? / 1e3;
    let high_s = setup.option("max_threshold_ms", 10.0)? / 1e3;
    let max_probability = setup.option("max_probability", 0.05)?;
    require(low_s < high_s, "min_threshold_ms must be under max_threshold_ms")?;
    build(setup, Red { low_s, high_s, max_probability })
}

impl Emulation for Red {
    fn probability(&mut self, _now: Nanos, queue_s: f64, _latest_s: f64) -> f64 {
        if queue_s < self.high_s {
            self.max_probability * (queue_s - self.low_s) / (self.high_s - self.low_s)
        } else {
            self.max_probability + (1.0 - self.max_probability) * (queue_s / self.high_s - 1.0)
        }
    }
}

/// The controller K(1 + s/m)/s, discretised by the bilinear transform.
struct Pi {
    target_s: f64,
    /// K and m.
    gain: f64,
    zero_per_s: f64,
    probability: f64,
    last: Option<(Nanos, f64)>,
}

pub fn build_pi(setup: &mut Setup) -> Built {
    let target_s = setup.option("target_ms", 3.0)? / 1e3;
    let rtt_s = setup.option("design_rtt_ms", 60.0)? / 1e3;
    let window = setup.option("design_window", 20.0)?;
    // With W = RC/N, Theorem 2 reads m = 2/(RW) and K = m·√(1 + R²m²)·4/(RW²).
    let zero_per_s = 2.0 / (rtt_s * window);
    let gain = zero_per_s * (rtt_s * zero_per_s).hypot(1.0) * 4.0 / (rtt_s * window * window);
    build(setup, Pi { target_s, gain, zero_per_s, probability: 0.0, last: None })
}

impl Emulation for Pi {
    fn probability(&mut self, now: Nanos, queue_s: f64, latest_s: f64) -> f64 {
        let error_s = queue_s - self.target_s;
        if let Some((then, last_error_s)) = self.last.replace((now, error_s)) {
            // Against wind-up, which the paper leaves open: the average remembers slow start long
            // after its queue has gone, and an error of minus 3 ms takes minutes to undo that.
            let is_stale = error_s > self.target_s && latest_s < self.target_s;
            let mean_error_s = if is_stale { 0.0 } else { (error_s + last_error_s) / 2.0 };
            let integral = time::to_s(now - then) * mean_error_s;
            let change = self.gain * ((error_s - last_error_s) / self.zero_per_s + integral);
            self.probability = (self.probability + change).clamp(0.0, 1.0);
        }
        self.probability
    }
}
