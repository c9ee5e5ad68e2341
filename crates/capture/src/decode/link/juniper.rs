//! The header that Junos puts in front of captured frames.

use crate::decode::{Cursor, IP, MPLS, Next, Skip, Step};

const NAME: &str = "Juniper";
const NO_LINK_HEADER: u8 = 0x02;
const HAS_EXTENSIONS: u8 = 0x80;

/// `link` is what follows, unless the router had already stripped it.
pub fn decode(rest: &mut Cursor, link: Next) -> Step {
    let &[b'M', b'G', b'C', flags] = rest.take(NAME)? else { return Err(Skip::Malformed(NAME)) };
    if flags & HAS_EXTENSIONS != 0 {
        let bytes = rest.take_u16(NAME)?;
        rest.skip(bytes.into(), NAME)?;
    }
    if flags & NO_LINK_HEADER == 0 {
        return Ok(link);
    }
    match *rest.take(NAME)? {
        [2 | 6, 0, 0, 0] | [0, 0, 0, 2 | 6] => Ok(IP),
        [3 | 5, 0, 0, 0] | [0, 0, 0, 3 | 5] => Ok(MPLS),
        _ => Err(Skip::Other("non-IP Juniper")),
    }
}
