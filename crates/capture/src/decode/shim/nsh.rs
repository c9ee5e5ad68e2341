//! The Network Service Header (RFC 8300).

use crate::decode::{Cursor, Skip, Step, tunnel::vxlan};

pub fn decode(rest: &mut Cursor) -> Step {
    let &[_, words, _, protocol] = rest.peek("NSH")?;
    rest.skip(usize::from(words & 0x3f) * 4, "NSH")?;
    vxlan::next_protocol(protocol).ok_or(Skip::Other("non-IP NSH"))
}
