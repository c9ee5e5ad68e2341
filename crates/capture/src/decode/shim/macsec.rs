//! MACsec (IEEE 802.1AE), where it authenticates without encrypting.

use crate::decode::{Cursor, Skip, Step};

const HAS_CHANNEL_ID: u8 = 0x20;
const ENCRYPTED_OR_CHANGED: u8 = 0x0c;

pub fn decode(rest: &mut Cursor) -> Step {
    let &[flags] = rest.peek("MACsec")?;
    if flags & ENCRYPTED_OR_CHANGED != 0 {
        return Err(Skip::Other("encrypted MACsec"));
    }
    super::tag(rest, if flags & HAS_CHANNEL_ID != 0 { 14 } else { 6 }, "MACsec")
}
