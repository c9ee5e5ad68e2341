//! The rate of a host's timestamp clock. At the right one, a leg's lowest delay stays level.

use super::hull::Hull;
use crate::clock::{FLOOR_NOISE_NS, MAX_DRIFT, Ticker};

/// The rates to assume until the samples show another, likeliest first.
const USUAL_RATES_HZ: [f64; 8] = [1e3, 1e6, 100.0, 250.0, 1024.0, 300.0, 200.0, 128.0];
/// A rate is borne out if the lowest delay comes back in most of this many stretches of time.
const STRETCHES: usize = 8;

/// Ticks, and a capture time that can only be too high.
type Point = (i64, i64);

#[derive(Debug, Default)]
pub struct RateMeter {
    ack_leg: Hull,
    data_leg: Hull,
    /// The tick that was last borne out in place of a usual one.
    measured_ns: Option<f64>,
    usual_ns: Option<f64>,
}

impl RateMeter {
    /// A usual rate stands if either leg bears it out, since a queue can fill at a steady rate too.
    /// The times of the ACK's leg have been multiplied by `sign`.
    pub fn tick_ns(
        &mut self,
        ticker: &Ticker,
        (acks, sign): (impl Iterator<Item = Point> + Clone, i64),
        data: impl Iterator<Item = Point> + Clone,
        swing_ns: i64,
    ) -> Option<f64> {
        acks.clone().for_each(|(ticks, time_ns)| self.ack_leg.add(ticks, time_ns));
        data.clone().for_each(|(ticks, time_ns)| self.data_leg.add(ticks, time_ns));
        self.usual_ns = ticker.usual_tick_ns(&USUAL_RATES_HZ, swing_ns).or(self.usual_ns);
        let fits = |tick_ns: f64| {
            let step_ns = ticker.step_ns(tick_ns);
            is_borne_out(acks.clone(), sign as f64 * tick_ns, step_ns)
                || is_borne_out(data.clone(), tick_ns, step_ns)
        };
        let is_near = |a_ns: f64, b_ns: f64| {
            let doubt = MAX_DRIFT + 2.0 * ticker.step_ns(a_ns) / ticker.span_ns() as f64;
            (a_ns / b_ns - 1.0).abs() <= doubt
        };
        let slopes = [self.ack_leg.slope().map(|it| sign as f64 * it), self.data_leg.slope()];
        let slopes = || slopes.into_iter().flatten().filter(|&ns| ns > 0.0);
        let stands = |&tick_ns: &f64| slopes().any(|ns| is_near(ns, tick_ns)) || fits(tick_ns);
        if self.measured_ns.filter(stands).is_none() {
            if self.usual_ns.filter(stands).is_some() {
                self.measured_ns = None;
            } else if let Some(tick_ns) = slopes().find(|&ns| fits(ns)) {
                let usual_ns =
                    USUAL_RATES_HZ.map(|hz| 1e9 / hz).into_iter().find(|&ns| is_near(tick_ns, ns));
                self.measured_ns = usual_ns.or(Some(tick_ns));
            }
        }
        self.measured_ns.or(self.usual_ns)
    }
}

fn is_borne_out(points: impl Iterator<Item = Point> + Clone, slope: f64, step_ns: f64) -> bool {
    let Some(((first_x, first_y), (last_x, _))) = points.clone().next().zip(points.clone().last())
    else {
        return false;
    };
    let mut lowest_ns = [f64::INFINITY; STRETCHES];
    for (x, y) in points {
        let place = (x - first_x) as f64 / (last_x - first_x + 1) as f64 * STRETCHES as f64;
        let lowest_ns = &mut lowest_ns[(place as usize).min(STRETCHES - 1)];
        *lowest_ns = lowest_ns.min((y - first_y) as f64 - slope * (x - first_x) as f64);
    }
    let reach_ns = lowest_ns.into_iter().fold(f64::MAX, f64::min) + step_ns + FLOOR_NOISE_NS as f64;
    2 * lowest_ns.iter().filter(|&&ns| ns <= reach_ns).count() > STRETCHES
}
