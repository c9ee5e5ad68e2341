//! UDP (RFC 768).

use super::cursor::{Cursor, be16};
use super::{Ports, Skip};

const HEADER_BYTES: usize = 8;

#[inline]
pub fn header(rest: &mut Cursor) -> Result<Ports, Skip> {
    let header = rest.take::<HEADER_BYTES>("UDP")?;
    match usize::from(be16(header, 4)) {
        0 => {} // Too long for the field, or left to offload: the IP length stands.
        1..HEADER_BYTES => return Err(Skip::Malformed("UDP")),
        bytes => rest.set_length(rest.wire_bytes.min(bytes - HEADER_BYTES)),
    }
    Ok(Ports::of(header))
}
