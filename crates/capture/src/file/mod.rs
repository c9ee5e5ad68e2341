//! Capture files in, frames out.

mod buffer;
mod compression;
mod erf;
mod format;
mod order;
mod pcap;
mod pcapng;
mod read_ahead;
mod snoop;

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::limits::MAX_TIME_NS;
use crate::{Error, Frame, link_type};
use buffer::{Buffer, Source};
use format::Format;

const NS_PER_S: i64 = 1_000_000_000;

/// The content of any file, in whichever way that a capture may be compressed.
pub fn decompressed(path: &Path) -> io::Result<impl Read + Send + use<>> {
    Ok(compression::decompressed(Buffer::new(Box::new(File::open(path)?))))
}

/// Streams the frames of one capture, whatever its format and compression.
pub struct Reader {
    input: Buffer,
    format: Format,
    frames: u64,
    ended: bool,
    decompresses_inline: bool,
    damage: Option<String>,
    /// Drops recorded by earlier files of a concatenated stream.
    dropped_before: Option<u64>,
    bytes_read: Arc<AtomicU64>,
}

impl Reader {
    pub fn open(path: &Path) -> Result<Self, Error> {
        Self::new(Box::new(File::open(path).map_err(Error::Io)?))
    }

    pub fn new(source: Box<dyn Read + Send>) -> Result<Self, Error> {
        let bytes_read = Arc::default();
        let stored = Stored { source, bytes_read: Arc::clone(&bytes_read) };
        let mut stored = Buffer::new(Box::new(stored));
        let decompresses_inline = compression::is_compressed(&mut stored);
        let mut input = compression::decompressed(stored);
        let format = Format::open(&mut input)?;
        Ok(Self {
            input,
            format,
            frames: 0,
            ended: false,
            decompresses_inline,
            damage: None,
            dropped_before: None,
            bytes_read,
        })
    }

    /// Passes over this many frames.
    pub fn after(mut self, frames: u64) -> Result<Self, Error> {
        while self.frames < frames && self.next_frame()?.is_some() {}
        Ok(self)
    }

    /// The next frame, or `None` at the end of the file or of its undamaged part.
    #[inline(always)]
    pub fn next_frame(&mut self) -> Result<Option<Frame<'_>>, Error> {
        while !self.ended {
            match self.format.next(&mut self.input) {
                Ok(record) => {
                    self.frames += 1;
                    return Ok(Some(record.frame(&self.input)));
                }
                Err(stop) => self.stopped(stop)?,
            }
        }
        Ok(None)
    }

    /// Moves any decompression to a thread of its own, which pays once a file has proved large.
    pub fn decompress_ahead(&mut self) {
        if std::mem::take(&mut self.decompresses_inline) {
            self.input.read_ahead();
        }
    }

    /// The lines of a TLS key log that the file has held since the last call.
    pub fn take_key_log(&mut self) -> Vec<u8> {
        match &mut self.format {
            Format::Pcapng(pcapng) => std::mem::take(&mut pcapng.key_log),
            _ => Vec::new(),
        }
    }

    /// Why reading ended before the file did, as a phrase such as "cut off after frame 12".
    pub fn damage(&self) -> Option<&str> {
        self.damage.as_deref()
    }

    /// Progress through the file as it is stored, before decompression.
    pub fn bytes_read(&self) -> u64 {
        self.bytes_read.load(Ordering::Relaxed)
    }

    /// Packets that the capturing tool says it dropped, if the file has a place to say so.
    pub fn dropped(&self) -> Option<u64> {
        sum_known([self.dropped_before, self.format.dropped()])
    }

    #[cold]
    fn stopped(&mut self, stop: Stop) -> Result<(), Error> {
        // What looks like a broken record may be the header of a file that was appended.
        if matches!(stop, Stop::Cut | Stop::Corrupt(_))
            && let Ok(Some(format)) = Format::by_magic(&mut self.input)
        {
            self.dropped_before = self.dropped();
            self.format = format;
            return Ok(());
        }
        self.ended = true;
        let frames = self.frames;
        self.damage = match stop {
            Stop::End => None,
            Stop::Cut if frames == 0 => Some("cut off before the end of its first frame".into()),
            Stop::Cut => Some(format!("cut off after frame {frames}")),
            Stop::Corrupt(cause) if frames > 0 => {
                Some(format!("corrupt after frame {frames}: {cause}"))
            }
            fatal => return Err(fatal.into()),
        };
        Ok(())
    }
}

/// A frame whose bytes are still in the buffer.
struct Record {
    time_ns: i64,
    link_type: u32,
    wire_bytes: u32,
    data: Range<usize>,
}

impl Record {
    #[inline]
    fn frame(self, input: &Buffer) -> Frame<'_> {
        let time_ns = self.time_ns.clamp(0, MAX_TIME_NS);
        let frame = Frame::new(time_ns, self.link_type, self.wire_bytes, input.at(self.data));
        if frame.link_type == link_type::ERF { erf::unwrapped(frame) } else { frame }
    }
}

/// Why there is no next record.
#[derive(Debug)]
enum Stop {
    End,
    Cut,
    Corrupt(String),
    Io(io::Error),
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        match error.downcast::<Error>() {
            Ok(Error::Io(cause)) => Self::Io(cause),
            Ok(other) => Self::Corrupt(other.to_string()),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Self::Cut,
            Err(error) => Self::Corrupt(format!("decompression failed ({error})")),
        }
    }
}

impl From<Stop> for Error {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::End => Self::Empty,
            Stop::Cut => Self::Corrupt("it is cut off within its header".into()),
            Stop::Corrupt(cause) => Self::Corrupt(cause),
            Stop::Io(cause) => Self::Io(cause),
        }
    }
}

/// The file as stored. Its errors are wrapped, to tell a failing disk from a decompressor's
/// complaint about the data.
struct Stored {
    source: Source,
    bytes_read: Arc<AtomicU64>,
}

impl Read for Stored {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let wrap = |cause: io::Error| io::Error::new(cause.kind(), Error::Io(cause));
        let count = self.source.read(into).map_err(wrap)?;
        self.bytes_read.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}

/// The sum of the counts that are known, or `None` if none is.
fn sum_known(counts: impl IntoIterator<Item = Option<u64>>) -> Option<u64> {
    counts.into_iter().flatten().reduce(u64::saturating_add)
}

#[cold]
fn bad_length(of: &str, bytes: usize, limit: usize) -> Stop {
    let excess = if bytes > limit { format!(", over the limit of {limit}") } else { String::new() };
    Stop::Corrupt(format!("{of} claims a length of {bytes} bytes{excess}"))
}
