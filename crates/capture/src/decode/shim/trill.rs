//! TRILL (RFC 6325).

use crate::decode::{Cursor, ETHERNET, Step, be16, link::fixed};

pub fn decode(rest: &mut Cursor) -> Step {
    let option_words = be16(rest.take::<6>("TRILL")?, 0) >> 6 & 0x1f;
    fixed(rest, usize::from(option_words) * 4, "TRILL", ETHERNET)
}
