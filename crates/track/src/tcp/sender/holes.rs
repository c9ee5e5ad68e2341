//! What went missing before the capture point: holes, what fills them, and gaps in the IP ids.

use std::collections::VecDeque;
use std::ops::Range;

use super::Surroundings;
use crate::clock::is_after;
use crate::tcp::scoreboard::{Presence, Row, RowId, Rows, Scoreboard, Stamp};
use crate::{Marks, Rule, Segment};

/// The most earlier spans that a resend looks back over, for holes that it skipped.
const MAX_SKIPPED_SPANS: usize = 1024;
/// Unseen segments get rows up to this many, plus `INFERRED_PER_SEEN` for each seen, so that
/// output stays in proportion to input. A wider hole is only measured.
const INFERRED_ALLOWANCE: i64 = 64;
const INFERRED_PER_SEEN: i64 = 4;

#[derive(Debug, Default)]
pub struct Holes {
    /// The time of the latest segment, seen or inferred.
    pub latest_ns: i64,
    /// The end of the highest hole that a resend has filled.
    refilled_to: i64,
    /// Stand-ins for missing IP ids that no hole explains, oldest first.
    id_gaps: VecDeque<RowId>,
    allowance: i64,
}

impl Holes {
    pub fn new(time_ns: i64) -> Self {
        Self { latest_ns: time_ns, allowance: INFERRED_ALLOWANCE, ..Self::default() }
    }

    #[inline]
    pub fn note_seen(&mut self, time_ns: i64) {
        self.latest_ns = time_ns;
        self.allowance += INFERRED_PER_SEEN;
    }

    fn may_infer(&mut self, rows: i64) -> bool {
        let allowed = rows <= self.allowance;
        self.allowance -= if allowed { rows } else { 0 };
        allowed
    }

    /// The times of `count` packets that went missing since the latest one seen. They followed it
    /// closely: a longer silence is the sender waiting for their ACKs.
    fn missing_times(
        &self,
        count: i64,
        now_ns: i64,
        rtt_ns: i64,
    ) -> impl Iterator<Item = i64> + use<> {
        let from_ns = self.latest_ns.min(now_ns);
        let span_ns = (now_ns - from_ns).min(rtt_ns);
        (1..=count).map(move |index| from_ns + span_ns / (count + 1) * index)
    }

    /// Records unseen data up to `end`. Returns the number of segments that this implies.
    pub fn open(&mut self, end: i64, size: u16, revealed_by: Stamp, at: &mut Surroundings) -> i32 {
        let (rtt_ns, board, size) = (at.rtt_ns(), &mut *at.board, i64::from(size));
        let start = board.snd_max;
        let count = (end - start + size - 1) / size;
        (board.snd_max, board.recover) = (end, end);
        if !self.may_infer(count) {
            board.spans.push(start..end, None, Some(revealed_by));
            return count as i32;
        }
        for (index, time_ns) in (0..).zip(self.missing_times(count, revealed_by.time_ns, rtt_ns)) {
            let bytes = start + index * size..end.min(start + (index + 1) * size);
            let length = (bytes.end - bytes.start) as u16;
            let row =
                board.rows.infer(time_ns, bytes.start, length, Presence::Expected, Rule::Undecided);
            board.spans.push(bytes, Some(row), Some(revealed_by));
            self.latest_ns = time_ns;
        }
        count as i32
    }

    /// Marks data below `snd_max` as resent or as a late original. Returns the change in the
    /// number of first transmissions known to be missing.
    pub fn classify_old(
        &mut self,
        segment: &mut Segment,
        spans: &Range<usize>,
        ids_give_order: bool,
        at: &mut Surroundings,
    ) -> i32 {
        let board = &*at.board;
        let list = &board.spans.list;
        let is_seen = |index: usize| board.rows.presence(list[index].first) == Some(Presence::Seen);
        let hole = Some(spans.start).filter(|_| !spans.is_empty() && !spans.clone().any(is_seen));
        let state = hole.and_then(|index| list[index].retransmission.as_deref());
        let Some((state, revealed_by)) = state.and_then(|it| Some((it, it.revealed_by?))) else {
            segment.marks |= Marks::RESENT;
            if spans.is_empty() && (0..board.snd_una).contains(&segment.offset) {
                segment.marks |= Marks::DELIVERED | Marks::SPURIOUS;
                segment.rule = Rule::AckedTooSoon;
            }
            at.board.recover = at.board.snd_max;
            return 0;
        };
        let rtt_ns = at.rtt_ns();
        let (mut is_resend, rule) = was_sent_after(segment, revealed_by, ids_give_order, rtt_ns);
        // When two copies reach the receiver, a slow original is likelier than a loss and two resends.
        is_resend &= rule != Rule::Timing || state.resends.is_empty() || !at.is_at_receiver();
        segment.rule = rule;
        let (skipped_resend, board) = (state.skipped_resend, &mut *at.board);
        if let Some(stand_in) = skipped_resend {
            let skipped_ns = board.rows.get(stand_in).map_or(0, |row| row.segment.time_ns);
            if !is_resend || segment.time_ns - skipped_ns < rtt_ns / 2 {
                board.rows.withdraw(stand_in);
            }
        }
        if is_resend {
            self.fill_with_resend(segment, spans, board)
        } else {
            fill_with_original(segment, spans, board)
        }
    }

    fn fill_with_resend(
        &mut self,
        segment: &mut Segment,
        spans: &Range<usize>,
        board: &mut Scoreboard,
    ) -> i32 {
        segment.marks |= Marks::RESENT;
        board.recover = board.snd_max;
        if !board.spans.list[spans.start].resends().is_empty() {
            return 0;
        }
        self.note_skipped_holes(segment, spans.start, board);
        let expected = stand_in(board, spans, Presence::Expected);
        let original = expected.unwrap_or_else(|| {
            board.rows.infer(self.latest_ns, 0, 0, Presence::Missing, segment.rule)
        });
        if let Some(row) = board.rows.get_mut(original) {
            row.presence = Presence::Missing;
            (row.segment.offset, row.segment.length_bytes, row.segment.rule) =
                (segment.offset, segment.length_bytes, segment.rule);
        }
        board.spans.list.range_mut(spans.clone()).for_each(|span| span.first = Some(original));
        i32::from(expected.is_none())
    }

    /// Senders resend in stream order, so open holes below a refilled one lost their resends.
    fn note_skipped_holes(&mut self, resend: &Segment, index: usize, board: &mut Scoreboard) {
        let (refilled_to, rows) = (self.refilled_to, &mut board.rows);
        self.refilled_to = refilled_to.max(resend.end());
        let below = board.spans.list.range_mut(index.saturating_sub(MAX_SKIPPED_SPANS)..index);
        for span in below.rev().take_while(|span| span.start >= refilled_to) {
            if span.acked_ns.is_none() && rows.presence(span.first) == Some(Presence::Expected) {
                let length = (span.end - span.start) as u16;
                let row =
                    lost_resend(rows, self.latest_ns, span.start, length, Rule::SkippedResend);
                span.retransmission().skipped_resend = Some(row);
            }
        }
    }

    /// Keeps one stand-in for each missing IP id that no hole accounts for. They are lost resends,
    /// or a lost tail that a timeout then repeated.
    pub fn balance_ids(&mut self, unexplained: i32, size: u16, now_ns: i64, at: &mut Surroundings) {
        let board = &mut *at.board;
        for _ in unexplained..0 {
            let Some(row) = self.id_gaps.pop_back() else { break };
            board.rows.withdraw(row);
        }
        // While data comes the other way, the missing packets may have been ACKs for it.
        let acks_data = at
            .feedback
            .sent_data_ns
            .is_some_and(|sent_ns| self.latest_ns - sent_ns < 2 * at.rtt_ns());
        if unexplained > 0 && !acks_data {
            self.infer_lost(unexplained, size, now_ns, at);
        }
    }

    pub fn infer_lost(&mut self, count: i32, size: u16, now_ns: i64, at: &mut Surroundings) {
        let (rtt_ns, board) = (at.rtt_ns(), &mut *at.board);
        while self.id_gaps.pop_front_if(|row| board.rows.get(*row).is_none()).is_some() {}
        if !self.may_infer(count.into()) {
            return;
        }
        let offset = board.snd_una.clamp(0, board.snd_max);
        for time_ns in self.missing_times(count.into(), now_ns, rtt_ns) {
            self.id_gaps.push_back(lost_resend(
                &mut board.rows,
                time_ns,
                offset,
                size,
                Rule::IpIdGap,
            ));
            self.latest_ns = time_ns;
        }
    }
}

fn was_sent_after(own: &Segment, other: Stamp, ids_give_order: bool, rtt_ns: i64) -> (bool, Rule) {
    match (own.tsval.zip(other.tsval), own.ip_id.zip(other.ip_id)) {
        (Some((own, other)), _) if own != other => (is_after(own, other), Rule::TimestampOrder),
        (_, Some((own, other))) if own != other && ids_give_order => {
            (own.wrapping_sub(other) as i16 > 0, Rule::IpIdOrder)
        }
        _ => (own.time_ns - other.time_ns >= rtt_ns * 3 / 4, Rule::Timing),
    }
}

/// The first of these spans' stand-ins that has the given presence.
fn stand_in(board: &Scoreboard, spans: &Range<usize>, presence: Presence) -> Option<RowId> {
    let mut firsts = board.spans.list.range(spans.clone()).map(|span| span.first);
    firsts.find(|&first| board.rows.presence(first) == Some(presence))?
}

fn fill_with_original(segment: &mut Segment, spans: &Range<usize>, board: &mut Scoreboard) -> i32 {
    segment.marks |= Marks::REORDERED;
    let stand_in = stand_in(board, spans, Presence::Missing)
        .or_else(|| stand_in(board, spans, Presence::Expected));
    stand_in.map_or(0, |row| {
        board.rows.withdraw(row);
        -1
    })
}

fn lost_resend(rows: &mut Rows, time_ns: i64, offset: i64, length_bytes: u16, rule: Rule) -> RowId {
    let marks = Marks::LOST | Marks::RESENT;
    let segment = Segment { time_ns, offset, length_bytes, marks, rule, ..Segment::default() };
    rows.push(Row::new(segment, Presence::Missing))
}
