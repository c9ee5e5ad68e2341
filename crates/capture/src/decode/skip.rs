use std::fmt;

use super::icmp;
use crate::Address;

/// Why a frame gave no TCP or UDP packet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Skip {
    LinkType(u32),
    EtherType(u16),
    IpProtocol(u8),
    /// Other traffic, by name.
    Other(&'static str),
    /// The frame ends within the named header.
    Truncated(&'static str),
    /// The named header contradicts itself.
    Malformed(&'static str),
    /// A fragment that did not complete its datagram. The one that does stands for them all.
    Fragment,
    /// More headers than `limits::MAX_HEADERS`.
    TooDeep,
}

impl Skip {
    /// ICMP in this address's version of IP.
    pub fn icmp(address: Address) -> Self {
        Self::IpProtocol(if address.is_v4() { icmp::V4 } else { icmp::V6 })
    }
}

impl fmt::Display for Skip {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::LinkType(number) => write!(f, "link type {number}"),
            Self::EtherType(number) => match ether_type_name(number) {
                Some(name) => f.write_str(name),
                None => write!(f, "EtherType {number:#06x}"),
            },
            Self::IpProtocol(number) => match ip_protocol_name(number) {
                Some(name) => f.write_str(name),
                None => write!(f, "IP protocol {number}"),
            },
            Self::Other(name) => f.write_str(name),
            Self::Truncated(header) => write!(f, "truncated {header} header"),
            Self::Malformed(header) => write!(f, "malformed {header} header"),
            Self::Fragment => f.write_str("IP fragment"),
            Self::TooDeep => f.write_str("too many nested headers"),
        }
    }
}

fn ether_type_name(number: u16) -> Option<&'static str> {
    Some(match number {
        0x0806 => "ARP",
        0x0842 => "Wake-on-LAN",
        0x2000 => "CDP",
        0x8035 => "RARP",
        0x809b | 0x80f3 => "AppleTalk",
        0x8137 => "IPX",
        0x8808 => "Ethernet flow control",
        0x8809 => "LACP",
        0x8863 => "PPPoE discovery",
        0x888e => "EAPOL",
        0x88cc => "LLDP",
        0x88f7 => "PTP",
        0x8906 => "FCoE",
        0x8915 => "RoCE",
        0x9000 => "Ethernet loopback test",
        _ => return None,
    })
}

fn ip_protocol_name(number: u8) -> Option<&'static str> {
    Some(match number {
        1 => "ICMP",
        2 => "IGMP",
        33 => "DCCP",
        46 => "RSVP",
        50 => "ESP",
        58 => "ICMPv6",
        59 => "IPv6 with no payload",
        88 => "EIGRP",
        89 => "OSPF",
        103 => "PIM",
        112 => "VRRP",
        132 => "SCTP",
        136 => "UDP-Lite",
        _ => return None,
    })
}
