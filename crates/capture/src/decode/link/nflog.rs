//! Linux netfilter's log: attributes in the capturing host's byte order, one of them the packet.

use crate::decode::cursor::{be16, le16};
use crate::decode::{Cursor, IP, Skip, Step};

const NAME: &str = "NFLOG";
const ATTRIBUTE_HEADER_BYTES: usize = 4;
const NFULA_PAYLOAD: u16 = 9;

pub fn decode(rest: &mut Cursor) -> Step {
    rest.skip(4, NAME)?;
    // Attribute types are small numbers, so the first one shows the byte order.
    let read = if rest.peek::<4>(NAME)?[2] == 0 { be16 } else { le16 };
    loop {
        let header = rest.take::<ATTRIBUTE_HEADER_BYTES>(NAME)?;
        if read(header, 2) == NFULA_PAYLOAD {
            return Ok(IP);
        }
        let value_bytes = usize::from(read(header, 0)).checked_sub(ATTRIBUTE_HEADER_BYTES);
        rest.skip(value_bytes.ok_or(Skip::Malformed(NAME))?.next_multiple_of(4), NAME)?;
    }
}
