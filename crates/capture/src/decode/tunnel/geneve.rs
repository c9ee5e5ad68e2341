//! Geneve (RFC 8926).

use super::NOT_THIS;
use crate::decode::{Cursor, Next, Step, be16, link::fixed};

pub fn decode(rest: &mut Cursor) -> Step {
    let header = rest.take::<8>("Geneve")?;
    let (version, option_words, protocol) = (header[0] >> 6, header[0] & 0x3f, be16(header, 2));
    if version != 0 || protocol < 0x0800 {
        return NOT_THIS;
    }
    fixed(rest, usize::from(option_words) * 4, "Geneve", Next::EtherType(protocol))
}
