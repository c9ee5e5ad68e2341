//! Frames and files, written out by hand.

use std::io::{Cursor, Write};

use lz4_flex::frame::{BlockSize, FrameEncoder, FrameInfo};
use pathlens_capture::{Decoder, Frame, Packet, Reader, Skip, link_type};

pub const PAYLOAD_BYTES: u32 = 100;
pub const MACS: &str = "020000000001 020000000002";

pub fn hex(text: &str) -> Vec<u8> {
    let digits: String = text.split_whitespace().collect();
    let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
    (0..digits.len()).step_by(2).map(byte).collect()
}

/// `header`, in hexadecimal, and then `inner`.
pub fn under(header: &str, inner: &[u8]) -> Vec<u8> {
    [&hex(header), inner].concat()
}

/// From port 40000 to port 5001.
pub fn tcp_with(flags: u8, options: &str) -> Vec<u8> {
    let words = 5 + hex(options).len() / 4;
    let header = format!("9c40 1389 000003e8 000007d0 {words:x}0 {flags:02x} 0200 0000 0000");
    under(&(header + options), &[0x55; PAYLOAD_BYTES as usize])
}

pub fn tcp() -> Vec<u8> {
    tcp_with(0x10, "")
}

pub fn udp(dst_port: u16, payload: &[u8]) -> Vec<u8> {
    under(&format!("c000 {dst_port:04x} {:04x} 0000", payload.len() + 8), payload)
}

/// From 192.0.2.1 to 198.51.100.2. `place` is the flags and the fragment offset.
pub fn ipv4_part(protocol: u8, id: u16, place: u16, payload: &[u8]) -> Vec<u8> {
    let bytes = payload.len() + 20;
    let fields = format!("4500 {bytes:04x} {id:04x} {place:04x} 40 {protocol:02x} 0000");
    under(&(fields + "c0000201 c6336402"), payload)
}

pub fn ipv4(protocol: u8, payload: &[u8]) -> Vec<u8> {
    ipv4_part(protocol, 7, 0x4000, payload)
}

/// 2001:db8:: and then `last`.
pub fn address6(last: u8) -> String {
    format!("20010db8 00000000 00000000 000000{last:02x}")
}

pub fn ipv6(next: u8, payload: &[u8]) -> Vec<u8> {
    let (bytes, src, dst) = (payload.len(), address6(1), address6(2));
    under(&format!("60000000 {bytes:04x} {next:02x} 40 {src} {dst}"), payload)
}

pub fn tcp_in_ip() -> Vec<u8> {
    ipv4(6, &tcp())
}

pub fn tcp_in_ethernet() -> Vec<u8> {
    under(&format!("{MACS} 0800"), &tcp_in_ip())
}

pub fn whole(link_type: u32, data: &[u8]) -> Frame<'_> {
    Frame::new(0, link_type, data.len() as u32, data)
}

pub fn decode(link_type: u32, data: &[u8]) -> Result<Packet, Skip> {
    Decoder::default().decode(&whole(link_type, data), 1)
}

pub fn decode_ip(data: &[u8]) -> Result<Packet, Skip> {
    decode(link_type::RAW, data)
}

/// The frame yields the segment of `tcp()`. Cut to any snap length, it yields that or nothing.
#[track_caller]
pub fn assert_carries_tcp(name: &str, link_type: u32, data: &[u8]) {
    let gist = |packet: Packet| (packet.src.port, packet.dst.port, packet.payload_bytes);
    let want = (40000, 5001, PAYLOAD_BYTES);
    assert_eq!(decode(link_type, data).map(gist), Ok(want), "{name}");
    for snap_bytes in 0..data.len() {
        let cut = Frame { data: &data[..snap_bytes], ..whole(link_type, data) };
        let tcp = Decoder::default().decode(&cut, 1).ok().map(gist).filter(|it| it.0 != 0xc000);
        let has_headers = snap_bytes >= data.len() - PAYLOAD_BYTES as usize;
        assert!(tcp == Some(want) || (tcp.is_none() && !has_headers), "{name} cut to {snap_bytes}");
    }
}

/// A frame that owns its bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub time_ns: i64,
    pub link_type: u32,
    pub wire_bytes: u32,
    pub data: Vec<u8>,
}

impl Record {
    fn time(&self, tick_ns: i64) -> [u32; 2] {
        [self.time_ns / 1_000_000_000, self.time_ns % 1_000_000_000 / tick_ns].map(|it| it as u32)
    }
}

/// Header-only Ethernet frames, a millisecond apart.
pub fn records(count: i64) -> Vec<Record> {
    let frame = tcp_in_ethernet();
    let record = |number| Record {
        time_ns: 1_700_000_000_123_456_000 + number * 1_000_000,
        link_type: link_type::ETHERNET,
        wire_bytes: frame.len() as u32,
        data: frame[..62 + number as usize % 4].to_vec(),
    };
    (0..count).map(record).collect()
}

#[derive(Clone, Copy, Debug)]
pub enum Endian {
    Little,
    Big,
}

impl Endian {
    pub fn words(self, words: &[u32]) -> Vec<u8> {
        let bytes = |word: &u32| self.field(&word.to_be_bytes());
        words.iter().flat_map(bytes).collect()
    }

    pub fn halves(self, first: u16, second: u16) -> Vec<u8> {
        [self.field(&first.to_be_bytes()), self.field(&second.to_be_bytes())].concat()
    }

    pub fn field(self, big_endian: &[u8]) -> Vec<u8> {
        match self {
            Self::Big => big_endian.to_vec(),
            Self::Little => big_endian.iter().rev().copied().collect(),
        }
    }

    pub fn block(self, kind: u32, parts: &[&[u8]]) -> Vec<u8> {
        let body: Vec<u8> = parts.iter().flat_map(|part| padded(part, 4)).collect();
        let bytes = body.len() as u32 + 12;
        [self.words(&[kind, bytes]), body, self.words(&[bytes])].concat()
    }

    pub fn option(self, code: u16, big_endian: &[u8]) -> Vec<u8> {
        [self.halves(code, big_endian.len() as u16), padded(&self.field(big_endian), 4)].concat()
    }

    pub fn section(self) -> Vec<u8> {
        self.block(0x0a0d_0d0a, &[&self.words(&[0x1a2b_3c4d]), &self.halves(1, 0), &[0xff; 8]])
    }

    pub fn interface(self, link_type: u32, options: &[u8]) -> Vec<u8> {
        self.block(1, &[&self.halves(link_type as u16, 0), &[0; 4], options])
    }

    pub fn packet(self, interface: u32, ticks: u64, record: &Record, options: &[u8]) -> Vec<u8> {
        let (high, low, bytes) = ((ticks >> 32) as u32, ticks as u32, record.data.len() as u32);
        let fields = self.words(&[interface, high, low, bytes, record.wire_bytes]);
        self.block(6, &[&fields, &record.data, options])
    }
}

fn padded(bytes: &[u8], unit: usize) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    bytes.resize(bytes.len().next_multiple_of(unit), 0);
    bytes
}

pub struct Pcap {
    pub endian: Endian,
    pub magic: u32,
    pub tick_ns: i64,
    pub link_type: u32,
    pub extra_record_bytes: usize,
}

pub const PCAP: Pcap = Pcap {
    endian: Endian::Little,
    magic: 0xa1b2_c3d4,
    tick_ns: 1000,
    link_type: link_type::ETHERNET,
    extra_record_bytes: 0,
};

impl Pcap {
    pub fn file(&self, records: &[Record]) -> Vec<u8> {
        let endian = self.endian;
        let mut file = [endian.words(&[self.magic]), endian.halves(2, 4)].concat();
        file.extend(endian.words(&[0, 0, 65535, self.link_type]));
        for record in records {
            file.extend(endian.words(&record.time(self.tick_ns)));
            file.extend(endian.words(&[record.data.len() as u32, record.wire_bytes]));
            file.extend(vec![0; self.extra_record_bytes]);
            file.extend(&record.data);
        }
        file
    }
}

pub fn pcapng(endian: Endian, records: &[Record]) -> Vec<u8> {
    let packets = records.iter().flat_map(|it| endian.packet(0, it.time_ns as u64 / 1000, it, &[]));
    [endian.section(), endian.interface(link_type::ETHERNET, &[]), packets.collect()].concat()
}

pub fn snoop(records: &[Record], drops: u32) -> Vec<u8> {
    let mut file = [b"snoop\0\0\0", &Endian::Big.words(&[2, 4])[..]].concat();
    for record in records {
        let (data, bytes) = (padded(&record.data, 4), record.data.len() as u32);
        file.extend(Endian::Big.words(&[record.wire_bytes, bytes, 24 + data.len() as u32, drops]));
        file.extend([Endian::Big.words(&record.time(1000)), data].concat());
    }
    file
}

/// One record. `lead` is what precedes the frame: extension headers, and Ethernet's two pad bytes.
pub fn erf_record(kind: u8, lead: &str, record: &Record, drops: u16) -> Vec<u8> {
    let [seconds, subsecond_ns] = record.time(1);
    let fraction = (u64::from(subsecond_ns) << 32) / 1_000_000_000;
    let body = under(lead, &record.data);
    let (bytes, wire_bytes) = (body.len() + 16, record.wire_bytes);
    let rest = under(&format!("{kind:02x} 04 {bytes:04x} {drops:04x} {wire_bytes:04x}"), &body);
    [Endian::Little.words(&[fraction as u32, seconds]), rest].concat()
}

pub fn erf(records: &[Record]) -> Vec<u8> {
    records.iter().flat_map(|record| erf_record(2, "0000", record, 0)).collect()
}

pub type Writer = fn(&[Record]) -> Vec<u8>;

/// Those with a magic number come first.
pub const FORMATS: [Writer; 6] = [
    |records| PCAP.file(records),
    |records| Pcap { endian: Endian::Big, magic: 0xa1b2_3c4d, tick_ns: 1, ..PCAP }.file(records),
    |records| pcapng(Endian::Little, records),
    |records| pcapng(Endian::Big, records),
    |records| snoop(records, 0),
    erf,
];

pub type Compressor = fn(&[u8]) -> Vec<u8>;

pub const CODECS: [Compressor; 4] = [
    |plain| {
        let mut encoder = flate2::write::GzEncoder::new(vec![], flate2::Compression::fast());
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    },
    |plain| zstd::encode_all(plain, 1).unwrap(),
    |plain| liblzma::encode_all(plain, 0).unwrap(),
    |plain| {
        let blocks = FrameInfo::new().block_size(BlockSize::Max64KB);
        let mut encoder = FrameEncoder::with_frame_info(blocks, vec![]);
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    },
];

pub fn open(file: &[u8]) -> Result<Reader, pathlens_capture::Error> {
    Reader::new(Box::new(Cursor::new(file.to_vec())))
}

pub fn drain(reader: &mut Reader) -> Result<Vec<Record>, pathlens_capture::Error> {
    let mut records = vec![];
    while let Some(Frame { time_ns, link_type, wire_bytes, data }) = reader.next_frame()? {
        records.push(Record { time_ns, link_type, wire_bytes, data: data.to_vec() });
    }
    Ok(records)
}

/// The frames of a file, and the reader after the last of them.
pub fn read(file: &[u8]) -> (Vec<Record>, Reader) {
    let mut reader = open(file).unwrap();
    (drain(&mut reader).unwrap(), reader)
}

#[track_caller]
pub fn read_undamaged(file: &[u8]) -> Vec<Record> {
    let (records, reader) = read(file);
    assert_eq!(reader.damage(), None);
    records
}
