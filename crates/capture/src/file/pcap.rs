//! The classic libpcap format (draft-ietf-opsawg-pcap) and its vendor variants.

use super::{Buffer, NS_PER_S, Record, Stop, bad_length, order::Order};
use crate::limits::MAX_RECORD_BYTES;

const RECORD_HEADER_BYTES: usize = 16;

/// Records that must line up before a record header length is believed.
const RECORDS_PROBED: usize = 4;

struct Variant {
    magic: u32,
    tick_ns: i64,
    file_header_bytes: usize,
    /// Nokia, Red Hat and SuSE lengthened the record header and kept the magic. Usual one first.
    record_header_bytes: &'static [usize],
}

const VARIANTS: [Variant; 5] = [
    Variant::new(0xa1b2_c3d4, 1000, 24, &[16, 24, 20]),
    Variant::new(0xa1b2_3c4d, 1, 24, &[16]),
    Variant::new(0xa1b2_cd34, 1000, 24, &[24, 28]), // Kuznetzov's patched tcpdump
    Variant::new(0x1c00_01ab, 1000, 28, &[16]),     // Ixia, software capture
    Variant::new(0x1c00_01ac, 1, 28, &[16]),        // Ixia, hardware capture
];

impl Variant {
    const fn new(magic: u32, tick_ns: i64, file: usize, record: &'static [usize]) -> Self {
        Self { magic, tick_ns, file_header_bytes: file, record_header_bytes: record }
    }

    fn of(start: &[u8]) -> Option<(&'static Self, Order)> {
        let magic = start.get(..4)?;
        Order::BOTH.into_iter().find_map(|order| {
            Some((VARIANTS.iter().find(|variant| variant.magic == order.u32(magic, 0))?, order))
        })
    }
}

#[derive(Clone, Copy)]
pub struct Pcap {
    order: Order,
    tick_ns: i64,
    link_type: u32,
    header_bytes: usize,
    /// Before version 2.4 the two length fields came in either order.
    lengths_unordered: bool,
}

impl Pcap {
    pub fn open(input: &mut Buffer) -> Result<Option<Self>, Stop> {
        let Some((variant, order)) = Variant::of(input.peek(4)) else { return Ok(None) };
        let header = input.take(variant.file_header_bytes)?;
        let header = input.at(header);
        let usual = Self {
            order,
            tick_ns: variant.tick_ns,
            // The upper bits describe the frame check sequence.
            link_type: order.u32(header, 20) & 0xffff,
            header_bytes: variant.record_header_bytes[0],
            lengths_unordered: (order.u16(header, 4), order.u16(header, 6)) < (2, 4),
        };
        let mut layouts =
            variant.record_header_bytes.iter().map(|&header_bytes| Self { header_bytes, ..usual });
        Ok(Some(layouts.find(|layout| layout.lines_up(input)).unwrap_or(usual)))
    }

    #[inline(always)]
    pub fn next(&self, input: &mut Buffer) -> Result<Record, Stop> {
        let header = input.need(RECORD_HEADER_BYTES)?;
        let time_ns = self.time_ns(header);
        let (captured_bytes, wire_bytes) = self.lengths(header);
        if captured_bytes == 0 || captured_bytes > MAX_RECORD_BYTES {
            Self::check_odd_record(input, captured_bytes)?;
        }
        let record = input.take(self.header_bytes + captured_bytes)?;
        let data = record.start + self.header_bytes..record.end;
        Ok(Record { time_ns, link_type: self.link_type, wire_bytes, data })
    }

    #[inline]
    fn time_ns(&self, header: &[u8]) -> i64 {
        let field = |at| i64::from(self.order.u32(header, at));
        field(0) * NS_PER_S + field(4) * self.tick_ns
    }

    #[inline]
    fn lengths(&self, header: &[u8]) -> (usize, u32) {
        let (captured, wire) = (self.order.u32(header, 8), self.order.u32(header, 12));
        if self.lengths_unordered && captured > wire {
            (wire as usize, captured)
        } else {
            (captured as usize, wire)
        }
    }

    /// An empty record is legal, but a file header and a run of zeros both look like one.
    #[cold]
    fn check_odd_record(input: &mut Buffer, captured_bytes: usize) -> Result<(), Stop> {
        let ahead = input.peek(2 * RECORD_HEADER_BYTES);
        if captured_bytes > 0 || Variant::of(ahead).is_some() {
            Err(bad_length("a record", captured_bytes, MAX_RECORD_BYTES))
        } else if ahead.iter().all(|&byte| byte == 0) {
            Err(Stop::Corrupt("zeros follow, as when a writer dies before flushing".into()))
        } else {
            Ok(())
        }
    }

    /// Whether the first records make sense under this layout.
    fn lines_up(&self, input: &mut Buffer) -> bool {
        let mut at = 0;
        for _ in 0..RECORDS_PROBED {
            let ahead = input.peek(at + self.header_bytes);
            if ahead.len() < at + self.header_bytes {
                return ahead.len() == at;
            }
            let (captured_bytes, wire_bytes) = self.lengths(&ahead[at..]);
            let subsecond_ns = i64::from(self.order.u32(ahead, at + 4)) * self.tick_ns;
            let lengths_fit = (1..=MAX_RECORD_BYTES).contains(&(wire_bytes as usize))
                && (1..=wire_bytes as usize).contains(&captured_bytes);
            if !lengths_fit || subsecond_ns >= NS_PER_S {
                return false;
            }
            at += self.header_bytes + captured_bytes;
        }
        true
    }
}
