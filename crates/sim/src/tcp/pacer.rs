//! When segments leave: offloaded bursts (Linux's TSO autosizing) and pacing.

use crate::congestion::Window;
use crate::time::{self, MILLISECOND, Nanos};

const MIN_BURST_SEGMENTS: u32 = 2;
const MAX_BURST_BYTES: u32 = 65_536;
/// The bonus is a largest burst, halved for each so much of the round trip (`tcp_tso_rtt_log`).
const BONUS_HALF_LIFE: Nanos = 512_000;
/// Linux paces at these multiples of cwnd/SRTT, in slow start and after it.
const SLOW_START_GAIN: f64 = 2.0;
const AVOIDANCE_GAIN: f64 = 1.2;
/// `tcp_tso_win_divisor`: a burst of this share of the window is worth sending at once.
const WORTHWHILE_SHARE: f64 = 1.0 / 3.0;

/// About a millisecond's worth of segments, and more on a short round trip (`tcp_tso_autosize`).
pub fn burst_segments(segments_per_s: f64, mss_bytes: u32, min_rtt: Nanos) -> u32 {
    let halvings = (min_rtt / BONUS_HALF_LIFE).min(31);
    let bonus = f64::from(MAX_BURST_BYTES >> halvings) / f64::from(mss_bytes);
    let segments = (segments_per_s / 1024.0 + bonus) as u32;
    segments.min(MAX_BURST_BYTES / mss_bytes).max(MIN_BURST_SEGMENTS)
}

/// The rate of a sender whose congestion control sets none.
pub fn window_rate(window: &Window, smoothed_rtt: Nanos) -> f64 {
    let gain = if window.cwnd < window.ssthresh / 2.0 { SLOW_START_GAIN } else { AVOIDANCE_GAIN };
    gain * window.cwnd / time::to_s(smoothed_rtt)
}

#[derive(Default)]
pub struct Pacer {
    /// No burst starts before this.
    pub release_at: Nanos,
    pub last_burst_at: Nanos,
}

impl Pacer {
    /// Whether to wait for the next ACK, so as to send a fuller burst (`tcp_tso_should_defer`).
    pub fn should_defer(&self, now: Nanos, room: u32, burst: u32, cwnd: f64) -> bool {
        room < burst
            && room < (cwnd * WORTHWHILE_SHARE) as u32
            && (self.last_burst_at + 1..self.last_burst_at + MILLISECOND).contains(&now)
    }

    pub fn on_burst(&mut self, now: Nanos, segments: u32, paced_per_s: Option<f64>) {
        self.last_burst_at = now;
        if let Some(rate) = paced_per_s {
            self.release_at = now + time::from_s(f64::from(segments) / rate);
        }
    }
}
