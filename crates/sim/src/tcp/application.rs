//! The program that writes to the socket.

use crate::packet::Seq;
use crate::scenario::Flow;
use crate::time::{self, NEVER, Nanos};

/// A rate-limited application writes this much at a time, or a millisecond's worth if that is more.
const MIN_WRITE_BYTES: f64 = 16_384.0;

pub struct Application {
    total_segments: Seq,
    stop_at: Nanos,
    /// Segments in each write and the time between writes, if it is rate-limited.
    writes: Option<(Seq, Nanos)>,
    written: Seq,
    next_write_at: Nanos,
}

impl Application {
    pub fn new(flow: &Flow) -> Self {
        let mss_bytes = f64::from(flow.mss_bytes);
        let writes = flow.app_mbps.map(|mbps| {
            let bytes_per_s = mbps / 8e-6;
            let segments = (MIN_WRITE_BYTES.max(bytes_per_s / 1e3) / mss_bytes).ceil();
            (segments as Seq, time::from_s(segments * mss_bytes / bytes_per_s))
        });
        Self {
            total_segments: (flow.size_bytes)
                .map_or(Seq::MAX, |bytes| (bytes as f64 / mss_bytes).ceil() as Seq),
            stop_at: flow.stop_s.map_or(NEVER, time::from_s),
            writes,
            written: 0,
            next_write_at: NEVER,
        }
    }

    pub fn start(&mut self, now: Nanos) {
        match self.writes {
            Some(_) => self.next_write_at = now,
            None => self.written = self.total_segments,
        }
    }

    /// How many segments wait to be sent, given that `sent` have been.
    pub fn backlog(&mut self, now: Nanos, sent: Seq) -> Seq {
        if now >= self.stop_at {
            self.total_segments = sent;
        }
        while let Some((segments, interval)) = self.writes
            && self.next_write_at <= now
        {
            self.written = self.written.saturating_add(segments);
            self.next_write_at += interval;
        }
        self.written.min(self.total_segments) - sent
    }

    pub fn next_write_at(&self) -> Nanos {
        if self.written < self.total_segments { self.next_write_at } else { NEVER }
    }

    pub fn is_done(&self, acknowledged: Seq) -> bool {
        acknowledged >= self.total_segments
    }
}
