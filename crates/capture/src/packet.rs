//! What is left of a frame once it is decoded: the innermost IP and transport headers.

use std::fmt;
use std::net::Ipv6Addr;

use crate::{Quic, QuicEnd, Record};

/// An IP address. IPv4 is held in its IPv6-mapped form.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Address(pub [u8; 16]);

impl Address {
    #[inline]
    pub fn v4(octets: [u8; 4]) -> Self {
        // As a number it is put together in registers; byte by byte, it would stall the next load.
        Self((0xffff << 32 | u128::from(u32::from_be_bytes(octets))).to_be_bytes())
    }

    pub fn is_v4(self) -> bool {
        Ipv6Addr::from(self.0).to_ipv4_mapped().is_some()
    }

    pub fn is_multicast(self) -> bool {
        Ipv6Addr::from(self.0).to_canonical().is_multicast()
    }

    /// Whether both lie in one subnet of the usual size: a /24, or for IPv6 a /64.
    pub fn is_on_link_with(self, other: Self) -> bool {
        let prefix_bytes = if self.is_v4() { 15 } else { 8 };
        self.0[..prefix_bytes] == other.0[..prefix_bytes]
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ipv6Addr::from(self.0).to_canonical().fmt(f)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Endpoint {
    pub address: Address,
    pub port: u16,
}

/// The IP header's ECN field (RFC 3168).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ecn {
    #[default]
    NotCapable,
    Capable,
    CongestionExperienced,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Packet {
    /// Nanoseconds since the Unix epoch.
    pub time_ns: i64,
    /// The frame's number in its capture set, from 1, as Wireshark counts.
    pub frame: u64,
    pub src: Endpoint,
    pub dst: Endpoint,
    /// IPv6 has none.
    pub ip_id: Option<u16>,
    pub ecn: Ecn,
    pub dscp: u8,
    /// The TTL or hop limit.
    pub ttl: u8,
    /// Transport payload on the wire, however little of it was captured.
    pub payload_bytes: u32,
    pub transport: Transport,
}

/// With a tag of its own, which is quicker to read than one hidden in a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Transport {
    Tcp(Tcp),
    /// ESP straight over IP counts as UDP between ports 0.
    Udp(Udp),
    Quic(Quic),
    /// An error about a TCP packet. The endpoints are those of that packet.
    Icmp(IcmpError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IcmpError {
    /// Routers older than RFC 1191 report an MTU of 0.
    TooBig {
        mtu_bytes: u32,
    },
    Unreachable,
    TimeExceeded,
}

impl Default for Transport {
    #[inline]
    fn default() -> Self {
        Self::Tcp(Tcp::default())
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct TcpFlags: u16 {
        const FIN = 0x01;
        const SYN = 0x02;
        const RST = 0x04;
        const PSH = 0x08;
        const ACK = 0x10;
        const URG = 0x20;
        const ECE = 0x40;
        const CWR = 0x80;
        /// Accurate ECN (RFC 9768).
        const AE = 0x100;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tcp {
    pub seq: u32,
    pub ack: u32,
    pub flags: TcpFlags,
    /// As sent, before scaling.
    pub window: u16,
    /// The length of the options on the wire. They come out of the MSS.
    pub option_bytes: u8,
    /// The snap length cut the options short, so an absent option may have been sent.
    pub options_cut: bool,
    pub mss: Option<u16>,
    pub window_scale: Option<u8>,
    pub sack_permitted: bool,
    /// TSval and TSecr.
    pub timestamps: Option<(u32, u32)>,
    /// Left and right edges. Only the first `sack_count` are meaningful.
    pub sack_blocks: [(u32, u32); 4],
    pub sack_count: u8,
    pub mptcp: Option<Mptcp>,
    pub record: Option<Record>,
}

impl Tcp {
    #[inline]
    pub fn sacks(&self) -> &[(u32, u32)] {
        &self.sack_blocks[..usize::from(self.sack_count)]
    }
}

/// The MPTCP options that tie subflows together (RFC 6824, RFC 8684).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mptcp {
    /// MP_CAPABLE with the key of the packet's sender.
    Capable { version: u8, key: [u8; 8] },
    /// MP_JOIN on a SYN, with the token of the packet's receiver.
    Join { token: u32 },
}

/// The start of a datagram: enough to recognise its protocol, and to tell it from the others of its
/// flow. It is never stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Udp {
    pub head: [u8; 32],
    pub head_bytes: u8,
    /// Set by `pathlens-quic`, where it has seen the handshake.
    pub quic: Option<QuicEnd>,
}

impl Udp {
    #[inline]
    pub fn of(payload: &[u8]) -> Self {
        let mut udp = Self::default();
        let count = payload.len().min(udp.head.len());
        udp.head[..count].copy_from_slice(&payload[..count]);
        udp.head_bytes = count as u8;
        udp
    }

    #[inline]
    pub fn head(&self) -> &[u8] {
        &self.head[..usize::from(self.head_bytes)]
    }
}
