//! GRE (RFC 1701, RFC 2784, RFC 2890), and PPTP's version of it (RFC 2637).

use super::{NOT_THIS, erspan};
use crate::decode::{Cursor, IP, Next, Skip, Step, WIFI, be16, link::fixed};

const NAME: &str = "GRE";

const CHECKSUM: u16 = 0x8000;
const ROUTING: u16 = 0x4000;
const KEY: u16 = 0x2000;
const SEQUENCE: u16 = 0x1000;
const ACKNOWLEDGMENT: u16 = 0x0080;
const VERSION: u16 = 0x0007;

pub fn decode(rest: &mut Cursor) -> Step {
    let (flags, protocol) = (rest.take_u16(NAME)?, rest.take_u16(NAME)?);
    let has = |bits| flags & bits != 0;
    if flags & VERSION > 1 {
        return Err(Skip::Malformed(NAME));
    }
    let words =
        [has(CHECKSUM | ROUTING), has(KEY), has(SEQUENCE), has(VERSION) && has(ACKNOWLEDGMENT)];
    rest.skip(4 * words.into_iter().filter(|&present| present).count(), NAME)?;
    while has(ROUTING)
        && let &[.., route_bytes @ 1..=u8::MAX] = rest.take::<4>(NAME)?
    {
        rest.skip(route_bytes.into(), NAME)?;
    }
    match protocol {
        _ if rest.wire_bytes == 0 => Err(Skip::Other("GRE keep-alive")),
        0x88be => erspan::type_1_or_2(rest, has(SEQUENCE)),
        0x22eb => erspan::type_3(rest),
        0x883e => wccp(rest),
        // Aruba access points use a type for each wireless network.
        0x8200 | 0x8210 | 0x8220 | 0x8230 | 0x8240 | 0x8250 | 0x8260 | 0x8270 => Ok(WIFI),
        0x8300 | 0x8310 | 0x8320 | 0x8330 | 0x8340 | 0x8350 | 0x8360 | 0x8370 => Ok(WIFI),
        _ => Ok(Next::EtherType(protocol)),
    }
}

/// RFC 8086.
pub fn over_udp(rest: &mut Cursor) -> Step {
    let is_gre = be16(rest.peek::<2>(NAME)?, 0) & !(CHECKSUM | KEY | SEQUENCE) == 0;
    if is_gre { decode(rest) } else { NOT_THIS }
}

/// Version 2 adds a redirect header, and nothing says which version is in use.
fn wccp(rest: &mut Cursor) -> Step {
    let is_bare = rest.peek::<1>("WCCP")?[0] >> 4 == 4;
    fixed(rest, if is_bare { 0 } else { 4 }, "WCCP", IP)
}
