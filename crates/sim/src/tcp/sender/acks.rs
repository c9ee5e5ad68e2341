//! What the sender does with an ACK, in the order of Linux's `tcp_ack`.

use super::{Handshake, Probe, Sender};
use crate::congestion::{Ack, Signal};
use crate::outcome::FlowOutcome;
use crate::packet::{Kind, Packet, Seq};
use crate::tcp::delivery::Stamp;
use crate::tcp::recovery::Phase;
use crate::tcp::scoreboard::Segment;
use crate::time::{self, NEVER, Nanos};

/// What one ACK tells that was not known before.
#[derive(Default)]
pub struct News {
    /// How far the cumulative ACK moved.
    pub advanced: u32,
    pub delivered: u32,
    /// The last transmission among those delivered.
    latest: Option<(Nanos, Stamp)>,
    /// When the first and the last were sent, of those that were sent only once (Karn's rule).
    pub timed: Option<(Nanos, Nanos)>,
}

impl Sender {
    pub fn on_reply(&mut self, now: Nanos, packet: &Packet, outcome: &mut FlowOutcome) {
        self.template.echo = self.template.echo.max(packet.sent_at);
        if packet.kind == Kind::SynAck {
            self.handshake = Handshake::Done;
            self.rtt.update(now - packet.echo);
            self.controller.on_connected(now, self.rtt.smoothed, &mut self.window);
        } else {
            self.on_ack(now, packet, outcome);
        }
    }

    fn on_ack(&mut self, now: Nanos, packet: &Packet, outcome: &mut FlowOutcome) {
        let prior_in_flight = self.board.in_flight();
        let was_full = self.is_window_full();
        let mut news = self.read(now, packet);
        if !self.stack.recovery.has_sack() {
            self.count_duplicates(packet, &mut news);
        }
        self.restart_timeout(now, packet, &news);
        let answers_probe = matches!(self.probe, Probe::Sent { resent: true, .. });
        if packet.dsack && !answers_probe {
            self.detector.on_dsack(&self.board);
        }
        self.settle_probe(now, packet, outcome);
        self.undo_if_spurious(packet, &news);
        let was_recovering = self.is_recovering();
        let reduction_ended = self.end_reduction();
        // Linux counts a segment as lost until it arrives (`lost_out`). So a loss beyond the
        // recovery point costs a reduction of its own, even if it has been sent again already.
        let has_recovered = was_recovering && !self.is_recovering();
        if has_recovered && self.has_rack() && self.board.has_open_repair() {
            self.begin_reduction(now, Phase::Recovery, Signal::Loss, outcome);
            self.undo = None;
        }
        if packet.ecn_signal && self.phase == Phase::Open && !reduction_ended {
            self.begin_reduction(now, Phase::Cwr, Signal::Mark, outcome);
        }
        let lost = self.find_losses(now, outcome);
        let is_reducing = matches!(self.phase, Phase::Cwr | Phase::Recovery);
        if is_reducing && self.controller.uses_prr() && news.delivered > 0 {
            let is_safe = !self.has_rack() || (news.advanced > 0 && lost == 0);
            self.reduction.pace(&mut self.window, self.board.in_flight(), news.delivered, is_safe);
        }
        let growth = match (self.stack.byte_window, news.advanced) {
            // On a path that reorders, Linux lets a SACK count too (`tcp_may_raise_cwnd`).
            (_, 0) if !(self.has_rack() && self.detector.reordering_seen) => 0,
            _ if is_reducing || !was_full => 0,
            // RFC 3465 section 2.3: the ACK that fills a hole must not set off a burst.
            (_, advanced) if !self.stack.recovery.has_sack() => advanced.min(self.stack.ack_every),
            (true, advanced) => advanced,
            (false, _) => news.delivered,
        };
        let rate = (news.latest)
            .and_then(|sent| self.delivery.on_delivered(now, news.delivered, sent, self.rtt.min));
        let ack = Ack {
            now,
            phase: self.phase,
            growth,
            delivered: news.delivered,
            lost,
            total_delivered: self.delivery.delivered,
            in_flight: self.board.in_flight(),
            prior_in_flight,
            snd_una: self.board.snd_una,
            next: self.board.next(),
            rtt: news.timed.map(|(_, last_sent_at)| now - last_sent_at),
            may_be_delayed: news.delivered == 1
                && packet.block_count == 0
                && self.stack.ack_every > 1,
            echoes_mark: packet.ecn_signal,
            smoothed_rtt: self.rtt.smoothed,
            rate,
        };
        self.controller.on_ack(&mut self.window, &ack);
        if news.advanced > 0 || self.board.sacked > 0 {
            self.arm_probe(now);
        }
        if news.advanced > 0 && self.application.is_done(self.board.snd_una) {
            outcome.finished_s = Some(time::to_s(now));
            self.controller.on_finished();
        }
    }

    /// Whether the window is what limits sending; only then may it grow (RFC 7661).
    fn is_window_full(&self) -> bool {
        self.board.snd_una < self.full_until
            || (self.window.in_slow_start()
                && self.window.cwnd < 2.0 * f64::from(self.peak_outstanding))
    }

    /// Enters the ACK on the scoreboard.
    fn read(&mut self, now: Nanos, packet: &Packet) -> News {
        let advanced = packet.seq.saturating_sub(self.board.snd_una);
        let mut news = News { advanced, ..News::default() };
        let mut on_delivered = |seq: Seq, segment: &Segment| {
            let sent_at = segment.sent_at;
            self.detector.on_delivered(now, seq, segment, self.rtt.min);
            news.delivered += 1;
            if news.latest.is_none_or(|(latest, _)| sent_at >= latest) {
                news.latest = Some((sent_at, segment.stamp));
            }
            if !segment.resent {
                let (first, last) = news.timed.unwrap_or((sent_at, sent_at));
                news.timed = Some((first.min(sent_at), last.max(sent_at)));
            }
        };
        self.board.acknowledge(packet.seq, &mut on_delivered);
        for &block in &packet.blocks()[usize::from(packet.dsack)..] {
            self.board.sack(block, &mut on_delivered);
        }
        news
    }

    fn restart_timeout(&mut self, now: Nanos, packet: &Packet, news: &News) {
        match news.timed {
            Some((first_sent_at, _)) => self.rtt.update(now - first_sent_at),
            None if news.advanced > 0 => self.rtt.update(now - packet.echo),
            None => {}
        }
        if news.advanced > 0 {
            let is_idle = self.board.outstanding() == 0;
            self.timeout_at = if is_idle { NEVER } else { now + self.rtt.timeout() };
        }
    }

    /// A resent probe that draws no DSACK has repaired a loss (RFC 8985 section 7.4).
    fn settle_probe(&mut self, now: Nanos, packet: &Packet, outcome: &mut FlowOutcome) {
        let Probe::Sent { until, resent } = self.probe else { return };
        if packet.seq >= until && (!resent || packet.dsack) {
            self.probe = Probe::Idle;
        } else if packet.seq > until {
            self.begin_reduction(now, Phase::Cwr, Signal::Loss, outcome);
        }
    }

    fn undo_if_spurious(&mut self, packet: &Packet, news: &News) {
        let is_recovering = self.is_recovering();
        let spurious = self.undo.take_if(|undo| {
            (packet.dsack && undo.on_dsack())
                || (is_recovering && news.advanced > 0 && undo.answers_original(packet.echo))
        });
        if let Some(undo) = spurious {
            self.window.cwnd = self.window.cwnd.max(undo.window.cwnd);
            self.window.ssthresh = self.window.ssthresh.max(undo.window.ssthresh);
            self.board.unmark_lost();
            self.detector.on_undo(is_recovering && packet.seq < self.reduction.until);
            self.phase = Phase::Open;
        }
    }

    /// Returns whether a fast recovery or an ECN reduction has just ended.
    fn end_reduction(&mut self) -> bool {
        let is_early = self.board.snd_una < self.reduction.until || self.awaits_stale_duplicates();
        if self.phase == Phase::Open || is_early {
            return false;
        }
        let was_gradual = std::mem::take(&mut self.phase) != Phase::Loss;
        if was_gradual && self.controller.uses_prr() {
            self.window.cwnd = self.window.ssthresh;
        }
        self.board.set_duplicates(0);
        self.detector.on_recovery_end();
        was_gradual
    }
}
