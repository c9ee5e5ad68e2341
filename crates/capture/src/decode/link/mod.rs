//! Link layers, by their `LINKTYPE_` number (<https://www.tcpdump.org/linktypes.html>).

mod cooked;
pub mod ethernet;
mod frame_relay;
mod juniper;
pub mod llc;
mod loopback;
mod nflog;
mod pflog;
mod pktap;
pub mod ppp;
mod radio;
mod ring;
mod wifi;

use super::{Cursor, ETHERNET, IP, Next, PPP, Skip, Step};
use crate::link_type;

pub fn decode(number: u32, rest: &mut Cursor) -> Step {
    match number {
        0 | 108 => loopback::decode(rest),
        link_type::ETHERNET => ethernet::decode(rest),
        link_type::TOKEN_RING => ring::token_ring(rest),
        8 => fixed(rest, 16, "SLIP", IP),
        link_type::PPP | link_type::PPP_HDLC => ppp::decode(rest),
        link_type::FDDI => ring::fddi(rest),
        11 | 16 | 19 | link_type::ATM_RFC1483 | 106 => llc::or_bare_ip(rest),
        12 | 14 | 228 | 229 => Ok(IP),
        51 => ppp::over_ethernet(rest),
        104 | 112 => ppp::cisco_hdlc(rest),
        link_type::IEEE802_11 => wifi::decode(rest),
        107 => frame_relay::decode(rest),
        109 => fixed(rest, 12, "enc", IP),
        link_type::LINUX_SLL => cooked::v1(rest),
        link_type::PFLOG => pflog::decode(rest),
        link_type::PRISM | 163 => radio::prism_or_avs(rest),
        link_type::SUNATM => rest.skip(4, "SunATM").and_then(|()| llc::or_bare_ip(rest)),
        link_type::RADIOTAP => radio::radiotap(rest),
        149 | 258 => pktap::decode(rest),
        168 => juniper::decode(rest, PPP),
        178 => juniper::decode(rest, ETHERNET),
        192 => radio::ppi(rest),
        204 => fixed(rest, 1, "PPP", PPP),
        link_type::IPNET => fixed(rest, 24, "ipnet", IP),
        239 => nflog::decode(rest),
        240 => fixed(rest, 4, "netANALYZER", ETHERNET),
        link_type::IPOIB => Ok(Next::EtherType(super::be16(rest.take::<44>("IPoIB")?, 40))),
        274 => fixed(rest, 8, "Ethernet preamble", ETHERNET),
        276 => cooked::v2(rest),
        link_type::NOT_A_PACKET => Err(Skip::Other("metadata record")),
        _ => Err(Skip::LinkType(number)),
    }
}

/// A header of fixed length that says nothing we need.
pub fn fixed(rest: &mut Cursor, bytes: usize, header: &'static str, next: Next) -> Step {
    rest.skip(bytes, header).map(|()| next)
}
