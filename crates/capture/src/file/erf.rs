//! Endace's Extensible Record Format: records with no file header, alone or inside a pcap.

use super::order::Order::{Big, Little};
use super::{Buffer, NS_PER_S, Record, Stop, bad_length};
use crate::limits::MAX_RECORD_BYTES;
use crate::{Frame, link_type};

const HEADER_BYTES: usize = 16;
const EXTENSION_BYTES: usize = 8;
/// In the type byte and in each extension header: another extension header follows.
const MORE: u8 = 0x80;
const LAST_TYPE: u8 = 29;
const PADDING: u8 = 48;

/// With no magic number to go by, this many records must look right and lie close in time.
const RECORDS_PROBED: usize = 4;
const MAX_PROBED_GAP_NS: i64 = 7 * 86_400 * NS_PER_S;

struct Header {
    time_ns: i64,
    kind: u8,
    record_bytes: usize,
    loss_counter: u16,
    wire_bytes: u16,
}

impl Header {
    fn parse(bytes: &[u8]) -> Self {
        let (fraction, seconds) = (Little.u32(bytes, 0), Little.u32(bytes, 4));
        let subsecond_ns = (i64::from(fraction) * NS_PER_S + (1 << 31)) >> 32;
        Self {
            time_ns: i64::from(seconds) * NS_PER_S + subsecond_ns,
            kind: bytes[8] & !MORE,
            record_bytes: Big.u16(bytes, 10).into(),
            loss_counter: Big.u16(bytes, 12),
            wire_bytes: Big.u16(bytes, 14),
        }
    }

    /// The link type of the payload, and the bytes in front of it.
    fn link(&self) -> (u32, usize) {
        match self.kind {
            1 | 10 | 15 | 19 => (link_type::PPP_HDLC, 0),
            2 | 11 | 16 | 20 => (link_type::ETHERNET, 2),
            3 | 4 => (link_type::ATM_RFC1483, 4),
            5 | 17 => (link_type::PPP_HDLC, 4),
            22 | 23 => (link_type::RAW, 0),
            27 => (link_type::NOT_A_PACKET, 0),
            _ => (link_type::ERF, 0),
        }
    }

    /// Other types keep a colour or a hash in the loss counter's place.
    fn drops(&self) -> Option<u64> {
        matches!(self.kind, 1..=9 | 22 | 23).then_some(self.loss_counter.into())
    }
}

pub struct Erf {
    pub dropped: Option<u64>,
}

impl Erf {
    pub fn open(input: &mut Buffer) -> Option<Self> {
        let (mut at, mut first_ns) = (0, None);
        for probed in 0..RECORDS_PROBED {
            let ahead = input.peek(at + HEADER_BYTES);
            if ahead.len() < at + HEADER_BYTES {
                return (ahead.len() == at || probed > 1).then_some(Self { dropped: None });
            }
            let header = Header::parse(&ahead[at..]);
            let plausible = match header.kind {
                _ if ahead[at..].iter().all(is_text) => false,
                PADDING => true,
                1..=LAST_TYPE => {
                    let gap_ns = header.time_ns - *first_ns.get_or_insert(header.time_ns);
                    gap_ns.abs() < MAX_PROBED_GAP_NS
                }
                _ => false,
            };
            if !plausible || header.record_bytes < HEADER_BYTES {
                return None;
            }
            at += header.record_bytes;
        }
        Some(Self { dropped: None })
    }

    pub fn next(&mut self, input: &mut Buffer) -> Result<Record, Stop> {
        loop {
            let header = Header::parse(input.need(HEADER_BYTES)?);
            if header.record_bytes < HEADER_BYTES {
                return Err(bad_length("a record", header.record_bytes, MAX_RECORD_BYTES));
            }
            let data = input.take(header.record_bytes)?;
            self.dropped = super::sum_known([self.dropped, header.drops()]);
            if header.kind != PADDING {
                let (time_ns, wire_bytes) = (header.time_ns, header.wire_bytes.into());
                return Ok(Record { time_ns, link_type: link_type::ERF, wire_bytes, data });
            }
        }
    }
}

fn is_text(byte: &u8) -> bool {
    byte.is_ascii_graphic() || byte.is_ascii_whitespace()
}

/// The frame inside an ERF record, so that decoders and filters see an ordinary link type.
pub fn unwrapped(record: Frame<'_>) -> Frame<'_> {
    let Some((fixed, mut rest)) = record.data.split_at_checked(HEADER_BYTES) else { return record };
    let header = Header::parse(fixed);
    let mut more = fixed[8] & MORE != 0;
    while more && let Some((extension, after)) = rest.split_at_checked(EXTENSION_BYTES) {
        (more, rest) = (extension[0] & MORE != 0, after);
    }
    let (link_type, lead_bytes) = header.link();
    let padded = rest.get(lead_bytes..).unwrap_or_default();
    let data = &padded[..padded.len().min(header.wire_bytes.into())];
    Frame::new(header.time_ns, link_type, header.wire_bytes.into(), data)
}
