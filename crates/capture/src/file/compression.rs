//! gzip, zstd, xz and lz4, told apart by content.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;
use liblzma::bufread::XzDecoder;
use lz4_flex::frame::FrameDecoder as Lz4Decoder;
use zstd::stream::read::Decoder as ZstdDecoder;

use super::buffer::Buffer;
use crate::limits::{MAX_COMPRESSION_LAYERS, MAX_WINDOW_BYTES};

pub fn is_compressed(input: &mut Buffer) -> bool {
    Codec::of(input).is_some()
}

/// The decompressed content of `input`, or `input` itself if it is not compressed.
pub fn decompressed(mut input: Buffer) -> Buffer {
    for _ in 0..MAX_COMPRESSION_LAYERS {
        if is_compressed(&mut input) {
            input = Buffer::new(Box::new(Members::Between(input)));
        }
    }
    input
}

#[derive(Clone, Copy)]
enum Codec {
    Gzip,
    Zstd,
    Xz,
    Lz4,
}

impl Codec {
    fn of(input: &mut Buffer) -> Option<Self> {
        match input.peek(6) {
            [0x1f, 0x8b, 8, ..] => Some(Self::Gzip),
            // The second is a skippable frame, with which pzstd starts its files.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Some(Self::Zstd),
            b"\xfd7zXZ\0" => Some(Self::Xz),
            [0x04, 0x22, 0x4d, 0x18, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => Some(Self::Lz4),
            _ => None,
        }
    }

    fn open(self, input: Buffer) -> io::Result<Members> {
        Ok(match self {
            Self::Gzip => Members::Gzip(Box::new(GzDecoder::new(input))),
            Self::Zstd => {
                let mut decoder = ZstdDecoder::with_buffer(input)?.single_frame();
                decoder.window_log_max(MAX_WINDOW_BYTES.ilog2())?;
                Members::Zstd(decoder)
            }
            Self::Xz => {
                let stream = liblzma::stream::Stream::new_stream_decoder(MAX_WINDOW_BYTES, 0)?;
                Members::Xz(XzDecoder::new_stream(input, stream))
            }
            Self::Lz4 => Members::Lz4(Lz4Decoder::new(input)),
        })
    }
}

/// Compressed streams one after another, as `cat` leaves them. Each may have its own codec.
enum Members {
    Between(Buffer),
    Gzip(Box<GzDecoder<Buffer>>),
    Zstd(ZstdDecoder<'static, Buffer>),
    Xz(XzDecoder<Buffer>),
    Lz4(Lz4Decoder<Buffer>),
    Ended,
}

impl Members {
    fn advance(self) -> io::Result<Self> {
        Ok(match self {
            Self::Between(input) => return Self::next_in(input),
            Self::Gzip(decoder) => Self::Between(decoder.into_inner()),
            Self::Zstd(decoder) => Self::Between(decoder.finish()),
            Self::Xz(decoder) => Self::Between(decoder.into_inner()),
            Self::Lz4(decoder) => Self::Between(decoder.into_inner()),
            Self::Ended => Self::Ended,
        })
    }

    fn next_in(mut input: Buffer) -> io::Result<Self> {
        // xz and tape archivers pad with zeros.
        while input.fill_buf()?.first() == Some(&0) {
            input.consume(1);
        }
        match Codec::of(&mut input) {
            Some(codec) => codec.open(input),
            None if input.fill_buf()?.is_empty() => Ok(Self::Ended),
            None => Err(io::Error::other("other data follows the compressed stream")),
        }
    }
}

impl Read for Members {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = match self {
                Self::Between(_) => 0,
                Self::Gzip(decoder) => decoder.read(into)?,
                Self::Zstd(decoder) => decoder.read(into)?,
                Self::Xz(decoder) => decoder.read(into)?,
                Self::Lz4(decoder) => decoder.read(into)?,
                Self::Ended => return Ok(0),
            };
            if count > 0 {
                return Ok(count);
            }
            *self = std::mem::replace(self, Self::Ended).advance()?;
        }
    }
}
