//! The log of the BSD packet filter, pf.

use crate::decode::{Cursor, IP, Step};

pub fn decode(rest: &mut Cursor) -> Step {
    let &[bytes] = rest.peek("pflog")?;
    super::fixed(rest, usize::from(bytes).next_multiple_of(4), "pflog", IP)
}
