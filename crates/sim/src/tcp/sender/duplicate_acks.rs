//! Recovery without SACK: Tahoe, and NewReno (RFC 6582) with Linux's count of duplicate ACKs.

use super::Sender;
use super::acks::News;
use crate::congestion::Signal;
use crate::outcome::FlowOutcome;
use crate::packet::Packet;
use crate::tcp::loss_detection::DUP_THRESH;
use crate::tcp::recovery::Phase;
use crate::time::Nanos;
use crate::wiring::Recovery;

impl Sender {
    /// Takes each duplicate ACK as one segment gone from the network, though not which.
    pub(super) fn count_duplicates(&mut self, packet: &Packet, news: &mut News) {
        let before = self.board.duplicates;
        let is_duplicate = packet.seq == self.board.snd_una && news.advanced == 0;
        let after = match self.phase {
            // All that is outstanding goes again, and its copies draw duplicates too.
            Phase::Loss => 0,
            // Limited transmit (RFC 3042) ends where a fast retransmission would begin.
            _ if is_duplicate && self.stack.recovery == Recovery::Timeout => {
                (before + 1).min(DUP_THRESH as u32 - 1)
            }
            _ if is_duplicate => before + 1,
            Phase::Recovery => before.saturating_sub(news.advanced.saturating_sub(1)),
            Phase::Open | Phase::Cwr if news.advanced > 0 => 0,
            Phase::Open | Phase::Cwr => before,
        };
        self.board.set_duplicates(after);
        news.delivered = (news.delivered + self.board.duplicates).saturating_sub(before);
        // What waited behind a hole would give too long a round trip.
        if self.is_recovering() && news.advanced > 0 {
            news.timed = None;
        }
    }

    /// After everything was resent, the spurious copies draw duplicate ACKs for the recovery point.
    /// The phase therefore lasts until something beyond it is acknowledged (RFC 6582 section 4).
    pub(super) fn awaits_stale_duplicates(&self) -> bool {
        !self.stack.recovery.has_sack()
            && self.phase == Phase::Loss
            && self.board.snd_una == self.reduction.until
    }

    /// Answers the third duplicate ACK, or in NewReno a partial one.
    pub(super) fn retransmit_fast(&mut self, now: Nanos, outcome: &mut FlowOutcome) {
        let first = self.board.snd_una;
        let is_third = self.board.duplicates as usize >= DUP_THRESH && !self.is_recovering();
        let is_fresh = || self.board.get(first).is_some_and(|segment| !segment.resent);
        match self.stack.recovery {
            Recovery::Tahoe if is_third => {
                outcome.recoveries += 1;
                self.lower_ssthresh(now, Signal::Loss);
                self.window.restart();
                self.resend_all();
            }
            Recovery::NewReno if (is_third || self.phase == Phase::Recovery) && is_fresh() => {
                self.board.mark_lost(first);
            }
            _ => {}
        }
    }
}
