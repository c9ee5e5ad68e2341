//! A handshake's round trips and its outcome. Neither needs a key log.

use pathlens_capture::{Level, Packet, Udp};

use super::contents::Contents;
use super::{CLIENT, SERVER};
use crate::tcp::MAX_RTT_NS;
use crate::udp::headers::is_short_quic;
use crate::{MILLISECOND, Outcome, SECOND, Side};

/// A ServerHello with its packet's header and tag. Less only acknowledges part of the ClientHello.
const LEAST_HELLO_BYTES: u32 = 120;
/// The datagrams of one flight lie closer together than this. No first probe timeout is so short.
const FLIGHT_NS: i64 = 50 * MILLISECOND;
/// A first flight is sent again after a second (RFC 9002, section 6.2.2).
const PATIENCE_NS: i64 = SECOND;
/// A long header's destination id, with its length: as much as every client's first one has.
const DESTINATION_ID: std::ops::Range<usize> = 5..14;
/// These carry a TLS alert (RFC 9001, section 4.8).
const CRYPTO_ERRORS: std::ops::Range<i64> = 0x100..0x200;

/// The client's first flight, the server's answer, and the client's answer to that.
#[derive(Debug, Default)]
pub struct Handshake {
    pub legs_ns: [Option<i64>; 2],
    /// The client has sent a packet under the keys that the handshake gives.
    pub is_done: bool,
    first_id: Option<[u8; DESTINATION_ID.end - DESTINATION_ID.start]>,
    /// When each end's latest flight passed.
    sent_ns: [Option<i64>; 2],
    was_repeated: bool,
    failure: Option<(Outcome, Side)>,
}

impl Handshake {
    pub fn is_seen(&self) -> bool {
        self.first_id.is_some()
    }

    pub fn rtt_ns(&self) -> Option<i64> {
        Some(self.legs_ns[CLIENT]? + self.legs_ns[SERVER]?)
            .filter(|rtt_ns| (1..=MAX_RTT_NS).contains(rtt_ns))
    }

    /// Returns whether the datagram repeats a flight that got no answer.
    pub fn on_datagram(
        &mut self,
        end: usize,
        packet: &Packet,
        udp: &Udp,
        contents: &Contents,
    ) -> bool {
        if let Some(code) = contents.transport_error.filter(|_| !self.is_done) {
            let outcome =
                if CRYPTO_ERRORS.contains(&code) { Outcome::TlsFailed } else { Outcome::Refused };
            // A client that gives up says so too.
            if end == SERVER || outcome == Outcome::TlsFailed {
                self.failure.get_or_insert((
                    outcome,
                    if end == CLIENT { Side::Client } else { Side::Server },
                ));
            }
        }
        if contents.refuses_version {
            self.failure.get_or_insert((Outcome::Refused, Side::Server));
        }
        let has_heard_both = self.legs_ns[CLIENT].is_some() || !self.is_seen();
        self.is_done |= contents.has(Level::OneRtt)
            && (end == CLIENT || (has_heard_both && is_short_quic(udp.head())));
        if self.legs_ns[CLIENT].is_some() {
            return false;
        }
        if end == CLIENT {
            self.on_client(packet, udp, contents)
        } else {
            self.on_server(packet, contents)
        }
    }

    /// A client that has heard the server writes to the id that the server chose.
    fn on_client(&mut self, packet: &Packet, udp: &Udp, contents: &Contents) -> bool {
        let id = udp.head[DESTINATION_ID].try_into().ok();
        if self.first_id.is_none() && contents.has(Level::Initial) {
            self.first_id = id;
        }
        match self.sent_ns[SERVER] {
            Some(answered_ns) if id != self.first_id || contents.has(Level::Handshake) => {
                self.legs_ns[CLIENT] = Some(packet.time_ns - answered_ns);
                false
            }
            _ if contents.has(Level::Initial) => self.note_flight(CLIENT, packet.time_ns),
            _ => false,
        }
    }

    fn on_server(&mut self, packet: &Packet, contents: &Contents) -> bool {
        let Some(asked_ns) = self.sent_ns[CLIENT] else { return false };
        if !contents.has(Level::Initial) || packet.payload_bytes < LEAST_HELLO_BYTES {
            return false;
        }
        self.legs_ns[SERVER].get_or_insert(packet.time_ns - asked_ns);
        self.note_flight(SERVER, packet.time_ns)
    }

    /// A flight that is sent again starts the clock again.
    fn note_flight(&mut self, end: usize, time_ns: i64) -> bool {
        let earlier_ns = self.sent_ns[end].replace(time_ns);
        let is_repeat = earlier_ns.is_some_and(|earlier_ns| time_ns - earlier_ns > FLIGHT_NS);
        self.was_repeated |= is_repeat;
        is_repeat
    }

    /// Why it failed, and who is to blame. `silent_ns` is how far the capture has run since.
    pub fn failure(&self, silent_ns: i64) -> Option<(Outcome, Side)> {
        let is_overdue = self.was_repeated || silent_ns > PATIENCE_NS;
        match self.failure {
            Some((Outcome::Refused, _)) if self.is_done => None,
            Some(failure) => Some(failure),
            None if self.is_done || !self.is_seen() || !is_overdue => None,
            // The client had the server's answer, and its own last word was sealed.
            None if self.legs_ns[CLIENT].is_some() && !self.was_repeated => {
                Some((Outcome::TlsFailed, Side::Client))
            }
            None => Some((Outcome::Unanswered, Side::Network)),
        }
    }
}
