//! The program that writes to the socket.

use crate::packet::Seq;
use crate::random::Random;
use crate::scenario::{Bursts, Flow};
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
    bursts: Option<Bursts>,
    burst_until: Nanos,
    random: Random,
}

impl Application {
    pub fn new(flow: &Flow, random: Random) -> Self {
        let mss_bytes = f64::from(flow.mss_bytes);
        let writes = flow.app_mbps.map(|mbps| {
            let bytes_per_s = mbps / 8e-6;
            let least_bytes = if flow.app_bursts.is_some() { mss_bytes } else { MIN_WRITE_BYTES };
            let segments = (least_bytes.max(bytes_per_s / 1e3) / mss_bytes).ceil();
            (segments as Seq, time::from_s(segments * mss_bytes / bytes_per_s))
        });
        Self {
            total_segments: (flow.size_bytes)
                .map_or(Seq::MAX, |bytes| (bytes as f64 / mss_bytes).ceil() as Seq),
            stop_at: flow.stop_s.map_or(NEVER, time::from_s),
            writes,
            written: 0,
            next_write_at: NEVER,
            bursts: flow.app_bursts,
            burst_until: 0,
            random,
        }
    }

    pub fn start(&mut self, now: Nanos) {
        match self.writes {
            Some(_) => (self.next_write_at, self.burst_until) = (now, now),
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
            self.skip_pauses();
        }
        self.written.min(self.total_segments) - sent
    }

    fn skip_pauses(&mut self) {
        while let Some(Bursts { mean_on_s, mean_off_s, pareto_shape }) = self.bursts
            && self.next_write_at > self.burst_until
        {
            let [pause, burst] = [mean_off_s, mean_on_s]
                .map(|mean_s| time::from_s(self.random.pareto(mean_s, pareto_shape)));
            self.next_write_at += pause;
            self.burst_until += pause + burst;
        }
    }

    pub fn next_write_at(&self) -> Nanos {
        if self.written < self.total_segments { self.next_write_at } else { NEVER }
    }

    pub fn is_done(&self, acknowledged: Seq) -> bool {
        acknowledged >= self.total_segments
    }
}
