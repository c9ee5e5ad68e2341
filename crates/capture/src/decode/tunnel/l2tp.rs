//! L2TP version 2 (RFC 2661). Version 3 cannot be read without its signalling.

use super::NOT_THIS;
use crate::decode::{Cursor, PPP, Step};

const NAME: &str = "L2TP";
const CONTROL: u16 = 0x8000;
const HAS_LENGTH: u16 = 0x4000;
const HAS_SEQUENCE: u16 = 0x0800;
const HAS_OFFSET: u16 = 0x0200;
const VERSION: u16 = 0x000f;

pub fn decode(rest: &mut Cursor) -> Step {
    let flags = rest.take_u16(NAME)?;
    if flags & (CONTROL | VERSION) != 2 {
        return NOT_THIS;
    }
    let bytes_if = |flag, bytes| if flags & flag != 0 { bytes } else { 0 };
    rest.skip(bytes_if(HAS_LENGTH, 2) + 4 + bytes_if(HAS_SEQUENCE, 4), NAME)?;
    if flags & HAS_OFFSET != 0 {
        let padding_bytes = rest.take_u16(NAME)?;
        rest.skip(padding_bytes.into(), NAME)?;
    }
    Ok(PPP)
}
