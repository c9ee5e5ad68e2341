//! Frame Relay, with the encapsulation of RFC 2427 or Cisco's.

use super::{fixed, llc};
use crate::decode::{Cursor, IP, Next, PPP, Skip, Step};

const NAME: &str = "Frame Relay";

pub fn decode(rest: &mut Cursor) -> Step {
    // The address ends in its first odd byte.
    let last = rest.data.iter().take(4).position(|byte| byte & 1 == 1);
    rest.skip(last.ok_or(Skip::Malformed(NAME))? + 1, NAME)?;
    match rest.data {
        [0x03, 0xcc | 0x8e, ..] => fixed(rest, 2, NAME, IP),
        [0x03, 0xcf, ..] => fixed(rest, 2, NAME, PPP),
        [0x03, 0x00, 0x80, ..] => rest.skip(3, NAME).and_then(|()| llc::snap(rest)),
        [0x03, ..] => Err(Skip::Other("Frame Relay control")),
        _ => rest.take_u16(NAME).map(Next::EtherType),
    }
}
