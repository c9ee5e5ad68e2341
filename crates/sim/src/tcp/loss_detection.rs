//! Deciding which segments are lost: by time (RACK, RFC 8985) or by count (RFC 6675).

use std::collections::VecDeque;

use super::rtt::RttEstimator;
use super::scoreboard::{Scoreboard, Segment, State};
use crate::packet::Seq;
use crate::time::{NEVER, Nanos};
use crate::wiring::Recovery;

pub const DUP_THRESH: usize = 3;
/// A widened reordering window lasts this many recoveries (RFC 8985 section 6.2, step 4).
const WIDENING_RECOVERIES: u32 = 16;

pub struct LossDetector {
    method: Recovery,
    /// First transmissions below this have been judged.
    judged: Seq,
    /// Retransmissions still to be judged, oldest first.
    resends: VecDeque<(Nanos, Seq)>,
    /// One past each of the highest segments delivered, highest first.
    highest: [Seq; DUP_THRESH],
    /// The latest transmission known to have arrived, and its round trip.
    latest: (Nanos, Seq),
    latest_rtt: Nanos,
    pub reordering_seen: bool,
    window_quarters: u64,
    widened_for: u32,
    /// The window widens once in a round trip: not again until this has been acknowledged.
    widened_at: Seq,
    /// When a segment's reordering window runs out.
    pub deadline: Nanos,
}

impl LossDetector {
    pub fn new(method: Recovery) -> Self {
        Self {
            method,
            judged: 0,
            resends: VecDeque::new(),
            highest: [0; DUP_THRESH],
            latest: (0, 0),
            latest_rtt: 0,
            reordering_seen: false,
            window_quarters: 1,
            widened_for: 0,
            widened_at: 0,
            deadline: NEVER,
        }
    }

    pub fn on_resent(&mut self, now: Nanos, seq: Seq) {
        if self.method == Recovery::Rack {
            self.resends.push_back((now, seq));
        }
    }

    pub fn on_delivered(&mut self, now: Nanos, seq: Seq, segment: &Segment, min_rtt: Nanos) {
        self.reordering_seen |= !segment.resent && seq < self.highest[0];
        let mut end = seq + 1;
        for slot in &mut self.highest {
            (*slot, end) = (end.max(*slot), end.min(*slot));
        }
        let rtt = now - segment.sent_at;
        // An ACK this soon after a retransmission answers the original.
        if !(segment.resent && rtt < min_rtt) {
            self.latest_rtt = rtt;
            self.latest = self.latest.max((segment.sent_at, seq));
        }
    }

    /// A retransmission was spurious. On a path that reorders, more must be allowed for.
    pub fn on_dsack(&mut self, board: &Scoreboard) {
        if self.reordering_seen && board.snd_una >= self.widened_at {
            self.window_quarters += 1;
            (self.widened_at, self.widened_for) = (board.next(), WIDENING_RECOVERIES);
        }
    }

    pub fn on_recovery_end(&mut self) {
        self.widened_for = self.widened_for.saturating_sub(1);
        if self.widened_for == 0 {
            self.window_quarters = 1;
        }
    }

    /// Verdicts were taken back, so those segments must be judged afresh. If an original
    /// filled a hole while others remain, it had been overtaken (`tcp_try_undo_partial`).
    pub fn on_undo(&mut self, is_partial: bool) {
        self.reordering_seen |= is_partial;
        self.judged = 0;
    }

    /// Marks what is now deemed lost, and returns how many segments that is.
    pub fn detect(
        &mut self,
        now: Nanos,
        board: &mut Scoreboard,
        rtt: &RttEstimator,
        recovering: bool,
    ) -> u32 {
        let lost_before = board.lost;
        self.judged = self.judged.max(board.snd_una);
        self.deadline = NEVER;
        match self.method {
            // Without SACK, the sender has only its count of duplicate ACKs to go by.
            Recovery::NewReno | Recovery::Tahoe | Recovery::Timeout => {}
            Recovery::Sack => self.detect_by_count(board),
            Recovery::Rack => {
                let is_sure =
                    !self.reordering_seen && (recovering || board.sacked as usize >= DUP_THRESH);
                let window = (self.window_quarters * rtt.min / 4).min(rtt.smoothed);
                self.detect_by_time(now, board, if is_sure { 0 } else { window });
            }
        }
        board.lost - lost_before
    }

    fn detect_by_count(&mut self, board: &mut Scoreboard) {
        while self.judged < self.highest[DUP_THRESH - 1] {
            if board.get(self.judged).is_some_and(|segment| !segment.resent) {
                board.mark_lost(self.judged);
            }
            self.judged += 1;
        }
    }

    fn detect_by_time(&mut self, now: Nanos, board: &mut Scoreboard, window: Nanos) {
        while let Some(segment) = board.get(self.judged) {
            if segment.state == State::InFlight && !segment.resent {
                if !self.is_overdue(now, (segment.sent_at, self.judged), window) {
                    break;
                }
                board.mark_lost(self.judged);
            }
            self.judged += 1;
        }
        while let Some(&(sent_at, seq)) = self.resends.front() {
            if board.get(seq).is_some_and(|s| s.state == State::InFlight && s.sent_at == sent_at) {
                if !self.is_overdue(now, (sent_at, seq), window) {
                    break;
                }
                board.mark_lost(seq);
            }
            self.resends.pop_front();
        }
    }

    /// Judges one transmission, and sets the deadline if only time is wanting.
    fn is_overdue(&mut self, now: Nanos, transmission: (Nanos, Seq), window: Nanos) -> bool {
        if transmission >= self.latest {
            return false;
        }
        let due = transmission.0 + self.latest_rtt + window;
        if due > now {
            self.deadline = self.deadline.min(due);
        }
        due <= now
    }
}
