//! The streams that one end sends: which bytes are new, and how many more its peer allows.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use pathlens_capture::FlowLimits;

use crate::ranges::Ranges;

/// Beyond this many streams, the oldest is forgotten: first of those that have ended.
const MOST_STREAMS: usize = 4096;
/// Receivers raise a limit a few times for each window that they grant.
const MOST_GRANTS: usize = 256;
/// HTTP/3's control and QPACK streams stay below this for most of a connection's life.
const CONTROL_STREAM_BYTES: i64 = 16_384;
/// TCP's largest window. A longer jump is no hole, but a stream whose start the capture missed.
const MOST_MISSING_BYTES: i64 = 1 << 30;

/// Part of a stream.
#[derive(Clone, Debug)]
pub struct Chunk {
    pub id: i64,
    pub bytes: Range<i64>,
}

/// What a chunk was to its stream.
#[derive(Clone, Copy, Debug, Default)]
pub struct Novelty {
    /// Beyond the highest offset so far, with any that it skipped.
    pub new_bytes: i64,
    pub skipped_bytes: i64,
    pub is_old: bool,
    /// It is on a one-way stream that has carried little, and so belongs to no request or answer.
    pub is_control: bool,
}

/// A flow-control limit: each value that is still ahead of the sender, and when it passed.
#[derive(Debug, Default)]
struct Credit(VecDeque<(i64, i64)>);

impl Credit {
    fn grant(&mut self, time_ns: i64, bytes: i64) {
        if self.0.back().is_none_or(|&(_, latest)| latest < bytes) {
            if self.0.len() == MOST_GRANTS {
                self.0.pop_front();
            }
            self.0.push_back((time_ns, bytes));
        }
    }

    /// What is left beyond `used_bytes`, by the grants that had passed at `known_ns`. A sender that
    /// stops at a limit to the byte has heard of no later one, however long ago that passed.
    fn room(&mut self, used_bytes: i64, known_ns: i64) -> Option<i64> {
        while self.0.pop_front_if(|(_, bytes)| *bytes < used_bytes).is_some() {}
        let known = self.0.partition_point(|&(time_ns, _)| time_ns <= known_ns);
        let is_stopped = self.0.front()?.1 == used_bytes;
        Some(if is_stopped { 0 } else { self.0[known.saturating_sub(1)].1 - used_bytes })
    }
}

#[derive(Debug, Default)]
struct Stream {
    highest: i64,
    has_ended: bool,
    credit: Credit,
    seen: Ranges,
    resent: Ranges,
    delivered: Ranges,
}

impl Stream {
    fn missing_bytes(&self) -> i64 {
        self.highest - self.seen.total_bytes
    }
}

#[derive(Debug, Default)]
pub struct Streams {
    streams: BTreeMap<i64, Stream>,
    /// The peer's, with whether that is the client. Without them, the capture missed the start.
    limits: Option<(FlowLimits, bool)>,
    credit: Credit,
    used_bytes: i64,
    /// In the holes of all streams.
    pub missing_bytes: i64,
    /// The two-way streams that it has ended: its requests, or its answers.
    pub messages: u64,
    fresh: Vec<Range<i64>>,
}

impl Streams {
    pub fn limit(&mut self, limits: FlowLimits, by_client: bool) {
        self.limits = Some((limits, by_client));
        self.credit.grant(i64::MIN, limits.connection_bytes);
    }

    pub fn grant(&mut self, stream: Option<i64>, time_ns: i64, bytes: i64) {
        match stream {
            Some(id) => self.stream(id).credit.grant(time_ns, bytes),
            None => self.credit.grant(time_ns, bytes),
        }
    }

    fn stream(&mut self, id: i64) -> &mut Stream {
        if self.streams.len() >= MOST_STREAMS && !self.streams.contains_key(&id) {
            self.forget_half();
        }
        self.streams.entry(id).or_insert_with(|| {
            let mut stream = Stream::default();
            if let Some((limits, by_client)) = self.limits {
                // An id's lowest bit says that the server opened it, and the next that it is one-way.
                let bytes = match (is_one_way(id), (id & 1 == 0) == by_client) {
                    (true, _) => limits.one_way_stream_bytes,
                    (false, true) => limits.own_stream_bytes,
                    (false, false) => limits.peers_stream_bytes,
                };
                stream.credit.grant(i64::MIN, bytes);
            }
            stream
        })
    }

    fn forget_half(&mut self) {
        let mut by_worth: Vec<_> =
            self.streams.iter().map(|(&id, stream)| (!stream.has_ended, id)).collect();
        by_worth.sort_unstable();
        for (_, id) in &by_worth[..MOST_STREAMS / 2] {
            self.missing_bytes -=
                self.streams.remove(id).map_or(0, |stream| stream.missing_bytes());
        }
    }

    pub fn on_chunk(&mut self, Chunk { id, bytes }: &Chunk, is_last: bool) -> Novelty {
        let mut fresh = std::mem::take(&mut self.fresh);
        let stream = self.stream(*id);
        let missing_bytes = stream.missing_bytes();
        let mut skipped_bytes = (bytes.start - stream.highest).max(0);
        if skipped_bytes > MOST_MISSING_BYTES {
            stream.seen.insert(stream.highest..bytes.start, &mut fresh);
            (stream.highest, skipped_bytes) = (bytes.start, 0);
        }
        let novelty = Novelty {
            new_bytes: (bytes.end - stream.highest).max(0),
            skipped_bytes,
            is_old: bytes.start < stream.highest || (bytes.is_empty() && stream.has_ended),
            is_control: is_one_way(*id) && bytes.end < CONTROL_STREAM_BYTES && !is_last,
        };
        if !bytes.is_empty() {
            stream.seen.insert(bytes.clone(), &mut fresh);
            if novelty.is_old {
                stream.resent.insert(bytes.start..bytes.end.min(stream.highest), &mut fresh);
            }
        }
        stream.highest = stream.highest.max(bytes.end);
        let ends_message = is_last && !stream.has_ended && !is_one_way(*id);
        stream.has_ended |= is_last;
        self.missing_bytes += stream.missing_bytes() - missing_bytes;
        self.messages += u64::from(ends_message);
        self.used_bytes = self.used_bytes.saturating_add(novelty.new_bytes);
        fresh.clear();
        self.fresh = fresh;
        novelty
    }

    /// The holes of a stream that was reset will never be filled.
    pub fn on_reset(&mut self, id: i64) {
        if let Some(stream) = self.streams.get_mut(&id).filter(|stream| stream.highest > 0) {
            self.missing_bytes -= stream.missing_bytes();
            stream.seen.insert(0..stream.highest, &mut Vec::new());
            self.missing_bytes += stream.missing_bytes();
            stream.has_ended = true;
        }
    }

    /// How much more of a stream its sender may send, by the grants that had passed at `known_ns`.
    pub fn room(&mut self, id: i64, known_ns: i64) -> Option<i64> {
        self.limits?;
        let stream = self.streams.get_mut(&id)?;
        let own = stream.credit.room(stream.highest, known_ns).filter(|_| !stream.has_ended);
        [own, self.credit.room(self.used_bytes, known_ns)].into_iter().flatten().min()
    }

    pub fn was_resent(&self, Chunk { id, bytes }: &Chunk) -> bool {
        self.streams.get(id).is_some_and(|stream| stream.resent.contains(bytes.start))
    }

    /// Returns whether any of it had not been delivered before.
    pub fn deliver(&mut self, Chunk { id, bytes }: &Chunk) -> bool {
        let Some(stream) = self.streams.get_mut(id).filter(|_| !bytes.is_empty()) else {
            return true;
        };
        stream.delivered.insert(bytes.clone(), &mut self.fresh);
        self.fresh.drain(..).next().is_some()
    }
}

fn is_one_way(id: i64) -> bool {
    id & 2 != 0
}
