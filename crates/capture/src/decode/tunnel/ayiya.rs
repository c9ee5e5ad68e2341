//! Anything In Anything, the tunnel of IPv6 brokers (draft-massar-v6ops-ayiya).

use super::NOT_THIS;
use crate::decode::{Cursor, IP, Step, link::fixed};

const FORWARD: u8 = 1;

pub fn decode(rest: &mut Cursor) -> Step {
    let &[identity, signature, operation, protocol, ..] = rest.take::<8>("AYIYA")?;
    if operation & 0x0f != FORWARD || !matches!(protocol, 4 | 41) {
        return NOT_THIS;
    }
    fixed(rest, (1 << (identity >> 4)) + usize::from(signature >> 4) * 4, "AYIYA", IP)
}
