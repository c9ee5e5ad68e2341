//! DCTCP (RFC 8257): Reno that gives up a share of its window in proportion to the marks.

use super::reno::Reno;
use super::{Ack, Built, Controller, Nanos, Setup, Signal, Window};
use crate::packet::Seq;

/// g, the weight of each window of data in the average.
const GAIN: f64 = 1.0 / 16.0;

struct Dctcp {
    /// The average share of segments that are marked.
    alpha: f64,
    /// The segments delivered, and those marked, in the window that ends at `window_end`.
    delivered: u32,
    marked: u32,
    window_end: Seq,
}

pub fn build(_setup: &mut Setup) -> Built {
    Ok(Box::new(Dctcp { alpha: 1.0, delivered: 0, marked: 0, window_end: 0 }))
}

impl Controller for Dctcp {
    fn on_ack(&mut self, window: &mut Window, ack: &Ack) {
        self.delivered += ack.delivered;
        if ack.echoes_mark {
            self.marked += ack.delivered;
        }
        if ack.snd_una > self.window_end && self.delivered > 0 {
            self.alpha += GAIN * (f64::from(self.marked) / f64::from(self.delivered) - self.alpha);
            (self.delivered, self.marked, self.window_end) = (0, 0, ack.next);
        }
        { Reno::STANDARD }.on_ack(window, ack);
    }

    fn on_congestion(&mut self, window: &Window) -> f64 {
        window.cwnd / 2.0
    }

    fn on_signal(&mut self, window: &Window, _now: Nanos, signal: Signal) -> f64 {
        match signal {
            Signal::Mark => (window.cwnd * (1.0 - self.alpha / 2.0)).ceil(),
            Signal::Loss | Signal::Timeout => self.on_congestion(window),
        }
    }

    fn needs_every_mark(&self) -> bool {
        true
    }
}
