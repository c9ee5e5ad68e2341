//! One end's packets by their numbers, what the ACKs said of them, and their fates.
//!
//! A number is never used twice, so no ACK is ambiguous. The rules are the same wherever the
//! capture was taken: loss before the capture point shows as a number that never came, and loss
//! after it as one that ACKs pass over. But senders also skip numbers, to catch receivers that
//! acknowledge what they never had (RFC 9000, section 21.4). So a lone number that never came is
//! lost only if data went missing or was repeated about then.

use std::collections::VecDeque;
use std::ops::Range;

use smallvec::SmallVec;

use super::streams::{Chunk, Streams};
use crate::ranges::Ranges;
use crate::{Counts, MICROSECOND, Marks, Rule, Segment, Trigger, Vantage};

/// Numbers that never came get rows up to this many for each that did, beyond one long outage.
const MISSING_PER_SEEN: i64 = 16;
const LONGEST_OUTAGE_PACKETS: i64 = 3000;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default)]
    pub struct Signs: u8 {
        const ACKED = 0x01;
        const ELICITS_ACK = 0x02;
        /// It is larger than the data, to try the path's MTU. Its loss says nothing (RFC 9000, 14.4).
        const PROBES_MTU = 0x04;
        /// It never came, and its sender did not just skip it.
        const WAS_SENT = 0x08;
        /// It holds data, or came between packets that do. Others are no part of the flow.
        const IS_AMID_DATA = 0x10;
    }
}

#[derive(Debug, Default)]
pub struct Row {
    pub segment: Segment,
    pub signs: Signs,
    pub chunks: SmallVec<[Chunk; 1]>,
    /// The bytes of messages sent up to and with it, resends included.
    pub sent_bytes: i64,
    /// From it to its ACK, and from the peer's packet that it acknowledges to itself.
    pub downstream_ns: Option<i64>,
    pub upstream_ns: Option<i64>,
}

impl Row {
    pub fn is_seen(&self) -> bool {
        self.segment.frame.is_some()
    }
}

/// Where a packet's number lies among those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    /// Beyond them, after so many that have not come.
    Ahead(i64),
    Late,
    /// It has come before, or too late to count.
    Again,
}

/// What an ACK told that earlier ones had not.
#[derive(Clone, Copy, Debug, Default)]
pub struct News {
    pub acks_eliciting: bool,
    pub marked: i64,
}

#[derive(Debug, Default)]
pub struct Board {
    /// One for each number from `first_number` on.
    pub rows: VecDeque<Row>,
    first_number: i64,
    has_begun: bool,
    /// The highest of the handshake's own. Some senders number all their packets in one series.
    pub handshake_number: Option<i64>,
    pub largest_acked: Option<i64>,
    /// Then it owes no ACK for the last packets, whether or not they came.
    pub has_peer_closed: bool,
    acked: Ranges,
    /// The numbers between the lowest and the highest of some ACK.
    spanned: Ranges,
    missing_allowance: i64,
    /// Lone numbers that have not come, and may have been skipped.
    lone: Vec<i64>,
    /// The number and time of the latest packet with data.
    latest_data: Option<(i64, i64)>,
    fresh: Vec<Range<i64>>,
}

impl Board {
    pub fn next_number(&self) -> i64 {
        self.first_number + self.rows.len() as i64
    }

    pub fn row(&mut self, number: i64) -> Option<&mut Row> {
        self.rows.get_mut(usize::try_from(number - self.first_number).ok()?)
    }

    fn rows_in(&mut self, numbers: Range<i64>) -> impl DoubleEndedIterator<Item = &mut Row> {
        let place =
            |number: i64| (number - self.first_number).clamp(0, self.rows.len() as i64) as usize;
        let (start, end) = (place(numbers.start), place(numbers.end));
        self.rows.range_mut(start.min(end)..end)
    }

    pub fn arrival(&mut self, number: i64) -> Arrival {
        if !std::mem::replace(&mut self.has_begun, true) {
            self.first_number = self.handshake_number.map_or(number, |last| number.min(last + 1));
        }
        match number - self.next_number() {
            missing @ 0.. => Arrival::Ahead(missing),
            _ if self.row(number).is_some_and(|row| !row.is_seen()) => Arrival::Late,
            _ => Arrival::Again,
        }
    }

    /// Whether so many numbers can have gone missing. If not, the board must be emptied and restarted.
    pub fn affords(&mut self, missing: i64) -> bool {
        self.missing_allowance += MISSING_PER_SEEN;
        let affords = missing <= self.missing_allowance + LONGEST_OUTAGE_PACKETS;
        self.missing_allowance -= if affords { missing } else { 0 };
        affords
    }

    pub fn restart_at(&mut self, number: i64) {
        self.first_number = number;
    }

    /// Adds a row beyond the others, behind stand-ins for those that are missing. They share
    /// `skipped_bytes`, the data that went missing with them.
    pub fn push(&mut self, row: Row, skipped_bytes: i64) {
        let Segment { time_ns, offset: number, .. } = row.segment;
        let missing = number - self.next_number();
        let before = self.rows.back().map_or(row.segment, |before| before.segment);
        let is_beside_data = before.length_bytes > 0 || row.segment.length_bytes > 0;
        if missing == 1 {
            self.lone.push(number - 1);
        }
        for index in 1..=missing {
            let segment = Segment {
                time_ns: before.time_ns + (time_ns - before.time_ns) / (missing + 1) * index,
                offset: self.next_number(),
                length_bytes: (skipped_bytes / missing)
                    .try_into()
                    .unwrap_or(row.segment.length_bytes),
                trigger: Trigger::Backlog,
                in_flight_bytes: before.in_flight_bytes,
                window_free_bytes: before.window_free_bytes,
                ..Segment::default()
            };
            let mut signs = Signs::empty();
            signs.set(Signs::WAS_SENT, missing > 1);
            signs.set(Signs::IS_AMID_DATA, missing > 1 && is_beside_data);
            signs.set(Signs::ACKED, self.acked.contains(segment.offset));
            let sent_bytes = row.sent_bytes - i64::from(row.segment.length_bytes);
            self.rows.push_back(Row { segment, signs, sent_bytes, ..Row::default() });
        }
        let is_acked = self.acked.contains(number);
        self.rows.push_back(Row {
            signs: if is_acked { row.signs | Signs::ACKED } else { row.signs },
            ..row
        });
    }

    /// Puts a late packet in the place of its stand-in.
    pub fn replace(&mut self, mut row: Row) {
        row.segment.marks |= Marks::REORDERED;
        if let Some(stand_in) = self.row(row.segment.offset) {
            let signs = row.signs | stand_in.signs | Signs::IS_AMID_DATA;
            *stand_in = Row { signs, sent_bytes: stand_in.sent_bytes, ..row };
        }
    }

    /// Takes the packets since the last with data into the flow, unless `longest_ns` has passed.
    pub fn note_data(&mut self, number: i64, time_ns: i64, longest_ns: i64) {
        let earlier = self.latest_data.replace((number, time_ns));
        let recent = earlier.filter(|&(_, earlier_ns)| time_ns - earlier_ns <= longest_ns);
        let first = recent.map_or(number, |(earlier, _)| earlier + 1);
        self.rows_in(first..number + 1).for_each(|row| row.signs |= Signs::IS_AMID_DATA);
    }

    /// Data is missing or repeated, so the numbers that have gone missing since a time were sent.
    pub fn confirm_missing(&mut self, since_ns: i64) {
        while let Some(number) = self.lone.pop() {
            if let Some(row) = self.row(number).filter(|row| row.segment.time_ns >= since_ns) {
                row.signs |= Signs::WAS_SENT | Signs::IS_AMID_DATA;
            }
        }
    }

    /// Takes one range of an ACK.
    pub fn acknowledge(&mut self, numbers: Range<i64>, time_ns: i64, news: &mut News) {
        self.largest_acked = self.largest_acked.max(Some(numbers.end - 1));
        self.acked.insert(numbers, &mut self.fresh);
        let held = self.first_number..self.next_number();
        while let Some(fresh) = self.fresh.pop() {
            for number in fresh.start.max(held.start)..fresh.end.min(held.end) {
                let row = &mut self.rows[(number - held.start) as usize];
                row.signs |= Signs::ACKED;
                row.segment.acked_after_us =
                    ((time_ns - row.segment.time_ns) / MICROSECOND).try_into().ok();
                if self.spanned.contains(number) {
                    row.segment.marks |= Marks::REORDERED;
                }
                news.acks_eliciting |= row.signs.contains(Signs::ELICITS_ACK);
                news.marked += i64::from(row.segment.is(Marks::CE_MARKED));
            }
        }
    }

    /// Ends an ACK. Those of `numbers` that no ACK has covered had not arrived when it was sent.
    pub fn span(&mut self, numbers: Range<i64>) {
        self.spanned.insert(numbers, &mut self.fresh);
        self.fresh.clear();
    }

    /// An ACK counts the marks, and does not say which packets bore them. Its newest stand in.
    pub fn mark(&mut self, newly_acked: Range<i64>, count: i64) {
        let unmarked = self
            .rows_in(newly_acked)
            .rev()
            .filter(|row| row.signs.contains(Signs::ACKED) && !row.segment.is(Marks::CE_MARKED));
        unmarked.take(count.max(0) as usize).for_each(|row| row.segment.marks |= Marks::CE_MARKED);
    }

    /// Takes the oldest row, with its fate. `None` if it is no part of the flow.
    pub fn decide_oldest(
        &mut self,
        vantage: Option<Vantage>,
        streams: &mut Streams,
        counts: &mut Counts,
    ) -> Option<Row> {
        let mut row = self.rows.pop_front()?;
        self.first_number += 1;
        let number = row.segment.offset;
        let was_awaited =
            self.largest_acked.is_some_and(|largest| number < largest || !self.has_peer_closed);
        let was_sent = row.signs.contains(Signs::WAS_SENT) && Some(number) > self.handshake_number;
        let is_passed_over = self.spanned.contains(number)
            || (was_awaited && row.chunks.iter().any(|chunk| streams.was_resent(chunk)));
        let (fate, rule) = match (row.is_seen(), row.signs.contains(Signs::ACKED)) {
            (true, _) if vantage == Some(Vantage::Receiver) => (Marks::DELIVERED, Rule::Arrived),
            (true, true) => (Marks::DELIVERED, Rule::Acknowledged),
            (true, false) if row.signs.contains(Signs::PROBES_MTU) => return None,
            (true, false) if is_passed_over => (Marks::LOST, Rule::PassedOver),
            (true, false) => (Marks::empty(), Rule::Undecided),
            (false, true) => (Marks::DELIVERED, Rule::CaptureDrop),
            (false, false) if was_sent && vantage != Some(Vantage::Sender) => {
                (Marks::LOST, Rule::SequenceNumber)
            }
            (false, false) => return None,
        };
        counts.missed_segments += u64::from(rule == Rule::CaptureDrop);
        (row.segment.marks, row.segment.rule) = (row.segment.marks | fate, rule);
        if fate == Marks::DELIVERED {
            let needed = row.chunks.iter().filter(|chunk| streams.deliver(chunk)).count();
            row.segment.marks.set(Marks::SPURIOUS, needed == 0 && row.segment.is(Marks::RESENT));
        }
        (row.signs.contains(Signs::IS_AMID_DATA) || row.segment.length_bytes > 0).then_some(row)
    }

    /// Frees what concerns only the rows that have been decided.
    pub fn forget_decided(&mut self) {
        self.acked.remove_below(self.first_number);
        self.spanned.remove_below(self.first_number);
        self.lone.retain(|&number| number >= self.first_number);
    }
}
