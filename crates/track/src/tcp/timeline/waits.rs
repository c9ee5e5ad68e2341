//! A connection's latest waits. They are held back because later packets can explain them anew.

use pathlens_capture::Packet;

use super::{CLIENT, SERVER, Sent};
use crate::{Cause, ConnectionId, MILLISECOND, Sink, Wait};

/// Short gaps of one cause are joined up to this length, so any longer wait is a single stall.
const MAX_JOINED_NS: i64 = 50 * MILLISECOND;
const MAX_HELD: usize = 64;
/// Nearly every path passes this, IPv6's least MTU less headers. Stacks that suspect a black hole
/// fall back to it, or to 1,024 or 536.
const SAFE_MSS_BYTES: u16 = 1220;
const MAX_OPTION_BYTES: u16 = 40;

/// What has been seen to get through.
#[derive(Clone, Copy, Debug, Default)]
pub struct Passage {
    pub largest_acked_bytes: u16,
    pub least_mss: Option<u16>,
}

impl Passage {
    /// The largest size known to pass a black hole. The first offloaded frames after a fallback
    /// are split by the size that vanished, so their ACKs prove nothing.
    pub fn safe_bytes(self, agreed_mss: Option<u16>) -> u16 {
        let full_bytes = agreed_mss.map_or(u16::MAX, |mss| mss.saturating_sub(MAX_OPTION_BYTES));
        let fallback = self.least_mss.filter(|_| self.largest_acked_bytes >= full_bytes);
        fallback.map_or(self.largest_acked_bytes, |mss| mss.min(self.largest_acked_bytes))
    }
}

/// The segments that a timer may have fired for.
#[derive(Clone, Copy, Debug)]
pub struct Blocked {
    /// Their size, if they were seen, and were resent more than once.
    size_bytes: u16,
    least_mss: Option<u16>,
}

impl Blocked {
    pub fn of(sent: &Sent, earlier_timeouts: u32) -> Self {
        let size_bytes = i64::from(sent.full_bytes).min(sent.outstanding_bytes) as u16;
        let size_bytes = if sent.is_resend && earlier_timeouts > 0 { size_bytes } else { 0 };
        Self { size_bytes, least_mss: sent.passage.least_mss }
    }

    /// Nothing so large has ever passed, or the sender has since fallen back to a safe size.
    fn met_black_hole(&self, now: Passage) -> bool {
        let is_safe = |mss: Option<u16>| mss.is_some_and(|mss| mss <= SAFE_MSS_BYTES);
        (self.size_bytes > SAFE_MSS_BYTES && self.size_bytes > now.largest_acked_bytes)
            || (is_safe(now.least_mss) && !is_safe(self.least_mss))
    }
}

#[derive(Debug, Default)]
pub struct Waits {
    pub turn: u32,
    connection: ConnectionId,
    held: Vec<(Wait, Option<Blocked>)>,
    /// The frame and the time up to which the connection is accounted for.
    end: (u64, i64),
}

impl Waits {
    pub fn new(connection: ConnectionId, first: &Packet) -> Self {
        Self { connection, end: (first.frame, first.time_ns), ..Self::default() }
    }

    #[inline]
    pub fn end_ns(&self) -> i64 {
        self.end.1
    }

    /// Gives `cause` the time up to `until_ns`, while a packet from `end` was awaited.
    #[inline]
    pub fn add(&mut self, cause: Cause, end: usize, until_ns: i64, next: &Packet) {
        if until_ns > self.end_ns() {
            self.add_data(cause, end, until_ns, next, 0);
        }
    }

    #[inline]
    pub fn add_data(&mut self, cause: Cause, end: usize, until_ns: i64, next: &Packet, bytes: u32) {
        let (first_frame, start_ns) = self.end;
        let (end_ns, from_client) = (until_ns.max(start_ns), end == CLIENT);
        // Retries and probes do not end a stall.
        let is_one_stall = matches!(cause, Cause::Timeouts | Cause::SlowReader | Cause::Handshake);
        if let Some((last, _)) = self.held.last_mut()
            && (last.cause, last.from_client, last.turn) == (cause, from_client, self.turn)
            && (end_ns - last.start_ns <= MAX_JOINED_NS || (is_one_stall && last.data_bytes == 0))
            && let Some(data_bytes) = last.data_bytes.checked_add(bytes)
        {
            *last = Wait { end_ns, data_bytes, last_frame: next.frame, ..*last };
        } else {
            let (connection, turn, last_frame) = (self.connection, self.turn, next.frame);
            let wait = Wait {
                connection,
                turn,
                start_ns,
                end_ns,
                cause,
                from_client,
                data_bytes: bytes,
                first_frame,
                last_frame,
            };
            self.held.push((wait, None));
        }
        self.end = (if end_ns >= next.time_ns { next.frame } else { first_frame }, end_ns);
    }

    /// Notes that the latest wait ended with a timer, or may have.
    pub fn suspect(&mut self, blocked: Blocked) {
        if let Some((wait, suspected)) = self.held.last_mut()
            && wait.end_ns - wait.start_ns > MAX_JOINED_NS
        {
            let first = suspected.get_or_insert(blocked);
            first.size_bytes = first.size_bytes.max(blocked.size_bytes);
        }
    }

    /// Takes back a long hold by the server that has only just ended.
    pub fn excuse_server(&mut self, now_ns: i64, least_ns: i64) {
        let recent = self.held.iter_mut().rev().take_while(|it| now_ns - it.0.end_ns < least_ns);
        for (wait, _) in recent {
            if wait.cause == Cause::ServerTime && wait.end_ns - wait.start_ns >= least_ns {
                wait.cause = Cause::ClientTime;
            }
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.held.len() >= MAX_HELD
    }

    pub fn flush(&mut self, all: bool, passages: [Passage; 2], sink: &mut impl Sink) -> [bool; 2] {
        let mut black_holes = [false; 2];
        let count = if all { self.held.len() } else { self.held.len() / 2 };
        for (mut wait, blocked) in self.held.drain(..count) {
            let end = if wait.from_client { CLIENT } else { SERVER };
            if blocked.is_some_and(|blocked| blocked.met_black_hole(passages[end])) {
                (wait.cause, black_holes[end]) = (Cause::MtuBlackHole, true);
            }
            sink.wait(wait);
        }
        if all {
            self.held.shrink_to_fit();
        }
        black_holes
    }
}
