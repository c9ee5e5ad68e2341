//! IEEE 802.2 LLC, and SNAP (RFC 1042, RFC 2684).

use crate::decode::{Cursor, ETHERNET, IP, Next, Skip, Step};

pub const SNAP: [u8; 3] = [0xaa, 0xaa, 0x03];

pub fn decode(rest: &mut Cursor) -> Step {
    match *rest.take("LLC")? {
        SNAP => snap(rest),
        [0x06, 0x06, 0x03] => Ok(IP),
        [0x42, 0x42, _] => Err(Skip::Other("spanning tree")),
        [0xfe, 0xfe, _] => Err(Skip::Other("IS-IS")),
        [0xe0, 0xe0, _] | [0xff, 0xff, _] => Err(Skip::EtherType(0x8137)),
        _ => Err(Skip::Other("LLC")),
    }
}

pub fn snap(rest: &mut Cursor) -> Step {
    match (*rest.take("SNAP")?, rest.take_u16("SNAP")?) {
        ([0, 0, 0x00 | 0xf8], ether_type) => Ok(Next::EtherType(ether_type)),
        ([0x00, 0x80, 0xc2], 1 | 7) => super::fixed(rest, 2, "bridged Ethernet", ETHERNET),
        ([0, 0, 0x0c], 0x2000) => Err(Skip::EtherType(0x2000)),
        ([0, 0, 0x0c], 0x010b) => Err(Skip::Other("spanning tree")),
        _ => Err(Skip::Other("vendor SNAP")),
    }
}

/// An ATM circuit carries LLC, or IP alone.
pub fn or_bare_ip(rest: &mut Cursor) -> Step {
    if rest.data.starts_with(&SNAP) { decode(rest) } else { Ok(IP) }
}
