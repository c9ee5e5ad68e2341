//! Tells the file formats apart by content.

use super::{Buffer, Record, Stop, erf::Erf, pcap::Pcap, pcapng::Pcapng, snoop::Snoop};
use crate::Error;

const CONVERT: &str = "convert it with `editcap -F pcapng`";
const FROM_ETL: &str = "convert it with `pktmon etl2pcap FILE`, \
    or with `etl2pcapng FILE OUT.pcapng` if `netsh trace` wrote it";
const UNPACK: &str = "unpack it first";

/// Files that get mistaken for captures we read: offset, magic, what it is, and the remedy.
const UNSUPPORTED: [(usize, &[u8], &str, &str); 10] = [
    (0, b"BZh", "compressed with bzip2", "pipe it in with `bzcat FILE | pathlens COMMAND -`"),
    (0, b"PK\x03\x04", "a zip archive", UNPACK),
    (0, b"7z\xbc\xaf", "a 7-Zip archive", UNPACK),
    (257, b"ustar", "a tar archive", UNPACK),
    (0, b"GMBU", "a Network Monitor capture", CONVERT),
    (0, b"XCP\0", "a NetXray capture", CONVERT),
    (0, b"TRSNIFF", "a Sniffer capture", CONVERT),
    (72, b"\x02\0\x02\xc0", "a Windows event trace (ETL)", FROM_ETL),
    (72, b"\x02\0\x01\xc0", "a 32-bit Windows event trace (ETL)", FROM_ETL),
    (0, b"version https://git-lfs", "a Git LFS pointer", "fetch the file with `git lfs pull`"),
];

pub enum Format {
    Pcap(Pcap),
    Pcapng(Pcapng),
    Snoop(Snoop),
    Erf(Erf),
}

impl Format {
    pub fn open(input: &mut Buffer) -> Result<Self, Error> {
        input.need(1)?;
        if let Some(format) = Self::by_magic(input)? {
            return Ok(format);
        }
        for (at, magic, format, remedy) in UNSUPPORTED {
            if input.peek(at + magic.len()).get(at..) == Some(magic) {
                return Err(Error::Unsupported { format, remedy });
            }
        }
        Erf::open(input).map(Self::Erf).ok_or(Error::NotACapture)
    }

    /// Reads the file header that comes next, if one does.
    pub fn by_magic(input: &mut Buffer) -> Result<Option<Self>, Stop> {
        Ok(if let Some(pcap) = Pcap::open(input)? {
            Some(Self::Pcap(pcap))
        } else if let Some(pcapng) = Pcapng::open(input)? {
            Some(Self::Pcapng(pcapng))
        } else {
            Snoop::open(input)?.map(Self::Snoop)
        })
    }

    #[inline(always)]
    pub fn next(&mut self, input: &mut Buffer) -> Result<Record, Stop> {
        // Unwrapping each result lets an inlined reader keep its record in registers.
        Ok(match self {
            Self::Pcap(pcap) => pcap.next(input)?,
            Self::Pcapng(pcapng) => pcapng.next(input)?,
            Self::Snoop(snoop) => snoop.next(input)?,
            Self::Erf(erf) => erf.next(input)?,
        })
    }

    pub fn dropped(&self) -> Option<u64> {
        match self {
            Self::Pcap(_) => None,
            Self::Pcapng(pcapng) => pcapng.dropped(),
            Self::Snoop(snoop) => snoop.dropped,
            Self::Erf(erf) => erf.dropped,
        }
    }
}
