//! Relative one-way delay and jitter, from the sender's clock in each datagram.

use crate::clock::{DELAY_SWING_NS, Floor, Line, Scale, Ticker};
use crate::{Protocol, SECOND, Segment};

/// Media clocks (RFC 3551, RFC 7587), likeliest first.
const RTP_RATES_HZ: [f64; 9] = [90e3, 48e3, 8e3, 16e3, 44.1e3, 32e3, 24e3, 22.05e3, 1e3];
const IPERF3_RATES_HZ: [f64; 1] = [1e6];
/// No path's delay changes by more from one datagram to the next: the sender's clock has jumped.
const MAX_DELAY_STEP_NS: i64 = 3 * SECOND;
/// RFC 3550, section 6.4.1.
const JITTER_GAIN: f64 = 1.0 / 16.0;

#[derive(Debug, Default)]
pub struct MediaClock {
    pub ticker: Ticker,
    scale: Option<Scale>,
    floor: Floor,
    drift: Line,
    /// The sum of the clock's jumps, and the latest delay without them.
    jumped_ns: i64,
    transit_ns: Option<i64>,
    jitter_ns: f64,
    jitter_sum_ns: f64,
    jitter_samples: u64,
}

impl MediaClock {
    pub fn tick_ns(&self) -> Option<i64> {
        self.scale.map(|scale| scale.tick_ns as i64)
    }

    pub fn mean_jitter_ns(&self) -> Option<i64> {
        (self.jitter_samples > 0).then(|| (self.jitter_sum_ns / self.jitter_samples as f64) as i64)
    }

    /// Gives each of these rows, in the order of arrival, its forward delay.
    pub fn time(&mut self, rows: &mut [Segment], protocol: Protocol) {
        let Some(scale) = self.find_scale(rows, protocol) else { return };
        for row in rows.iter_mut() {
            row.forward_delay_ns =
                row.tsval.map(|clock| self.transit_ns(row.time_ns, clock, scale));
        }
        // The drift line bends without a step in the delays.
        if let Some((first, line)) = rows.first().zip(self.floor.line(scale.tick_ns)) {
            self.drift = self.drift.turned(first.time_ns, line.slope);
        }
        for row in rows {
            row.forward_delay_ns = row.forward_delay_ns.map(|ns| ns - self.drift.at(row.time_ns));
        }
    }

    /// A jump spoils the rate over the whole stream, but not over the half that it lies outside.
    fn find_scale(&mut self, rows: &[Segment], protocol: Protocol) -> Option<Scale> {
        let rates: &[f64] =
            if protocol == Protocol::Rtp { &RTP_RATES_HZ } else { &IPERF3_RATES_HZ };
        let tick_ns = |ticker: &Ticker| ticker.usual_tick_ns(rates, 3 * DELAY_SWING_NS);
        let of_half = |half: &[Segment]| {
            let mut ticker = Ticker::default();
            half.iter()
                .for_each(|row| row.tsval.into_iter().for_each(|it| ticker.read(row.time_ns, it)));
            tick_ns(&ticker).filter(|_| ticker.span_ns() >= SECOND)
        };
        let whole = tick_ns(&self.ticker).filter(|_| self.jumped_ns == 0);
        let known = whole.or(self.scale.map(|scale| scale.tick_ns));
        let found = known.or_else(|| rows.chunks(rows.len().div_ceil(2).max(1)).find_map(of_half));
        let scale = self.ticker.scale(found?);
        if self.scale != scale {
            (self.scale, self.floor, self.transit_ns) = (scale, Floor::default(), None);
        }
        scale
    }

    fn transit_ns(&mut self, time_ns: i64, clock: u32, scale: Scale) -> i64 {
        let raw_ns = time_ns.saturating_sub(scale.time_ns(self.ticker.ticks(clock)));
        let mut transit_ns = raw_ns.saturating_sub(self.jumped_ns);
        if let Some(last_ns) = self.transit_ns {
            if transit_ns.abs_diff(last_ns) > MAX_DELAY_STEP_NS as u64 {
                (self.jumped_ns, transit_ns) = (raw_ns.saturating_sub(last_ns), last_ns);
            }
            self.jitter_ns += JITTER_GAIN * (transit_ns.abs_diff(last_ns) as f64 - self.jitter_ns);
            self.jitter_sum_ns += self.jitter_ns;
            self.jitter_samples += 1;
        }
        self.transit_ns = Some(transit_ns);
        self.floor.add(time_ns, transit_ns);
        transit_ns
    }
}
