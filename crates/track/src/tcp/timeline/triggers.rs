//! What let each data packet go.
//!
//! A packet that passes the capture point can only answer what passed it a round trip earlier, on
//! its sender's side. Looking back that far gives the same triggers wherever the capture was taken.

use pathlens_capture::Packet;

use super::Passage;
use super::feedback::FeedbackTimes;
use crate::tcp::delay::DELAYED_ACK_NS;
use crate::{MICROSECOND, MILLISECOND, Trigger};

/// A host reacts within this, and a part of the round trip more for the path's jitter.
const REACTION_NS: i64 = 1500 * MICROSECOND;
const JITTER_DIVISOR: i64 = 32;
/// A pause shorter than this many reaction times would end just after some ACK by chance.
const TELLING_PAUSE: i64 = 4;
/// No stack's retransmission timer is shorter than 200 ms; clocks tick a tenth off that.
pub const LEAST_RTO_NS: i64 = 180 * MILLISECOND;
/// Linux delays an ACK by 40 ms or more, and other stacks by longer.
const HELD_ACK_NS: i64 = 30 * MILLISECOND;
/// Beyond a round trip, a sender that has all its ACKs and sends nothing has nothing to send.
const IDLE_MARGIN_NS: i64 = 50 * MILLISECOND;
/// Headers and session tickets may go ahead of a message, and take less than two segments.
const PREAMBLE_BYTES: u64 = 2896;

/// A smaller flight is acknowledged by so few ACKs that they show no pattern.
const LEAST_BUFFER_BYTES: u32 = 8 * 1448;

/// From the capture point to the client and back, and to the server and back.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundTrips(pub [Option<i64>; 2]);

impl RoundTrips {
    #[inline]
    pub fn to(&self, end: usize) -> i64 {
        self.0[end].unwrap_or(0)
    }

    #[inline]
    fn whole_ns(&self) -> i64 {
        self.to(0) + self.to(1)
    }

    #[inline]
    fn reaction_ns(&self, end: usize) -> i64 {
        REACTION_NS + self.to(end) / JITTER_DIVISOR
    }

    /// Reordering timers take under a round trip, and a probe's two (RFC 8985).
    fn shortest_timer_ns(&self, end: usize) -> i64 {
        match self.0[end] {
            None if self.whole_ns() < REACTION_NS => LEAST_RTO_NS,
            _ => self.whole_ns() + self.reaction_ns(end),
        }
    }
}

/// A data packet, as its stream's scoreboard saw it.
#[derive(Clone, Copy, Debug)]
pub struct Sent {
    pub new_bytes: u32,
    /// Unacknowledged before it.
    pub outstanding_bytes: i64,
    /// In flight with it, as the sender saw it.
    pub flight_bytes: Option<u32>,
    pub is_resend: bool,
    pub is_first_unacked: bool,
    /// It reaches the highest data sent.
    pub is_last: bool,
    pub opens_hole: bool,
    pub in_recovery: bool,
    pub pushed: bool,
    pub ends_write: bool,
    /// The size of the stream's segments before it.
    pub full_bytes: u16,
    pub passage: Passage,
    /// Its IP id shows that the sender has sent packets that were not seen.
    pub skipped_ids: bool,
    pub has_own_ip_ids: bool,
}

/// How much of the other direction's data a packet acknowledges, and how much it does not.
#[derive(Clone, Copy, Debug, Default)]
pub struct PeerData {
    pub acked_bytes: i64,
    pub outstanding_bytes: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Acked {
    pub advances: bool,
    pub covers_all: bool,
    /// It leaves no room for a full segment.
    pub closes_window: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Release {
    pub trigger: Trigger,
    /// It is its sender's first data since a whole message of the peer's.
    pub answers: bool,
    /// Its sender could not begin until the peer's latest data had arrived.
    pub follows_round_trip: bool,
    /// It is a short message, amid a long one of the peer's.
    pub is_aside: bool,
    /// Its sender had heard all that it could be waiting for, long before.
    pub was_idle: bool,
}

/// The time since a sender's last data, as the sender saw it.
struct Pause {
    /// Its last part, in which it heard nothing either.
    quiet_ns: i64,
    is_noticeable: bool,
    /// A packet of the peer's had arrived shortly before its end.
    ended_soon: bool,
    /// One had only just arrived, and the pause was too long for that to be chance.
    ended_by_ack: bool,
    /// Earlier ones had arrived too, and released nothing.
    ignored_acks: bool,
    timer_fired: bool,
    outlasted_probe: bool,
    was_idle: bool,
}

/// One end, as a sender of messages.
#[derive(Debug, Default)]
pub struct Party {
    /// When its latest data passed, or before any its part of the handshake.
    pub sent_ns: Option<i64>,
    /// Its data since it last began to answer.
    pub message_bytes: u64,
    /// Timers that have fired since its data was last acknowledged.
    pub timeouts: u32,
    pub window_closed: bool,
    /// Its latest segment was full, so more was waiting.
    has_backlog: bool,
    pushed: bool,
    /// As of its latest data.
    flight_bytes: u32,
    in_recovery: bool,
    after_timeout: bool,
    /// The peer's data that it had acknowledged with its own latest.
    heard_bytes: i64,
    feedback: FeedbackTimes,
    /// The latest ACK of its data that did not wait for a timer.
    progress_ns: Option<i64>,
    /// The ACK of all its data, and whether that waited for the delayed-ACK timer.
    all_acked: Option<(i64, bool)>,
}

impl Party {
    pub fn is_between_messages(&self) -> bool {
        self.message_bytes > 0 && !self.has_backlog
    }

    pub fn is_amid_message(&self) -> bool {
        self.has_backlog && !self.pushed
    }

    #[inline]
    pub fn on_ack(&mut self, end: usize, packet: &Packet, acked: Option<Acked>, rtts: &RoundTrips) {
        let now_ns = packet.time_ns;
        self.feedback.add(now_ns, rtts.reaction_ns(end));
        let Some(acked) = acked else { return };
        self.window_closed |= acked.closes_window;
        if acked.advances {
            let due_ns = self.sent_ns.map(|ns| ns + rtts.to(1 - end)).max(self.progress_ns);
            let (held_ns, is_bare) = (now_ns - due_ns.unwrap_or(now_ns), packet.payload_bytes == 0);
            if is_bare && (!acked.covers_all || held_ns < DELAYED_ACK_NS) {
                self.progress_ns = Some(now_ns);
            }
            self.all_acked =
                acked.covers_all.then_some((now_ns, is_bare && held_ns >= HELD_ACK_NS));
            self.timeouts = 0;
        }
    }

    /// When its latest data would have passed, had it met no queue on the `rtt_ns` that remain.
    pub fn arrived_ns(&self, rtt_ns: i64, now_ns: i64, longest_ack_delay_ns: i64) -> i64 {
        let drained_ns = self.progress_ns.filter(|_| self.message_bytes > PREAMBLE_BYTES);
        let acked_ns = self.all_acked.map(|(acked_ns, _)| acked_ns - longest_ack_delay_ns);
        let arrived_ns = drained_ns.max(acked_ns).map(|ns| ns - rtt_ns);
        arrived_ns.max(self.sent_ns).unwrap_or(now_ns - rtt_ns)
    }

    #[inline]
    pub fn release(
        &mut self,
        end: usize,
        now_ns: i64,
        (sent, peer_data): (&Sent, PeerData),
        peer: &mut Self,
        rtts: &RoundTrips,
    ) -> Release {
        let pause = self.pause(end, now_ns, rtts);
        self.after_timeout &= sent.in_recovery;
        if sent.is_resend {
            return Release { trigger: self.resend_trigger(sent, &pause), ..Release::default() };
        }
        let has_heard = peer_data.acked_bytes > 0 && peer_data.acked_bytes != self.heard_bytes;
        // A message may end on a full segment. Then PSH and the peer's answer show its end.
        peer.has_backlog &= !(has_heard && peer.pushed && peer_data.outstanding_bytes == 0);
        let answers =
            (has_heard || self.message_bytes == 0) && !self.has_backlog && !peer.has_backlog;
        // A host that was only holding its answer would have sent an ACK by itself.
        let ack_was_withheld =
            has_heard && peer.all_acked.is_some_and(|(at_ns, _)| at_ns == now_ns);
        let repeats_unseen = sent.skipped_ids
            && !sent.opens_hole
            && pause.quiet_ns >= LEAST_RTO_NS
            && (sent.has_own_ip_ids || ack_was_withheld);
        let trigger = if self.window_closed && !answers && pause.is_noticeable {
            Trigger::WindowUpdate
        } else if repeats_unseen {
            Trigger::Timeout
        } else if answers {
            Trigger::Turn
        } else if pause.ended_by_ack {
            self.ack_trigger(sent, &pause)
        } else if self.has_backlog {
            self.backlog_trigger(sent, &pause)
        } else if self.message_bytes < PREAMBLE_BYTES && pause.is_noticeable && !peer.has_backlog {
            Trigger::Turn
        } else {
            Trigger::Write
        };
        // With several requests under way, an answer that none of them set off was being worked on.
        let is_pipelined = peer_data.outstanding_bytes > 0 && peer.message_bytes < PREAMBLE_BYTES;
        Release {
            trigger,
            answers,
            follows_round_trip: pause.ended_soon || !is_pipelined,
            is_aside: peer.has_backlog && !self.has_backlog && sent.ends_write,
            was_idle: pause.was_idle,
        }
    }

    #[inline]
    fn pause(&mut self, end: usize, now_ns: i64, rtts: &RoundTrips) -> Pause {
        let reaction_ns = rtts.reaction_ns(end);
        let length_ns = self.sent_ns.map_or(i64::MAX, |sent_ns| now_ns - sent_ns);
        // The shortest round trip seen is itself a little long.
        let known_ns = now_ns - rtts.to(end) + reaction_ns / TELLING_PAUSE;
        let is_telling = length_ns >= TELLING_PAUSE * reaction_ns;
        let first_ns =
            is_telling.then(|| self.feedback.first_after(known_ns.saturating_sub(length_ns)));
        let silence_ns = self.feedback.silence_ns(known_ns);
        let quiet_ns = silence_ns.map_or(length_ns, |ns| ns.min(length_ns));
        let ended_promptly = silence_ns.is_some_and(|ns| ns <= reaction_ns);
        Pause {
            quiet_ns,
            is_noticeable: length_ns > reaction_ns,
            ended_soon: silence_ns.is_some_and(|ns| ns <= 2 * reaction_ns),
            ended_by_ack: ended_promptly && is_telling,
            ignored_acks: first_ns.flatten().is_some_and(|ns| known_ns - ns > reaction_ns),
            timer_fired: self.sent_ns.is_some() && quiet_ns >= rtts.shortest_timer_ns(end),
            outlasted_probe: silence_ns.is_some() && length_ns / 2 >= rtts.whole_ns(),
            was_idle: quiet_ns > rtts.whole_ns() + IDLE_MARGIN_NS,
        }
    }

    fn ack_trigger(&self, sent: &Sent, pause: &Pause) -> Trigger {
        let ack_was_held = self.all_acked.is_some_and(|(_, was_held)| was_held);
        if ack_was_held
            && (sent.ends_write || !self.has_backlog)
            && self.flight_bytes < LEAST_BUFFER_BYTES
        {
            Trigger::Nagle
        } else if self.ran_dry(sent, pause) {
            Trigger::BufferFreed
        } else {
            Trigger::Ack
        }
    }

    /// Whether it let ACKs go unused until most of its flight had gone. Offload defers sending
    /// only until a third of the congestion window is free.
    #[inline]
    fn ran_dry(&self, sent: &Sent, pause: &Pause) -> bool {
        let before_bytes = sent.flight_bytes.map(|flight| flight.saturating_sub(sent.new_bytes));
        pause.ignored_acks
            && !(self.in_recovery || sent.in_recovery)
            && self.flight_bytes >= LEAST_BUFFER_BYTES
            && before_bytes.is_some_and(|bytes| bytes < self.flight_bytes / 2)
    }

    /// A tail-loss probe carries new data if there is any, or data whose first copy was never seen.
    #[inline]
    fn backlog_trigger(&self, sent: &Sent, pause: &Pause) -> Trigger {
        let is_unacked = sent.outstanding_bytes > 2 * i64::from(sent.full_bytes);
        if (sent.opens_hole || sent.skipped_ids || is_unacked)
            && pause.timer_fired
            && pause.outlasted_probe
        {
            Trigger::Probe
        } else if pause.was_idle || self.ran_dry(sent, pause) {
            Trigger::Write
        } else {
            Trigger::Backlog
        }
    }

    fn resend_trigger(&self, sent: &Sent, pause: &Pause) -> Trigger {
        let probes_tail = sent.is_last && (!sent.is_first_unacked || pause.quiet_ns < LEAST_RTO_NS);
        match pause.timer_fired {
            true if probes_tail && self.timeouts == 0 => Trigger::Probe,
            true => Trigger::Timeout,
            false if self.after_timeout => Trigger::AfterTimeout,
            false => Trigger::FastRetransmit,
        }
    }

    #[inline]
    pub fn note(&mut self, now_ns: i64, sent: &Sent, peer_data: PeerData, release: &Release) {
        self.sent_ns = Some(now_ns);
        (self.flight_bytes, self.in_recovery) =
            (sent.flight_bytes.unwrap_or(0), sent.in_recovery || sent.is_resend);
        self.window_closed = false;
        self.after_timeout |= release.trigger == Trigger::Timeout;
        if sent.is_resend {
            self.timeouts +=
                u32::from(matches!(release.trigger, Trigger::Probe | Trigger::Timeout));
        }
        if sent.new_bytes > 0 {
            let before = if release.answers || release.is_aside { 0 } else { self.message_bytes };
            self.message_bytes = before + u64::from(sent.new_bytes);
            (self.has_backlog, self.pushed) = (!sent.ends_write, sent.pushed);
            (self.heard_bytes, self.all_acked) = (peer_data.acked_bytes, None);
            self.timeouts *= u32::from(sent.is_resend);
        }
    }

    pub fn shrink(&mut self) {
        self.feedback.shrink();
    }
}
