//! A capture point, which turns the packets that pass it into timed frames.

use serde::Deserialize;

use super::Observer;
use super::frame::{self, TimestampClock};
use crate::packet::Packet;
use crate::time::{Nanos, SECOND};
use crate::wiring::Wiring;

/// Captures begin at 2026-01-01 00:00 UTC.
pub const EPOCH_NS: Nanos = 1_767_225_600 * SECOND;

#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum End {
    Sender,
    Receiver,
}

/// Where a capture is taken, and the clocks that show in it.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Capture {
    pub at: End,
    /// The step of the capture's own clock.
    pub resolution_ns: u64,
    /// The step of both hosts' TCP timestamps; without one the option is absent.
    pub tsval_tick_ms: Option<f64>,
    /// How far ahead the receiver's clock is, which shows only in a capture taken there.
    pub receiver_offset_s: f64,
    /// How fast the receiver's clock runs, which also shows in its TCP timestamps.
    pub receiver_skew_ppm: f64,
}

/// Takes a capture's frames in time order: Ethernet headers, without payload.
pub trait Frames {
    fn push(&mut self, time_ns: u64, headers: &[u8], wire_bytes: u32);
}

pub(super) struct Tap<'a, F> {
    wiring: &'a Wiring,
    capture: Capture,
    headers: Vec<u8>,
    pub frames: F,
}

impl<'a, F: Frames> Tap<'a, F> {
    pub fn new(wiring: &'a Wiring, capture: Capture, frames: F) -> Self {
        Self { wiring, capture, headers: Vec::new(), frames }
    }

    fn pass(&mut self, now: Nanos, packet: &Packet, end: End) {
        let flow = &self.wiring.flows[packet.flow as usize];
        if end != self.capture.at || !flow.captured {
            return;
        }
        let receiver_speed = 1.0 + self.capture.receiver_skew_ppm * 1e-6;
        let clock = (self.capture.tsval_tick_ms)
            .map(|tick_ms| TimestampClock { tick_ns: tick_ms * 1e6, receiver_speed });
        let wire_bytes = frame::encode(&mut self.headers, flow, packet, clock);
        let local = match end {
            End::Sender => now as i64,
            End::Receiver => {
                (now as f64 * receiver_speed + self.capture.receiver_offset_s * 1e9) as i64
            }
        };
        let exact = EPOCH_NS.saturating_add_signed(local);
        let time = exact - exact % self.capture.resolution_ns.max(1);
        self.frames.push(time, &self.headers, wire_bytes);
    }
}

impl<F: Frames> Observer for Tap<'_, F> {
    fn sent(&mut self, now: Nanos, packet: &Packet) {
        self.pass(now, packet, if packet.is_reply() { End::Receiver } else { End::Sender });
    }

    fn arrived(&mut self, now: Nanos, packet: &Packet) {
        self.pass(now, packet, if packet.is_reply() { End::Sender } else { End::Receiver });
    }
}
