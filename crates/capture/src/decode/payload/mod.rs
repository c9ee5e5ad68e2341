//! The little that is read of payloads: TLS record headers, a ClientHello's name, and DNS.

pub mod dns;
mod tls;

use std::collections::VecDeque;

use super::cursor::Cursor;
use crate::limits::{MAX_HELLO_BYTES, MAX_PENDING_HELLOS};
use crate::{Endpoint, Packet, Transport};
pub use dns::DnsMessage;
pub use tls::{Record, RecordKind, server_name};

/// The parts of a ClientHello leave together, so the rest of one is not awaited for longer.
const HELLO_PATIENCE_NS: i64 = 1_000_000_000;

/// What a packet said of names. It is too large and too rare to be part of a [`Packet`].
#[derive(Debug, PartialEq, Eq)]
pub enum Naming {
    Dns(DnsMessage),
    /// The server that a ClientHello asks for.
    Hello(String),
}

/// The start of a ClientHello whose name lies in a later segment.
struct PendingHello {
    next_seq: u32,
    client: Endpoint,
    time_ns: i64,
    bytes: Vec<u8>,
}

#[derive(Default)]
pub struct Payloads {
    pub naming: Option<Naming>,
    hellos: VecDeque<PendingHello>,
}

impl Payloads {
    #[inline(always)]
    pub fn read_segment(&mut self, payload: &[u8], packet: &mut Packet) {
        let Transport::Tcp(tcp) = &mut packet.transport else { return };
        tcp.record = tls::record(payload);
        let (seq, is_hello) = (tcp.seq, tcp.record.is_some_and(|it| it.kind == RecordKind::Hello));
        if is_hello || !self.hellos.is_empty() {
            self.read_hello(is_hello, seq, payload, packet);
        }
    }

    #[inline]
    pub fn read_datagram(&mut self, payload: Cursor, packet: &Packet) {
        self.naming = dns::message(payload, packet).map(Naming::Dns);
    }

    #[inline(never)]
    fn read_hello(&mut self, is_first: bool, seq: u32, payload: &[u8], packet: &Packet) {
        self.hellos.retain(|it| packet.time_ns - it.time_ns < HELLO_PATIENCE_NS);
        let awaited =
            self.hellos.iter().position(|it| (it.next_seq, it.client) == (seq, packet.src));
        let mut bytes = match awaited.and_then(|index| self.hellos.remove(index)) {
            Some(hello) => hello.bytes,
            None if is_first => Vec::new(),
            None => return,
        };
        bytes.extend_from_slice(payload);
        self.naming = bytes.get(tls::HEADER_BYTES..).and_then(server_name).map(Naming::Hello);
        let is_uncut = payload.len() == packet.payload_bytes as usize;
        let whole_bytes = tls::record(&bytes).map_or(0, |record| record.end_offset() as usize);
        if self.naming.is_none() && is_uncut && bytes.len() < whole_bytes.min(MAX_HELLO_BYTES) {
            let next_seq = seq.wrapping_add(packet.payload_bytes);
            self.hellos.truncate(MAX_PENDING_HELLOS - 1);
            let (client, time_ns) = (packet.src, packet.time_ns);
            self.hellos.push_front(PendingHello { next_seq, client, time_ns, bytes });
        }
    }
}

/// A host name as text: in lower case (RFC 4343), with anything but printable ASCII escaped.
fn name_text(name: &[u8]) -> String {
    name.to_ascii_lowercase().escape_ascii().to_string()
}
