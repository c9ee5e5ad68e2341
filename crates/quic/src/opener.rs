//! Finds each datagram's connection, by its endpoints or by its connection id.

use foldhash::HashMap;
use pathlens_capture::{Endpoint, Level, Packet, QuicEnd, Transport, Udp};

use crate::KeyLog;
use crate::connection::{Connection, Desk, Rest, end};
use crate::header::{Kind, LongHeader, MAX_ID_BYTES, is_long, may_be_long};
use crate::limits::{MAX_ALIASES, MAX_CONNECTIONS, MAX_CONNECTIONS_ON_A_PATH};
use crate::offload::{
    ETHERNET_PAYLOAD_BYTES, FULL_DATAGRAM_BYTES, TELLING_ID_BYTES, before_next_id,
};

/// Linux takes client ports from here up, and other systems from 49,152 (RFC 6335).
const FIRST_EPHEMERAL_PORT: u16 = 32_768;

/// Turns the frames of a capture into QUIC's datagrams, and what they said.
#[derive(Default)]
pub struct Opener {
    desk: Desk,
    connections: HashMap<u32, Box<Connection>>,
    begun: u32,
    /// Who sends from one endpoint to another, oldest first.
    paths: HashMap<(Endpoint, Endpoint), Vec<QuicEnd>>,
    /// The connection that each id belongs to.
    ids: HashMap<Vec<u8>, u32>,
    /// The lengths that ids have had. A short header does not say.
    has_id_of: [bool; MAX_ID_BYTES + 1],
}

impl Opener {
    pub fn key_log(&mut self) -> &mut KeyLog {
        &mut self.desk.key_log
    }

    /// Whether a packet may be QUIC's. Any other need not go through [`Self::open`].
    #[inline]
    pub fn concerns(&self, packet: &Packet) -> bool {
        let Transport::Udp(udp) = &packet.transport else { return false };
        match udp.head().first() {
            Some(&first) if is_long(first) => may_be_long(udp.head()),
            Some(_) => self.begun > 0 || packet.payload_bytes as usize > ETHERNET_PAYLOAD_BYTES,
            None => false,
        }
    }

    /// Gives `take` each datagram of a frame, behind what it said. All bear the endpoints with
    /// which their connection began, so that one that migrates stays whole. Returns the name in the
    /// ClientHello that it completes.
    pub fn open(
        &mut self,
        frame: &Packet,
        payload: &[u8],
        mut take: impl FnMut(Packet),
    ) -> Option<String> {
        let wire_bytes = frame.payload_bytes as usize;
        let mut rest = Rest {
            captured: &payload[..payload.len().min(wire_bytes)],
            wire_bytes,
            earlier_bytes: None,
        };
        let Some(sender) = self.sender(frame, rest.captured) else {
            split_unknown(frame, rest.captured, take);
            return None;
        };
        let connection = self.connections.get_mut(&sender.connection)?;
        connection.latest_frame = frame.frame;
        let [src, dst] = [sender.is_client, !sender.is_client]
            .map(|is_client| connection.endpoints[end(is_client)]);
        while rest.wire_bytes > 0 {
            let bytes = connection.datagram(rest, sender.is_client, &mut self.desk);
            let (datagram, captured) = rest.captured.split_at(bytes.min(rest.captured.len()));
            let packet = Packet { src, dst, payload_bytes: bytes as u32, ..*frame };
            for said in self.desk.said.drain(..) {
                take(Packet { transport: Transport::Quic(said), ..packet });
            }
            take(Packet {
                transport: Transport::Udp(Udp { quic: Some(sender), ..Udp::of(datagram) }),
                ..packet
            });
            rest =
                Rest { captured, wire_bytes: rest.wire_bytes - bytes, earlier_bytes: Some(bytes) };
        }
        while let Some(id) = self.desk.new_ids.pop() {
            self.add_id(id, sender);
        }
        self.desk.server_name.take()
    }

    fn sender(&mut self, frame: &Packet, payload: &[u8]) -> Option<QuicEnd> {
        let path = self.paths.get(&(frame.src, frame.dst)).map_or(&[][..], Vec::as_slice);
        let latest = path.last().copied();
        let header = LongHeader::parse(payload);
        let by_id = match header {
            Some(header) => self.sender_to(header.destination_id, frame),
            None if payload.first().is_none_or(|&first| is_long(first)) => return None,
            None if path.len() == 1 => return latest,
            None => {
                let lengths = (0..=MAX_ID_BYTES).filter(|&bytes| self.has_id_of[bytes]);
                lengths
                    .filter_map(|bytes| payload.get(1..=bytes))
                    .find_map(|id| self.sender_to(id, frame))
            }
        };
        match (by_id, header) {
            (Some(sender), _) => {
                if !path.contains(&sender) && self.may_add_alias(sender) {
                    self.add_path(frame, sender);
                }
                Some(sender)
            }
            (None, Some(header)) if self.begins_connection(&header, latest) => {
                Some(self.begin(frame, &header))
            }
            (None, _) => latest,
        }
    }

    /// One end keeps its address while the other migrates. That tells the direction, which an id
    /// does not where both ends use the same.
    fn sender_to(&self, id: &[u8], frame: &Packet) -> Option<QuicEnd> {
        let connection = *self.ids.get(id)?;
        let [client, server] = self.connections.get(&connection)?.endpoints;
        let is_client = frame.src == client || frame.dst == server;
        let is_server = frame.src == server || frame.dst == client;
        (is_client || is_server).then_some(QuicEnd { connection, is_client })
    }

    /// For a header whose destination is unknown. `latest` last sent on its path.
    fn begins_connection(&self, header: &LongHeader, latest: Option<QuicEnd>) -> bool {
        let Kind::Protected(_, level) = header.kind else { return false };
        let Some(latest) = latest else { return true };
        let opening_id =
            self.connections.get(&latest.connection).and_then(|known| known.opening_id.as_deref());
        let is_first = level == Level::Initial && header.destination_id.len() >= TELLING_ID_BYTES;
        is_first && latest.is_client && opening_id != Some(header.source_id)
    }

    fn begin(&mut self, frame: &Packet, header: &LongHeader) -> QuicEnd {
        if self.connections.len() >= MAX_CONNECTIONS {
            self.forget_idler_half();
        }
        let is_client = match header.kind {
            // A capture may begin with the server's answer.
            Kind::Protected(_, Level::Initial) => {
                frame.src.port >= FIRST_EPHEMERAL_PORT || frame.dst.port < FIRST_EPHEMERAL_PORT
            }
            _ => frame.src.port > frame.dst.port,
        };
        let sender = QuicEnd { connection: self.begun, is_client };
        let endpoints = if is_client { [frame.src, frame.dst] } else { [frame.dst, frame.src] };
        self.begun = self.begun.wrapping_add(1);
        self.connections
            .insert(sender.connection, Box::new(Connection::new(endpoints, header, is_client)));
        self.add_path(frame, sender);
        self.add_id(header.destination_id.to_vec(), sender);
        sender
    }

    fn add_path(&mut self, frame: &Packet, sender: QuicEnd) {
        let receiver = QuicEnd { is_client: !sender.is_client, ..sender };
        for (path, sender) in [((frame.src, frame.dst), sender), ((frame.dst, frame.src), receiver)]
        {
            let senders = self.paths.entry(path).or_default();
            if senders.len() == MAX_CONNECTIONS_ON_A_PATH {
                senders.remove(0);
            }
            senders.push(sender);
        }
    }

    fn add_id(&mut self, id: Vec<u8>, sender: QuicEnd) {
        let is_telling = (TELLING_ID_BYTES..=MAX_ID_BYTES).contains(&id.len());
        if is_telling && self.ids.get(&id) != Some(&sender.connection) && self.may_add_alias(sender)
        {
            self.has_id_of[id.len()] = true;
            self.ids.insert(id, sender.connection);
        }
    }

    fn may_add_alias(&mut self, sender: QuicEnd) -> bool {
        self.connections.get_mut(&sender.connection).is_some_and(|connection| {
            connection.aliases += 1;
            connection.aliases <= MAX_ALIASES
        })
    }

    fn forget_idler_half(&mut self) {
        let mut frames: Vec<u64> =
            self.connections.values().map(|known| known.latest_frame).collect();
        let since = *frames.select_nth_unstable(MAX_CONNECTIONS / 2).1;
        self.connections.retain(|_, known| known.latest_frame > since);
        let is_known = |sender: &QuicEnd| self.connections.contains_key(&sender.connection);
        self.ids.retain(|_, connection| self.connections.contains_key(connection));
        self.paths.retain(|_, senders| {
            senders.retain(is_known);
            !senders.is_empty()
        });
    }
}

/// A connection whose handshake was missed may be offloaded too.
fn split_unknown(frame: &Packet, payload: &[u8], mut take: impl FnMut(Packet)) {
    let is_whole = payload.len() == frame.payload_bytes as usize;
    let may_hold_several = is_whole && payload.len() > ETHERNET_PAYLOAD_BYTES;
    let size = may_hold_several.then(|| before_next_id(payload)).flatten();
    let Some(size) = size.filter(|size| FULL_DATAGRAM_BYTES.contains(size)) else {
        return take(*frame);
    };
    for datagram in payload.chunks(size) {
        let (payload_bytes, transport) = (datagram.len() as u32, Transport::Udp(Udp::of(datagram)));
        take(Packet { payload_bytes, transport, ..*frame });
    }
}
