//! Bounds the round trip to the sender without timestamps: data beyond the receiver's old window
//! cannot come sooner than that after the ACK that opened it.

use crate::least::Least;

/// An ACK that the capture missed makes a sample too low, so this many in a row must agree.
const SAMPLES_IN_A_ROW: u8 = 5;

#[derive(Debug, Default)]
pub struct WindowBound {
    pub rtt: Least,
    window_end: Option<i64>,
    /// An earlier end of the window, and when an ACK first went beyond it.
    opened: Option<(i64, i64)>,
    /// The number of the latest samples, and the highest of them.
    run: (u8, i64),
}

impl WindowBound {
    #[inline]
    pub fn on_ack(&mut self, time_ns: i64, window_end: Option<i64>) {
        if window_end > self.window_end {
            self.opened = self.opened.or(self.window_end.zip(Some(time_ns)));
            self.window_end = window_end;
        }
    }

    #[inline]
    pub fn on_data(&mut self, time_ns: i64, end: i64) {
        if let Some((_, opened_ns)) = self.opened.take_if(|(old_end, _)| end > *old_end) {
            self.run = (self.run.0 + 1, self.run.1.max(time_ns - opened_ns));
            if self.run.0 == SAMPLES_IN_A_ROW {
                self.rtt.add(std::mem::take(&mut self.run).1);
            }
        }
    }
}
