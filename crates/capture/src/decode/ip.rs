//! IPv4 (RFC 791), IPv6 and its extension headers (RFC 8200). Checksums are not verified: with
//! offload, a sender's own packets are captured before theirs is filled in.

use super::cursor::{Cursor, be16, be32, field};
use super::{Fragment, Next, Skip, Step};
use crate::limits::MAX_RECORD_BYTES;
use crate::{Address, Ecn};

const V4_BYTES: usize = 20;
const V6_BYTES: usize = 40;

const HOP_BY_HOP: u8 = 0;
const ROUTING: u8 = 43;
const AUTHENTICATION: u8 = 51;
const DESTINATION_OPTIONS: u8 = 60;
const SHIM6: u8 = 140;

/// The innermost IP header so far.
#[derive(Clone, Copy, Default)]
pub struct Ip {
    pub src: Address,
    pub dst: Address,
    pub id: Option<u16>,
    pub ecn: Ecn,
    pub dscp: u8,
    pub ttl: u8,
    /// By how much the IP length exceeds the frame's. The IP length is the one believed, because
    /// mirror ports and trace editors cut frames and record the cut length as that on the wire.
    pub excess_bytes: usize,
    /// By how much the frame exceeds the length of this or an outer IP header.
    pub surplus_bytes: usize,
}

impl Ip {
    #[inline]
    fn apply_length(&mut self, bytes: usize, rest: &mut Cursor) {
        self.excess_bytes = bytes.saturating_sub(rest.wire_bytes);
        self.surplus_bytes = self.surplus_bytes.max(rest.wire_bytes.saturating_sub(bytes));
        rest.set_length(bytes);
    }

    #[inline]
    fn set_traffic_class(&mut self, class: u8) {
        self.dscp = class >> 2;
        // A tunnel's exit copies a congestion mark inwards (RFC 6040), so an outer one stays.
        self.ecn = match (class & 3, self.ecn) {
            (0, _) => Ecn::NotCapable,
            (3, _) | (_, Ecn::CongestionExperienced) => Ecn::CongestionExperienced,
            _ => Ecn::Capable,
        };
    }
}

/// Goes by the version field, because links and tunnels often mislabel IPv6 as IPv4.
#[inline(always)]
pub fn header(rest: &mut Cursor, ip: &mut Ip, fragment: &mut Option<Fragment>) -> Step {
    match rest.peek::<1>("IP")?[0] >> 4 {
        4 => v4(rest, ip, fragment),
        6 => v6(rest, ip),
        _ => Err(Skip::Malformed("IP")),
    }
}

#[inline(always)]
fn v4(rest: &mut Cursor, ip: &mut Ip, fragment: &mut Option<Fragment>) -> Step {
    const MORE_FRAGMENTS: u16 = 0x2000;
    const OFFSET: u16 = 0x1fff;

    let header = rest.peek::<V4_BYTES>("IPv4")?;
    let header_bytes = usize::from(header[0] & 0x0f) * 4;
    let total_bytes = length_or_rest(be16(header, 2), rest);
    if header_bytes < V4_BYTES || total_bytes < header_bytes {
        return Err(Skip::Malformed("IPv4"));
    }
    ip.apply_length(total_bytes, rest);
    rest.skip(header_bytes, "IPv4")?;

    let (id, place, protocol) = (be16(header, 4), be16(header, 6), header[9]);
    (ip.src, ip.dst) = (Address::v4(field(header, 12)), Address::v4(field(header, 16)));
    (ip.id, ip.ttl) = (Some(id), header[8]);
    ip.set_traffic_class(header[1]);
    if place & (MORE_FRAGMENTS | OFFSET) != 0 {
        let (offset, is_last) = (usize::from(place & OFFSET) * 8, place & MORE_FRAGMENTS == 0);
        // The protocol is part of what identifies an IPv4 datagram.
        let id = u32::from(protocol) << 16 | u32::from(id);
        *fragment = Some(Fragment { id, protocol, offset, is_last });
    }
    Ok(Next::IpProtocol(protocol))
}

#[inline(always)]
fn v6(rest: &mut Cursor, ip: &mut Ip) -> Step {
    let header = rest.take::<V6_BYTES>("IPv6")?;
    ip.apply_length(length_or_rest(be16(header, 4), rest), rest);
    (ip.src, ip.dst) = (Address(field(header, 8)), Address(field(header, 24)));
    (ip.id, ip.ttl) = (None, header[7]);
    ip.set_traffic_class((be16(header, 0) >> 4) as u8);
    Ok(Next::IpProtocol(header[6]))
}

/// Segmentation offload and BIG TCP leave the length field 0; the frame's length then tells.
#[inline]
fn length_or_rest(length: u16, rest: &Cursor) -> usize {
    match length {
        0 if rest.wire_bytes <= MAX_RECORD_BYTES => rest.wire_bytes,
        _ => length.into(),
    }
}

pub fn v6_fragment(rest: &mut Cursor, fragment: &mut Option<Fragment>) -> Step {
    let header = rest.take::<8>("IPv6 fragment")?;
    let (protocol, place) = (header[0], be16(header, 2));
    let (offset, is_last) = (usize::from(place & !7), place & 1 == 0);
    if offset > 0 || !is_last {
        *fragment = Some(Fragment { id: be32(header, 4), protocol, offset, is_last });
    }
    Ok(Next::IpProtocol(protocol))
}

#[inline]
pub fn is_extension(protocol: u8) -> bool {
    matches!(protocol, HOP_BY_HOP | ROUTING | AUTHENTICATION | DESTINATION_OPTIONS | SHIM6)
}

pub fn extension(protocol: u8, rest: &mut Cursor, ip: &mut Ip) -> Step {
    let &[next, length] = rest.peek("IP extension")?;
    let bytes = match protocol {
        AUTHENTICATION => (usize::from(length) + 2) * 4,
        _ => (usize::from(length) + 1) * 8,
    };
    let header = rest.take_slice(bytes, "IP extension")?;
    match protocol {
        ROUTING => ip.dst = final_destination(header).unwrap_or(ip.dst),
        DESTINATION_OPTIONS => ip.src = home_address(&header[2..]).unwrap_or(ip.src),
        _ => {}
    }
    Ok(Next::IpProtocol(next))
}

/// While a source route has hops left, the IPv6 header names the next hop and not the peer.
fn final_destination(header: &[u8]) -> Option<Address> {
    let (kind, hops_left, route) = (header[2], header[3], &header[8..]);
    let address = match kind {
        _ if hops_left == 0 => None,
        0 | 2 => route.last_chunk(),
        4 => route.first_chunk(), // Segment routing lists hops backwards (RFC 8754).
        _ => None,
    };
    address.copied().map(Address)
}

/// A mobile node's connections belong to its home address (RFC 6275).
fn home_address(mut options: &[u8]) -> Option<Address> {
    loop {
        options = match options {
            [0, rest @ ..] => rest,
            [0xc9, 16, rest @ ..] => return rest.first_chunk().copied().map(Address),
            [_, length, rest @ ..] => rest.get(usize::from(*length)..)?,
            _ => return None,
        };
    }
}
