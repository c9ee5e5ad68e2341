//! The evidence in the sender's packets: new data, holes, and what fills them.

use std::collections::VecDeque;
use std::num::NonZeroU64;
use std::ops::Range;

use pathlens_capture::{Ecn, Packet, Tcp, TcpFlags};

use super::ip_ids::IpIds;
use super::ledger::{RowId, Stamp, Standing};
use super::mss::SegmentSize;
use super::stream::{Handshake, Stream};
use crate::clock::is_after;
use crate::duplicates::WINDOW_WITH_IP_ID_NS;
use crate::{Counts, MILLISECOND, Marks, Rule, Segment, Vantage};

/// The round trip that timing rules assume where none was measured: a short wide-area path.
const ASSUMED_RTT_NS: i64 = 10 * MILLISECOND;
/// Linux sends no tail-loss probe sooner than this.
const SHORTEST_PROBE_TIMEOUT_NS: i64 = 10 * MILLISECOND;
/// A lone packet this far from the rest of its stream is stray: twice the usual largest buffer.
const MAX_JUMP_BYTES: i64 = 1 << 28;
/// Unseen segments get rows up to this many, plus `INFERRED_PER_SEEN` for each seen, so that
/// output stays in proportion to input. A wider hole is only measured.
const INFERRED_ALLOWANCE: i64 = 64;
const INFERRED_PER_SEEN: i64 = 4;
/// Copies of one span beyond this are not told apart. Linux gives up after 15 timeouts.
const MAX_RESENDS: usize = 64;
/// The most earlier spans that a resend looks back over, for holes that it skipped.
const MAX_SKIPPED_SPANS: usize = 1024;

#[derive(Debug)]
pub struct Sender {
    /// The offset just past the highest data sent.
    pub high: i64,
    pub latest_ns: i64,
    /// The highest offset sent when data was last resent. Recovery lasts until it is acknowledged.
    pub recovery_end: i64,
    pub size: SegmentSize,
    pub ids: IpIds,
    /// A one-byte probe of a closed window is outstanding.
    pub probing: bool,
    pub marked_by_router: bool,
    /// The end of the highest hole that a resend has filled.
    refilled_to: i64,
    /// Stand-ins for missing IP ids that no hole explains, oldest first.
    id_gaps: VecDeque<RowId>,
    inferred_allowance: i64,
    stray_offset: Option<i64>,
}

impl Sender {
    pub fn new(time_ns: i64) -> Self {
        Self {
            high: 0,
            latest_ns: time_ns,
            recovery_end: 0,
            size: SegmentSize::default(),
            ids: IpIds::default(),
            probing: false,
            marked_by_router: false,
            refilled_to: 0,
            id_gaps: VecDeque::new(),
            inferred_allowance: INFERRED_ALLOWANCE,
            stray_offset: None,
        }
    }

    /// Two packets in a row from the same far place mean that the stream has moved there.
    #[inline]
    fn is_stray(&mut self, offset: i64) -> bool {
        let is_far = |from: i64| (offset - from).abs() > MAX_JUMP_BYTES;
        let is_stray = is_far(self.high) && self.stray_offset.is_none_or(is_far);
        self.stray_offset = is_stray.then_some(offset);
        is_stray
    }

    fn may_infer(&mut self, rows: i64) -> bool {
        let allowed = rows <= self.inferred_allowance;
        self.inferred_allowance -= if allowed { rows } else { 0 };
        allowed
    }
}

impl Stream {
    #[inline]
    pub fn on_send(
        &mut self,
        seq: u32,
        packet: &Packet,
        tcp: &Tcp,
        handshake: &Handshake,
        counts: &mut Counts,
    ) {
        let offset = self.offset(seq);
        let stamp = Stamp {
            time_ns: packet.time_ns,
            tsval: tcp.timestamps.map(|(tsval, _)| tsval),
            ip_id: packet.ip_id,
        };
        if packet.payload_bytes == 0 || self.is_probe(offset, packet, tcp) {
            return self.on_control(offset, stamp, tcp, handshake);
        }
        if self.sender.is_stray(offset) {
            counts.stray_packets += 1;
            return;
        }
        let mut echo_age_us = self.delay.on_data(packet.time_ns, tcp.timestamps);
        let wire_bytes = self.sender.size.of(packet.payload_bytes, tcp.option_bytes, handshake.mss);
        counts.offloaded_frames += u64::from(packet.payload_bytes > wire_bytes.into());
        let end = offset + i64::from(packet.payload_bytes);
        let view = self.delay.senders_view(handshake, self.receiver.view());
        let mut segment = Segment {
            time_ns: packet.time_ns,
            frame: NonZeroU64::new(packet.frame),
            offset,
            ip_id: stamp.ip_id,
            tsval: stamp.tsval,
            ..Segment::default()
        };
        if packet.ecn == Ecn::CongestionExperienced {
            segment.marks |= Marks::CE_MARKED;
            self.sender.marked_by_router = true;
        }
        while segment.offset < end {
            segment.length_bytes = (end - segment.offset).min(wire_bytes.into()) as u16;
            segment
                .marks
                .set(Marks::PUSHED, segment.end() == end && tcp.flags.contains(TcpFlags::PSH));
            if let Some(view) = view {
                let high = self.sender.high.max(segment.end());
                let bytes = |count: i64| count.clamp(0, u32::MAX.into()) as u32;
                segment.in_flight_bytes =
                    view.delivered_bytes.map(|delivered| bytes(high - delivered));
                segment.window_free_bytes =
                    view.window_end.map(|window_end| bytes(window_end - high));
            }
            if self.is_late_copy(&segment) {
                counts.duplicate_packets += u64::from(segment.offset == offset);
            } else {
                let row = self.on_segment(segment, handshake);
                if echo_age_us.is_some()
                    && let Some(row) = self.rows.get_mut(row)
                {
                    row.echo_age_us = echo_age_us.take();
                }
            }
            segment.offset = segment.end();
            segment.ip_id = segment.ip_id.map(|id| {
                if id == 0 && !self.sender.ids.give_order() { 0 } else { id.wrapping_add(1) }
            });
            segment.marks |= Marks::COALESCED;
        }
    }

    /// Keep-alives repeat the last byte, and window probes offer the next (RFC 9293, 3.8).
    #[inline]
    fn is_probe(&mut self, offset: i64, packet: &Packet, tcp: &Tcp) -> bool {
        if packet.payload_bytes != 1 || tcp.flags.intersects(TcpFlags::SYN | TcpFlags::FIN) {
            return false;
        }
        let probes_window = offset == self.sender.high && self.receiver.window_end == Some(offset);
        self.sender.probing |= probes_window;
        probes_window || (offset == self.sender.high - 1 && self.receiver.acked == self.sender.high)
    }

    /// A packet without data takes an IP id too, and a FIN shows where the data ended.
    fn on_control(&mut self, offset: i64, stamp: Stamp, tcp: &Tcp, handshake: &Handshake) {
        let ends_beyond = tcp.flags.contains(TcpFlags::FIN)
            && (1..MAX_JUMP_BYTES).contains(&(offset - self.sender.high));
        let holes = if ends_beyond { self.open_hole(offset, stamp, handshake) } else { 0 };
        if let Some(id) = stamp.ip_id {
            let missing = self.sender.ids.observe(id, false);
            if !self.is_calm(stamp.time_ns, handshake) && self.receiver.acked < self.sender.high {
                self.balance_ids(missing - holes, stamp.time_ns, handshake);
            }
        }
    }

    /// A copy that came too many packets after its twin for the connection to notice.
    #[inline]
    fn is_late_copy(&self, segment: &Segment) -> bool {
        segment.offset < self.sender.high
            && segment.ip_id.is_some()
            && self.sender.ids.give_order()
            && {
                let span = self.spans.list.get(self.spans.find(segment.offset));
                let copies =
                    span.into_iter().flat_map(|span| span.first.iter().chain(span.resends()));
                copies.filter_map(|&id| self.rows.get(id)).any(|twin| {
                    let twin = &twin.segment;
                    (twin.offset, twin.ip_id, twin.tsval)
                        == (segment.offset, segment.ip_id, segment.tsval)
                        && segment.time_ns - twin.time_ns <= WINDOW_WITH_IP_ID_NS
                })
            }
    }

    #[inline]
    fn on_segment(&mut self, segment: Segment, handshake: &Handshake) -> RowId {
        let stamp = Stamp { time_ns: segment.time_ns, tsval: segment.tsval, ip_id: segment.ip_id };
        let high = self.sender.high;
        let is_new = segment.offset >= high;
        self.sender.inferred_allowance += INFERRED_PER_SEEN;
        let mut segment = segment;
        let (holes, spans) = match segment.offset - high {
            0 => (0, 0..0),
            1.. => (self.open_hole(segment.offset, stamp, handshake), 0..0),
            ..0 => {
                let spans = self.spans.isolate(&(segment.offset..segment.end().min(high)));
                (self.classify_old(&mut segment, &spans, stamp, handshake), spans)
            }
        };
        if let Some(id) = segment.ip_id {
            let unexplained = self.sender.ids.observe(id, is_new) - holes;
            if is_new && (unexplained == 0 || self.is_calm(segment.time_ns, handshake)) {
                self.sender.ids.note_step(unexplained == 0);
            } else if unexplained != 0 {
                self.balance_ids(unexplained, segment.time_ns, handshake);
            }
        }
        let row = self.rows.push(segment, Standing::Seen);
        for span in self.spans.list.range_mut(spans) {
            if !segment.is(Marks::RESENT) {
                span.first = Some(row);
            } else if span.resends().len() < MAX_RESENDS {
                span.trouble().resends.push(row);
            }
        }
        if segment.end() > self.sender.high {
            self.spans.push(self.sender.high..segment.end(), Some(row), None);
            self.sender.high = segment.end();
        }
        if self.receiver.acked > high {
            self.pass_acknowledged(segment.time_ns);
        }
        self.sender.latest_ns = segment.time_ns;
        row
    }

    /// Whether the sender has had no reason to send anything but new data.
    fn is_calm(&self, now_ns: i64, handshake: &Handshake) -> bool {
        let rtt_ns = self.rtt_ns(handshake);
        let timed_out = now_ns - self.sender.latest_ns >= rtt_ns.max(SHORTEST_PROBE_TIMEOUT_NS);
        !(timed_out && self.sender.ids.are_trusted_in_silence())
            && self.receiver.troubled_ns.is_none_or(|troubled_ns| now_ns - troubled_ns > 2 * rtt_ns)
            && self.receiver.acked >= self.sender.recovery_end
    }

    fn rtt_ns(&self, handshake: &Handshake) -> i64 {
        self.delay.base_rtt_ns(handshake).unwrap_or(ASSUMED_RTT_NS)
    }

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
    fn classify_old(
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
    fn balance_ids(&mut self, unexplained: i32, now_ns: i64, handshake: &Handshake) {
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
