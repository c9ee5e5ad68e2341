//! Reads a stream on a thread of its own, so that decompression runs beside decoding.

use std::io::{self, Cursor, Read};
use std::sync::mpsc::{Receiver, sync_channel};
use std::thread;

use super::buffer::{Source, WINDOW_BYTES};

const QUEUED_CHUNKS: usize = 8;

/// Its thread ends when it is dropped.
pub struct ReadAhead {
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
}

impl ReadAhead {
    pub fn new(mut source: Source) -> Self {
        let (feed, chunks) = sync_channel(QUEUED_CHUNKS);
        thread::spawn(move || {
            loop {
                let mut chunk = vec![0; WINDOW_BYTES];
                let read = source.read(&mut chunk);
                let is_last = !matches!(read, Ok(1..));
                chunk.truncate(*read.as_ref().unwrap_or(&0));
                if feed.send(read.map(|_| chunk)).is_err() || is_last {
                    return;
                }
            }
        });
        Self { chunks, chunk: Cursor::default() }
    }
}

impl Read for ReadAhead {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            self.chunk = Cursor::new(self.chunks.recv().unwrap_or(Ok(Vec::new()))?);
        }
        self.chunk.read(into)
    }
}
