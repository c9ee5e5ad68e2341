//! How a connection ended: whether a reset was a failure, and who sent it.

use pathlens_capture::{Packet, Tcp, TcpFlags};

use super::{LONGEST_SILENCE_NS, LiveConnection};
use crate::clock::unwrap32;
use crate::tcp::stream::Stream;
use crate::tcp::timeline::{Closing, LISTENER, Moment, OPENER, TOKEN_BYTES};
use crate::{EventKind, Outcome, SECOND, Side};

/// Routes differ by a hop or two. A packet whose TTL differs by more came from another host.
const MOST_OTHER_HOPS: u8 = 2;
/// A reset that follows data after this many silent round trips was set off by that data.
const SILENT_ROUND_TRIPS: i64 = 4;
/// What was in flight at a reset has landed by now.
const LANDED_NS: i64 = SECOND;

#[derive(Clone, Copy, Debug)]
pub struct Reset {
    /// The end in whose name it came.
    pub end: usize,
    pub moment: Moment,
    /// It left data behind. Many programs close with a reset that does not.
    pub is_cut_off: bool,
    pub is_forged: bool,
    /// The ends that have gone on as if there had been none.
    pub carried_on: [bool; 2],
}

impl Reset {
    /// Takes a later packet other than a reset. Returns whether both ends have ignored this one.
    pub fn is_disproved_by(&mut self, end: usize, packet: &Packet) -> bool {
        self.carried_on[end] |= packet.time_ns - self.moment.1 >= LANDED_NS;
        self.carried_on == [true; 2]
    }

    fn side(&self, client: usize) -> Side {
        match (self.is_forged, self.end == client) {
            (true, _) => Side::Network,
            (_, true) => Side::Client,
            (_, false) => Side::Server,
        }
    }
}

impl LiveConnection {
    #[cold]
    pub(super) fn on_reset(&mut self, end: usize, packet: &Packet, tcp: &Tcp) {
        let [own, peer] = [end, 1 - end].map(|end| self.ends[end].stream.as_deref());
        let is_before_fins =
            self.lifecycle.is_established && self.lifecycle.ends.iter().all(|it| it.fin.is_none());
        if let Some(reset) = &mut self.lifecycle.reset {
            // Beside the end that resets, what it cut off is still on its way, and draws more resets.
            reset.is_cut_off |= is_before_fins
                && end == reset.end
                && peer.is_some_and(|it| leaves_data(it, Some(tcp)));
            return;
        }
        let is_amid_message =
            [OPENER, LISTENER].iter().any(|&end| self.timeline.is_amid_message(end));
        let is_cut_off = is_amid_message
            || own.is_some_and(|stream| leaves_data(stream, None))
            || peer.is_some_and(|stream| leaves_data(stream, Some(tcp)));
        let alibi = Alibi {
            rtt_ns: self.rtts.0[end].ns(),
            ttl: self.ends[end].ttl,
            provocation: self.timeline.latest_data(1 - end),
            acks_provocation: tcp.flags.contains(TcpFlags::ACK)
                && peer.is_some_and(|stream| {
                    stream.outstanding_bytes() > 0 && stream.end_seq() == tcp.ack
                }),
        };
        self.lifecycle.reset = Some(Reset {
            end,
            moment: (packet.frame, packet.time_ns),
            is_cut_off: is_cut_off && self.lifecycle.is_established && !self.lifecycle.is_closed(),
            is_forged: alibi.clears(packet),
            carried_on: [false; 2],
        });
        self.timeline.set_cut(true);
        self.report(EventKind::Reset, None, packet);
        if !self.lifecycle.is_established && end == LISTENER && self.lifecycle.handshakes[end].seen
        {
            self.lifecycle.refused_by = Some(Side::Server);
            self.timeline.on_handshake(end, packet);
        }
    }

    pub(super) fn closing(&self, now_ns: i64) -> Closing {
        let reset = self.lifecycle.reset;
        let closed = [OPENER, LISTENER].map(|end| {
            let own_reset = reset.filter(|reset| reset.end == end).map(|reset| reset.moment);
            self.lifecycle.ends[end].fin.into_iter().chain(own_reset).min()
        });
        let now_ns = now_ns.clamp(self.latest.1, self.latest.1.saturating_add(LONGEST_SILENCE_NS));
        Closing { closed, reset, now: (self.latest.0, now_ns) }
    }

    /// How it failed, if it did, and who made it.
    pub(super) fn failure(&self, now_ns: i64) -> Option<(Outcome, Side)> {
        let (client, reset) = (self.client(), self.lifecycle.reset);
        // A client that closes, and then resets what still comes, has only lost interest.
        let walked_away =
            |reset: &Reset| reset.end == client && self.lifecycle.ends[client].fin.is_some();
        let cut = reset.filter(|reset| reset.is_cut_off && !walked_away(reset));
        let refuser = self.timeline.tls.failed_by(self.closing(now_ns).first().map(|(end, _)| end));
        let is_forged = reset.is_some_and(|reset| reset.is_forged);
        match self.account.failure {
            _ if self.is_stalled && self.was_ignored => Some((Outcome::Stalled, Side::Server)),
            _ if self.is_stalled => Some((Outcome::Stalled, Side::Network)),
            _ if refuser.is_some() && is_forged => Some((Outcome::Reset, Side::Network)),
            None if refuser == Some(client) => Some((Outcome::TlsFailed, Side::Client)),
            _ if refuser.is_some() => Some((Outcome::TlsFailed, Side::Server)),
            Some(Outcome::Reset) => Some((Outcome::Reset, reset?.side(client))),
            Some(failure) => Some((failure, Side::Server)),
            None => cut
                .map(|reset| (Outcome::Reset, reset.side(client)))
                .or_else(|| self.lifecycle.failure_to_open(now_ns)),
        }
    }
}

/// Whether more than a last word of `stream` is unacknowledged. `reset` is its receiver's, if so.
fn leaves_data(stream: &Stream, reset: Option<&Tcp>) -> bool {
    let acked = reset.filter(|tcp| tcp.flags.contains(TcpFlags::ACK));
    let unacked_bytes =
        acked.map_or(i64::MAX, |tcp| unwrap32(stream.end_seq().wrapping_sub(tcp.ack), 0));
    stream.flow.acks_seen && unacked_bytes.min(stream.outstanding_bytes()) > TOKEN_BYTES.into()
}

/// What is known of the end in whose name a reset came.
struct Alibi {
    rtt_ns: Option<i64>,
    ttl: Option<u8>,
    /// When the other end's latest data passed, and how long the silence before that had been.
    provocation: Option<(i64, i64)>,
    acks_provocation: bool,
}

impl Alibi {
    /// A middlebox sent the reset if it came from another distance, or sooner than the end could.
    fn clears(&self, reset: &Packet) -> bool {
        let is_too_soon = self.rtt_ns.zip(self.provocation).is_some_and(|(rtt_ns, provocation)| {
            let (sent_ns, silence_ns) = provocation;
            let is_reply = self.acks_provocation || silence_ns > SILENT_ROUND_TRIPS * rtt_ns;
            is_reply && 2 * (reset.time_ns - sent_ns) + crate::MILLISECOND < rtt_ns
        });
        is_too_soon || self.ttl.is_some_and(|ttl| ttl.abs_diff(reset.ttl) > MOST_OTHER_HOPS)
    }
}
