//! Reno (RFC 5681), and Hacker's fractional variant of it.
//!
//! Option `divisor`: the window grows by 1/divisor of a segment in each round trip.

use super::{Ack, Built, Controller, Setup, Window};

pub struct Reno {
    divisor: f64,
}

impl Reno {
    pub const STANDARD: Self = Self { divisor: 1.0 };
}

pub fn build(setup: &mut Setup) -> Built {
    Ok(Box::new(Reno { divisor: setup.option("divisor", 1.0)? }))
}

impl Controller for Reno {
    fn on_ack(&mut self, window: &mut Window, ack: &Ack) {
        let left = window.slow_start(ack.growth);
        if left > 0.0 {
            let whole_cwnd = f64::from(window.cwnd as u32);
            window.increase(left, whole_cwnd * self.divisor * window.scale);
        }
    }

    fn on_congestion(&mut self, window: &Window) -> f64 {
        window.cwnd / 2.0
    }
}
