//! Opens the packets of one connection.

use pathlens_capture::{Endpoint, Level, Quic, Seal, server_name};

use crate::frames::{self, Frame};
use crate::header::{Kind, LongHeader, Version, is_long};
use crate::key_log::{KeyLog, Random};
use crate::keys::{Keys, Opened};
use crate::limits::MAX_VAIN_SEARCHES;
use crate::offload::{
    ETHERNET_PAYLOAD_BYTES, FULL_DATAGRAM_BYTES, TELLING_ID_BYTES, before_next_id, even_sizes,
};
use crate::tls::{FirstMessage, Hello};

/// RFC 9000, section 18.2.
const DEFAULT_ACK_DELAY_EXPONENT: i64 = 3;

/// What opening needs beside the connection, and what it gives.
#[derive(Default)]
pub struct Desk {
    pub key_log: KeyLog,
    opened: Opened,
    /// What the datagram at hand said.
    pub said: Vec<Quic>,
    /// The ids by which its sender will now take packets.
    pub new_ids: Vec<Vec<u8>>,
    /// That of the ClientHello which the frame at hand completed.
    pub server_name: Option<String>,
}

/// The rest of a frame: what was captured of it, and its length on the wire.
#[derive(Clone, Copy)]
pub struct Rest<'a> {
    pub captured: &'a [u8],
    pub wire_bytes: usize,
    /// The length of the datagram before it in the same frame.
    pub earlier_bytes: Option<usize>,
}

impl Rest<'_> {
    fn may_hold_several(&self) -> bool {
        self.wire_bytes > self.earlier_bytes.unwrap_or(ETHERNET_PAYLOAD_BYTES)
    }
}

/// An end's keys at one level.
#[derive(Default)]
struct Lock {
    /// Several until one has opened a packet.
    keys: Vec<Keys>,
    has_opened: bool,
}

#[derive(Default)]
struct Sender {
    /// By level. Initial keys are derived for each packet, since a Retry or a new version changes them.
    locks: [Lock; 4],
    /// The next packet number at each level.
    expected: [i64; 4],
    hello: FirstMessage,
    ack_delay_exponent: Option<i64>,
    /// The length of the ids that it writes to.
    id_bytes: Option<usize>,
    /// The size into which its latest offloaded frame was cut.
    datagram_bytes: usize,
    vain_searches: u8,
}

pub struct Connection {
    /// The client's and the server's, before any migration.
    pub endpoints: [Endpoint; 2],
    pub latest_frame: u64,
    pub aliases: usize,
    /// The client's id during the handshake, until that is over.
    pub opening_id: Option<Vec<u8>>,
    initial_id: Vec<u8>,
    version: Version,
    random: Option<Random>,
    /// A packet of its handshake was cut short, perhaps its ClientHello.
    is_cut: bool,
    senders: [Sender; 2],
}

/// The place of an end in a connection's arrays.
pub fn end(is_client: bool) -> usize {
    usize::from(!is_client)
}

impl Connection {
    /// `first` is the first long header that was seen of it.
    pub fn new(endpoints: [Endpoint; 2], first: &LongHeader, from_client: bool) -> Self {
        let client_id = if from_client { first.source_id } else { first.destination_id };
        Self {
            endpoints,
            latest_frame: 0,
            aliases: 0,
            opening_id: Some(client_id.to_vec()),
            initial_id: first.destination_id.to_vec(),
            version: Version::One,
            random: None,
            is_cut: false,
            senders: Default::default(),
        }
    }

    /// Opens the coalesced packets of the datagram that `rest` begins with, and returns its length.
    pub fn datagram(&mut self, rest: Rest, from_client: bool, desk: &mut Desk) -> usize {
        let mut at = 0;
        while let Some(packet) = rest.captured.get(at..).filter(|packet| !packet.is_empty()) {
            if at >= *FULL_DATAGRAM_BYTES.start() && rest.may_hold_several() {
                return at;
            }
            if !is_long(packet[0]) {
                // Some stacks fill a datagram with zeros behind its last packet.
                let is_filling = at > 0 && packet.iter().all(|&byte| byte == 0);
                return if is_filling {
                    rest.wire_bytes
                } else {
                    self.short_packet(rest, at, from_client, desk)
                };
            }
            let header = LongHeader::parse(packet);
            match header.and_then(|header| self.long_packet(packet, &header, from_client, desk)) {
                Some(bytes) => at += bytes,
                None => break,
            }
        }
        rest.wire_bytes
    }

    /// Returns its length, if another packet can follow it.
    fn long_packet(
        &mut self,
        packet: &[u8],
        header: &LongHeader,
        from_client: bool,
        desk: &mut Desk,
    ) -> Option<usize> {
        let (version, level) = match header.kind {
            Kind::Protected(version, level) => (version, level),
            Kind::Retry => {
                self.initial_id = header.source_id.to_vec();
                desk.new_ids.push(header.source_id.to_vec());
                return None;
            }
            Kind::VersionNegotiation => {
                desk.said.push(Quic::VersionNegotiation);
                return None;
            }
        };
        self.version = version;
        self.senders[end(!from_client)].id_bytes = Some(header.source_id.len());
        if level == Level::Handshake {
            self.senders[end(from_client)].id_bytes = Some(header.destination_id.len());
        }
        desk.new_ids.push(header.source_id.to_vec());
        let whole =
            header.extent.and_then(|(number_at, bytes)| Some((packet.get(..bytes)?, number_at)));
        self.is_cut |= whole.is_none();
        let outcome = whole
            .ok_or(Seal::Cut)
            .and_then(|(packet, number_at)| self.open(packet, number_at, level, from_client, desk));
        if let Err(seal) = outcome {
            desk.said.push(Quic::Sealed { level, seal });
        }
        header.extent.map(|(_, bytes)| bytes)
    }

    /// Takes the packet that begins `at` bytes into its datagram, and returns where both end.
    fn short_packet(&mut self, rest: Rest, at: usize, from_client: bool, desk: &mut Desk) -> usize {
        if from_client {
            self.opening_id = None;
        }
        let id_bytes = self.senders[end(from_client)].id_bytes.unwrap_or(0);
        let by_id = || {
            let packet = rest.captured.get(at..).filter(|_| id_bytes >= TELLING_ID_BYTES)?;
            Some(at + before_next_id(packet)?)
        };
        // A full datagram and a small one may pass for one. A key would show that by failing.
        let is_unchecked = !self.senders[end(from_client)].locks[Level::OneRtt as usize].has_opened
            && rest.wire_bytes > *FULL_DATAGRAM_BYTES.start();
        let shown_bytes = (rest.may_hold_several() || is_unchecked).then(by_id).flatten();
        let likeliest_bytes =
            shown_bytes.or(rest.earlier_bytes).unwrap_or(usize::MAX).min(rest.wire_bytes);
        let open = |connection: &mut Self, bytes: usize, desk: &mut Desk| {
            let packet = rest.captured.get(at..bytes).ok_or(Seal::Cut)?;
            connection.open(packet, 1 + id_bytes, Level::OneRtt, from_client, desk)
        };
        let Err(seal) = open(self, likeliest_bytes, desk) else { return likeliest_bytes };

        let sender = &self.senders[end(from_client)];
        let has_keys = !sender.locks[Level::OneRtt as usize].keys.is_empty();
        if has_keys && sender.vain_searches < MAX_VAIN_SEARCHES {
            let likely = [sender.datagram_bytes].into_iter().chain(by_id());
            let mut sizes = likely.chain(even_sizes(rest.wire_bytes)).chain(FULL_DATAGRAM_BYTES);
            let found = sizes.find(|&bytes| open(self, bytes, desk).is_ok());
            let sender = &mut self.senders[end(from_client)];
            if let Some(bytes) = found {
                (sender.datagram_bytes, sender.vain_searches) = (bytes, 0);
                return bytes;
            }
            sender.vain_searches += 1;
        }
        desk.said.push(Quic::Sealed { level: Level::OneRtt, seal });
        likeliest_bytes
    }

    fn open(
        &mut self,
        packet: &[u8],
        number_at: usize,
        level: Level,
        from_client: bool,
        desk: &mut Desk,
    ) -> Result<(), Seal> {
        let sender = &mut self.senders[end(from_client)];
        // Early data shares its packet numbers with what follows the handshake.
        let space = if level == Level::ZeroRtt { Level::OneRtt } else { level };
        let (lock, expected) =
            (&mut sender.locks[level as usize], &mut sender.expected[space as usize]);
        let mut open = |keys: &mut Keys| keys.open(packet, number_at, *expected, &mut desk.opened);
        let number = if level == Level::Initial {
            Keys::initial(self.version, &self.initial_id, from_client).as_mut().and_then(open)
        } else {
            if lock.keys.is_empty() {
                let random =
                    self.random.ok_or(if self.is_cut { Seal::Cut } else { Seal::NoKey })?;
                let secret = desk.key_log.secret(random, level, from_client).ok_or(Seal::NoKey)?;
                lock.keys = Keys::candidates(self.version, secret);
            }
            let opened = lock
                .keys
                .iter_mut()
                .enumerate()
                .find_map(|(index, keys)| Some((index, open(keys)?)));
            if let Some((index, _)) = opened.filter(|_| !lock.has_opened) {
                *lock = Lock { keys: vec![lock.keys.swap_remove(index)], has_opened: true };
            }
            opened.map(|(_, number)| number)
        };
        let number = number.ok_or(Seal::WrongKey)?;
        *expected = (number + 1).max(*expected);
        self.read_frames(level, number, from_client, desk);
        Ok(())
    }

    fn read_frames(&mut self, level: Level, number: i64, from_client: bool, desk: &mut Desk) {
        let sender = &mut self.senders[end(from_client)];
        let exponent = sender.ack_delay_exponent.filter(|_| level == Level::OneRtt);
        let ack_delay_unit_ns = 1000 << exponent.unwrap_or(DEFAULT_ACK_DELAY_EXPONENT);
        let hello_level = if from_client { Level::Initial } else { Level::Handshake };
        frames::read(&desk.opened.frames, ack_delay_unit_ns, |frame| match frame {
            Frame::Told(frame) => desk.said.push(Quic::Frame { level, number, frame }),
            Frame::NewConnectionId(id) => desk.new_ids.push(id.to_vec()),
            Frame::Crypto { offset, data } if level == hello_level => {
                let Some(message) = sender.hello.add(offset, data) else { return };
                desk.server_name = server_name(&message);
                if let Some(hello) = Hello::parse(&message) {
                    self.random = self.random.or(hello.random);
                    sender.ack_delay_exponent = hello.ack_delay_exponent;
                    desk.said.push(Quic::Limits(hello.limits));
                }
            }
            Frame::Crypto { .. } => {}
        });
    }
}
