//! What let each data packet go.
//!
//! A packet that passes the capture point can only answer what passed it a round trip earlier, on
//! its sender's side. Looking back that far gives the same triggers wherever the capture was taken.

use std::ops::RangeInclusive;

use pathlens_capture::Packet;

use super::black_hole::Passage;
use super::feedback::FeedbackTimes;
use crate::least::Least;
use crate::tcp::delay::DELAYED_ACK_NS;
use crate::{MICROSECOND, MILLISECOND, Trigger};

/// A host reacts within this, and a part of the round trip more for the path's jitter.
pub const REACTION_NS: i64 = 1500 * MICROSECOND;
const JITTER_DIVISOR: i64 = 32;
/// A pause shorter than this many reaction times would end just after some ACK by chance.
const TELLING_PAUSE: i64 = 4;
/// No stack's retransmission timer is shorter than 200 ms; clocks tick a tenth off that.
pub const LEAST_RTO_NS: i64 = 180 * MILLISECOND;
/// Linux delays an ACK by 40 ms or more, and other stacks by longer.
const HELD_ACK_NS: i64 = 30 * MILLISECOND;
/// Linux delays an ACK by a round trip, but by 40 to 200 ms, and others by up to 200 ms. A timer
/// may fire a quarter late.
const ACK_DELAYS_NS: RangeInclusive<i64> = 50 * MILLISECOND..=250 * MILLISECOND;
/// Beyond a round trip, a sender that has all its ACKs and sends nothing has nothing to send.
const IDLE_MARGIN_NS: i64 = 50 * MILLISECOND;
/// Headers and session tickets may go ahead of a message, and take less than two segments.
const PREAMBLE_BYTES: u64 = 2896;

/// The timeouts in a row that show backoff.
const STALL_TIMEOUTS: u32 = 2;
/// A smaller flight is acknowledged by so few ACKs that they show no pattern.
const LEAST_BUFFER_BYTES: u32 = 8 * 1448;

/// From the capture point to the client and back, and to the server and back.
#[derive(Clone, Copy, Debug, Default)]
pub struct RoundTrips(pub [Least; 2]);

impl RoundTrips {
    #[inline]
    pub fn to(&self, end: usize) -> i64 {
        self.0[end].ns().unwrap_or(0)
    }

    #[inline]
    pub fn whole_ns(&self) -> i64 {
        self.to(0) + self.to(1)
    }

    #[inline]
    fn reaction_ns(&self, end: usize) -> i64 {
        REACTION_NS + self.to(end) / JITTER_DIVISOR
    }

    /// Reordering timers take under a round trip, and a probe's two (RFC 8985).
    fn shortest_timer_ns(&self, end: usize) -> i64 {
        match self.0[end].ns() {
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
    /// The frame of a resend's first copy, if that was seen.
    pub first_copy_frame: Option<u64>,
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
    /// After a timer's silence, those were taken for earlier copies of it.
    pub repeats_unseen: bool,
    pub is_from_linux: bool,
}

/// How much of the other direction's data a packet acknowledges, and how much it does not.
#[derive(Clone, Copy, Debug, Default)]
pub struct PeerData {
    pub acked_bytes: i64,
    pub outstanding_bytes: i64,
}

#[derive(Clone, Copy, Debug)]
pub struct Acked {
    pub new_bytes: i64,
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
struct Silence {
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
    /// The latest ACK of its data that did not wait for a timer, and the time that each byte took.
    progress_ns: Option<i64>,
    ns_per_byte: f32,
    all_acked: Option<FinalAck>,
    /// Some of its data has been acknowledged by a packet that held none.
    pub has_bare_acks: bool,
    /// Since when it has had data outstanding and none acknowledged.
    pub stuck_ns: Option<i64>,
    /// The longest such time that timers brought to an end.
    longest_recovery_ns: i64,
}

/// The end that replies to a message.
#[derive(Clone, Copy, Debug)]
pub struct Replier {
    pub end: usize,
    pub is_linux: bool,
    /// It has sent packets that were not seen.
    pub skipped_ids: bool,
}

/// The ACK of all of a sender's data.
#[derive(Clone, Copy, Debug)]
struct FinalAck {
    time_ns: i64,
    is_bare: bool,
    /// It came late enough to have waited for the delayed-ACK timer.
    was_held: bool,
}

impl Party {
    /// Whether its timer has backed off, for longer than anything that it had recovered from.
    pub fn is_stalled(&self) -> bool {
        let vain_ns = self.sent_ns.zip(self.stuck_ns).map(|(sent_ns, stuck_ns)| sent_ns - stuck_ns);
        self.timeouts >= STALL_TIMEOUTS && vain_ns > Some(self.longest_recovery_ns)
    }

    pub fn has_ended_write(&self) -> bool {
        !self.has_backlog
    }

    pub fn is_amid_message(&self) -> bool {
        self.has_backlog && !self.pushed
    }

    #[inline(always)]
    pub fn on_ack(&mut self, end: usize, packet: &Packet, acked: Option<Acked>, rtts: &RoundTrips) {
        let now_ns = packet.time_ns;
        self.feedback.add(now_ns, rtts.reaction_ns(end));
        let Some(acked) = acked else { return };
        self.window_closed |= acked.closes_window;
        if acked.new_bytes == 0 {
            return;
        }
        // On a slow link, an ACK is not due until the bytes that it covers have had time to cross.
        let (sent_ns, is_bare) = (self.sent_ns.unwrap_or(now_ns), packet.payload_bytes == 0);
        let paced_ns = self.progress_ns.filter(|&progress_ns| progress_ns > sent_ns);
        let crossing_ns = (self.ns_per_byte * acked.new_bytes as f32) as i64;
        let due_ns =
            paced_ns.map_or(sent_ns + rtts.to(1 - end), |ns| ns.saturating_add(crossing_ns));
        let held_ns = now_ns - due_ns.max(sent_ns + rtts.to(1 - end));
        if is_bare && (!acked.covers_all || held_ns < DELAYED_ACK_NS) {
            let elapsed_ns = paced_ns.map_or(0, |progress_ns| now_ns - progress_ns);
            self.ns_per_byte = elapsed_ns as f32 / acked.new_bytes as f32;
            self.progress_ns = Some(now_ns);
        }
        self.has_bare_acks |= is_bare;
        let was_held = is_bare && held_ns >= HELD_ACK_NS;
        self.all_acked =
            acked.covers_all.then_some(FinalAck { time_ns: now_ns, is_bare, was_held });
        if let Some(stuck_ns) = self.stuck_ns.filter(|_| self.timeouts > 0) {
            self.longest_recovery_ns = self.longest_recovery_ns.max(now_ns - stuck_ns);
        }
        self.stuck_ns = (!acked.covers_all).then_some(now_ns);
        self.timeouts = 0;
    }

    /// When its latest data would have passed the capture point, had it met no queue on the way to
    /// `peer`. The peer begins to reply at `reply_ns`.
    ///
    /// An ACK bounds the arrival, less the time for which the peer may have held it. One that a
    /// reply follows at once was not held: it would have gone with the reply. One that rides on
    /// the reply bounds nothing if the capture may have missed an earlier one.
    pub fn arrived_ns(&self, peer: Replier, reply_ns: i64, rtts: &RoundTrips) -> i64 {
        let (least_ns, most_ns) = (*ACK_DELAYS_NS.start(), *ACK_DELAYS_NS.end());
        let delay_ns =
            if peer.is_linux { rtts.whole_ns().clamp(least_ns, most_ns) } else { most_ns };
        let is_first = self.has_bare_acks && !peer.skipped_ids;
        let by_last_ack_ns = self.all_acked.filter(|ack| ack.is_bare || is_first).map(|ack| {
            let is_followed = reply_ns - ack.time_ns <= REACTION_NS;
            let is_prompt = ack.is_bare && (is_followed || !ack.was_held);
            ack.time_ns - if is_prompt { 0 } else { delay_ns }
        });
        let arrived_ns = self.drained_ns().max(by_last_ack_ns).map(|ns| ns - rtts.to(peer.end));
        arrived_ns.max(self.sent_ns).unwrap_or(reply_ns - rtts.to(peer.end)).min(reply_ns)
    }

    /// The last prompt ACK of a message that was long enough to queue behind itself.
    pub fn drained_ns(&self) -> Option<i64> {
        self.progress_ns.filter(|_| self.message_bytes > PREAMBLE_BYTES)
    }

    #[inline(always)]
    pub fn release(
        &mut self,
        end: usize,
        now_ns: i64,
        (sent, peer_data): (&Sent, PeerData),
        peer: &mut Self,
        rtts: &RoundTrips,
    ) -> Release {
        let silence = self.silence(end, now_ns, rtts);
        self.after_timeout &= sent.in_recovery;
        if sent.is_resend {
            return Release { trigger: self.resend_trigger(sent, &silence), ..Release::default() };
        }
        let has_heard = peer_data.acked_bytes > 0 && peer_data.acked_bytes != self.heard_bytes;
        // A message may end on a full segment. Then PSH and the peer's answer show its end.
        peer.has_backlog &= !(has_heard && peer.pushed && peer_data.outstanding_bytes == 0);
        let answers =
            (has_heard || self.message_bytes == 0) && !self.has_backlog && !peer.has_backlog;
        let trigger = if self.window_closed && !answers && silence.is_noticeable {
            Trigger::WindowUpdate
        } else if answers {
            Trigger::Turn
        } else if silence.ended_by_ack {
            self.ack_trigger(sent, &silence)
        } else if self.has_backlog {
            self.backlog_trigger(sent, &silence)
        } else if self.message_bytes < PREAMBLE_BYTES && silence.is_noticeable && !peer.has_backlog
        {
            Trigger::Turn
        } else {
            Trigger::Write
        };
        // With several requests under way, an answer that none of them set off was being worked on.
        let is_pipelined = peer_data.outstanding_bytes > 0 && peer.message_bytes < PREAMBLE_BYTES;
        Release {
            trigger,
            answers,
            follows_round_trip: silence.ended_soon || !is_pipelined,
            is_aside: peer.has_backlog && !self.has_backlog && sent.ends_write,
            was_idle: silence.was_idle,
        }
    }

    #[inline]
    fn silence(&mut self, end: usize, now_ns: i64, rtts: &RoundTrips) -> Silence {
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
        Silence {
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

    fn ack_trigger(&self, sent: &Sent, silence: &Silence) -> Trigger {
        let ack_was_held = self.all_acked.is_some_and(|ack| ack.was_held);
        if ack_was_held
            && (sent.ends_write || !self.has_backlog)
            && self.flight_bytes < LEAST_BUFFER_BYTES
        {
            Trigger::Nagle
        } else if self.ran_dry(sent, silence) {
            Trigger::BufferFreed
        } else {
            Trigger::Ack
        }
    }

    /// Whether it let ACKs go unused until most of its flight had gone. Offload defers sending
    /// only until a third of the congestion window is free.
    #[inline]
    fn ran_dry(&self, sent: &Sent, silence: &Silence) -> bool {
        let before_bytes = sent.flight_bytes.map(|flight| flight.saturating_sub(sent.new_bytes));
        silence.ignored_acks
            && !(self.in_recovery || sent.in_recovery)
            && self.flight_bytes >= LEAST_BUFFER_BYTES
            && before_bytes.is_some_and(|bytes| bytes < self.flight_bytes / 2)
    }

    /// A tail-loss probe carries new data if there is any, or data whose first copy was never seen.
    #[inline]
    fn backlog_trigger(&self, sent: &Sent, silence: &Silence) -> Trigger {
        let is_unacked = sent.outstanding_bytes > 2 * i64::from(sent.full_bytes);
        if (sent.opens_hole || sent.skipped_ids || is_unacked)
            && silence.timer_fired
            && silence.outlasted_probe
        {
            Trigger::Probe
        } else if silence.was_idle || self.ran_dry(sent, silence) {
            Trigger::Write
        } else {
            Trigger::Backlog
        }
    }

    fn resend_trigger(&self, sent: &Sent, silence: &Silence) -> Trigger {
        let probes_tail =
            sent.is_last && (!sent.is_first_unacked || silence.quiet_ns < LEAST_RTO_NS);
        match silence.timer_fired {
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
        }
        // Without ACKs, only new data shows that the old got through.
        if sent.new_bytes > 0 && !sent.is_resend && self.feedback.is_empty() {
            (self.timeouts, self.stuck_ns) = (0, None);
        }
        if sent.new_bytes > 0 {
            self.stuck_ns.get_or_insert(now_ns);
        }
    }

    pub fn shrink(&mut self) {
        self.feedback = FeedbackTimes::default();
    }
}
