//! BSD loopback (NULL and LOOP): an address family, in either byte order.

use crate::decode::{Cursor, IP, Next, PPP, Skip, Step};

pub fn decode(rest: &mut Cursor) -> Step {
    // Some BSD PPP drivers label their frames as loopback.
    if rest.data.starts_with(&[0xff, 0x03]) {
        return Ok(PPP);
    }
    match *rest.take("loopback")? {
        [family, 0, 0, 0] | [0, 0, 0, family] | [0, family, 0, 0] if is_ip(family) => Ok(IP),
        [0, 0, high @ 6..=0xff, low] | [low, high @ 6..=0xff, 0, 0] => {
            Ok(Next::EtherType(u16::from_be_bytes([high, low])))
        }
        _ => Err(Skip::Other("non-IP loopback")),
    }
}

/// `AF_INET`, then `AF_INET6` on Linux, Windows, NetBSD, Solaris, FreeBSD and macOS.
fn is_ip(family: u8) -> bool {
    matches!(family, 2 | 10 | 23 | 24 | 26 | 28 | 30)
}
