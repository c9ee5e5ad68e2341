//! MPLS label stacks (RFC 3032) and Ethernet pseudowires (RFC 4448).

use crate::decode::link::fixed;
use crate::decode::{Cursor, ETHERNET, IP, Skip, Step, be16};

const BOTTOM_OF_STACK: u8 = 0x01;
const CONTROL_WORD_BYTES: usize = 4;

/// Nothing names the payload, so it is told by its looks, as routers do (RFC 4928).
pub fn decode(rest: &mut Cursor) -> Step {
    while rest.take::<4>("MPLS")?[2] & BOTTOM_OF_STACK == 0 {}
    let version = rest.peek::<1>("MPLS")?[0] >> 4;
    match version {
        4 | 6 if ip_length_fits(rest) => Ok(IP),
        0 if is_ethernet_at(CONTROL_WORD_BYTES, rest) => {
            fixed(rest, CONTROL_WORD_BYTES, "MPLS", ETHERNET)
        }
        _ if is_ethernet_at(0, rest) => Ok(ETHERNET),
        4 | 6 => Ok(IP),
        _ => Err(Skip::Other("non-IP MPLS")),
    }
}

/// A MAC address may start with 4 or 6 too, but will hardly go on to state the frame's length.
fn ip_length_fits(rest: &Cursor) -> bool {
    const MAX_TRAILER_BYTES: usize = 24;

    let Some(start) = rest.data.get(..6) else { return false };
    let bytes = match start[0] >> 4 {
        4 => usize::from(be16(start, 2)),
        _ => usize::from(be16(start, 4)) + 40,
    };
    (bytes..=bytes + MAX_TRAILER_BYTES).contains(&rest.wire_bytes)
}

fn is_ethernet_at(at: usize, rest: &Cursor) -> bool {
    let ether_type = rest.data.get(at + 12..at + 14).map(|bytes| be16(bytes, 0));
    matches!(ether_type, Some(0x0800 | 0x0806 | 0x8100 | 0x86dd | 0x8847 | 0x8864 | 0x88a8))
}
