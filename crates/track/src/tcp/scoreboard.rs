//! A stream's undecided evidence, kept two ways: by time (rows) and by offset (spans).

use std::collections::VecDeque;
use std::ops::Range;

use smallvec::SmallVec;

use crate::prefetch::prefetch;
use crate::{Marks, Rule, Segment};

/// Splitting a span moves its neighbours. Deeper than this into a scoreboard, it is left whole.
const MAX_SPANS_MOVED: usize = 1 << 14;
/// Rows wait for longer than they stay in cache. Entering or acknowledging so many outlasts a miss.
const PREFETCH_AHEAD_ROWS: usize = 4;
/// RFC 6928.
const FIRST_WINDOW_ROWS: usize = 10;

pub type RowId = u64;
/// Something for each copy of a span, of which there are seldom more than two.
pub type Few<T> = SmallVec<[T; 2]>;

/// Offsets count the stream's bytes from 0, and do not wrap.
#[derive(Debug, Default)]
pub struct Scoreboard {
    pub rows: Rows,
    pub spans: Spans,
    /// The cumulative ACK.
    pub snd_una: i64,
    /// Just past the highest data sent.
    pub snd_max: i64,
    /// `snd_max` when data was last resent. Recovery lasts until that is acknowledged (RFC 6582).
    pub recover: i64,
    /// The lowest cumulative ACK. It is negative if the capture began with data in flight.
    pub first_ack: i64,
}

impl Scoreboard {
    pub fn for_first_window() -> Self {
        let mut board = Self::default();
        board.rows.rows.reserve(FIRST_WINDOW_ROWS);
        board.spans.list.reserve(FIRST_WINDOW_ROWS);
        board
    }

    #[inline]
    pub fn is_recovering(&self) -> bool {
        self.snd_una < self.recover
    }

    /// Where a new ACK ends inside what was taken for a segment of an offloaded frame: its distance
    /// from the frame's start, which is a whole number of the true segments.
    #[inline]
    pub fn cut_within_frame(&self, ack: i64) -> Option<u32> {
        if ack <= self.snd_una {
            return None;
        }
        let mut unacked = (self.spans.passed..).map_while(|index| self.spans.list.get(index));
        let span = unacked.find(|span| span.end > ack).filter(|span| span.start < ack)?;
        let latest = span.resends().last().copied().or(span.first)?;
        let mut rows = (0..=latest).rev().map_while(|id| self.rows.get(id));
        let first = rows.find(|row| !row.segment.is(Marks::COALESCED))?;
        u32::try_from(ack - first.segment.frame.and(Some(first.segment.offset))?).ok()
    }

    /// Fetches what the next few ACKs will cover.
    #[inline]
    pub fn expect_acks(&self, acked_row: RowId) {
        prefetch(self.spans.list.get(self.spans.passed + PREFETCH_AHEAD_ROWS));
        prefetch(self.rows.get(acked_row + PREFETCH_AHEAD_ROWS as RowId));
    }

    /// Catches up with an ACK that was captured before its data.
    pub fn pass_acknowledged(&mut self, now_ns: i64) {
        let Spans { list, passed } = &mut self.spans;
        while let Some(span) = list.get_mut(*passed).filter(|span| span.end <= self.snd_una) {
            span.acked_ns.get_or_insert(now_ns);
            *passed += 1;
        }
    }
}

/// What the receiver's packets tell the sender, besides what has arrived.
#[derive(Clone, Copy, Debug, Default)]
pub struct Feedback {
    pub window_end: Option<i64>,
    pub hole_reported_ns: Option<i64>,
    /// When it last sent data of its own.
    pub sent_data_ns: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Presence {
    Seen,
    /// Stands in for a first transmission that a hole implies.
    Expected,
    /// Never seen, but known to have been sent: its data came again, or its IP id is missing.
    Missing,
    /// A stand-in for a packet that turned up after all. It is not written out.
    Withdrawn,
}

/// One transmission.
#[derive(Clone, Copy, Debug)]
pub struct Row {
    pub segment: Segment,
    pub presence: Presence,
    /// The TSval of the ACK that gave `segment.rtt_ns`.
    pub ack_tsval: Option<u32>,
    /// That ACK may have waited for the delayed-ACK timer.
    pub ack_may_be_delayed: bool,
    /// How long ago the ACK that this segment echoes passed, in microseconds.
    pub echo_age_us: Option<u32>,
    pub is_first_echo: bool,
}

impl Row {
    #[inline]
    pub fn new(segment: Segment, presence: Presence) -> Self {
        let (ack_tsval, ack_may_be_delayed, echo_age_us, is_first_echo) = Default::default();
        Self { segment, presence, ack_tsval, ack_may_be_delayed, echo_age_us, is_first_echo }
    }
}

/// What a packet says about when it was sent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stamp {
    pub time_ns: i64,
    pub tsval: Option<u32>,
    pub ip_id: Option<u16>,
}

/// A stretch of the stream whose bytes all have the same history; usually one segment.
#[derive(Clone, Debug)]
pub struct Span {
    pub start: i64,
    pub end: i64,
    /// Its first transmission. A hole too wide to count out has none.
    pub first: Option<RowId>,
    pub acked_ns: Option<i64>,
    /// Later data was acknowledged first.
    pub overtaken: bool,
    /// Absent for a span that was sent once and seen.
    pub retransmission: Option<Box<Retransmission>>,
}

#[derive(Clone, Debug, Default)]
pub struct Retransmission {
    /// If the span began as a hole, the packet beyond it that revealed the hole.
    pub revealed_by: Option<Stamp>,
    pub resends: Few<RowId>,
    pub dsacks: usize,
    /// The TSecr of the ACK that this span's arrival triggered.
    pub echoed_tsval: Option<u32>,
    /// Without SACK: the receiver already held it when an earlier hole was filled.
    pub held_already: bool,
    /// Copies that arrived but were discarded for their old timestamps.
    pub paws_discards: Few<RowId>,
    /// The stand-in for a resend that never came, though later holes got theirs.
    pub skipped_resend: Option<RowId>,
}

impl Span {
    pub fn retransmission(&mut self) -> &mut Retransmission {
        self.retransmission.get_or_insert_default()
    }

    #[inline]
    pub fn resends(&self) -> &[RowId] {
        self.retransmission.as_ref().map_or(&[], |retransmission| &retransmission.resends)
    }
}

/// Rows in time order. A row keeps its id while those before it are written out.
#[derive(Debug, Default)]
pub struct Rows {
    rows: Vec<Row>,
    first_id: RowId,
}

impl Rows {
    #[inline]
    pub fn push(&mut self, row: Row) -> RowId {
        self.rows.push(row);
        prefetch(self.rows.spare_capacity_mut().get(PREFETCH_AHEAD_ROWS));
        self.next_id() - 1
    }

    /// Adds a transmission that was never seen.
    pub fn infer(
        &mut self,
        time_ns: i64,
        offset: i64,
        length_bytes: u16,
        presence: Presence,
        rule: Rule,
    ) -> RowId {
        let segment = Segment { time_ns, offset, length_bytes, rule, ..Segment::default() };
        self.push(Row::new(segment, presence))
    }

    #[inline]
    pub fn next_id(&self) -> RowId {
        self.first_id + self.rows.len() as RowId
    }

    #[inline]
    pub fn get(&self, id: RowId) -> Option<&Row> {
        self.rows.get(id.wrapping_sub(self.first_id) as usize)
    }

    #[inline]
    pub fn get_mut(&mut self, id: RowId) -> Option<&mut Row> {
        self.rows.get_mut(id.wrapping_sub(self.first_id) as usize)
    }

    pub fn presence(&self, id: Option<RowId>) -> Option<Presence> {
        Some(self.get(id?)?.presence)
    }

    pub fn withdraw(&mut self, id: RowId) {
        if let Some(row) = self.get_mut(id) {
            row.presence = Presence::Withdrawn;
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.rows.len()
    }

    #[inline]
    pub fn last_mut(&mut self) -> Option<&mut Row> {
        self.rows.last_mut()
    }

    /// The rows from `id` on that were captured.
    #[inline]
    pub fn seen_since(&mut self, id: RowId) -> impl DoubleEndedIterator<Item = &mut Row> {
        let rows = self.rows[(id - self.first_id) as usize..].iter_mut();
        rows.filter(|row| row.presence == Presence::Seen)
    }

    pub fn all(&self) -> &[Row] {
        &self.rows
    }

    pub fn discard(&mut self, count: usize) {
        self.rows.drain(..count);
        self.first_id += count as RowId;
    }

    pub fn shrink(&mut self) {
        self.rows.shrink_to_fit();
    }
}

/// Spans in stream order, without gaps.
#[derive(Debug, Default)]
pub struct Spans {
    pub list: VecDeque<Span>,
    /// How many of them the cumulative ACK has passed.
    pub passed: usize,
}

impl Spans {
    #[inline]
    pub fn push(&mut self, bytes: Range<i64>, first: Option<RowId>, revealed_by: Option<Stamp>) {
        let retransmission = revealed_by
            .map(|_| Box::new(Retransmission { revealed_by, ..Retransmission::default() }));
        self.list.push_back(Span {
            start: bytes.start,
            end: bytes.end,
            first,
            acked_ns: None,
            overtaken: false,
            retransmission,
        });
    }

    /// The index of the first span that ends after `offset`. Most spans are equally long, so it can
    /// usually be reckoned, which spares a search through cold memory.
    #[inline]
    pub fn find(&self, offset: i64) -> usize {
        let reckoned = self.list.get(self.passed).or(self.list.back()).and_then(|near| {
            let steps = (offset - near.start).div_euclid(near.end - near.start);
            self.passed.min(self.list.len() - 1).checked_add_signed(steps as isize)
        });
        let holds = |index: &usize| {
            self.list.get(*index).is_some_and(|span| (span.start..span.end).contains(&offset))
        };
        reckoned
            .and_then(|index| (index..index + 2).find(holds))
            .unwrap_or_else(|| self.list.partition_point(|span| span.end <= offset))
    }

    /// The indices of the spans that hold any of these bytes.
    pub fn overlapping(&self, bytes: &Range<i64>) -> Range<usize> {
        let first = self.find(bytes.start);
        let later = (first..).map_while(|index| self.list.get(index));
        first..first + later.take_while(|span| span.start < bytes.end).count()
    }

    /// The indices of the spans that make up these bytes, split to fit where a resend or a late
    /// packet has other edges than were assumed.
    pub fn isolate(&mut self, bytes: &Range<i64>) -> Range<usize> {
        self.split_at(bytes.start);
        self.split_at(bytes.end);
        self.overlapping(bytes)
    }

    fn split_at(&mut self, offset: i64) {
        let index = self.find(offset);
        let moved = index.min(self.list.len() - index);
        if let Some(span) =
            self.list.get_mut(index).filter(|span| span.start < offset && moved <= MAX_SPANS_MOVED)
        {
            let upper = Span { start: offset, ..span.clone() };
            span.end = offset;
            self.list.insert(index + 1, upper);
            self.passed += usize::from(index < self.passed);
        }
    }

    /// How many of the first spans `is_final`, which is also told whether the ACK has passed one.
    pub fn count_final(&self, is_final: impl Fn(&Span, bool) -> bool) -> usize {
        let is_open = |(index, span)| !is_final(span, index < self.passed);
        self.list.iter().enumerate().position(is_open).unwrap_or(self.list.len())
    }

    pub fn discard(&mut self, count: usize) {
        self.list.drain(..count);
        self.passed = self.passed.saturating_sub(count);
    }
}
