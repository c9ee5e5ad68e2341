//! Vegas (Brakmo and Peterson 1995), deciding once in each round trip as Linux does.
//!
//! Options `alpha` and `beta`: it keeps between this many of its own segments in the queue.

use super::{Ack, Built, Controller, Setup, Window};
use crate::packet::Seq;
use crate::time::{NEVER, Nanos};
use crate::validate::require;

/// Slow start ends once this many segments are queued.
const GAMMA: f64 = 1.0;

struct Vegas {
    alpha: f64,
    beta: f64,
    base_rtt: Nanos,
    /// The lowest of this round, which leaves delayed ACKs out.
    round_rtt: Nanos,
    round_ends: Seq,
}

pub fn build(setup: &mut Setup) -> Built {
    let (alpha, beta) = (setup.option("alpha", 1.0)?, setup.option("beta", 3.0)?);
    require(alpha <= beta, "alpha cannot exceed beta")?;
    Ok(Box::new(Vegas { alpha, beta, base_rtt: NEVER, round_rtt: NEVER, round_ends: 0 }))
}

impl Controller for Vegas {
    fn on_ack(&mut self, window: &mut Window, ack: &Ack) {
        self.round_rtt = self.round_rtt.min(ack.rtt.unwrap_or(NEVER));
        self.base_rtt = self.base_rtt.min(self.round_rtt);
        window.slow_start(ack.growth);
        if ack.growth == 0 || ack.snd_una <= self.round_ends || self.round_rtt == NEVER {
            return;
        }
        let queued = window.cwnd * (1.0 - self.base_rtt as f64 / self.round_rtt as f64);
        (self.round_rtt, self.round_ends) = (NEVER, ack.next);
        let target = match window.in_slow_start() {
            true if queued > GAMMA => window.cwnd - queued + GAMMA,
            true => return,
            false if queued > self.beta => window.cwnd - 1.0,
            false if queued < self.alpha => window.cwnd + 1.0,
            false => return,
        };
        window.set_ssthresh(target);
        window.cwnd = window.ssthresh;
    }

    fn on_congestion(&mut self, window: &Window) -> f64 {
        window.cwnd / 2.0
    }
}
