//! TZSP, in which MikroTik routers stream their captures.

use super::NOT_THIS;
use crate::decode::{Cursor, ETHERNET, Step, WIFI};

const NAME: &str = "TZSP";
const PADDING: u8 = 0;
const END: u8 = 1;

pub fn decode(rest: &mut Cursor) -> Step {
    let next = match rest.take(NAME)? {
        [1, 0 | 1, 0, 1] => ETHERNET,
        [1, 0 | 1, 0, 18] => WIFI,
        _ => return NOT_THIS,
    };
    loop {
        match rest.take(NAME)? {
            [PADDING] => {}
            [END] => return Ok(next),
            _ => {
                let &[bytes] = rest.take(NAME)?;
                rest.skip(bytes.into(), NAME)?;
            }
        }
    }
}
