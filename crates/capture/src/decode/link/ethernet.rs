//! Ethernet II and IEEE 802.3.

use crate::decode::{Cursor, ETHERNET, IPV4, IPV6, Next, Step, be16};

const HEADER_BYTES: usize = 14;
const ISL_BYTES: usize = 26;

#[inline(always)]
pub fn decode(rest: &mut Cursor) -> Step {
    let header = rest.take::<HEADER_BYTES>("Ethernet")?;
    // Cisco's ISL trunks wrap a whole frame, and are known by their destination address.
    if let [0x01 | 0x03, 0x00, 0x0c, 0x00, 0x00, ..] = header {
        return super::fixed(rest, ISL_BYTES - HEADER_BYTES, "ISL", ETHERNET);
    }
    Ok(Next::EtherType(be16(header, 12)))
}

/// What follows the header, if that is IP.
#[inline(always)]
pub fn ip_datagram(mut rest: Cursor) -> Option<Cursor> {
    matches!(decode(&mut rest), Ok(IPV4 | IPV6)).then_some(rest)
}
