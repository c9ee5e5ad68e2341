//! VXLAN (RFC 7348) and its Generic Protocol Extension (draft-ietf-nvo3-vxlan-gpe).

use super::NOT_THIS;
use crate::decode::{Cursor, ETHERNET, IP, MPLS, NSH, Next, Step};

const HAS_NETWORK_ID: u8 = 0x08;
const HAS_PROTOCOL: u8 = 0x04;
/// The Group Policy extension.
const HAS_GROUP: u8 = 0x80;

pub fn decode(rest: &mut Cursor) -> Step {
    match rest.peek::<1>("VXLAN")?[0] & !HAS_GROUP {
        flags if flags & !HAS_PROTOCOL == HAS_NETWORK_ID => generic(rest),
        _ => NOT_THIS,
    }
}

pub fn generic(rest: &mut Cursor) -> Step {
    match *rest.take::<8>("VXLAN")? {
        [flags, ..] if flags & HAS_NETWORK_ID == 0 => NOT_THIS,
        [flags, ..] if flags & HAS_PROTOCOL == 0 => Ok(ETHERNET),
        [_, _, _, protocol, ..] => next_protocol(protocol).map_or(NOT_THIS, Ok),
    }
}

/// NSH uses the same numbers.
pub fn next_protocol(number: u8) -> Option<Next> {
    match number {
        1 | 2 => Some(IP),
        3 => Some(ETHERNET),
        4 => Some(NSH),
        5 => Some(MPLS),
        _ => None,
    }
}
