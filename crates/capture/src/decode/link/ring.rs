//! FDDI and Token Ring.

use super::llc;
use crate::decode::{Cursor, Skip, Step};

pub fn fddi(rest: &mut Cursor) -> Step {
    const HEADER_BYTES: usize = 13;
    const PADDING_BYTES: usize = 3;

    // Ultrix, Digital UNIX and NetBSD pad the header in front, to align what follows.
    let has_snap_at = |at| rest.data.get(at..).is_some_and(|it: &[u8]| it.starts_with(&llc::SNAP));
    let padded = !has_snap_at(HEADER_BYTES) && has_snap_at(HEADER_BYTES + PADDING_BYTES);
    rest.skip(HEADER_BYTES + if padded { PADDING_BYTES } else { 0 }, "FDDI")?;
    llc::decode(rest)
}

pub fn token_ring(rest: &mut Cursor) -> Step {
    const LLC_FRAME: u8 = 1;
    const SOURCE_ROUTED: u8 = 0x80;

    let header = rest.take::<14>("Token Ring")?;
    if header[1] >> 6 != LLC_FRAME {
        return Err(Skip::Other("Token Ring management"));
    }
    if header[8] & SOURCE_ROUTED != 0 {
        let route_bytes = rest.peek::<1>("Token Ring")?[0] & 0x1f;
        rest.skip(route_bytes.into(), "Token Ring")?;
    }
    llc::decode(rest)
}
