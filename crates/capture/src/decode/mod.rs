//! Frames in, packets out.
//!
//! Each header's decoder checks its length, passes over it and says what comes [`Next`]. That is
//! a number in one of three registries: `link` has the table of link types, `shim` that of
//! EtherTypes, and `tunnel` those of IP protocols and UDP ports.

mod cursor;
mod fragments;
mod ip;
mod link;
mod shim;
mod skip;
mod tcp;
mod tunnel;
mod udp;

use crate::limits::MAX_HEADERS;
use crate::{Endpoint, Frame, Packet, Transport, link_type};
use cursor::{Cursor, be16};
use fragments::{Fragment, Reassembly};
use ip::Ip;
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

/// Finds the innermost TCP or UDP header of each frame. Its only state is unfinished datagrams.
#[derive(Default)]
pub struct Decoder {
    reassembly: Reassembly,
}

/// What the headers passed so far have told us.
struct Walk {
    time_ns: i64,
    frame: u64,
    ip: Ip,
    headers: usize,
}

impl Decoder {
    /// `number` is the frame's place in its capture set, and is only copied into the packet.
    #[inline]
    pub fn decode(&mut self, frame: &Frame<'_>, number: u64) -> Result<Packet, Skip> {
        let walk = Walk { time_ns: frame.time_ns, frame: number, ip: Ip::default(), headers: 0 };
        let rest = Cursor::new(frame.data, frame.wire_bytes as usize);
        self.descend(walk, Next::Link(frame.link_type), rest)
    }

    /// Inlined, the packet is built where the caller wants it, rather than copied there.
    #[inline(always)]
    fn descend(
        &mut self,
        mut walk: Walk,
        mut next: Next,
        mut rest: Cursor,
    ) -> Result<Packet, Skip> {
        while walk.headers < MAX_HEADERS {
            walk.headers += 1;
            let mut fragment = None;
            next = match next {
                IP | IPV4 | IPV6 => ip::header(&mut rest, &mut walk.ip, &mut fragment)?,
                IPV6_FRAGMENT => ip::v6_fragment(&mut rest, &mut fragment)?,
                TCP => {
                    let (ports, tcp, payload_bytes) = tcp::segment(rest, &walk.ip)?;
                    return Ok(walk.packet(ports, payload_bytes, Transport::Tcp(tcp)));
                }
                UDP => {
                    let ports = udp::header(&mut rest)?;
                    let Some(inner) = tunnel::over_udp(ports, &mut rest) else {
                        let udp = Transport::Udp(udp::head(rest));
                        return Ok(walk.packet(ports, rest.wire_bytes, udp));
                    };
                    inner
                }
                Next::Link(number) => link::decode(number, &mut rest)?,
                Next::EtherType(number) => shim::decode(number, &mut rest)?,
                Next::IpProtocol(number) if ip::is_extension(number) => {
                    ip::extension(number, &mut rest, &mut walk.ip)?
                }
                Next::IpProtocol(number) => tunnel::over_ip(number, &mut rest)?,
            };
            if let Some(fragment) = fragment {
                return self.reassemble(walk, fragment, rest);
            }
        }
        Err(Skip::TooDeep)
    }

    #[cold]
    #[inline(never)]
    fn reassemble(&mut self, walk: Walk, fragment: Fragment, rest: Cursor) -> Result<Packet, Skip> {
        let whole = self.reassembly.add(walk.time_ns, &walk.ip, fragment, rest);
        let whole = whole.ok_or(Skip::Fragment)?;
        self.descend(walk, Next::IpProtocol(whole.protocol), whole.payload())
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
    #[inline]
    fn packet(&self, ports: Ports, payload_bytes: usize, transport: Transport) -> Packet {
        Packet {
            time_ns: self.time_ns,
            frame: self.frame,
            src: Endpoint { address: self.ip.src, port: ports.src },
            dst: Endpoint { address: self.ip.dst, port: ports.dst },
            ip_id: self.ip.id,
            ecn: self.ip.ecn,
            dscp: self.ip.dscp,
            ttl: self.ip.ttl,
            payload_bytes: payload_bytes as u32,
            transport,
        }
    }
}
