//! Teredo (RFC 4380).

use super::NOT_THIS;
use crate::decode::{Cursor, IP, Step};

const NAME: &str = "Teredo";

pub fn decode(rest: &mut Cursor) -> Step {
    if let &[0, 1, id_bytes, secret_bytes] = rest.peek(NAME)? {
        rest.skip(13 + usize::from(id_bytes) + usize::from(secret_bytes), NAME)?;
    }
    if rest.peek(NAME)? == &[0, 0] {
        rest.skip(8, NAME)?; // The origin indication.
    }
    if rest.peek::<40>(NAME)?[0] >> 4 == 6 { Ok(IP) } else { NOT_THIS }
}
