//! Where the datagrams of an offloaded frame end. With GSO or GRO, all but the last have one size.
//!
//! A packet with a short header has no length, and takes the rest of its datagram. So the end shows
//! only in the next datagram's connection id, or by trial with the key.

use std::ops::RangeInclusive;

use memchr::memmem;

use crate::header::is_long;

/// The most payload that one Ethernet frame carries over IPv4.
pub const ETHERNET_PAYLOAD_BYTES: usize = 1472;
/// Every path carries the least of these (RFC 9000, section 14).
pub const FULL_DATAGRAM_BYTES: RangeInclusive<usize> = 1200..=1500;
/// Linux's `UDP_MAX_SEGMENTS`.
pub const MAX_DATAGRAMS: usize = 128;
/// So many bytes recur in a datagram's ciphertext once in three million.
pub const TELLING_ID_BYTES: usize = 4;

/// The length of the short-header packet that `rest` begins with, if another to the same id follows.
pub fn before_next_id(rest: &[u8]) -> Option<usize> {
    let id = rest.get(1..=TELLING_ID_BYTES)?;
    let next = 1 + memmem::find(&rest[2..], id)?;
    Some(next).filter(|&next| next > TELLING_ID_BYTES && !is_long(rest[next]))
}

/// The sizes that would divide a frame evenly.
pub fn even_sizes(frame_bytes: usize) -> impl Iterator<Item = usize> {
    (2..=MAX_DATAGRAMS)
        .filter(move |&count| frame_bytes.is_multiple_of(count))
        .map(move |count| frame_bytes / count)
}
