//! Frames in, packets out.
//!
//! Each header's decoder checks its length, passes over it and says what comes [`Next`]. That is
//! a number in one of three registries: `link` has the table of link types, `shim` that of
//! EtherTypes, and `tunnel` those of IP protocols and UDP ports.

mod cursor;
mod fragments;
mod icmp;
mod ip;
mod link;
mod payload;
mod shim;
mod skip;
mod tcp;
mod tunnel;
mod udp;

use std::ops::Range;

use crate::limits::MAX_HEADERS;
use crate::{Endpoint, Frame, Packet, Transport, Udp, link_type};
use cursor::{Cursor, be16};
use fragments::{Fragment, Reassembly};
use ip::Ip;
use payload::Payloads;
pub use payload::{DnsMessage, Naming, Record, RecordKind, server_name};
pub use skip::Skip;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Link(u32),
    EtherType(u16),
    IpProtocol(u8),
}

type Step = Result<Next, Skip>;

const ETHERNET: Next = Next::Link(link_type::ETHERNET);
const PPP: Next = Next::Link(link_type::PPP);
const WIFI: Next = Next::Link(link_type::IEEE802_11);
/// IP of either version.
const IP: Next = Next::Link(link_type::RAW);
const IPV4: Next = Next::EtherType(0x0800);
const IPV6: Next = Next::EtherType(0x86dd);
const MPLS: Next = Next::EtherType(0x8847);
const NSH: Next = Next::EtherType(0x894f);
const TCP: Next = Next::IpProtocol(6);
const UDP: Next = Next::IpProtocol(17);
const IPV6_FRAGMENT: Next = Next::IpProtocol(44);
const ESP: Next = Next::IpProtocol(50);

/// Finds the innermost TCP or UDP header of each frame. Its only state is unfinished messages.
#[derive(Default)]
pub struct Decoder {
    reassembly: Reassembly,
    payloads: Payloads,
    /// The addresses in memory of the latest datagram's payload.
    datagram: Range<usize>,
}

/// What the headers passed so far have told us.
struct Walk {
    ip: Ip,
    headers: usize,
}

impl Decoder {
    /// `number` is the frame's place in its capture set, and is only copied into the packet.
    pub fn decode(&mut self, frame: &Frame<'_>, number: u64) -> Result<Packet, Skip> {
        let mut packet = Packet::default();
        self.decode_into(frame, number, &mut packet).map(|()| packet)
    }

    /// The same, in place: copying a packet that was just built costs as much as building it.
    #[inline(always)]
    pub fn decode_into(
        &mut self,
        frame: &Frame<'_>,
        number: u64,
        packet: &mut Packet,
    ) -> Result<(), Skip> {
        (packet.time_ns, packet.frame) = (frame.time_ns, number);
        let mut rest = Cursor::new(frame.data, frame.wire_bytes as usize);
        let (mut walk, mut fragment) = (Walk { ip: Ip::default(), headers: 0 }, None);
        // The usual three headers, without the general loop.
        let mut next = Next::Link(frame.link_type);
        if next == ETHERNET
            && let Some(datagram) = link::ethernet::ip_datagram(rest)
        {
            walk.headers += 1;
            (next, rest) = (IP, datagram);
        }
        if next == IP {
            walk.headers += 1;
            next = ip::header(&mut rest, &mut walk.ip, &mut fragment)?;
        }
        match (fragment, next) {
            (None, TCP) => self.end_in_tcp(&walk, rest, packet),
            (None, _) => self.descend(walk, next, rest, packet),
            (Some(fragment), _) => self.reassemble(walk, fragment, rest, packet),
        }
    }

    /// What the latest packet said of names. Whoever wants that takes it after every packet.
    #[inline]
    pub fn take_naming(&mut self) -> Option<Naming> {
        self.payloads.naming.take()
    }

    #[inline(always)]
    fn end_in_tcp(&mut self, walk: &Walk, rest: Cursor, packet: &mut Packet) -> Result<(), Skip> {
        let (ports, payload) = tcp::segment(rest, &walk.ip, &mut packet.transport)?;
        walk.end(ports, payload.wire_bytes, packet);
        if !payload.data.is_empty() {
            self.payloads.read_segment(payload.data, packet);
        }
        Ok(())
    }

    #[inline(never)]
    fn descend(
        &mut self,
        mut walk: Walk,
        mut next: Next,
        mut rest: Cursor,
        packet: &mut Packet,
    ) -> Result<(), Skip> {
        while walk.headers < MAX_HEADERS {
            walk.headers += 1;
            let mut fragment = None;
            next = match next {
                IP | IPV4 | IPV6 => ip::header(&mut rest, &mut walk.ip, &mut fragment)?,
                IPV6_FRAGMENT => ip::v6_fragment(&mut rest, &mut fragment)?,
                TCP => return self.end_in_tcp(&walk, rest, packet),
                UDP => {
                    let ports = udp::header(&mut rest)?;
                    let Some(inner) = tunnel::over_udp(ports, &mut rest) else {
                        self.end_in_datagram(&walk, ports, rest, packet);
                        self.payloads.read_datagram(rest, packet);
                        return Ok(());
                    };
                    inner
                }
                ESP => {
                    self.end_in_datagram(&walk, Ports { src: 0, dst: 0 }, rest, packet);
                    return Ok(());
                }
                Next::IpProtocol(number @ (icmp::V4 | icmp::V6)) => {
                    let (error, ip, ports) =
                        icmp::error(number, rest).ok_or(Skip::IpProtocol(number))?;
                    packet.transport = Transport::Icmp(error);
                    Walk { ip, ..walk }.end(ports, 0, packet);
                    return Ok(());
                }
                Next::Link(number) => link::decode(number, &mut rest)?,
                Next::EtherType(number) => shim::decode(number, &mut rest)?,
                Next::IpProtocol(number) if ip::is_extension(number) => {
                    ip::extension(number, &mut rest, &mut walk.ip)?
                }
                Next::IpProtocol(number) => tunnel::over_ip(number, &mut rest)?,
            };
            if let Some(fragment) = fragment {
                return self.reassemble(walk, fragment, rest, packet);
            }
        }
        Err(Skip::TooDeep)
    }

    #[inline]
    fn end_in_datagram(&mut self, walk: &Walk, ports: Ports, rest: Cursor, packet: &mut Packet) {
        let start = rest.data.as_ptr().addr();
        self.datagram = start..start + rest.data.len();
        packet.transport = Transport::Udp(Udp::of(rest.data));
        walk.end(ports, rest.wire_bytes, packet);
    }

    /// What was captured of the datagram that `frame` has just given. `None` if it was reassembled.
    pub fn udp_payload<'a>(&self, frame: &Frame<'a>) -> Option<&'a [u8]> {
        let start = self.datagram.start.checked_sub(frame.data.as_ptr().addr())?;
        frame.data.get(start..start + self.datagram.len())
    }

    #[cold]
    #[inline(never)]
    fn reassemble(
        &mut self,
        walk: Walk,
        fragment: Fragment,
        rest: Cursor,
        packet: &mut Packet,
    ) -> Result<(), Skip> {
        let whole = self.reassembly.add(packet.time_ns, &walk.ip, fragment, rest);
        let whole = whole.ok_or(Skip::Fragment)?;
        self.descend(walk, Next::IpProtocol(whole.protocol), whole.payload(), packet)
    }
}

#[derive(Clone, Copy)]
struct Ports {
    src: u16,
    dst: u16,
}

impl Ports {
    #[inline]
    fn of(header: &[u8]) -> Self {
        Self { src: be16(header, 0), dst: be16(header, 2) }
    }
}

impl Walk {
    #[inline(always)]
    fn end(&self, ports: Ports, payload_bytes: usize, packet: &mut Packet) {
        let Ip { src, dst, id, ecn, dscp, ttl, .. } = self.ip;
        packet.src = Endpoint { address: src, port: ports.src };
        packet.dst = Endpoint { address: dst, port: ports.dst };
        (packet.ip_id, packet.ecn, packet.dscp, packet.ttl) = (id, ecn, dscp, ttl);
        packet.payload_bytes = payload_bytes as u32;
    }
}
