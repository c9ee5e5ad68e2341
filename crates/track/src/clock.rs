//! Another host's clock, read from the timestamps in its packets.

use crate::{MICROSECOND, MILLISECOND};

/// Crystal oscillators stay within this of their nominal rate; NTP gives up beyond it (RFC 5905).
pub const MAX_DRIFT: f64 = 500e-6;
/// A rate that cannot be measured to within this factor is not guessed at.
const MAX_RATE_DOUBT: f64 = 1.6;
/// How much a path's delay may differ between the two packets that a rate is measured from.
pub const DELAY_SWING_NS: i64 = 100 * MILLISECOND;

/// A value that is held and then advances by a jiffy shows the step almost at once.
const ADVANCES_FOR_JIFFY: u32 = 3;
/// So many advances share a divisor by chance once in 65,000 flows.
const ADVANCES_FOR_COMMON_STEP: u32 = 16;
/// A step that is no whole number of ticks, as at HZ=300, shows as a least advance that keeps coming.
const ADVANCES_FOR_LEAST_STEP: u32 = 64;
/// Kernels keep time at 100 Hz or more.
const LONGEST_JIFFY_NS: f64 = 10.0 * MILLISECOND as f64;

const MAX_SLICES: usize = 32;
const FIRST_SLICE_NS: i64 = 100 * MILLISECOND;
/// Fewer minima than this can line up by chance.
const MIN_SLICES_FOR_DRIFT: usize = 8;
/// Minima this close to a line, besides the clock's own step, lie on it: host scheduling noise.
pub const FLOOR_NOISE_NS: i64 = 200 * MICROSECOND;

/// The value nearest to `near` whose low 32 bits are `wrapped`.
#[inline]
pub fn unwrap32(wrapped: u32, near: i64) -> i64 {
    near + i64::from(wrapped.wrapping_sub(near as u32) as i32)
}

/// Whether `a` is later than `b` on a 32-bit circle.
#[inline]
pub fn is_after(a: u32, b: u32) -> bool {
    (a.wrapping_sub(b) as i32) > 0
}

pub fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

/// Measures the rate and the step of a 32-bit counter against capture time.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ticker {
    /// The time and value of the first reading.
    first: Option<(i64, u32)>,
    latest_ns: i64,
    latest_ticks: i64,
    advances: u32,
    /// The greatest common divisor of its advances, and the least of them.
    common_step: u32,
    least_step: u32,
    steps_vary: bool,
    /// The advances that were within a tick of the least.
    least_advances: u32,
    /// When it took its latest value, and the longest that it has kept one.
    changed_ns: i64,
    longest_hold_ns: i64,
}

impl Ticker {
    #[inline]
    pub fn read(&mut self, time_ns: i64, value: u32) {
        if self.first.is_none() {
            (self.first, self.changed_ns) = (Some((time_ns, value)), time_ns);
        }
        let ticks = self.ticks(value);
        if self.least_step == 1 {
            // No step is finer than a tick, so there is no more to learn of it.
        } else if ticks == self.latest_ticks {
            self.longest_hold_ns = self.longest_hold_ns.max(time_ns - self.changed_ns);
        } else {
            let step = (ticks - self.latest_ticks).unsigned_abs() as u32;
            self.common_step = gcd(self.common_step, step);
            self.steps_vary |= self.advances > 0 && step != self.least_step;
            self.least_advances = match i64::from(step) - i64::from(self.least_step) {
                ..-1 => 1,
                -1..=1 => self.least_advances.saturating_add(1),
                _ => self.least_advances,
            };
            self.least_step = if self.advances == 0 { step } else { self.least_step.min(step) };
            (self.advances, self.changed_ns) = (self.advances.saturating_add(1), time_ns);
        }
        (self.latest_ns, self.latest_ticks) = (time_ns, ticks);
    }

    /// Forgets the readings before this one, since the counter has jumped.
    pub fn restart_at(&mut self, time_ns: i64, value: u32) {
        self.latest_ticks -= self.ticks(value);
        self.first = Some((time_ns, value));
    }

    /// The ticks between the first reading and a recent value.
    #[inline]
    pub fn ticks(&self, value: u32) -> i64 {
        let first = self.first.map_or(value, |(_, first)| first);
        unwrap32(value.wrapping_sub(first), self.latest_ticks)
    }

    pub fn span_ns(&self) -> i64 {
        self.first.map_or(0, |(first_ns, _)| self.latest_ns - first_ns)
    }

    /// How much it advances at a time. A host may count milliseconds, and yet only ten at once.
    pub fn step_ns(&self, tick_ns: f64) -> f64 {
        let [common_ns, least_ns] =
            [self.common_step, self.least_step].map(|it| f64::from(it) * tick_ns);
        // Packets sent at even intervals look the same, but never show one value twice.
        let is_held = least_ns <= 2.0 * self.longest_hold_ns as f64;
        match self.advances {
            ADVANCES_FOR_JIFFY..
                if is_held && common_ns > tick_ns && common_ns <= LONGEST_JIFFY_NS =>
            {
                common_ns
            }
            ADVANCES_FOR_COMMON_STEP.. if self.common_step > 1 && (is_held || self.steps_vary) => {
                common_ns
            }
            _ if self.least_advances >= ADVANCES_FOR_LEAST_STEP
                && is_held
                && least_ns <= LONGEST_JIFFY_NS =>
            {
                least_ns
            }
            _ => tick_ns,
        }
    }

    pub fn scale(&self, tick_ns: f64) -> Option<Scale> {
        Some(Scale { origin_ns: self.first?.0, tick_ns })
    }

    /// The tick of the first of `rates_hz` that the readings agree with.
    pub fn usual_tick_ns(&self, rates_hz: &[f64], swing_ns: i64) -> Option<f64> {
        let span_ns = self.span_ns() as f64;
        let measured_tick_ns = span_ns / self.latest_ticks as f64;
        let agrees = |tick_ns: &f64| {
            let doubt = 2.0 * MAX_DRIFT + (swing_ns as f64 + tick_ns) / span_ns;
            (measured_tick_ns / tick_ns).ln().abs() <= doubt.min(MAX_RATE_DOUBT.ln())
        };
        rates_hz.iter().map(|hz| 1e9 / hz).find(agrees)
    }
}

/// Turns ticks into capture time, but for an offset and drift.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Scale {
    origin_ns: i64,
    pub tick_ns: f64,
}

impl Scale {
    #[inline]
    pub fn time_ns(&self, ticks: i64) -> i64 {
        self.origin_ns.saturating_add((ticks as f64 * self.tick_ns) as i64)
    }
}

/// The lower envelope of a delay that is measured across two clocks. An empty queue gives the same
/// delay every time, so a slope in the envelope is the drift between the clocks.
#[derive(Clone, Debug, Default)]
pub struct Floor {
    /// The time and value of the lowest delay in each slice of time.
    minima: Vec<(i64, i64)>,
    slice_ends_ns: i64,
    halvings: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Line {
    origin_ns: i64,
    value_ns: i64,
    pub slope: f64,
}

impl Line {
    #[inline]
    pub fn at(&self, time_ns: i64) -> i64 {
        self.value_ns + (self.slope * (time_ns - self.origin_ns) as f64) as i64
    }

    pub fn negated(&self) -> Self {
        Self { value_ns: -self.value_ns, slope: -self.slope, ..*self }
    }

    /// The line that leaves this one at `time_ns` with another slope.
    pub fn turned(&self, time_ns: i64, slope: f64) -> Self {
        Self { origin_ns: time_ns, value_ns: self.at(time_ns), slope }
    }
}

impl Floor {
    #[inline]
    pub fn add(&mut self, time_ns: i64, delay_ns: i64) {
        match self.minima.last_mut() {
            Some(lowest) if time_ns < self.slice_ends_ns => {
                if delay_ns < lowest.1 {
                    *lowest = (time_ns, delay_ns);
                }
            }
            _ => self.open_slice(time_ns, delay_ns),
        }
    }

    fn open_slice(&mut self, time_ns: i64, delay_ns: i64) {
        if self.minima.len() == MAX_SLICES {
            let lower =
                |pair: &[(i64, i64)]| if pair[0].1 <= pair[1].1 { pair[0] } else { pair[1] };
            self.minima = self.minima.chunks_exact(2).map(lower).collect();
            self.halvings += 1;
        }
        self.minima.push((time_ns, delay_ns));
        self.slice_ends_ns = time_ns.saturating_add(FIRST_SLICE_NS << self.halvings.min(30));
    }

    /// The line under every delay, level unless the minima prove a drift.
    pub fn line(&self, tick_ns: f64) -> Option<Line> {
        let origin_ns = self.minima.first()?.0;
        let slope = self.drift(tick_ns).unwrap_or(0.0);
        let value_ns = self.residuals(slope).min()?;
        Some(Line { origin_ns, value_ns, slope })
    }

    fn residuals(&self, slope: f64) -> impl Iterator<Item = i64> {
        let line = Line { origin_ns: self.minima[0].0, value_ns: 0, slope };
        self.minima.iter().map(move |&(time_ns, delay_ns)| delay_ns - line.at(time_ns))
    }

    /// The median slope between minima half the span apart (Theil's short method), if most minima
    /// then touch the floor. A queue that seldom drains gives a slope too, but not that.
    fn drift(&self, tick_ns: f64) -> Option<f64> {
        if self.minima.len() < MIN_SLICES_FOR_DRIFT {
            return None;
        }
        let (early, late) = self.minima.split_at(self.minima.len() / 2);
        let slope_between =
            |(a, b): (&(i64, i64), &(i64, i64))| (b.1 - a.1) as f64 / (b.0 - a.0) as f64;
        let mut slopes: Vec<f64> = early.iter().zip(late).map(slope_between).collect();
        slopes.sort_by(f64::total_cmp);
        let slope = Some(slopes[slopes.len() / 2]).filter(|slope| slope.abs() <= MAX_DRIFT)?;
        let reach_ns = self.residuals(slope).min()? + tick_ns as i64 + FLOOR_NOISE_NS;
        let touching = self.residuals(slope).filter(|&residual| residual <= reach_ns).count();
        (2 * touching > self.minima.len()).then_some(slope)
    }
}
