//! What the first bytes of a datagram could mean. Only a run of datagrams can confirm it.

use crate::Protocol;

/// With the marker bit, these payload types are RTCP's packet types (RFC 5761).
const RTCP_PAYLOAD_TYPES: std::ops::RangeInclusive<u8> = 64..=95;
const QUIC_V1: u32 = 1;
const QUIC_V2: u32 = 0x6b33_43cf;
const QUIC_DRAFTS: std::ops::RangeInclusive<u32> = 0xff00_0016..=0xff00_0022;

/// A header with a packet counter and the sender's clock.
#[derive(Clone, Copy, Debug)]
pub struct Counted {
    pub protocol: Protocol,
    /// Tells apart the streams of one exchange.
    pub source: u32,
    pub counter: u32,
    pub counter_bits: u32,
    pub clock: u32,
}

impl Counted {
    pub fn stream(&self) -> (Protocol, u32) {
        (self.protocol, self.source)
    }

    /// How far its counter is ahead of another, the shorter way round.
    pub fn step_from(&self, counter: u32) -> i64 {
        let unused_bits = u32::BITS - self.counter_bits;
        i64::from((self.counter.wrapping_sub(counter) << unused_bits) as i32 >> unused_bits)
    }
}

/// Each reading of these bytes as a counted header.
pub fn counted(head: &[u8]) -> impl Iterator<Item = Counted> {
    rtp(head).into_iter().chain(iperf3(head))
}

fn word(head: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_be_bytes(*head.get(at..)?.first_chunk()?))
}

/// RFC 3550, section 5.1.
fn rtp(head: &[u8]) -> Option<Counted> {
    let (source, clock, counter) = (word(head, 8)?, word(head, 4)?, word(head, 0)? & 0xffff);
    let is_rtp = head[0] >> 6 == 2 && !RTCP_PAYLOAD_TYPES.contains(&(head[1] & 0x7f));
    is_rtp.then_some(Counted { protocol: Protocol::Rtp, source, counter, counter_bits: 16, clock })
}

/// Seconds, microseconds, then a counter from 1, of 32 or 64 bits.
fn iperf3(head: &[u8]) -> Option<Counted> {
    let (seconds, microseconds) = (word(head, 0)?, word(head, 4)?);
    let counter = match word(head, 8)? {
        0 => word(head, 12)?,
        counter => counter,
    };
    let clock = seconds.wrapping_mul(1_000_000).wrapping_add(microseconds);
    (microseconds < 1_000_000 && seconds > 0 && counter > 0).then_some(Counted {
        protocol: Protocol::Iperf3,
        source: 0,
        counter,
        counter_bits: 32,
        clock,
    })
}

/// A long header of a known version (RFC 9000, section 17.2).
pub fn opens_quic(head: &[u8]) -> bool {
    let is_known =
        |version| version == QUIC_V1 || version == QUIC_V2 || QUIC_DRAFTS.contains(&version);
    word(head, 1).is_some_and(is_known)
        && head[0] & 0xc0 == 0xc0
        && head.get(5).is_some_and(|&id_bytes| id_bytes <= 20)
}

/// The spin bit of a short header (RFC 9000, section 17.4).
pub fn quic_spin(head: &[u8]) -> Option<bool> {
    head.first().filter(|&first| first & 0x80 == 0).map(|first| first & 0x20 != 0)
}
