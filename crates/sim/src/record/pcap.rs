//! Writes packets as a nanosecond pcap of Ethernet headers, without payload.

use std::io::{self, Write};

use super::tap::Frames;
use crate::time::SECOND;

const NANOSECOND_MAGIC: u32 = 0xA1B2_3C4D;
/// Version 2.4, as one little-endian word.
const VERSION: u32 = 0x0004_0002;
const SNAP_LENGTH: u32 = 128;
const LINKTYPE_ETHERNET: u32 = 1;

pub struct PcapWriter<W> {
    sink: W,
    /// The first failure, after which nothing more is written.
    status: io::Result<()>,
}

impl<W: Write> PcapWriter<W> {
    pub fn new(mut sink: W) -> Self {
        let header = [NANOSECOND_MAGIC, VERSION, 0, 0, SNAP_LENGTH, LINKTYPE_ETHERNET];
        let status = sink.write_all(header.map(u32::to_le_bytes).as_flattened());
        Self { sink, status }
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.status?;
        self.sink.flush()
    }
}

impl<W: Write> Frames for PcapWriter<W> {
    fn push(&mut self, time_ns: u64, headers: &[u8], wire_bytes: u32) {
        if self.status.is_ok() {
            let (seconds, nanos) = ((time_ns / SECOND) as u32, (time_ns % SECOND) as u32);
            let record = [seconds, nanos, headers.len() as u32, wire_bytes].map(u32::to_le_bytes);
            self.status = (self.sink.write_all(record.as_flattened()))
                .and_then(|()| self.sink.write_all(headers));
        }
    }
}
