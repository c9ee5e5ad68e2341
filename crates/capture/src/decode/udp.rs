//! UDP (RFC 768).

use super::cursor::{Cursor, be16};
use super::{Ports, Skip};
use crate::Udp;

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

#[inline]
pub fn head(payload: Cursor) -> Udp {
    let mut udp = Udp::default();
    let count = payload.data.len().min(udp.head.len());
    udp.head[..count].copy_from_slice(&payload.data[..count]);
    udp.head_bytes = count as u8;
    udp
}
