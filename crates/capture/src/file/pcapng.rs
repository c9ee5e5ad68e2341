//! pcapng (draft-ietf-opsawg-pcapng). Each section has its own byte order and interfaces.

use std::ops::Range;

use super::{Buffer, NS_PER_S, Record, Stop, bad_length, order::Order, sum_known};
use crate::limits::{MAX_BLOCK_BYTES, MAX_INTERFACES, MAX_KEY_LOG_BYTES};
use crate::link_type;

const SECTION: u32 = 0x0a0d_0d0a;
const INTERFACE: u32 = 1;
const OBSOLETE_PACKET: u32 = 2;
const SIMPLE_PACKET: u32 = 3;
const STATISTICS: u32 = 5;
const ENHANCED_PACKET: u32 = 6;
const DECRYPTION_SECRETS: u32 = 10;
/// Journal entries, sysdig events and custom blocks, to which Wireshark gives frame numbers.
const NUMBERED_BLOCKS: [u32; 6] = [9, 0x204, 0x216, 0x221, 0xbad, 0x4000_0bad];

const IF_TSRESOL: u16 = 9;
const IF_TSOFFSET: u16 = 14;
const EPB_DROPCOUNT: u16 = 4;
const ISB_IFDROP: u16 = 5;
const ISB_OSDROP: u16 = 7;

const TLS_KEY_LOG: u32 = 0x544c_534b;
const BYTE_ORDER_MAGIC: u32 = 0x1a2b_3c4d;
/// The type and the length in front of a block's body, and the length again behind it.
const FRAMING_BYTES: usize = 12;
const PACKET_FIELDS_BYTES: usize = 20;

pub struct Pcapng {
    order: Order,
    interfaces: Vec<Interface>,
    dropped_in_earlier_sections: Option<u64>,
    /// Blocks that have no timestamp take that of the packet before.
    last_time_ns: i64,
    /// The lines of its TLS key logs that have not been taken yet.
    pub key_log: Vec<u8>,
}

impl Pcapng {
    pub fn open(input: &mut Buffer) -> Result<Option<Self>, Stop> {
        if input.peek(4) != SECTION.to_be_bytes() {
            return Ok(None);
        }
        let Some(order) = section_order(input.need(FRAMING_BYTES)?) else { return Ok(None) };
        let mut pcapng = Self {
            order,
            interfaces: vec![],
            dropped_in_earlier_sections: None,
            last_time_ns: 0,
            key_log: vec![],
        };
        pcapng.block(input)?;
        Ok(Some(pcapng))
    }

    #[inline]
    pub fn next(&mut self, input: &mut Buffer) -> Result<Record, Stop> {
        loop {
            let (kind, place) = self.block(input)?;
            let body = input.at(place.clone());
            let record = match kind {
                ENHANCED_PACKET | OBSOLETE_PACKET => Some(self.packet(kind, body)?),
                _ => self.rare_block(kind, body)?,
            };
            if let Some(record) = record {
                let data = place.start + record.data.start..place.start + record.data.end;
                return Ok(Record { data, ..record });
            }
        }
    }

    pub fn dropped(&self) -> Option<u64> {
        // Both counts describe the same drops; statistics may be missing or stale.
        let here = self.interfaces.iter().map(|it| it.drops_in_statistics.max(it.drops_in_packets));
        sum_known(here.chain([self.dropped_in_earlier_sections]))
    }

    /// The next block's type, and the place of its body.
    #[inline]
    fn block(&mut self, input: &mut Buffer) -> Result<(u32, Range<usize>), Stop> {
        let start = input.need(FRAMING_BYTES)?;
        let kind = self.order.u32(start, 0);
        if kind == SECTION {
            self.order = section_order(start).ok_or_else(|| malformed("section header"))?;
        }
        let bytes = self.order.u32(start, 4) as usize;
        if !(FRAMING_BYTES..=MAX_BLOCK_BYTES).contains(&bytes) || !bytes.is_multiple_of(4) {
            return Err(bad_length("a block", bytes, MAX_BLOCK_BYTES));
        }
        if self.order.u32(input.need(bytes)?, bytes - 4) as usize != bytes {
            return Err(Stop::Corrupt("a block's two length fields disagree".into()));
        }
        let block = input.take(bytes)?;
        Ok((kind, block.start + 8..block.end - 4))
    }

    #[inline]
    fn packet(&mut self, kind: u32, body: &[u8]) -> Result<Record, Stop> {
        let order = self.order;
        let (fields, rest) =
            body.split_at_checked(PACKET_FIELDS_BYTES).ok_or_else(|| malformed("packet block"))?;
        let captured_bytes = order.u32(fields, 12) as usize;
        if captured_bytes > rest.len() {
            return Err(malformed("packet block"));
        }
        let id = match kind {
            ENHANCED_PACKET => order.u32(fields, 0),
            _ => order.u16(fields, 0).into(),
        };
        let interface = self.interface(id)?;
        for (code, value) in options(order, &rest[captured_bytes.next_multiple_of(4)..]) {
            if code == EPB_DROPCOUNT && value.len() == 8 {
                let drops = Some(order.u64(value, 0));
                interface.drops_in_packets = sum_known([interface.drops_in_packets, drops]);
            }
        }
        let ticks = u64::from(order.u32(fields, 4)) << 32 | u64::from(order.u32(fields, 8));
        let (time_ns, link_type) = (interface.time_ns(ticks), interface.link_type);
        self.last_time_ns = time_ns;
        let data = PACKET_FIELDS_BYTES..PACKET_FIELDS_BYTES + captured_bytes;
        Ok(Record { time_ns, link_type, wire_bytes: order.u32(fields, 16), data })
    }

    fn rare_block(&mut self, kind: u32, body: &[u8]) -> Result<Option<Record>, Stop> {
        match kind {
            SECTION => {
                self.dropped_in_earlier_sections = self.dropped();
                self.interfaces.clear();
            }
            INTERFACE if self.interfaces.len() == MAX_INTERFACES => {
                let cause = format!("a section has over {MAX_INTERFACES} interfaces, the limit");
                return Err(Stop::Corrupt(cause));
            }
            INTERFACE => self.interfaces.push(Interface::parse(self.order, body)?),
            STATISTICS => self.statistics(body),
            DECRYPTION_SECRETS => self.secrets(body),
            SIMPLE_PACKET => return self.simple_packet(body).map(Some),
            _ if NUMBERED_BLOCKS.contains(&kind) => {
                let (time_ns, link_type) = (self.last_time_ns, link_type::NOT_A_PACKET);
                return Ok(Some(Record { time_ns, link_type, wire_bytes: 0, data: 0..0 }));
            }
            _ => {}
        }
        Ok(None)
    }

    fn simple_packet(&mut self, body: &[u8]) -> Result<Record, Stop> {
        let room_bytes = body.len().checked_sub(4).ok_or_else(|| malformed("packet block"))?;
        let (wire_bytes, time_ns) = (self.order.u32(body, 0), self.last_time_ns);
        let interface = self.interface(0)?;
        let captured_bytes = room_bytes.min(wire_bytes.min(interface.snap_bytes) as usize);
        let data = 4..4 + captured_bytes;
        Ok(Record { time_ns, link_type: interface.link_type, wire_bytes, data })
    }

    fn secrets(&mut self, body: &[u8]) {
        if let Some((fields, rest)) = body.split_at_checked(8)
            && self.order.u32(fields, 0) == TLS_KEY_LOG
            && let Some(lines) = rest.get(..self.order.u32(fields, 4) as usize)
            && self.key_log.len() < MAX_KEY_LOG_BYTES
        {
            self.key_log.extend_from_slice(lines);
            self.key_log.push(b'\n');
        }
    }

    fn statistics(&mut self, body: &[u8]) {
        let order = self.order;
        if let Some(rest) = body.get(12..)
            && let Ok(interface) = self.interface(order.u32(body, 0))
        {
            let drops = options(order, rest)
                .filter(|(code, value)| {
                    matches!(*code, ISB_IFDROP | ISB_OSDROP) && value.len() == 8
                })
                .map(|(_, value)| Some(order.u64(value, 0)));
            interface.drops_in_statistics = sum_known(drops).or(interface.drops_in_statistics);
        }
    }

    #[inline]
    fn interface(&mut self, id: u32) -> Result<&mut Interface, Stop> {
        let unknown = || Stop::Corrupt(format!("a packet is on interface {id}, which is unknown"));
        self.interfaces.get_mut(id as usize).ok_or_else(unknown)
    }
}

struct Interface {
    link_type: u32,
    snap_bytes: u32,
    ticks_per_s: u64,
    /// Known when a tick is a whole number of nanoseconds, which spares a division.
    tick_ns: Option<u64>,
    offset_ns: i64,
    drops_in_statistics: Option<u64>,
    drops_in_packets: Option<u64>,
}

impl Interface {
    fn parse(order: Order, body: &[u8]) -> Result<Self, Stop> {
        let bad = || malformed("interface description");
        let (mut ticks_per_s, mut offset_s) = (1_000_000, 0);
        for option in options(order, body.get(8..).ok_or_else(bad)?) {
            match option {
                (IF_TSRESOL, &[resolution]) => {
                    let base: u64 = if resolution & 0x80 == 0 { 10 } else { 2 };
                    ticks_per_s = base.checked_pow((resolution & 0x7f).into()).ok_or_else(bad)?;
                }
                (IF_TSOFFSET, value) if value.len() == 8 => offset_s = order.u64(value, 0) as i64,
                _ => {}
            }
        }
        let second_ns = NS_PER_S as u64;
        Ok(Self {
            link_type: order.u16(body, 0).into(),
            snap_bytes: Some(order.u32(body, 4)).filter(|&bytes| bytes > 0).unwrap_or(u32::MAX),
            ticks_per_s,
            tick_ns: second_ns.is_multiple_of(ticks_per_s).then(|| second_ns / ticks_per_s),
            offset_ns: offset_s.saturating_mul(NS_PER_S),
            drops_in_statistics: None,
            drops_in_packets: None,
        })
    }

    #[inline]
    fn time_ns(&self, ticks: u64) -> i64 {
        let time_ns = match self.tick_ns {
            Some(tick_ns) => u128::from(ticks) * u128::from(tick_ns),
            None => u128::from(ticks) * NS_PER_S as u128 / u128::from(self.ticks_per_s),
        };
        i64::try_from(time_ns).unwrap_or(i64::MAX).saturating_add(self.offset_ns)
    }
}

fn section_order(start: &[u8]) -> Option<Order> {
    Order::BOTH.into_iter().find(|order| order.u32(start, 8) == BYTE_ORDER_MAGIC)
}

/// Each option's code and value, up to the end marker or the first that overruns the block.
#[inline]
fn options(order: Order, mut rest: &[u8]) -> impl Iterator<Item = (u16, &[u8])> {
    std::iter::from_fn(move || {
        let (header, after) = rest.split_at_checked(4)?;
        let (code, bytes) = (order.u16(header, 0), usize::from(order.u16(header, 2)));
        rest = after.get(bytes.next_multiple_of(4)..)?;
        (code != 0).then(|| (code, &after[..bytes]))
    })
}

#[cold]
fn malformed(what: &str) -> Stop {
    Stop::Corrupt(format!("a malformed {what}"))
}
