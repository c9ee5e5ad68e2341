//! Solaris snoop (RFC 1761).

use super::{Buffer, NS_PER_S, Record, Stop, bad_length, order::Order::Big};
use crate::limits::MAX_RECORD_BYTES;
use crate::link_type;

const MAGIC: &[u8] = b"snoop\0\0\0";
const FILE_HEADER_BYTES: usize = 16;
const RECORD_HEADER_BYTES: usize = 24;

pub struct Snoop {
    link_type: u32,
    pub dropped: Option<u64>,
}

impl Snoop {
    pub fn open(input: &mut Buffer) -> Result<Option<Self>, Stop> {
        if input.peek(MAGIC.len()) != MAGIC {
            return Ok(None);
        }
        let header = input.take(FILE_HEADER_BYTES)?;
        let link_type = match Big.u32(input.at(header), 12) {
            0 | 4 => link_type::ETHERNET,
            2 => link_type::TOKEN_RING,
            8 => link_type::FDDI,
            18 => link_type::SUNATM,
            26 => link_type::IPOIB,
            0x8000_0001 | 0x8000_0002 => link_type::RAW,
            other => return Err(Stop::Corrupt(format!("snoop link type {other} is unknown"))),
        };
        Ok(Some(Self { link_type, dropped: None }))
    }

    pub fn next(&mut self, input: &mut Buffer) -> Result<Record, Stop> {
        let header = input.need(RECORD_HEADER_BYTES)?;
        let [wire_bytes, captured_bytes, record_bytes, drops, seconds, microseconds] =
            std::array::from_fn(|field| Big.u32(header, 4 * field));
        let used_bytes = RECORD_HEADER_BYTES.saturating_add(captured_bytes as usize);
        let record_bytes = record_bytes as usize;
        if !(used_bytes..=MAX_RECORD_BYTES).contains(&record_bytes) {
            return Err(bad_length("a record", record_bytes, MAX_RECORD_BYTES));
        }
        let start = input.take(record_bytes)?.start;
        self.dropped = Some(drops.into());
        Ok(Record {
            time_ns: i64::from(seconds) * NS_PER_S + i64::from(microseconds) * 1000,
            link_type: self.link_type,
            wire_bytes,
            data: start + RECORD_HEADER_BYTES..start + used_bytes,
        })
    }
}
