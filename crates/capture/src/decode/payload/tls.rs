//! TLS record headers (RFC 8446, section 5.1), and the name in a ClientHello (RFC 6066).

use super::name_text;
use crate::limits::MAX_NAME_BYTES;

pub const HEADER_BYTES: usize = 5;
/// The whole ChangeCipherSpec record, which has one byte of content.
const CIPHER_CHANGE_BYTES: u32 = 6;
/// TLS 1.2's bound on a record's ciphertext (RFC 5246, section 6.2.3).
const MAX_CONTENT_BYTES: u16 = 16_384 + 2_048;
const CLIENT_HELLO: u8 = 1;
const SERVER_NAME: [u8; 2] = [0, 0];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecordKind {
    /// A ClientHello.
    Hello,
    /// Any other handshake message that says what it is, or a ChangeCipherSpec alone.
    Handshake,
    Alert,
    /// Application data. TLS 1.3 disguises most of its handshake, and its alerts, as that.
    Opaque,
    /// No record, but the first words of HTTP/2 in the clear (RFC 9113, section 3.4).
    Http2Preface,
}

impl RecordKind {
    pub const ALL: [Self; 5] =
        [Self::Hello, Self::Handshake, Self::Alert, Self::Opaque, Self::Http2Preface];
}

/// The record with which a segment seems to begin, after any ChangeCipherSpec.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    pub kind: RecordKind,
    pub follows_cipher_change: bool,
    /// As its header states, so without that.
    pub content_bytes: u16,
}

impl Record {
    /// Where it ends, counted from the start of its segment.
    pub fn end_offset(self) -> u32 {
        let before = if self.follows_cipher_change { CIPHER_CHANGE_BYTES } else { 0 };
        before + HEADER_BYTES as u32 + u32::from(self.content_bytes)
    }
}

#[inline(always)]
pub fn record(payload: &[u8]) -> Option<Record> {
    let (follows_cipher_change, payload) = match payload {
        [20, 3, _, 0, 1, 1, rest @ ..] if rest.len() >= HEADER_BYTES => (true, rest),
        _ => (false, payload),
    };
    let (kind, length) = match *payload {
        [23, 3, 0..=3, high, low, ..] => (RecordKind::Opaque, [high, low]),
        // An encrypted Finished may begin with any byte, but not with a hello's length and version.
        [22, 3, 0..=3, high, low, CLIENT_HELLO, 0, _, _, 3, ..] => (RecordKind::Hello, [high, low]),
        [20 | 22, 3, 0..=3, high, low, ..] => (RecordKind::Handshake, [high, low]),
        [21, 3, 0..=3, high, low, ..] => (RecordKind::Alert, [high, low]),
        [b'P', b'R', b'I', b' ', b'*', ..] => (RecordKind::Http2Preface, [0, 0]),
        _ => return None,
    };
    let content_bytes = u16::from_be_bytes(length);
    (content_bytes <= MAX_CONTENT_BYTES).then_some(Record {
        kind,
        follows_cipher_change,
        content_bytes,
    })
}

/// The name in a ClientHello message, which may be cut short anywhere after it.
pub fn server_name(message: &[u8]) -> Option<String> {
    /// The message's type and length, the version and the random.
    const FIXED_BYTES: usize = 38;

    let mut rest = message.get(FIXED_BYTES..).filter(|_| message[0] == CLIENT_HELLO)?;
    let _session_id = vector::<1>(&mut rest)?;
    let _cipher_suites = vector::<2>(&mut rest)?;
    let _compression_methods = vector::<1>(&mut rest)?;
    let _extensions_length = rest.split_off(..2)?;
    loop {
        let (kind, mut value) = (rest.split_off(..2)?, vector::<2>(&mut rest)?);
        if kind == SERVER_NAME {
            let _list_length_and_name_type = value.split_off(..3)?;
            let name = vector::<2>(&mut value)?;
            return (1..=MAX_NAME_BYTES).contains(&name.len()).then(|| name_text(name));
        }
    }
}

/// Takes a vector whose length is given in `N` bytes.
fn vector<'a, const N: usize>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = rest.split_off(..N)?.iter().fold(0, |sum, &byte| sum << 8 | usize::from(byte));
    rest.split_off(..length)
}
