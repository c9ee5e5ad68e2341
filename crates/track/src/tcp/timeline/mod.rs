//! Divides a connection's time along its critical path.
//!
//! Each gap between data packets, in either direction, is explained by what ended it: `triggers`
//! decides that, and `waits` keeps the resulting stretches until later packets cannot change them.

mod feedback;
mod triggers;
mod waits;

use pathlens_capture::Packet;

use crate::{Cause, ConnectionId, MILLISECOND, SECOND, Sink, Trigger};
use triggers::Party;
pub use triggers::{Acked, LEAST_RTO_NS, PeerData, RoundTrips, Sent};
pub use waits::Passage;
use waits::{Blocked, Waits};

/// The most that a TLS alert, a heartbeat or an HTTP/2 GOAWAY takes.
pub const TOKEN_BYTES: u32 = 96;
/// A server that says that little after so long a silence was not being waited for.
const IDLE_NS: i64 = SECOND;
/// TLS takes this many turns before its first request.
const OPENING_TURNS: u32 = 2;
/// Stacks delay an ACK by at most 200 ms. Any longer before it, the data was still on its way.
const LONGEST_ACK_DELAY_NS: i64 = 250 * MILLISECOND;

/// The ends of a connection, as indices.
pub const CLIENT: usize = 0;
pub const SERVER: usize = 1;

#[derive(Debug, Default)]
pub struct Timeline {
    parties: [Party; 2],
    waits: Waits,
}

impl Timeline {
    pub fn new(connection: ConnectionId, first: &Packet) -> Self {
        Self { parties: Default::default(), waits: Waits::new(connection, first) }
    }

    pub fn on_handshake(&mut self, end: usize, packet: &Packet) {
        self.parties[end].sent_ns = Some(packet.time_ns);
        self.waits.add(Cause::Handshake, SERVER, packet.time_ns, packet);
    }

    /// A probe of a closed window.
    pub fn on_probe(&mut self, end: usize, packet: &Packet) {
        self.parties[end].window_closed = true;
        self.waits.add(Cause::SlowReader, end, packet.time_ns, packet);
    }

    /// `end` is the one whose data this packet acknowledges.
    #[inline]
    pub fn on_ack(&mut self, end: usize, packet: &Packet, acked: Option<Acked>, rtts: &RoundTrips) {
        self.parties[end].on_ack(end, packet, acked, rtts);
    }

    #[inline]
    pub fn on_data(
        &mut self,
        end: usize,
        packet: &Packet,
        (sent, peer_data): (&Sent, PeerData),
        rtts: &RoundTrips,
    ) -> Trigger {
        let [client, server] = &mut self.parties;
        let (own, peer) = if end == CLIENT { (client, server) } else { (server, client) };
        let now_ns = packet.time_ns;
        let release = own.release(end, now_ns, (sent, peer_data), peer, rtts);
        let is_token = sent.new_bytes <= TOKEN_BYTES && !release.answers;
        let is_heartbeat = end == SERVER && is_token && now_ns - self.waits.end_ns() >= IDLE_NS;
        if self.waits.turn == 0 || (end == CLIENT && release.answers) {
            self.waits.turn += u32::from(end == CLIENT);
        }
        let cause = match release.trigger {
            // A remark amid the peer's message, such as a window update, ends no wait.
            _ if release.is_aside => None,
            Trigger::Write | Trigger::Turn if is_heartbeat && own.is_between_messages() => {
                Some(Cause::ClientTime)
            }
            Trigger::Turn => {
                if release.follows_round_trip {
                    let rtt_ns = rtts.to(end);
                    let arrived_ns = peer.arrived_ns(rtt_ns, now_ns, LONGEST_ACK_DELAY_NS);
                    self.waits.add(Cause::Transfer, 1 - end, arrived_ns.min(now_ns), packet);
                    self.waits.add(
                        Cause::RoundTrips,
                        end,
                        (arrived_ns + rtt_ns).min(now_ns),
                        packet,
                    );
                }
                Some(if end == CLIENT { Cause::ClientTime } else { Cause::ServerTime })
            }
            Trigger::Write if release.was_idle => Some(Cause::Application),
            Trigger::Nagle => Some(Cause::Nagle),
            Trigger::WindowUpdate => Some(Cause::SlowReader),
            Trigger::Probe | Trigger::Timeout => Some(Cause::Timeouts),
            _ if sent.is_resend && own.timeouts > 0 => Some(Cause::Timeouts),
            _ => Some(Cause::Transfer),
        };
        let until_ns = if cause.is_some() { now_ns } else { self.waits.end_ns() };
        self.waits.add_data(
            cause.unwrap_or(Cause::Transfer),
            end,
            until_ns,
            packet,
            sent.new_bytes,
        );
        if cause == Some(Cause::Timeouts) || sent.skipped_ids {
            self.waits.suspect(Blocked::of(sent, own.timeouts));
        }
        own.note(now_ns, sent, peer_data, &release);
        release.trigger
    }

    /// A server that closes an idle connection sends a token first. That was no slow answer.
    pub fn on_close(&mut self, end: usize, now_ns: i64) {
        let is_farewell = self.parties.iter().all(|it| it.message_bytes <= TOKEN_BYTES.into());
        if end == SERVER && is_farewell && self.waits.turn > OPENING_TURNS {
            self.waits.excuse_server(now_ns, IDLE_NS);
        }
    }

    /// The time until a reset that cut the connection off.
    pub fn on_abort(&mut self, end: usize, packet: &Packet) {
        let cause = if self.awaits_answer() { Cause::ServerTime } else { Cause::Unexplained };
        let cause =
            if self.parties.iter().any(|it| it.timeouts > 0) { Cause::Timeouts } else { cause };
        self.waits.add(cause, end, packet.time_ns, packet);
    }

    /// Whether the last word was a request.
    pub fn awaits_answer(&self) -> bool {
        let [client, server] = &self.parties;
        let is_request = client.message_bytes > TOKEN_BYTES.into() || server.message_bytes == 0;
        is_request && client.message_bytes > 0 && client.sent_ns >= server.sent_ns
    }

    pub fn is_amid_message(&self, end: usize) -> bool {
        self.parties[end].is_amid_message()
    }

    /// Timeouts in a row with nothing acknowledged.
    pub fn timeouts(&self, end: usize) -> u32 {
        self.parties[end].timeouts
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.waits.is_full()
    }

    /// Writes out the older waits, or `all`. Returns which ends' data met an MTU black hole.
    pub fn flush(&mut self, all: bool, passages: [Passage; 2], sink: &mut impl Sink) -> [bool; 2] {
        if all {
            self.parties.iter_mut().for_each(Party::shrink);
        }
        self.waits.flush(all, passages, sink)
    }
}
