//! Apple's packet tap, which `tcpdump -i any` writes on macOS.

use crate::decode::cursor::le32;
use crate::decode::{Cursor, Next, Step};

pub fn decode(rest: &mut Cursor) -> Step {
    let header = rest.peek::<12>("PKTAP")?;
    super::fixed(rest, le32(header, 0) as usize, "PKTAP", Next::Link(le32(header, 8)))
}
