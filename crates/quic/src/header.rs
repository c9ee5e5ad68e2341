//! The unprotected part of a packet's header (RFC 9000, section 17; RFC 9369).

use pathlens_capture::Level;

use crate::wire::Wire;

pub const MAX_ID_BYTES: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    /// Drafts 29 to 32. The earlier ones have its header, and other salts.
    Draft,
    One,
    Two,
}

impl Version {
    fn from_number(number: i64) -> Option<Self> {
        match number {
            1 | 0xff00_0021 | 0xff00_0022 => Some(Self::One),
            0x6b33_43cf => Some(Self::Two),
            0xff00_0016..=0xff00_0020 => Some(Self::Draft),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Protected(Version, Level),
    Retry,
    VersionNegotiation,
}

#[derive(Clone, Copy, Debug)]
pub struct LongHeader<'a> {
    pub kind: Kind,
    pub destination_id: &'a [u8],
    pub source_id: &'a [u8],
    /// Where its packet number begins and where its packet ends, if it says so within the capture.
    pub extent: Option<(usize, usize)>,
}

#[inline]
pub fn is_long(first_byte: u8) -> bool {
    first_byte & 0x80 != 0
}

/// Whether these bytes begin a long header of a version that is known, or list other versions.
#[inline]
pub fn may_be_long(head: &[u8]) -> bool {
    kind(&mut Wire(head)).is_some()
}

#[inline]
fn kind(wire: &mut Wire) -> Option<Kind> {
    let first = Some(wire.number(1)? as u8).filter(|&first| is_long(first))?;
    let version = match wire.number(4)? {
        0 => return Some(Kind::VersionNegotiation),
        number => Version::from_number(number)?,
    };
    // Version 2 has the same types, each one higher.
    Some(match (first >> 4).wrapping_sub((version == Version::Two).into()) & 3 {
        0 => Kind::Protected(version, Level::Initial),
        1 => Kind::Protected(version, Level::ZeroRtt),
        2 => Kind::Protected(version, Level::Handshake),
        _ => Kind::Retry,
    })
}

impl<'a> LongHeader<'a> {
    pub fn parse(packet: &'a [u8]) -> Option<Self> {
        let mut wire = Wire(packet);
        let kind = kind(&mut wire)?;
        let mut id = || wire.vector(1).filter(|id| id.len() <= MAX_ID_BYTES);
        let (destination_id, source_id) = (id()?, id()?);
        let mut extent = || {
            let Kind::Protected(_, level) = kind else { return None };
            if level == Level::Initial {
                let _token = wire.varint_vector()?;
            }
            let rest_bytes = u16::try_from(wire.varint()?).ok()?;
            let number_at = packet.len() - wire.0.len();
            Some((number_at, number_at + usize::from(rest_bytes)))
        };
        Some(Self { kind, destination_id, source_id, extent: extent() })
    }
}

/// The whole packet number that lies nearest to the next one expected (RFC 9000, appendix A.3).
#[inline]
pub fn expand_number(truncated: i64, bytes: usize, expected: i64) -> i64 {
    let unused_bits = 64 - 8 * bytes;
    let nearest = expected + ((truncated - expected) << unused_bits >> unused_bits);
    if nearest < 0 { truncated } else { nearest }
}
