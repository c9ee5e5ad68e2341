//! A window on a byte stream, from which records are borrowed without being copied.

use std::io::{self, BufRead, Read};
use std::ops::Range;

use super::Stop;
use super::read_ahead::ReadAhead;

/// Large enough to make system calls rare, and small enough to stay in the L2 cache.
pub const WINDOW_BYTES: usize = 256 << 10;

pub type Source = Box<dyn Read + Send>;

pub struct Buffer {
    source: Source,
    bytes: Vec<u8>,
    unread: Range<usize>,
    ended: bool,
    /// Held back until the bytes read before it have been used.
    failure: Option<io::Error>,
}

impl Buffer {
    pub fn new(source: Source) -> Self {
        Self { source, bytes: vec![0; WINDOW_BYTES], unread: 0..0, ended: false, failure: None }
    }

    pub fn read_ahead(&mut self) {
        let source = std::mem::replace(&mut self.source, Box::new(io::empty()));
        self.source = Box::new(ReadAhead::new(source));
    }

    /// The next `count` bytes, or fewer if the stream ends first.
    #[inline]
    pub fn peek(&mut self, count: usize) -> &[u8] {
        if self.unread.len() < count {
            self.refill(count);
        }
        &self.bytes[self.unread.start..][..count.min(self.unread.len())]
    }

    /// Exactly the next `count` bytes. The caller has checked `count` against a limit.
    #[inline(always)]
    pub fn need(&mut self, count: usize) -> Result<&[u8], Stop> {
        if self.unread.len() < count {
            self.await_bytes(count)?;
        }
        Ok(&self.bytes[self.unread.start..][..count])
    }

    /// Passes over `count` bytes and returns their place, which holds until the next look ahead.
    #[inline(always)]
    pub fn take(&mut self, count: usize) -> Result<Range<usize>, Stop> {
        self.need(count)?;
        self.unread.start += count;
        Ok(self.unread.start - count..self.unread.start)
    }

    #[inline]
    pub fn at(&self, place: Range<usize>) -> &[u8] {
        &self.bytes[place]
    }

    #[cold]
    fn await_bytes(&mut self, count: usize) -> Result<(), Stop> {
        if self.peek(count).len() == count {
            return Ok(());
        }
        Err(match self.failure.take() {
            Some(failure) => failure.into(),
            None if self.unread.is_empty() => Stop::End,
            None => Stop::Cut,
        })
    }

    #[cold]
    fn refill(&mut self, count: usize) {
        if self.ended {
            return;
        }
        self.bytes.copy_within(self.unread.clone(), 0);
        self.unread = 0..self.unread.len();
        if self.bytes.len() < count {
            self.bytes.resize(count, 0);
        }
        while self.unread.end < count && !self.ended {
            match self.source.read(&mut self.bytes[self.unread.end..]) {
                Ok(0) => self.ended = true,
                Ok(read) => self.unread.end += read,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => (self.ended, self.failure) = (true, Some(error)),
            }
        }
    }
}

impl BufRead for Buffer {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.peek(1).is_empty() {
            self.failure.take().map_or(Ok(()), Err)?;
        }
        Ok(self.at(self.unread.clone()))
    }

    fn consume(&mut self, count: usize) {
        self.unread.start += count;
    }
}

impl Read for Buffer {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}
