//! What the first bytes of a datagram could mean. Only a run of datagrams can confirm it.

use pathlens_capture::{Packet, Udp};

use crate::Protocol;

/// With the marker bit, these payload types are RTCP's packet types (RFC 5761).
const RTCP_PAYLOAD_TYPES: std::ops::RangeInclusive<u8> = 64..=95;
/// RFC 3948.
const ESP_PORT: u16 = 4500;
/// Lower ones are reserved, and 0 marks IKE.
const LEAST_SPI: u32 = 256;
/// A transport message's type, with the three zeros behind it.
const WIREGUARD_DATA: u32 = 0x0400_0000;
/// Sixteen random draws from 32 values give fewer distinct ones once in three million.
const LEAST_MASKED_VALUES: u32 = 6;

/// A header with a packet counter.
#[derive(Clone, Copy, Debug)]
pub struct Counted {
    pub protocol: Protocol,
    /// Tells apart the streams of one exchange.
    pub source: u32,
    /// Changes where the counter starts again, as with each of WireGuard's keys.
    pub session: u32,
    pub counter: u32,
    pub counter_bits: u32,
    /// The sender's clock, or for a tunnel the datagram's digest.
    pub stamp: Option<u32>,
}

impl Counted {
    fn new(protocol: Protocol, counter: u32, stamp: Option<u32>) -> Self {
        Self { protocol, source: 0, session: 0, counter, counter_bits: u32::BITS, stamp }
    }

    pub fn stream(&self) -> (Protocol, u32) {
        (self.protocol, self.source)
    }

    pub fn clock(&self) -> Option<u32> {
        self.stamp.filter(|_| self.protocol.has_clock())
    }

    /// How far its counter is ahead of another, the shorter way round.
    pub fn step_from(&self, counter: u32) -> i64 {
        let unused_bits = u32::BITS - self.counter_bits;
        i64::from((self.counter.wrapping_sub(counter) << unused_bits) as i32 >> unused_bits)
    }
}

/// Each reading of a datagram as a counted header.
pub fn counted(packet: &Packet, udp: &Udp) -> impl Iterator<Item = Counted> + use<> {
    let readings = match esp(packet, udp).or_else(|| wireguard(packet, udp)) {
        None if is_rtcp(udp.head()) => [None, None],
        None => [rtp(udp.head()), iperf3(udp.head())],
        tunnel => [tunnel, None],
    };
    readings.into_iter().flatten()
}

/// Tells a datagram from the others of its flow wherever it was captured, unless its head was cut.
/// It is stored, so it is spelled out here: FNV-1a, a word at a time.
pub fn digest(packet: &Packet, udp: &Udp) -> Option<u32> {
    const FNV_PRIME: u64 = 0x100_0000_01b3;
    let is_whole = udp.head().len() == udp.head.len().min(packet.payload_bytes as usize);
    let mix = |digest: u64, word: &[u8; 4]| {
        (digest.rotate_left(29) ^ u64::from(u32::from_be_bytes(*word))).wrapping_mul(FNV_PRIME)
    };
    let digest = udp.head.as_chunks().0.iter().fold(0, mix);
    is_whole.then_some((digest ^ digest >> 32) as u32)
}

fn word(head: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*head.get(at..)?.first_chunk()?))
}

/// RFC 3550, section 5.1.
fn rtp(head: &[u8]) -> Option<Counted> {
    let (source, clock, counter) = (word(head, 8)?, word(head, 4)?, word(head, 0)? & 0xffff);
    let is_rtp = head[0] >> 6 == 2 && !RTCP_PAYLOAD_TYPES.contains(&(head[1] & 0x7f));
    is_rtp.then_some(Counted {
        source,
        counter_bits: 16,
        ..Counted::new(Protocol::Rtp, counter, Some(clock))
    })
}

/// RFC 3550, section 6.4: version 2, a packet type, and a length in words that a datagram can hold.
pub fn is_rtcp(head: &[u8]) -> bool {
    matches!(*head, [0x80..=0xbf, kind @ 0x80..=0xff, 0..=1, _, _, _, _, _, ..] if RTCP_PAYLOAD_TYPES.contains(&(kind & 0x7f)))
}

/// Seconds, microseconds, then a counter from 1, of 32 or 64 bits.
fn iperf3(head: &[u8]) -> Option<Counted> {
    let (seconds, microseconds) = (word(head, 0)?, word(head, 4)?);
    let counter = match word(head, 8)? {
        0 => word(head, 12)?,
        counter => counter,
    };
    let clock = seconds.wrapping_mul(1_000_000).wrapping_add(microseconds);
    (microseconds < 1_000_000 && seconds > 0 && counter > 0).then_some(Counted::new(
        Protocol::Iperf3,
        counter,
        Some(clock),
    ))
}

/// A type, the receiver's index of the session, then a little-endian counter of 64 bits.
fn wireguard(packet: &Packet, udp: &Udp) -> Option<Counted> {
    let head = udp.head();
    let (session, counter) = (word(head, 4)?, word(head, 8)?.swap_bytes());
    (word(head, 0)? == WIREGUARD_DATA && word(head, 12)? == 0).then(|| Counted {
        session,
        ..Counted::new(Protocol::WireGuard, counter, digest(packet, udp))
    })
}

pub fn is_bare_esp(packet: &Packet) -> bool {
    (packet.src.port, packet.dst.port) == (0, 0)
}

/// RFC 4303, section 2. Many protocols begin with a constant and a counter, so the port must agree.
fn esp(packet: &Packet, udp: &Udp) -> Option<Counted> {
    let (source, counter) = (word(udp.head(), 0)?, word(udp.head(), 4)?);
    let is_on_port = is_bare_esp(packet) || [packet.src.port, packet.dst.port].contains(&ESP_PORT);
    (is_on_port && source >= LEAST_SPI)
        .then(|| Counted { source, ..Counted::new(Protocol::Esp, counter, digest(packet, udp)) })
}

pub fn is_short_quic(head: &[u8]) -> bool {
    head.first().is_some_and(|first| first & 0x80 == 0)
}

/// Whether datagrams, each with its side, have QUIC's short header (RFC 9000, section 17.3).
///
/// Header protection makes the low bits of the first byte random, beside a bit that is always
/// clear. The next bit is always set, unless it is greased, and then the connection id has to show.
pub fn are_quic<'a>(heads: impl Iterator<Item = (usize, &'a [u8])> + Clone) -> bool {
    if !heads.clone().all(|(_, head)| is_short_quic(head) && head.len() > 20 && !head.is_ascii()) {
        return false;
    }
    let masked_values = heads.clone().fold(0_u32, |seen, (_, head)| seen | 1 << (head[0] & 0x1f));
    let has_id = |side: usize| {
        let mut ids = heads.clone().filter(|(own, _)| *own == side).map(|(_, head)| word(head, 1));
        ids.next().is_some_and(|first| ids.clone().count() > 0 && ids.all(|id| id == first))
    };
    masked_values.count_ones() >= LEAST_MASKED_VALUES
        && (heads.clone().all(|(_, head)| head[0] & 0x40 != 0) || has_id(0) || has_id(1))
}
