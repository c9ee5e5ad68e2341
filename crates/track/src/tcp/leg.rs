//! The ACK's leg of a round trip, timed against the far host's TSval.

use super::delay::MAX_RTT_NS;
use crate::clock::{Floor, Line, MAX_DRIFT, Scale, Ticker};

/// TSval rates, likeliest first. Slower clocks cannot resolve queues.
const TSVAL_RATES_HZ: [f64; 8] = [1e3, 1e6, 100.0, 250.0, 1024.0, 300.0, 200.0, 128.0];

/// A far host's clock, and the lowest delay of the ACK's leg as measured against it.
#[derive(Debug, Default)]
pub struct Leg {
    pub ticker: Ticker,
    scale: Option<Scale>,
    floor: Floor,
    /// The floor that the rows so far were read against, and when it was drawn.
    line: Option<(Line, i64)>,
    fallen_ns: i64,
}

impl Leg {
    /// Takes in `(capture time, TSval)` pairs from the two ends of the ACK's leg. `sign` is 1 if
    /// the leg ends at the capture point, and -1 if it starts there.
    pub fn calibrate(
        &mut self,
        pairs: impl Iterator<Item = (i64, u32)>,
        sign: i64,
        swing_ns: i64,
    ) -> Option<Calibrated> {
        let scale = self.ticker.scale(&TSVAL_RATES_HZ, swing_ns);
        if self.scale != scale {
            (self.scale, self.floor, self.line) = (scale, Floor::default(), None);
        }
        let scale = scale?;
        let (mut lowest_ns, mut now_ns) = (i64::MAX, 0);
        for (time_ns, tsval) in pairs {
            let delay_ns = sign * (time_ns - scale.time_ns(self.ticker.ticks(tsval)));
            self.floor.add(time_ns, delay_ns);
            (lowest_ns, now_ns) = (lowest_ns.min(delay_ns), now_ns.max(time_ns));
        }
        self.note_fall(lowest_ns, now_ns, scale.tick_ns);
        let floor = self.floor.line(scale.tick_ns)?;
        let drawn_ns = self.line.map_or(now_ns, |(_, drawn_ns)| drawn_ns.max(now_ns));
        self.line = Some((floor, drawn_ns));
        Some(Calibrated { ticker: self.ticker, scale, floor, fallen_ns: self.fallen_ns })
    }

    /// A delay further under the floor than ticks and drift explain: a standing queue has drained.
    fn note_fall(&mut self, lowest_ns: i64, now_ns: i64, tick_ns: f64) {
        if let Some((line, drawn_ns)) = self.line {
            let fall_ns = line.at(now_ns.max(drawn_ns)).saturating_sub(lowest_ns);
            let drift_ns = 2.0 * MAX_DRIFT * (now_ns - drawn_ns).max(0) as f64;
            if fall_ns as f64 > tick_ns + drift_ns {
                self.fallen_ns = self.fallen_ns.saturating_add(fall_ns).min(MAX_RTT_NS);
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Calibrated {
    ticker: Ticker,
    pub scale: Scale,
    pub floor: Line,
    /// How far the floor has fallen since the first rows were written. Later rows get it back, or
    /// the earlier ones would seem to have queued for that much longer.
    pub fallen_ns: i64,
}

impl Calibrated {
    pub fn negated(self) -> Self {
        Self { floor: self.floor.negated(), fallen_ns: -self.fallen_ns, ..self }
    }

    /// How long after the far host stamped `tsval` it is at `time_ns`, but for the clocks' offset.
    #[inline]
    pub fn since(&self, tsval: u32, time_ns: i64) -> i64 {
        time_ns - self.scale.time_ns(self.ticker.ticks(tsval))
    }

    /// The time that an ACK spent in queues. Less than a tick cannot be told from none.
    #[inline]
    pub fn ack_queueing_ns(&self, tsval: u32, time_ns: i64) -> i64 {
        let (excess_ns, tick_ns) =
            (self.since(tsval, time_ns) - self.floor.at(time_ns), self.scale.tick_ns as i64);
        if excess_ns > tick_ns + tick_ns / 4 { excess_ns - tick_ns / 2 } else { 0 }
    }
}
