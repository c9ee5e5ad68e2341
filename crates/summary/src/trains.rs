//! The rate at which short trains of a flow's segments arrived.

use pathlens_track::MICROSECOND;

use crate::quantile;
use crate::thinned::{Absorb, Thinned};

/// Four full segments: enough to span a delayed ACK, and few enough to fit a small window.
const TRAIN_BYTES: u64 = 6000;
/// Most trains span a pause and come out slow. A few are squeezed together and come out fast.
const PEAK_QUANTILE: f64 = 0.9;
const LEAST_TRAINS: usize = 4;

#[derive(Clone, Copy, Debug)]
struct Rate(f32);

impl Absorb for Rate {
    fn absorb(&mut self, _: &Self) {}
}

#[derive(Clone, Debug)]
pub struct Trains {
    bytes_per_ns: Thinned<Rate, 512>,
    /// The time of an arrival, and the bytes up to it: at the train's start, and the latest.
    start: Option<(i64, u64)>,
    latest: Option<(i64, u64)>,
}

impl Trains {
    pub fn new() -> Self {
        Self { bytes_per_ns: Thinned::with_stride(1), start: None, latest: None }
    }

    /// Segments of one frame arrive at one time, so a train ends only when the time moves on.
    #[inline]
    pub fn add(&mut self, arrival_ns: i64, passed_bytes: u64) {
        let Some((end_ns, end_bytes)) = self.latest.replace((arrival_ns, passed_bytes)) else {
            return;
        };
        if arrival_ns > end_ns {
            let (start_ns, start_bytes) = *self.start.get_or_insert((end_ns, end_bytes));
            if end_bytes - start_bytes >= TRAIN_BYTES && end_ns > start_ns {
                let took_ns = longest_ns(end_ns - start_ns);
                self.bytes_per_ns.add(Rate((end_bytes - start_bytes) as f32 / took_ns as f32));
                self.start = Some((end_ns, end_bytes));
            }
        }
    }

    /// In IP bytes per nanosecond. Behind a policer or a shaper's burst it is the line's rate.
    pub fn peak_rate(&self) -> Option<f64> {
        let rates = self.bytes_per_ns.iter().map(|rate| f64::from(rate.0));
        quantile(rates, PEAK_QUANTILE).filter(|_| self.bytes_per_ns.len() >= LEAST_TRAINS)
    }
}

/// Most captures count whole microseconds, of which a train at 10 Gb/s takes five. The fastest
/// trains would be those that were rounded down.
#[inline]
fn longest_ns(measured_ns: i64) -> i64 {
    if measured_ns % MICROSECOND == 0 { measured_ns + MICROSECOND } else { measured_ns }
}
