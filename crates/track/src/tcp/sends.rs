//! The evidence in the sender's packets: frames become wire segments, and each gets a row.

use std::collections::VecDeque;
use std::num::NonZeroU64;

use pathlens_capture::{Ecn, Packet, Tcp, TcpFlags};

use super::ip_ids::IpIds;
use super::ledger::{RowId, Stamp, Standing};
use super::mss::SegmentSize;
use super::stream::{Handshake, Stream};
use crate::duplicates::WINDOW_WITH_IP_ID_NS;
use crate::{Counts, MILLISECOND, Marks, Segment};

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
    pub refilled_to: i64,
    /// Stand-ins for missing IP ids that no hole explains, oldest first.
    pub id_gaps: VecDeque<RowId>,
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

    pub fn may_infer(&mut self, rows: i64) -> bool {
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
        for index in spans {
            let span = &mut self.spans.list[index];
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

    pub(super) fn rtt_ns(&self, handshake: &Handshake) -> i64 {
        self.delay.base_rtt_ns(handshake).unwrap_or(ASSUMED_RTT_NS)
    }
}
