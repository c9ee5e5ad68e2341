//! What went missing before the capture point: holes, what fills them, and gaps in the IP ids.

use std::ops::Range;

use super::ledger::{RowId, Stamp, Standing};
use super::stream::{Handshake, Stream};
use crate::clock::is_after;
use crate::{Marks, Rule, Segment, Vantage};

/// The most earlier spans that a resend looks back over, for holes that it skipped.
const MAX_SKIPPED_SPANS: usize = 1024;

impl Stream {
    /// The times of `count` packets that went missing since the latest one seen. They followed it
    /// closely: a longer silence is the sender waiting for their ACKs.
    fn missing_times(
        &self,
        count: i64,
        now_ns: i64,
        handshake: &Handshake,
    ) -> impl Iterator<Item = i64> + use<> {
        let from_ns = self.sender.latest_ns.min(now_ns);
        let span_ns = (now_ns - from_ns).min(self.rtt_ns(handshake));
        (1..=count).map(move |index| from_ns + span_ns / (count + 1) * index)
    }

    /// Records unseen data up to `end`. Returns the number of segments that this implies.
    pub(super) fn open_hole(&mut self, end: i64, revealed_by: Stamp, handshake: &Handshake) -> i32 {
        let (start, size) = (self.sender.high, i64::from(self.sender.size.unseen_bytes()));
        let count = (end - start + size - 1) / size;
        self.sender.high = end;
        self.sender.recovery_end = end;
        if !self.sender.may_infer(count) {
            self.spans.push(start..end, None, Some(revealed_by));
            return count as i32;
        }
        for (index, time_ns) in (0..).zip(self.missing_times(count, revealed_by.time_ns, handshake))
        {
            let bytes = start + index * size..end.min(start + (index + 1) * size);
            let length = (bytes.end - bytes.start) as u16;
            let row =
                self.rows.infer(time_ns, bytes.start, length, Standing::Expected, Rule::Undecided);
            self.spans.push(bytes, Some(row), Some(revealed_by));
            self.sender.latest_ns = time_ns;
        }
        count as i32
    }

    /// Marks data below the highest sent as resent or as a late original. Returns the change in
    /// the number of first transmissions known to be missing.
    pub(super) fn classify_old(
        &mut self,
        segment: &mut Segment,
        spans: &Range<usize>,
        stamp: Stamp,
        handshake: &Handshake,
    ) -> i32 {
        let list = &self.spans.list;
        let is_seen = |index: usize| self.rows.standing(list[index].first) == Some(Standing::Seen);
        let hole = Some(spans.start).filter(|_| !spans.is_empty() && !spans.clone().any(is_seen));
        let Some(revealed_by) = hole.and_then(|index| list[index].trouble.as_ref()?.revealed_by)
        else {
            segment.marks |= Marks::RESENT;
            if spans.is_empty() && (0..self.receiver.acked).contains(&segment.offset) {
                segment.marks |= Marks::DELIVERED | Marks::SPURIOUS;
                segment.rule = Rule::AckedTooSoon;
            }
            self.sender.recovery_end = self.sender.high;
            return 0;
        };
        let (mut is_resend, rule) = self.was_sent_after(stamp, revealed_by, handshake);
        // When two copies reach the receiver, a slow original is likelier than a loss and two resends.
        is_resend &= rule != Rule::Timing
            || list[spans.start].resends().is_empty()
            || self.delay.vantage(handshake) != Some(Vantage::Receiver);
        segment.rule = rule;
        if let Some(stand_in) =
            list[spans.start].trouble.as_ref().and_then(|trouble| trouble.skipped_resend)
        {
            let skipped_ns = self.rows.get(stand_in).map_or(0, |row| row.segment.time_ns);
            if !is_resend || stamp.time_ns - skipped_ns < self.rtt_ns(handshake) / 2 {
                self.rows.withdraw(stand_in);
            }
        }
        if is_resend {
            self.fill_with_resend(segment, spans)
        } else {
            self.fill_with_original(segment, spans)
        }
    }

    fn was_sent_after(&self, packet: Stamp, other: Stamp, handshake: &Handshake) -> (bool, Rule) {
        match (packet.tsval.zip(other.tsval), packet.ip_id.zip(other.ip_id)) {
            (Some((own, other)), _) if own != other => (is_after(own, other), Rule::TimestampOrder),
            (_, Some((own, other))) if own != other && self.sender.ids.give_order() => {
                (own.wrapping_sub(other) as i16 > 0, Rule::IpIdOrder)
            }
            _ => (packet.time_ns - other.time_ns >= self.rtt_ns(handshake) * 3 / 4, Rule::Timing),
        }
    }

    /// The first of these spans' stand-ins that has the given standing.
    fn stand_in(&self, spans: &Range<usize>, standing: Standing) -> Option<RowId> {
        let mut firsts = self.spans.list.range(spans.clone()).map(|span| span.first);
        firsts.find(|&first| self.rows.standing(first) == Some(standing))?
    }

    fn fill_with_original(&mut self, segment: &mut Segment, spans: &Range<usize>) -> i32 {
        segment.marks |= Marks::REORDERED;
        let stand_in = self
            .stand_in(spans, Standing::Missing)
            .or_else(|| self.stand_in(spans, Standing::Expected));
        stand_in.map_or(0, |row| {
            self.rows.withdraw(row);
            -1
        })
    }

    fn fill_with_resend(&mut self, segment: &mut Segment, spans: &Range<usize>) -> i32 {
        segment.marks |= Marks::RESENT;
        self.sender.recovery_end = self.sender.high;
        if !self.spans.list[spans.start].resends().is_empty() {
            return 0;
        }
        self.note_skipped_holes(segment, spans.start);
        let expected = self.stand_in(spans, Standing::Expected);
        let original = expected.unwrap_or_else(|| {
            self.rows.infer(self.sender.latest_ns, 0, 0, Standing::Missing, segment.rule)
        });
        if let Some(row) = self.rows.get_mut(original) {
            row.standing = Standing::Missing;
            (row.segment.offset, row.segment.length_bytes, row.segment.rule) =
                (segment.offset, segment.length_bytes, segment.rule);
        }
        self.spans.list.range_mut(spans.clone()).for_each(|span| span.first = Some(original));
        i32::from(expected.is_none())
    }

    /// Senders resend in stream order, so open holes below a refilled one lost their resends.
    fn note_skipped_holes(&mut self, resend: &Segment, index: usize) {
        let refilled_to = self.sender.refilled_to;
        self.sender.refilled_to = refilled_to.max(resend.end());
        let below = self.spans.list.range_mut(index.saturating_sub(MAX_SKIPPED_SPANS)..index).rev();
        for span in below.take_while(|span| span.start >= refilled_to) {
            if span.acked_ns.is_none() && self.rows.standing(span.first) == Some(Standing::Expected)
            {
                let length = (span.end - span.start) as u16;
                let row = self.rows.infer(
                    self.sender.latest_ns,
                    span.start,
                    length,
                    Standing::Missing,
                    Rule::SkippedResend,
                );
                mark_lost_resend(self.rows.get_mut(row).map(|row| &mut row.segment));
                span.trouble().skipped_resend = Some(row);
            }
        }
    }

    /// Keeps one stand-in for each missing IP id that no hole accounts for. They are lost resends,
    /// or a lost tail that a timeout then repeated.
    pub(super) fn balance_ids(&mut self, unexplained: i32, now_ns: i64, handshake: &Handshake) {
        for _ in unexplained..0 {
            let Some(row) = self.sender.id_gaps.pop_back() else { break };
            self.rows.withdraw(row);
        }
        while self.sender.id_gaps.pop_front_if(|row| self.rows.get(*row).is_none()).is_some() {}
        // While data comes the other way, the missing packets may have been ACKs for it.
        let acks_data = self
            .receiver
            .sent_data_ns
            .is_some_and(|sent_ns| self.sender.latest_ns - sent_ns < 2 * self.rtt_ns(handshake));
        if unexplained <= 0
            || acks_data
            || !self.sender.ids.count_segments()
            || !self.sender.may_infer(unexplained.into())
        {
            return;
        }
        let offset = self.receiver.acked.clamp(0, self.sender.high);
        for time_ns in self.missing_times(unexplained.into(), now_ns, handshake) {
            let row = self.rows.infer(
                time_ns,
                offset,
                self.sender.size.unseen_bytes(),
                Standing::Missing,
                Rule::IpIdGap,
            );
            mark_lost_resend(self.rows.get_mut(row).map(|row| &mut row.segment));
            self.sender.id_gaps.push_back(row);
            self.sender.latest_ns = time_ns;
        }
    }
}

fn mark_lost_resend(segment: Option<&mut Segment>) {
    if let Some(segment) = segment {
        segment.marks = Marks::LOST | Marks::RESENT;
    }
}
