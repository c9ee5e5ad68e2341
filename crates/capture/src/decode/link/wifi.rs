//! IEEE 802.11 data frames. Of an A-MSDU, only the first packet is read.

use super::llc;
use crate::decode::{Cursor, Skip, Step};

const NAME: &str = "802.11";

const TYPE: u8 = 0x0c;
const DATA: u8 = 0x08;
const NO_PAYLOAD: u8 = 0x40;
const QOS: u8 = 0x80;

const FOUR_ADDRESSES: u8 = 0x03;
const PROTECTED: u8 = 0x40;
const HT_CONTROL: u8 = 0x80;

const A_MSDU: u8 = 0x80;
const SUBFRAME_HEADER_BYTES: usize = 14;

/// What may lie unannounced before the LLC header: a driver's padding, or a mesh control field.
const GAP_BYTES: [usize; 8] = [0, 2, 6, 8, 12, 14, 18, 20];

pub fn decode(rest: &mut Cursor) -> Step {
    let &[kind, flags] = rest.peek(NAME)?;
    if kind & TYPE != DATA || kind & NO_PAYLOAD != 0 {
        return Err(Skip::Other("802.11 management and control"));
    }
    if flags & PROTECTED != 0 {
        return Err(Skip::Other("encrypted 802.11"));
    }
    rest.skip(if flags & FOUR_ADDRESSES == FOUR_ADDRESSES { 30 } else { 24 }, NAME)?;
    if kind & QOS != 0 {
        let &[control, _] = rest.take(NAME)?;
        rest.skip(if flags & HT_CONTROL != 0 { 4 } else { 0 }, NAME)?;
        rest.skip(if control & A_MSDU != 0 { SUBFRAME_HEADER_BYTES } else { 0 }, NAME)?;
    }
    let has_snap_at = |&at: &usize| rest.data.get(at..at + 3) == Some(&llc::SNAP);
    rest.skip(GAP_BYTES.into_iter().find(has_snap_at).unwrap_or(0), NAME)?;
    llc::decode(rest)
}
