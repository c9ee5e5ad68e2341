//! The program that writes to the socket.

use crate::packet::Seq;
use crate::random::Random;
use crate::time::{self, NEVER, Nanos};
use crate::wiring::{Bursts, Flow};

/// A rate-limited application writes this much at a time, or a millisecond's worth if that is more.
const MIN_WRITE_BYTES: f64 = 16_384.0;

pub struct Application {
    total_segments: Seq,
    stop_at: Nanos,
    /// The wait before each turn still to come and its segments, last first.
    turns: Vec<(Nanos, Seq)>,
    /// The segments of the turns that have begun, and when the next begins.
    released: Seq,
    next_turn_at: Nanos,
    /// Segments in each write and the time between writes, if it is rate-limited.
    writes: Option<(Seq, Nanos)>,
    written: Seq,
    next_write_at: Nanos,
    bursts: Option<Bursts>,
    burst_until: Nanos,
    /// The send buffer's size and the level that wakes the writer, in segments.
    buffer: Option<(Seq, Seq)>,
    buffered_until: Seq,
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
        let segments = |bytes: u64| (bytes as f64 / mss_bytes).ceil() as Seq;
        let mut turns: Vec<_> = (flow.turns.iter().rev())
            .map(|turn| (time::from_s(turn.wait_s), segments(turn.size_bytes)))
            .collect();
        if turns.is_empty() {
            turns.push((0, flow.size_bytes.map_or(Seq::MAX, segments)));
        }
        Self {
            total_segments: turns.iter().fold(0, |total, turn| total.saturating_add(turn.1)),
            stop_at: flow.stop_s.map_or(NEVER, time::from_s),
            turns,
            released: 0,
            next_turn_at: NEVER,
            writes,
            written: 0,
            next_write_at: NEVER,
            bursts: flow.app_bursts,
            burst_until: 0,
            buffer: flow.send_buffer.map(|it| (segments(it.size_bytes), segments(it.wake_bytes))),
            buffered_until: 0,
            random,
        }
    }

    /// How many segments wait to be sent, given that `sent` have been and `snd_una` acknowledged.
    pub fn backlog(&mut self, now: Nanos, sent: Seq, snd_una: Seq) -> Seq {
        if now >= self.stop_at {
            self.total_segments = sent;
        }
        if snd_una == self.released {
            self.take_turn(now);
        }
        while let Some((segments, interval)) = self.writes
            && self.next_write_at <= now
            && self.written < self.released
        {
            self.written = self.written.saturating_add(segments).min(self.released);
            self.next_write_at += interval;
            self.skip_pauses();
        }
        match self.buffer {
            None => self.buffered_until = Seq::MAX,
            Some((size, wake)) if self.buffered_until - snd_una <= wake => {
                self.buffered_until = self.buffered_until.max(snd_una.saturating_add(size));
            }
            Some(_) => {}
        }
        self.written.min(self.total_segments).min(self.buffered_until) - sent
    }

    fn take_turn(&mut self, now: Nanos) {
        let Some(&(wait, segments)) = self.turns.last() else { return };
        self.next_turn_at = self.next_turn_at.min(now + wait);
        if self.next_turn_at <= now {
            self.turns.pop();
            (self.released, self.next_turn_at) = (self.released.saturating_add(segments), NEVER);
            match self.writes {
                Some(_) => (self.next_write_at, self.burst_until) = (now, now),
                None => self.written = self.released,
            }
        }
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
        let has_more = self.written < self.released.min(self.total_segments);
        if has_more { self.next_write_at } else { self.next_turn_at }
    }

    pub fn is_done(&self, acknowledged: Seq) -> bool {
        acknowledged >= self.total_segments
    }
}
