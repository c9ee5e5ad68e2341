//! Bounds the round trip to the sender without timestamps: data beyond the receiver's old window
//! cannot come sooner than that after the ACK that opened it.

/// The lowest few are passed over, since an ACK that the capture missed makes one too low.
const SAMPLES: usize = 3;

#[derive(Debug, Default)]
pub struct WindowBound {
    window_end: Option<i64>,
    /// An earlier end of the window, and when an ACK first went beyond it.
    opened: Option<(i64, i64)>,
    /// In rising order.
    lowest_ns: [Option<i64>; SAMPLES],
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
            let rtt_ns = (time_ns - opened_ns).max(0);
            let is_higher = |kept: &Option<i64>| kept.is_none_or(|kept_ns| kept_ns > rtt_ns);
            if let Some(place) = self.lowest_ns.iter().position(is_higher) {
                self.lowest_ns[place..].rotate_right(1);
                self.lowest_ns[place] = Some(rtt_ns);
            }
        }
    }

    #[inline]
    pub fn rtt_ns(&self) -> Option<i64> {
        self.lowest_ns[SAMPLES - 1]
    }
}
