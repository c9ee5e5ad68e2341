//! About a round trip of sending, and what its pauses were spent waiting for.

use pathlens_track::{MILLISECOND, Marks, Protocol, Segment, Trigger};

use crate::thinned::Absorb;

/// The default MSS (RFC 9293). Anything much smaller is not a full segment.
const SMALLEST_MSS_BYTES: u32 = 536;
/// TCP options can take this much from a full segment.
const OPTION_BYTES: u32 = 40;
/// A sender that defers for offload leaves this part of its flight unused in the window.
const WINDOW_SLACK_DIVISOR: u32 = 16;
/// With two round trips, more than an ACK can take: Linux delays one by 40 ms.
const ACK_PATIENCE_NS: i64 = 50 * MILLISECOND;
/// A writer that was blocked on its buffer refills it within this.
const WRITER_WAKES_NS: i64 = 2 * MILLISECOND;

#[derive(Clone, Copy, Debug, Default)]
pub struct Round {
    pub start_ns: i64,
    pub length_ns: i64,
    /// Time between the flow's messages, when nothing was holding it back.
    pub between_turns_ns: i64,
    /// Time spent with nothing to send.
    pub app_limited_ns: i64,
    /// Time spent with the receiver's window full, and the part of it with that window shrunk.
    pub rwnd_limited_ns: i64,
    pub reader_limited_ns: i64,
    /// Other pauses that an ACK ended, and those of them that lasted until the flight had drained.
    pub ack_limited_ns: i64,
    pub sndbuf_limited_ns: i64,
    /// Summed over the rounds that this one has absorbed.
    pub longest_pause_ns: i64,
    pub passed_bytes: u64,
    pub peak_flight_bytes: u32,
    pub marks: Marks,
    /// The flow's message ended in it.
    pub ends_message: bool,
    pub least_delay_ns: Option<i64>,
    pub flight_at_least_bytes: u32,
    delay_samples: u64,
    delay_sum_ns: f64,
    /// Summed over those samples: the bytes ahead of each in its burst.
    ahead_bytes: u64,
}

impl Round {
    pub fn starting(start_ns: i64) -> Self {
        Self { start_ns, ..Self::default() }
    }

    pub fn end_ns(&self) -> i64 {
        self.start_ns + self.length_ns
    }

    /// The time during which a message was under way.
    pub fn active_ns(&self) -> i64 {
        self.length_ns - self.between_turns_ns
    }

    pub fn mean_delay_ns(&self) -> Option<f64> {
        (self.delay_samples > 0).then(|| self.delay_sum_ns / self.delay_samples as f64)
    }

    pub fn mean_ahead_bytes(&self) -> f64 {
        self.ahead_bytes as f64 / self.delay_samples.max(1) as f64
    }

    /// Whether it held a loss or a mark.
    pub fn is_signalled(&self) -> bool {
        self.marks.intersects(Marks::LOST | Marks::CE_MARKED)
    }

    #[inline]
    pub fn add_delay(&mut self, delay_ns: i64, flight_bytes: u32, ahead_bytes: u64) {
        self.note_least(delay_ns, flight_bytes);
        self.delay_samples += 1;
        self.delay_sum_ns += delay_ns as f64;
        self.ahead_bytes += ahead_bytes;
    }

    #[inline]
    fn note_least(&mut self, delay_ns: i64, flight_bytes: u32) {
        if self.least_delay_ns.is_none_or(|least_ns| delay_ns < least_ns) {
            (self.least_delay_ns, self.flight_at_least_bytes) = (Some(delay_ns), flight_bytes);
        }
    }

    pub fn lower_delays(&mut self, by_ns: i64) {
        self.least_delay_ns = self.least_delay_ns.map(|ns| ns - by_ns);
        self.delay_sum_ns -= self.delay_samples as f64 * by_ns as f64;
    }
}

/// In IP bytes per nanosecond, while a message was under way.
pub fn rate<'a>(rounds: impl IntoIterator<Item = &'a Round>) -> f64 {
    let add = |sums: (u64, i64), it: &Round| (sums.0 + it.passed_bytes, sums.1 + it.active_ns());
    let (bytes, active_ns) = rounds.into_iter().fold((0, 0), add);
    bytes as f64 / active_ns.max(1) as f64
}

impl Absorb for Round {
    fn absorb(&mut self, later: &Self) {
        self.length_ns += later.length_ns;
        self.between_turns_ns += later.between_turns_ns;
        self.app_limited_ns += later.app_limited_ns;
        self.rwnd_limited_ns += later.rwnd_limited_ns;
        self.reader_limited_ns += later.reader_limited_ns;
        self.ack_limited_ns += later.ack_limited_ns;
        self.sndbuf_limited_ns += later.sndbuf_limited_ns;
        self.longest_pause_ns += later.longest_pause_ns;
        self.passed_bytes += later.passed_bytes;
        self.peak_flight_bytes = self.peak_flight_bytes.max(later.peak_flight_bytes);
        self.marks |= later.marks;
        self.ends_message |= later.ends_message;
        if let Some(delay_ns) = later.least_delay_ns {
            self.note_least(delay_ns, later.flight_at_least_bytes);
        }
        self.ahead_bytes += later.ahead_bytes;
        self.delay_samples += later.delay_samples;
        self.delay_sum_ns += later.delay_sum_ns;
    }
}

/// What the latest segment says of the pause after it.
#[derive(Clone, Copy, Debug, Default)]
pub struct SenderState {
    largest_bytes: u32,
    largest_window_bytes: u32,
    filled_window: bool,
    /// To under half of the largest.
    window_shrank: bool,
    is_short: bool,
    /// How long it waited for an ACK, if it was short. What follows it shows why.
    tail_wait_ns: i64,
    /// QUIC's window is renewed in large steps, so that it shrinks even while the reader keeps up.
    has_stepped_window: bool,
    /// Packets that hold no data end no pause. This is its length at the latest of them.
    unended_ns: i64,
}

impl SenderState {
    pub fn new(protocol: Protocol) -> Self {
        Self { has_stepped_window: protocol == Protocol::Quic, ..Self::default() }
    }

    #[inline]
    pub fn note(&mut self, row: &Segment) {
        if row.length_bytes == 0 {
            return;
        }
        let flight_bytes = row.in_flight_bytes.unwrap_or(0);
        self.largest_bytes =
            self.largest_bytes.max(row.length_bytes.into()).max(SMALLEST_MSS_BYTES);
        let slack_bytes = self.largest_bytes.max(flight_bytes / WINDOW_SLACK_DIVISOR);
        self.filled_window = row.window_free_bytes.is_some_and(|free| free < slack_bytes);
        let window_bytes = flight_bytes.saturating_add(row.window_free_bytes.unwrap_or(0));
        self.largest_window_bytes = self.largest_window_bytes.max(window_bytes);
        self.window_shrank = row.window_free_bytes.is_some()
            && !self.has_stepped_window
            && window_bytes < self.largest_window_bytes / 2;
        self.is_short = self.is_tail(row);
    }

    #[inline]
    fn is_tail(&self, row: &Segment) -> bool {
        !row.is(Marks::RESENT)
            & (u32::from(row.length_bytes) < self.largest_bytes.saturating_sub(OPTION_BYTES))
    }

    /// Charges the pause before `next`. The wait before a resend is the loss's doing.
    #[inline]
    pub fn explain(&mut self, pause_ns: i64, next: &Segment, rtt_ns: i64, round: &mut Round) {
        if next.length_bytes == 0 {
            self.unended_ns += pause_ns;
            return;
        }
        let pause_ns = pause_ns + std::mem::take(&mut self.unended_ns);
        round.longest_pause_ns = round.longest_pause_ns.max(pause_ns);
        // Nagle's algorithm holds the tail of a write until an ACK. A full buffer has more behind it.
        if next.trigger == Trigger::Write && pause_ns > WRITER_WAKES_NS {
            round.app_limited_ns += std::mem::take(&mut self.tail_wait_ns);
        }
        round.ack_limited_ns += std::mem::take(&mut self.tail_wait_ns);
        match next.trigger {
            Trigger::WindowUpdate => {
                round.rwnd_limited_ns += pause_ns;
                round.reader_limited_ns += pause_ns;
            }
            Trigger::Probe | Trigger::Timeout => {}
            _ if next.is(Marks::RESENT) && next.length_bytes > 1 => {}
            _ if self.filled_window => {
                round.rwnd_limited_ns += pause_ns;
                round.reader_limited_ns += pause_ns * i64::from(self.window_shrank);
            }
            // A receiver with unread data holds its ACKs back too.
            Trigger::Ack if self.window_shrank => {
                round.rwnd_limited_ns += pause_ns;
                round.reader_limited_ns += pause_ns;
            }
            Trigger::Write => round.app_limited_ns += pause_ns,
            Trigger::Ack if self.is_tail(next) => self.tail_wait_ns = pause_ns,
            Trigger::Ack => round.ack_limited_ns += pause_ns,
            Trigger::BufferFreed => {
                round.ack_limited_ns += pause_ns;
                round.sndbuf_limited_ns += pause_ns;
            }
            // Datagrams, inferred rows and those of format 1: a short segment is all there is to go by.
            Trigger::Unknown if self.is_short || pause_ns / 2 > rtt_ns + ACK_PATIENCE_NS / 2 => {
                round.app_limited_ns += pause_ns
            }
            _ => {}
        }
    }
}
