//! The radio information that precedes 802.11 frames: radiotap, Prism, AVS and PPI.

use super::fixed;
use crate::decode::cursor::{be32, le16, le32};
use crate::decode::{Cursor, Next, Skip, Step, WIFI};

pub fn radiotap(rest: &mut Cursor) -> Step {
    const BAD_FCS: u8 = 0x40;

    let bytes = le16(rest.peek::<4>("radiotap")?, 2);
    match radiotap_flags(rest.take_slice(bytes.into(), "radiotap")?) {
        Some(flags) if flags & BAD_FCS != 0 => Err(Skip::Other("802.11 with a bad checksum")),
        _ => Ok(WIFI),
    }
}

/// Fields follow a chain of presence words. Only the 8-byte timer can precede the flags.
fn radiotap_flags(header: &[u8]) -> Option<u8> {
    const HAS_TIMER: u8 = 0x01;
    const HAS_FLAGS: u8 = 0x02;

    let words = header.get(4..)?.chunks_exact(4).position(|word| word[3] & 0x80 == 0)? + 1;
    let (present, fields) = (header[4], 4 + 4 * words);
    let at = if present & HAS_TIMER != 0 { fields.next_multiple_of(8) + 8 } else { fields };
    header.get(at).copied().filter(|_| present & HAS_FLAGS != 0)
}

/// Drivers write either header under either link type, and Prism in their own byte order.
pub fn prism_or_avs(rest: &mut Cursor) -> Step {
    let header = rest.peek::<8>("Prism")?;
    fixed(rest, be32(header, 4).min(le32(header, 4)) as usize, "Prism", WIFI)
}

pub fn ppi(rest: &mut Cursor) -> Step {
    let header = rest.peek::<8>("PPI")?;
    fixed(rest, le16(header, 2).into(), "PPI", Next::Link(le32(header, 4)))
}
