//! Divides a connection's time along its critical path.
//!
//! Each gap between data packets, in either direction, is explained by what ended it: `triggers`
//! decides that. The gaps are held for a while, so that `dialogue` can see who was waiting for
//! each, and then leave as waits.

mod account;
mod black_hole;
mod dialogue;
mod feedback;
mod gaps;
mod roles;
mod tls;
mod triggers;
mod writes;

use pathlens_capture::Packet;

use crate::Trigger;
pub use account::{Account, Closing, StreamFacts};
use black_hole::Blocked;
pub use black_hole::Passage;
pub use gaps::Moment;
use gaps::{Gap, Gaps, Pause};
pub use tls::Passing;
use tls::Tls;
pub use triggers::{Acked, LEAST_RTO_NS, PeerData, RoundTrips, Sent};
use triggers::{Party, Release, Replier};
pub use writes::TOKEN_BYTES;

/// The ends of a connection, as indices. Without a handshake, the traffic says which is the client.
pub const OPENER: usize = 0;
pub const LISTENER: usize = 1;

#[derive(Debug, Default)]
pub struct Timeline {
    pub tls: Tls,
    parties: [Party; 2],
    gaps: Gaps,
    /// The listener has not taken up a connection that the opener holds to be open.
    is_unaccepted: bool,
    /// A reset has ended the dialogue. Data that still comes answers nothing.
    is_cut: bool,
}

fn moment(packet: &Packet) -> Moment {
    (packet.frame, packet.time_ns)
}

impl Timeline {
    pub fn new(first: &Packet) -> Self {
        Self { gaps: Gaps::new(moment(first)), ..Self::default() }
    }

    pub fn on_handshake(&mut self, end: usize, packet: &Packet) {
        self.parties[end].sent_ns = Some(packet.time_ns);
        self.gaps.add_time(Pause::Handshake, LISTENER, moment(packet));
    }

    /// The opener's resends so far were waiting for the listener to accept the connection.
    pub fn on_unaccepted(&mut self) {
        self.is_unaccepted = true;
        let timers = self.gaps.held.iter_mut().filter(|gap| gap.pause == Pause::Timer);
        timers.for_each(|gap| (gap.pause, gap.blocked) = (Pause::Handshake, None));
    }

    /// The listener did not take the data on the SYN (RFC 7413), so it will be sent again as new.
    pub fn on_declined_data(&mut self) {
        (self.parties[OPENER], self.tls) = Default::default();
        self.gaps.held.iter_mut().for_each(|gap| (gap.data_bytes, gap.writes) = (0, 0));
    }

    /// A probe of a closed window.
    pub fn on_probe(&mut self, end: usize, packet: &Packet) {
        self.parties[end].window_closed = true;
        self.gaps.add_time(Pause::ClosedWindow, end, moment(packet));
    }

    /// `end` is the one whose data this packet acknowledges.
    #[inline]
    pub fn on_ack(&mut self, end: usize, packet: &Packet, acked: Option<Acked>, rtts: &RoundTrips) {
        self.is_unaccepted &= !(end == OPENER && acked.is_some_and(|acked| acked.new_bytes > 0));
        self.parties[end].on_ack(end, packet, acked, rtts);
    }

    /// Data of which only the size is known, so that nothing shows what it had waited for.
    pub fn on_sealed(&mut self, end: usize, moment: Moment, bytes: u32) {
        self.gaps.add(Gap { data_bytes: bytes, ..self.gaps.next(Pause::Sending, end, moment) });
    }

    /// A last token, or a resend of one, once the closing has begun.
    pub fn on_farewell(&mut self, end: usize, packet: &Packet, new_bytes: u32) {
        let gap = self.gaps.next(Pause::Farewell, end, moment(packet));
        self.gaps.add(Gap { data_bytes: new_bytes, ..gap });
    }

    #[inline]
    pub fn on_data(
        &mut self,
        end: usize,
        packet: &Packet,
        (sent, peer_data): (&Sent, PeerData),
        rtts: &RoundTrips,
    ) -> Trigger {
        let [opener, listener] = &mut self.parties;
        let (own, peer) = if end == OPENER { (opener, listener) } else { (listener, opener) };
        let release = own.release(end, packet.time_ns, (sent, peer_data), peer, rtts);
        let begins_write = !release.is_aside
            && !self.is_cut
            && match release.trigger {
                Trigger::Turn => true,
                Trigger::Write => own.has_ended_write(),
                _ => false,
            };
        if release.trigger == Trigger::Turn && release.follows_round_trip && !release.is_aside {
            let Sent { is_from_linux: is_linux, skipped_ids, .. } = *sent;
            self.add_travel(Replier { end, is_linux, skipped_ids }, moment(packet), rtts);
        }
        let in_outage = sent.is_resend && sent.is_first_unacked && self.reveal_outage(end, rtts);
        let pause = if in_outage { Pause::Timer } else { self.pause(end, sent, &release) };
        // A remark amid the peer's message, such as a window update, ends no wait.
        let until = if release.is_aside { self.gaps.reached } else { moment(packet) };
        let gap = Gap {
            data_bytes: sent.new_bytes,
            writes: begins_write.into(),
            is_reply: begins_write && release.answers,
            ..self.gaps.next(pause, end, until)
        };
        if in_outage {
            self.gaps.prolong_outage(gap);
        } else {
            self.gaps.add(gap);
        }
        let own = &mut self.parties[end];
        if pause == Pause::Timer || sent.repeats_unseen {
            self.gaps.suspect(Blocked::of(sent, own.timeouts), sent.first_copy_frame);
        }
        own.note(packet.time_ns, sent, peer_data, &release);
        if sent.repeats_unseen { Trigger::Timeout } else { release.trigger }
    }

    #[inline]
    fn pause(&self, end: usize, sent: &Sent, release: &Release) -> Pause {
        let timer = if self.is_unaccepted { Pause::Handshake } else { Pause::Timer };
        match release.trigger {
            _ if release.is_aside => Pause::Sending,
            Trigger::Turn => Pause::Hold,
            Trigger::Write if release.was_idle => Pause::Unsupplied,
            Trigger::Nagle => Pause::Nagle,
            Trigger::WindowUpdate => Pause::ClosedWindow,
            Trigger::Probe | Trigger::Timeout if sent.is_resend || sent.opens_hole => timer,
            _ if sent.is_resend && self.parties[end].timeouts > 0 => timer,
            _ => Pause::Sending,
        }
    }

    /// Before an end could reply, the rest of the peer's message had to reach it, and its own first
    /// word to come back.
    fn add_travel(&mut self, replier: Replier, (frame, now_ns): Moment, rtts: &RoundTrips) {
        let end = replier.end;
        let arrived_ns = self.parties[1 - end].arrived_ns(replier, now_ns, rtts);
        self.gaps.add_lead_in(Pause::Sending, 1 - end, (frame, arrived_ns));
        self.gaps.add_lead_in(Pause::Travel, end, (frame, now_ns.min(arrived_ns + rtts.to(end))));
    }

    fn reveal_outage(&mut self, end: usize, rtts: &RoundTrips) -> bool {
        let least_ns = LEAST_RTO_NS + rtts.whole_ns();
        let stuck_ns = self.parties[end].stuck_ns.filter(|_| !self.is_unaccepted);
        stuck_ns.is_some_and(|stuck_ns| self.gaps.reveal_outage(end, stuck_ns, least_ns))
    }

    /// Whether a reset has ended the dialogue. It has not if both ends carry on.
    pub fn set_cut(&mut self, is_cut: bool) {
        self.is_cut = is_cut;
    }

    /// When `end` last sent data, and how long the connection had been silent before.
    pub fn latest_data(&self, end: usize) -> Option<(i64, i64)> {
        let gap = self.gaps.held.last().filter(|gap| gap.end == end && gap.data_bytes > 0)?;
        Some((gap.until.1, gap.length_ns()))
    }

    /// Whether `end` has acknowledged data with a packet that held none.
    pub fn sends_bare_acks(&self, end: usize) -> bool {
        self.parties[1 - end].has_bare_acks
    }

    pub fn is_amid_message(&self, end: usize) -> bool {
        self.parties[end].is_amid_message()
    }

    pub fn is_stalled(&self, end: usize) -> bool {
        self.parties[end].is_stalled()
    }
}
