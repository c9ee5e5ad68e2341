//! DNS over UDP (RFC 1035). No library reads a message that the snap length has cut short.

use super::name_text;
use crate::decode::cursor::{Cursor, be16};
use crate::limits::{MAX_DNS_ADDRESSES, MAX_NAME_BYTES};
use crate::{Address, Packet};

pub const PORT: u16 = 53;
const HEADER_BYTES: usize = 12;
const RESPONSE: u16 = 0x8000;
const OPCODE: u16 = 0x7800;
const TRUNCATED: u16 = 0x0200;
const RCODE: u16 = 0x000f;
const MAX_LABEL_BYTES: u8 = 63;
const CLASS_IN: u16 = 1;
const TYPE_A: u16 = 1;
const TYPE_AAAA: u16 = 28;
/// NetBIOS, mDNS and LLMNR share the format. They ask whoever listens, and silence is an answer.
const NEIGHBOURLY_PORTS: [u16; 3] = [137, 5353, 5355];

/// A standard query with one question, or the response to one.
#[derive(Debug, PartialEq, Eq)]
pub struct DnsMessage {
    pub id: u16,
    /// `None` in a query.
    pub response_code: Option<u8>,
    /// The question's name and type, unless the capture ends before them.
    pub question: Option<(String, u16)>,
    pub addresses: Vec<Address>,
    /// It has answers that are not in the capture.
    pub is_cut: bool,
}

/// Resolvers listen on other ports than 53 too, so a message is known by its question.
#[inline]
pub fn message(payload: Cursor, packet: &Packet) -> Option<DnsMessage> {
    let (header, rest) = payload.data.split_first_chunk::<HEADER_BYTES>()?;
    let is_standard = be16(header, 2) & OPCODE == 0 && be16(header, 4) == 1;
    is_standard.then(|| body(header, rest, payload.wire_bytes, packet))?
}

#[inline(never)]
fn body(header: &[u8], mut rest: &[u8], wire_bytes: usize, packet: &Packet) -> Option<DnsMessage> {
    let (flags, answers) = (be16(header, 2), be16(header, 6));
    let is_response = flags & RESPONSE != 0;
    let resolver = if is_response { packet.src } else { packet.dst };
    let is_snapped = HEADER_BYTES + rest.len() < wire_bytes;
    let question = question(&mut rest);
    let is_known = question.is_some() || (is_snapped && resolver.port == PORT);
    let is_group = resolver.address.is_multicast() || NEIGHBOURLY_PORTS.contains(&resolver.port);
    if !is_known || is_group || (!is_response && answers > 0) {
        return None;
    }
    let mut addresses = Vec::new();
    let is_whole =
        question.is_some() && (0..answers).all(|_| answer(&mut rest, &mut addresses).is_some());
    Some(DnsMessage {
        id: be16(header, 0),
        response_code: is_response.then_some((flags & RCODE) as u8),
        question,
        addresses,
        is_cut: (answers > 0 && !is_whole) || flags & TRUNCATED != 0,
    })
}

fn question(rest: &mut &[u8]) -> Option<(String, u16)> {
    let mut name = Vec::new();
    while let length @ 1.. = *rest.split_off_first()? {
        name.extend_from_slice(rest.split_off(..length.into())?);
        if length > MAX_LABEL_BYTES || name.len() > MAX_NAME_BYTES {
            return None;
        }
        name.push(b'.');
    }
    name.pop();
    let fields = rest.split_off(..4)?;
    (be16(fields, 2) == CLASS_IN).then(|| (name_text(&name), be16(fields, 0)))
}

/// Passes over one resource record, and keeps its address if it has one.
fn answer(rest: &mut &[u8], addresses: &mut Vec<Address>) -> Option<()> {
    while let length @ 1.. = *rest.split_off_first()? {
        // A pointer to an earlier name ends this one, and need not be followed.
        if length > MAX_LABEL_BYTES {
            rest.split_off_first()?;
            break;
        }
        rest.split_off(..length.into())?;
    }
    let fields = rest.split_off(..10)?;
    let data = rest.split_off(..be16(fields, 8).into())?;
    let address = match be16(fields, 0) {
        TYPE_A => data.try_into().ok().map(Address::v4),
        TYPE_AAAA => data.try_into().ok().map(Address),
        _ => None,
    };
    addresses.extend(address.filter(|_| addresses.len() < MAX_DNS_ADDRESSES));
    Some(())
}
