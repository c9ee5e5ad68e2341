//! Linux's receive window as it opens (`tcp_rcv_space_adjust` and `tcp_grow_window`).
//!
//! It stays ahead of the sender, so only one effect is kept: each segment that opens the window is
//! acknowledged at once. Windows count segments.

use crate::packet::Seq;
use crate::time::Nanos;
use crate::wiring::Flow;

/// 64 kB at first, and at most half of `tcp_rmem`'s 6 MB.
const INITIAL_WINDOW: f64 = 44.0;
const LARGEST_WINDOW: f64 = 2170.0;
/// Room for the data of a round trip is twice as much, and this.
const CUSHION: f64 = 16.0;
/// What each segment adds, in captures of Linux 6.1.
const OPENING_STEP: f64 = 1.5;

pub struct Autotuning {
    offered: f64,
    target: f64,
    largest: f64,
    /// The most that was read in a round trip, and where the current one began.
    most_read: f64,
    round: (Nanos, Seq),
}

impl Autotuning {
    pub fn new(flow: &Flow) -> Self {
        let fixed = flow.window_bytes.map(|bytes| bytes as f64 / f64::from(flow.mss_bytes));
        Self {
            offered: INITIAL_WINDOW,
            target: INITIAL_WINDOW,
            largest: fixed.unwrap_or(LARGEST_WINDOW / flow.scale),
            most_read: flow.stack.initial_window.into(),
            round: (0, 0),
        }
    }

    /// Whether a segment in order opens the window. Everything before `next` has been read.
    pub fn opens(&mut self, now: Nanos, next: Seq, rtt: Nanos) -> bool {
        let (began, first) = self.round;
        if now - began >= rtt {
            let read = f64::from(next - first);
            if read > self.most_read {
                let growth = 2.0 * (read - self.most_read) / self.most_read;
                self.target = self.target.max((2.0 * read + CUSHION) * (1.0 + growth));
                self.most_read = read;
            }
            self.round = (now, next);
        }
        let opens = self.offered < self.target.min(self.largest);
        if opens {
            self.offered += OPENING_STEP;
        }
        opens
    }
}
