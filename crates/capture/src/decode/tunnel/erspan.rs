//! Cisco's remote port mirroring (draft-foschiano-erspan).

use crate::decode::{Cursor, ETHERNET, IP, Step, link::fixed};

const NAME: &str = "ERSPAN";

/// Type I has no header of its own, and no sequence number in the GRE header.
pub fn type_1_or_2(rest: &mut Cursor, has_sequence: bool) -> Step {
    match has_sequence {
        false => Ok(ETHERNET),
        true if rest.peek::<1>(NAME)?[0] >> 4 == 2 => type_3(rest),
        true => fixed(rest, 8, NAME, ETHERNET),
    }
}

pub fn type_3(rest: &mut Cursor) -> Step {
    const IP_FRAME: u8 = 2;
    const HAS_SUBHEADER: u8 = 0x01;

    let &[.., kind, flags] = rest.take::<12>(NAME)?;
    let next = if kind >> 2 & 0x1f == IP_FRAME { IP } else { ETHERNET };
    fixed(rest, if flags & HAS_SUBHEADER != 0 { 8 } else { 0 }, NAME, next)
}
