//! The ACK's leg of a round trip, timed against the far host's TSval.

use super::MAX_RTT_NS;
use super::rate::RateMeter;
use crate::SECOND;
use crate::clock::{Floor, Line, MAX_DRIFT, Scale, Ticker};

/// A clock that fits no rate after this long may have jumped, and is measured afresh.
const PATIENCE_NS: i64 = 10 * SECOND;
/// A clock has jumped if one sample in this many is impossible.
const IMPOSSIBLE_ONE_IN: usize = 20;

/// The two ends of the ACK's leg, and the round trip that it is part of.
#[derive(Clone, Copy)]
pub struct Sample {
    pub time_ns: i64,
    pub tsval: u32,
    pub rtt_ns: i64,
}

/// A far host's clock, and the lowest delay of the ACK's leg as measured against it.
#[derive(Debug, Default)]
pub struct Leg {
    pub ticker: Ticker,
    pub has_jumped: bool,
    rate: RateMeter,
    scale: Option<Scale>,
    floor: Floor,
    /// The floor that the rows so far were read against, and when it was drawn.
    line: Option<(Line, i64)>,
    fallen_ns: i64,
}

impl Leg {
    /// `sign` is 1 if the leg ends at the capture point, and -1 if it starts there. The data's
    /// arrivals, as the `other_leg`, help to find the rate.
    pub fn calibrate(
        &mut self,
        samples: &[Sample],
        sign: i64,
        other_leg: &[Sample],
        swing_ns: i64,
    ) -> Option<Calibrated> {
        let ticker = self.ticker;
        let tick_ns = self.rate.tick_ns(
            &ticker,
            (samples.iter().map(|it| (ticker.ticks(it.tsval), sign * it.time_ns)), sign),
            other_leg.iter().map(|it| (ticker.ticks(it.tsval), it.time_ns)),
            swing_ns,
        );
        let Some(scale) = tick_ns.and_then(|tick_ns| self.ticker.scale(tick_ns)) else {
            if self.ticker.span_ns() > PATIENCE_NS.max(10 * swing_ns) {
                self.restart(*samples.first()?);
            }
            return None;
        };
        if self.scale != Some(scale) {
            (self.scale, self.floor, self.line) = (Some(scale), Floor::default(), None);
        }
        let step_ns = ticker.step_ns(scale.tick_ns);
        let delay_ns = |it: &Sample| sign * (it.time_ns - scale.time_ns(ticker.ticks(it.tsval)));
        let delays_ns: Vec<i64> = samples.iter().map(delay_ns).collect();
        let (mut lowest_ns, mut now_ns) = (i64::MAX, 0);
        for (sample, &delay_ns) in samples.iter().zip(&delays_ns) {
            self.floor.add(sample.time_ns, delay_ns);
            (lowest_ns, now_ns) = (lowest_ns.min(delay_ns), now_ns.max(sample.time_ns));
        }
        let floor = self.floor.line(step_ns)?;
        let fall_ns = self.fall_ns(lowest_ns, now_ns, step_ns);
        // No leg can have queued for longer than its whole round trip took.
        let slack_ns = 2 * step_ns as i64 + swing_ns / 4;
        let impossible = samples.iter().zip(delays_ns).filter(|(sample, delay_ns)| {
            delay_ns.saturating_sub(floor.at(sample.time_ns)) > sample.rtt_ns + slack_ns
        });
        if impossible.count() * IMPOSSIBLE_ONE_IN > samples.len() || fall_ns > swing_ns {
            self.has_jumped = true;
            self.restart(*samples.first()?);
            return None;
        }
        self.fallen_ns = self.fallen_ns.saturating_add(fall_ns).min(MAX_RTT_NS);
        let drawn_ns = self.line.map_or(now_ns, |(_, drawn_ns)| drawn_ns.max(now_ns));
        self.line = Some((floor, drawn_ns));
        let (step_ns, fallen_ns) = (step_ns as i64, self.fallen_ns);
        Some(Calibrated { ticker, scale, step_ns, floor, fallen_ns, is_one_way: false })
    }

    fn restart(&mut self, from: Sample) {
        self.ticker.restart_at(from.time_ns, from.tsval);
        (self.rate, self.floor, self.line) = (RateMeter::default(), Floor::default(), None);
    }

    /// A delay further under the floor than ticks and drift explain: a standing queue has drained.
    fn fall_ns(&self, lowest_ns: i64, now_ns: i64, step_ns: f64) -> i64 {
        let Some((line, drawn_ns)) = self.line else { return 0 };
        let fall_ns = line.at(now_ns.max(drawn_ns)).saturating_sub(lowest_ns);
        let drift_ns = 2.0 * MAX_DRIFT * (now_ns - drawn_ns).max(0) as f64;
        if fall_ns as f64 > step_ns + drift_ns { fall_ns } else { 0 }
    }
}

#[derive(Clone, Copy)]
pub struct Calibrated {
    ticker: Ticker,
    scale: Scale,
    pub step_ns: i64,
    pub floor: Line,
    /// How far the floor has fallen since the first rows were written. Later rows get it back, or
    /// the earlier ones would seem to have queued for that much longer.
    pub fallen_ns: i64,
    pub is_one_way: bool,
}

impl Calibrated {
    /// For a capture without ACKs, where the data's own leg was measured.
    pub fn negated(self) -> Self {
        Self { floor: self.floor.negated(), fallen_ns: -self.fallen_ns, is_one_way: true, ..self }
    }

    /// How long after the far host stamped `tsval` it is at `time_ns`, but for the clocks' offset.
    #[inline]
    pub fn since(&self, tsval: u32, time_ns: i64) -> i64 {
        time_ns - self.scale.time_ns(self.ticker.ticks(tsval))
    }

    /// The time that an ACK spent in queues. Less than a step cannot be told from none.
    #[inline]
    pub fn ack_queueing_ns(&self, tsval: u32, time_ns: i64) -> i64 {
        let excess_ns = self.since(tsval, time_ns) - self.floor.at(time_ns);
        if excess_ns > self.step_ns + self.step_ns / 4 { excess_ns - self.step_ns / 2 } else { 0 }
    }
}
