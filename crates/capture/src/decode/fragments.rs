//! Reassembly of IP fragments. Only a datagram's length and headers matter here, so it works on
//! header-only captures too.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::{Cursor, Ip};
use crate::Address;
use crate::limits::{MAX_FRAGMENT_RUNS, MAX_PENDING_DATAGRAMS};

/// Kept of each datagram: room for the headers of several tunnels.
const HEAD_BYTES: usize = 512;

/// Linux's `ipfrag_time`. After it, the same id belongs to a new datagram.
const TIMEOUT_NS: u64 = 30_000_000_000;

#[derive(Clone, Copy)]
pub struct Fragment {
    pub id: u32,
    pub protocol: u8,
    pub offset: usize,
    pub is_last: bool,
}

type Key = (Address, Address, u32);

#[derive(Default)]
pub struct Reassembly {
    pending: HashMap<Key, Datagram>,
    by_age: BTreeMap<u64, Key>,
    started: u64,
}

impl Reassembly {
    /// Returns the datagram if this fragment completes it.
    pub fn add(&mut self, time_ns: i64, ip: &Ip, part: Fragment, body: Cursor) -> Option<Datagram> {
        let key = (ip.src, ip.dst, part.id);
        let mut datagram = self
            .remove(&key)
            .filter(|datagram| datagram.first_seen_ns.abs_diff(time_ns) < TIMEOUT_NS)
            .unwrap_or_else(|| self.start(time_ns));
        datagram.add(part, body);
        if datagram.is_complete() {
            return Some(datagram);
        }
        if datagram.on_wire.0.len().max(datagram.captured.0.len()) <= MAX_FRAGMENT_RUNS {
            self.by_age.insert(datagram.serial, key);
            self.pending.insert(key, datagram);
        }
        if self.pending.len() > MAX_PENDING_DATAGRAMS {
            self.pending.remove(&self.by_age.pop_first()?.1);
        }
        None
    }

    fn remove(&mut self, key: &Key) -> Option<Datagram> {
        let datagram = self.pending.remove(key)?;
        self.by_age.remove(&datagram.serial);
        Some(datagram)
    }

    fn start(&mut self, first_seen_ns: i64) -> Datagram {
        self.started += 1;
        let head = vec![0; HEAD_BYTES];
        Datagram { serial: self.started, first_seen_ns, head, ..Datagram::default() }
    }
}

#[derive(Default)]
pub struct Datagram {
    pub protocol: u8,
    serial: u64,
    first_seen_ns: i64,
    total_bytes: Option<usize>,
    on_wire: Runs,
    head: Vec<u8>,
    /// The parts of `head` that are filled in.
    captured: Runs,
}

impl Datagram {
    pub fn payload(&self) -> Cursor<'_> {
        let mut payload = Cursor::new(&self.head[..self.captured.leading_bytes()], 0);
        payload.set_length(self.total_bytes.unwrap_or_default());
        payload
    }

    fn add(&mut self, part: Fragment, body: Cursor) {
        let end = part.offset + body.wire_bytes;
        self.on_wire.insert(part.offset..end);
        if part.offset == 0 {
            self.protocol = part.protocol;
        }
        if part.is_last {
            self.total_bytes = Some(end);
        }
        if let Some(room) = self.head.get_mut(part.offset..) {
            let count = room.len().min(body.data.len());
            room[..count].copy_from_slice(&body.data[..count]);
            self.captured.insert(part.offset..part.offset + count);
        }
    }

    fn is_complete(&self) -> bool {
        self.total_bytes.is_some_and(|total| self.on_wire.leading_bytes() >= total)
    }
}

/// Byte ranges, none of which touches another.
#[derive(Default)]
struct Runs(Vec<Range<usize>>);

impl Runs {
    fn insert(&mut self, mut new: Range<usize>) {
        self.0.retain(|run| {
            let apart = run.end < new.start || new.end < run.start;
            if !apart {
                new = new.start.min(run.start)..new.end.max(run.end);
            }
            apart
        });
        self.0.push(new);
    }

    /// The length of the run that starts at 0.
    fn leading_bytes(&self) -> usize {
        self.0.iter().find(|run| run.start == 0).map_or(0, |run| run.end)
    }
}
