//! Tunnels, by their IP protocol or their registered UDP port.

mod ayiya;
mod capwap;
mod erspan;
mod geneve;
mod gre;
mod gtp;
mod l2tp;
mod teredo;
mod tzsp;
pub mod vxlan;

use super::link::fixed;
use super::payload::dns;
use super::shim::mpls;
use super::{Cursor, ETHERNET, IP, MPLS, Next, Ports, Skip, Step};

/// What a UDP tunnel's decoder returns for a payload that is not its protocol.
const NOT_THIS: Step = Err(Skip::Malformed("tunnel"));

pub fn over_ip(protocol: u8, rest: &mut Cursor) -> Step {
    match protocol {
        4 | 41 => Ok(IP),
        47 => gre::decode(rest),
        97 => fixed(rest, 2, "EtherIP", ETHERNET),
        137 => Ok(MPLS),
        143 => Ok(ETHERNET),
        _ => Err(Skip::IpProtocol(protocol)),
    }
}

/// Any program may use any port, so a datagram is a tunnel only if its header fits as well.
#[inline]
pub fn over_udp(ports: Ports, rest: &mut Cursor) -> Option<Next> {
    let decode = match (ports.src, ports.dst) {
        // A resolver's clients choose their ports at random, and a message can fit a header.
        (dns::PORT, _) | (_, dns::PORT) => return None,
        (_, 4789 | 8472) => vxlan::decode,
        (_, 4790) => vxlan::generic,
        (_, 6081) => geneve::decode,
        (_, 4754) => gre::over_udp,
        (_, 6635) => mpls::decode,
        (_, 37008) => tzsp::decode,
        (2152, _) | (_, 2152) => gtp::decode,
        (1701, _) | (_, 1701) => l2tp::decode,
        (3544, _) | (_, 3544) => teredo::decode,
        (5072, _) | (_, 5072) => ayiya::decode,
        (5247, _) | (_, 5247) => capwap::decode,
        _ => return None,
    };
    let mut inner = *rest;
    let next = decode(&mut inner).ok()?;
    *rest = inner;
    Some(next)
}
