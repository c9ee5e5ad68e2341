//! Writes packets as a nanosecond pcap of Ethernet headers, without payload.

use std::io::{self, Write};

use serde::Deserialize;

use super::frame::{self, TimestampClock};
use crate::packet::Packet;
use crate::time::{Nanos, SECOND};
use crate::wiring::Flow;

const NANOSECOND_MAGIC: u32 = 0xA1B2_3C4D;
/// Version 2.4, as one little-endian word.
const VERSION: u32 = 0x0004_0002;
const SNAP_LENGTH: u32 = 128;
const LINKTYPE_ETHERNET: u32 = 1;
/// Captures begin at 2026-01-01 00:00 UTC.
const EPOCH: Nanos = 1_767_225_600 * SECOND;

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

pub struct PcapWriter<W> {
    capture: Capture,
    sink: W,
    frame: Vec<u8>,
    /// The first failure, after which nothing more is written.
    status: io::Result<()>,
}

impl<W: Write> PcapWriter<W> {
    pub fn new(capture: Capture, mut sink: W) -> Self {
        let header = [NANOSECOND_MAGIC, VERSION, 0, 0, SNAP_LENGTH, LINKTYPE_ETHERNET];
        let status = sink.write_all(header.map(u32::to_le_bytes).as_flattened());
        Self { capture, sink, frame: Vec::new(), status }
    }

    pub fn is_at(&self, end: End) -> bool {
        self.capture.at == end
    }

    pub fn write(&mut self, now: Nanos, flow: &Flow, packet: &Packet) {
        if self.status.is_err() {
            return;
        }
        let receiver_speed = 1.0 + self.capture.receiver_skew_ppm * 1e-6;
        let clock = (self.capture.tsval_tick_ms)
            .map(|tick_ms| TimestampClock { tick_ns: tick_ms * 1e6, receiver_speed });
        let wire_bytes = frame::encode(&mut self.frame, flow, packet, clock);
        let local = match self.capture.at {
            End::Sender => now as i64,
            End::Receiver => {
                (now as f64 * receiver_speed + self.capture.receiver_offset_s * 1e9) as i64
            }
        };
        let exact = EPOCH.saturating_add_signed(local);
        let time = exact - exact % self.capture.resolution_ns.max(1);
        let header =
            [(time / SECOND) as u32, (time % SECOND) as u32, self.frame.len() as u32, wire_bytes];
        self.status = (self.sink.write_all(header.map(u32::to_le_bytes).as_flattened()))
            .and_then(|()| self.sink.write_all(&self.frame));
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.status?;
        self.sink.flush()
    }
}
