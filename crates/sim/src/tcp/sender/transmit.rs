//! What the sender sends next: lost segments first, then new ones.

use super::{Handshake, Probe, Sender};
use crate::packet::{HEADER_BYTES, Kind, Packet, Seq};
use crate::tcp::pacer::{burst_segments, window_rate};
use crate::tcp::recovery::Phase;
use crate::tcp::scoreboard::State;
use crate::time::{NEVER, Nanos};
use crate::wiring::Recovery;

impl Sender {
    /// The next packet that may leave now. Call it until it returns `None`.
    pub fn poll(&mut self, now: Nanos) -> Option<Packet> {
        self.wake_at = NEVER;
        match self.handshake {
            Handshake::NotStarted => {
                self.handshake = Handshake::SynSent;
                let size_bytes = HEADER_BYTES;
                Some(Packet { kind: Kind::Syn, size_bytes, sent_at: now, ..self.template })
            }
            Handshake::SynSent => None,
            Handshake::Done => self.choose(now).map(|seq| self.transmit(now, seq)),
        }
    }

    fn choose(&mut self, now: Nanos) -> Option<Seq> {
        if self.burst_left > 0 {
            return Some(self.board.next());
        }
        if self.probe == Probe::Due {
            return self.choose_probe(now);
        }
        let room = (self.window.cwnd as u32).saturating_sub(self.board.in_flight());
        if room == 0 {
            self.full_until = self.board.next();
            return None;
        }
        if self.pacer.release_at > now {
            self.wake_at = self.pacer.release_at;
            // A paced sender seldom fills its window, so being held by the pacer counts.
            self.full_until = self.board.next();
            return None;
        }
        if let Some(seq) = self.board.first_lost() {
            self.pacer.on_burst(now, 1, self.pacing_rate());
            return Some(seq);
        }
        self.start_burst(now, room)
    }

    fn start_burst(&mut self, now: Nanos, room: u32) -> Option<Seq> {
        let backlog = self.application.backlog(now, self.board.next(), self.board.snd_una);
        if backlog == 0 {
            self.delivery.on_app_limited(self.board.in_flight());
            self.wake_at = self.application.next_write_at();
            return None;
        }
        let room = if self.board.outstanding() == 0 { self.restart_after_idle(now) } else { room };
        let ready = backlog.min(self.receive_window - self.board.outstanding());
        let paced = self.pacing_rate();
        let mut segments = ready.min(1);
        if self.stack.offload && ready > 0 {
            let rate = paced.unwrap_or_else(|| window_rate(&self.window, self.rtt.smoothed));
            // A sender that paces itself also sizes its own bursts.
            let min_rtt = self.controller.pacing_rate().map_or(self.rtt.min, |_| NEVER);
            let full = burst_segments(rate, self.mss_bytes, min_rtt).min(ready);
            let may_wait = !self.is_recovering() && self.board.in_flight() > 0;
            if may_wait && self.pacer.should_defer(now, room, full, self.window.cwnd) {
                self.full_until = self.board.next();
                return None;
            }
            // Linux keeps two bursts in flight (`tcp_cwnd_test`).
            segments = full.min(room).min((self.window.cwnd as u32 / 2).max(1));
        }
        (segments > 0).then(|| {
            if self.board.outstanding() == 0 {
                self.controller.on_restart(now, now - self.pacer.last_burst_at);
            }
            self.pacer.on_burst(now, segments, paced);
            (self.burst_left, self.burst_pushes) = (segments, segments > 1 || segments == backlog);
            self.board.next()
        })
    }

    /// Halves the window for each timeout spent idle (RFC 2861 section 3), and returns it.
    fn restart_after_idle(&mut self, now: Nanos) -> u32 {
        let halvings = (now - self.pacer.last_burst_at) / self.rtt.timeout();
        if halvings > 0 && self.board.next() > 0 && self.controller.uses_prr() {
            self.window.decay(halvings);
        }
        self.window.cwnd as u32
    }

    /// New data if there is any, or else the last segment again.
    fn choose_probe(&mut self, now: Nanos) -> Option<Seq> {
        let next = self.board.next();
        let has_new = self.application.backlog(now, next, self.board.snd_una) > 0
            && self.board.outstanding() < self.receive_window;
        let seq = if has_new { next } else { next - 1 };
        self.probe = Probe::Sent { until: seq + 1, resent: !has_new };
        let is_in_flight = self.board.get(seq).is_some_and(|last| last.state == State::InFlight);
        (has_new || is_in_flight).then_some(seq)
    }

    fn pacing_rate(&self) -> Option<f64> {
        let is_paced = self.stack.pacing || self.most_per_s.is_finite();
        (self.controller.pacing_rate())
            .or_else(|| is_paced.then(|| window_rate(&self.window, self.rtt.smoothed)))
            .map(|rate| rate.min(self.most_per_s))
    }

    fn transmit(&mut self, now: Nanos, seq: Seq) -> Packet {
        let resent = seq < self.board.next();
        let stamp = self.delivery.stamp(now, self.board.outstanding() == 0);
        self.board.on_sent(seq, now, stamp);
        if self.phase != Phase::Open {
            self.reduction.on_sent();
        }
        // Linux and ns-2, unlike ns-3, also restart the timeout on resending the first segment.
        let restarts = seq == self.board.snd_una && self.stack.recovery != Recovery::Sack;
        if self.timeout_at == NEVER || restarts {
            self.timeout_at = now + self.rtt.timeout();
        }
        if resent {
            self.detector.on_resent(now, seq);
            if let Some(undo) = &mut self.undo {
                undo.on_resent(now);
            }
        } else {
            self.note_peak();
            self.arm_probe(now);
        }
        let push = self.burst_left == 1 && self.burst_pushes;
        self.burst_left = self.burst_left.saturating_sub(1);
        self.template.ip_id = self.template.ip_id.wrapping_add(1);
        Packet {
            seq,
            resent,
            push,
            sent_at: now,
            // RFC 3168 section 6.1.5 keeps both ECT and CWR off retransmissions.
            ecn_capable: self.stack.ecn && (!resent || self.controller.needs_every_mark()),
            ecn_signal: !resent && std::mem::take(&mut self.template.ecn_signal),
            ..self.template
        }
    }

    fn note_peak(&mut self) {
        let outstanding = self.board.outstanding();
        if outstanding > self.peak_outstanding || self.board.snd_una >= self.peak_until {
            (self.peak_outstanding, self.peak_until) = (outstanding, self.board.next());
        }
    }
}
