//! GTP-U, the user plane of mobile networks (3GPP TS 29.281).

use super::NOT_THIS;
use crate::decode::{Cursor, IP, Step};

const NAME: &str = "GTP-U";
const VERSION_1: u8 = 0x30;
const USER_DATA: u8 = 0xff;
const HAS_OPTIONAL_FIELDS: u8 = 0x07;
const HAS_EXTENSION: u8 = 0x04;

pub fn decode(rest: &mut Cursor) -> Step {
    let &[flags, message, ..] = rest.take::<8>(NAME)?;
    if flags & 0xf0 != VERSION_1 || message != USER_DATA {
        return NOT_THIS;
    }
    if flags & HAS_OPTIONAL_FIELDS != 0 {
        let mut next_extension = rest.take::<4>(NAME)?[3];
        while flags & HAS_EXTENSION != 0 && next_extension != 0 {
            let &[words] = rest.peek(NAME)?;
            let [.., next] = rest.take_slice(usize::from(words) * 4, NAME)? else {
                return NOT_THIS;
            };
            next_extension = *next;
        }
    }
    if matches!(rest.peek::<1>(NAME)?[0] >> 4, 4 | 6) { Ok(IP) } else { NOT_THIS }
}
