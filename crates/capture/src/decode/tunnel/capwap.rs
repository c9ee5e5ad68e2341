//! The data channel between an access point and its controller (RFC 5415).

use super::NOT_THIS;
use crate::decode::{Cursor, ETHERNET, Step, WIFI, be16, link::fixed};

const NATIVE_FRAME: u16 = 0x0100;
const FRAGMENT: u16 = 0x0080;
const KEEP_ALIVE: u16 = 0x0008;

pub fn decode(rest: &mut Cursor) -> Step {
    let header = rest.peek::<8>("CAPWAP")?;
    let (is_plain, words, flags) = (header[0] == 0, header[1] >> 3, be16(header, 2));
    let is_later_fragment = flags & FRAGMENT != 0 && be16(header, 6) >> 3 != 0;
    if !is_plain || words < 2 || flags & KEEP_ALIVE != 0 || is_later_fragment {
        return NOT_THIS;
    }
    let next = if flags & NATIVE_FRAME != 0 { WIFI } else { ETHERNET };
    fixed(rest, usize::from(words) * 4, "CAPWAP", next)
}
