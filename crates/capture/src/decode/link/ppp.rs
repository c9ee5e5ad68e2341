//! PPP (RFC 1661, RFC 1662), PPPoE (RFC 2516) and Cisco HDLC.

use super::fixed;
use crate::decode::{Cursor, ETHERNET, IP, MPLS, Next, PPP, Skip, Step, be16};

pub fn decode(rest: &mut Cursor) -> Step {
    match rest.peek("PPP")? {
        // Serial links of both kinds are captured under one link type.
        [0x0f | 0x8f, 0x00] => return cisco_hdlc(rest),
        // Address and control, which may be left out. pppd puts the direction in the address.
        [0xff | 0x00 | 0x01, 0x03] => rest.skip(2, "PPP")?,
        _ => {}
    }
    // A protocol number ends in its first odd byte.
    let protocol = match rest.peek::<1>("PPP")?[0] & 1 {
        1 => rest.take::<1>("PPP")?[0].into(),
        _ => rest.take_u16("PPP")?,
    };
    match protocol {
        0x0021 | 0x0057 => Ok(IP),
        0x0281 | 0x0283 => Ok(MPLS),
        0x0031 => fixed(rest, 2, "PPP bridging", ETHERNET),
        0x003d => multilink(rest),
        0x002d | 0x002f | 0x00fd => Err(Skip::Other("compressed or encrypted PPP")),
        0x8000.. => Err(Skip::Other("PPP control")),
        _ => Err(Skip::Other("non-IP PPP")),
    }
}

/// RFC 1990. The first fragment has the headers.
fn multilink(rest: &mut Cursor) -> Step {
    const BEGINNING: u8 = 0x80;

    match rest.take::<4>("multilink PPP")?[0] & BEGINNING {
        0 => Err(Skip::Other("multilink PPP fragment")),
        _ => Ok(PPP),
    }
}

pub fn over_ethernet(rest: &mut Cursor) -> Step {
    match rest.take::<6>("PPPoE")? {
        [_, 0, ..] => Ok(PPP),
        _ => Err(Skip::EtherType(0x8863)),
    }
}

pub fn cisco_hdlc(rest: &mut Cursor) -> Step {
    match be16(rest.take::<4>("Cisco HDLC")?, 2) {
        0x8035 => Err(Skip::Other("Cisco HDLC keep-alive")),
        ether_type => Ok(Next::EtherType(ether_type)),
    }
}
