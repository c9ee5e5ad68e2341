//! The sender's packets: frames become wire segments, and each gets a row on the scoreboard.

mod holes;
mod ip_ids;
mod mss;

use std::num::NonZeroU64;

use pathlens_capture::{Ecn, Packet, Tcp, TcpFlags};

use super::delay::DelayMeter;
use super::handshake::Handshake;
use super::scoreboard::{Feedback, Presence, Row, Scoreboard, Stamp};
use super::timeline::LEAST_RTO_NS;
use crate::duplicates::WINDOW_WITH_IP_ID_NS;
use crate::{Counts, MILLISECOND, Marks, Segment, Vantage};
use holes::Holes;
use ip_ids::IpIds;
use mss::SegmentSize;

/// Linux sends no tail-loss probe sooner than this.
const SHORTEST_PROBE_TIMEOUT_NS: i64 = 10 * MILLISECOND;
/// A lone packet this far from the rest of its stream is stray: twice the usual largest buffer.
const MAX_JUMP_BYTES: i64 = 1 << 28;
/// Copies of one span beyond this are not told apart. Linux gives up after 15 timeouts.
const MAX_RESENDS: usize = 64;
/// The round trip that timing rules assume where none was measured: a short wide-area path.
const ASSUMED_RTT_NS: i64 = 10 * MILLISECOND;

/// What the sender's rules need to know of the rest of the stream.
pub struct Surroundings<'a> {
    pub board: &'a mut Scoreboard,
    pub feedback: &'a Feedback,
    pub delay: &'a DelayMeter,
    pub handshake: &'a Handshake,
    /// The packet's skipped IP ids cannot be those of other connections, or of lost ACKs.
    pub has_own_ip_ids: bool,
}

impl Surroundings<'_> {
    fn rtt_ns(&self) -> i64 {
        self.delay.base_rtt_ns(self.handshake).unwrap_or(ASSUMED_RTT_NS)
    }

    fn is_at_receiver(&self) -> bool {
        self.delay.vantage(self.handshake) == Some(Vantage::Receiver)
    }
}

/// A first window and its retries. A longer leap in IP ids is a counter that other connections share.
const MOST_UNSEEN_PACKETS: u32 = 64;

#[derive(Debug, Default)]
pub struct Sender {
    pub size: SegmentSize,
    pub ids: IpIds,
    holes: Holes,
    /// A one-byte probe of a closed window is outstanding.
    probing: bool,
    stray_offset: Option<i64>,
    /// The length and the segments of the latest frame, until the next IP id has checked them.
    latest_frame: (u32, u32),
    latest_end: i64,
    /// MPTCP also cuts its frames where a mapping ends.
    has_mappings: bool,
    /// The packets that its IP ids have skipped since this was last taken.
    skipped_ids: u32,
    /// Those were taken for lost copies of its latest frame.
    pub repeated_unseen: bool,
}

impl Sender {
    pub fn new(time_ns: i64, is_subflow: bool) -> Self {
        Self { holes: Holes::new(time_ns), has_mappings: is_subflow, ..Self::default() }
    }

    /// Takes a packet that it sent before its first data.
    pub fn follow_ip_id(&mut self, id: u16, time_ns: i64) {
        self.ids.observe(id, false);
        self.holes.latest_ns = time_ns;
    }

    /// Keep-alives repeat the last byte, and window probes offer the next (RFC 9293, 3.8).
    #[inline]
    pub fn is_probe(&mut self, offset: i64, tcp: &Tcp, at: &Surroundings) -> bool {
        let snd_max = at.board.snd_max;
        if tcp.flags.intersects(TcpFlags::SYN | TcpFlags::FIN) {
            return false;
        }
        let probes_window = offset == snd_max && at.feedback.window_end == Some(offset);
        self.probing |= probes_window;
        probes_window || (offset == snd_max - 1 && at.board.snd_una == snd_max)
    }

    /// A probe's byte becomes data if it is acknowledged.
    #[inline]
    pub fn on_ack(&mut self, ack: i64, board: &mut Scoreboard) {
        if self.probing && ack > board.snd_max {
            board.snd_max += 1;
            self.probing = false;
        }
    }

    /// Two packets in a row from the same far place mean that the stream has moved there.
    #[inline]
    pub fn is_stray(&mut self, offset: i64, snd_max: i64) -> bool {
        let is_far = |from: i64| (offset - from).abs() > MAX_JUMP_BYTES;
        let is_stray = is_far(snd_max) && self.stray_offset.is_none_or(is_far);
        self.stray_offset = is_stray.then_some(offset);
        is_stray
    }

    /// A packet without data takes an IP id too, and a FIN shows where the data ended.
    pub fn on_control(&mut self, offset: i64, stamp: Stamp, tcp: &Tcp, at: &mut Surroundings) {
        let ends_beyond = tcp.flags.contains(TcpFlags::FIN)
            && (1..MAX_JUMP_BYTES).contains(&(offset - at.board.snd_max));
        let holes = if ends_beyond { self.open_hole(offset, stamp, at) } else { 0 };
        if let Some(id) = stamp.ip_id {
            let unexplained = self.missing_ids(id, false) - holes;
            if !self.is_calm(stamp.time_ns, at) && at.board.snd_una < at.board.snd_max {
                self.balance_ids(unexplained, stamp.time_ns, at);
            }
        }
    }

    /// Enters a frame's segments. `label` adds what the sender knew as it sent each.
    /// Returns whether the first is a resend, or `None` if they were all copies.
    #[inline]
    pub fn on_data(
        &mut self,
        offset: i64,
        (packet, tcp): (&Packet, &Tcp),
        at: &mut Surroundings,
        counts: &mut Counts,
        mut label: impl FnMut(&mut Row, i64),
    ) -> Option<bool> {
        let (bytes, pushed) = (packet.payload_bytes, tcp.flags.contains(TcpFlags::PSH));
        let (end, mut segments) = (offset + i64::from(bytes), 0);
        let is_repeat = std::mem::replace(&mut self.latest_end, end) == end;
        let is_cut =
            !(pushed || is_repeat || self.has_mappings || at.feedback.window_end == Some(end));
        let wire_bytes = self.size.of(bytes, is_cut, tcp.option_bytes, at.handshake.mss);
        counts.offloaded_frames += u64::from(bytes > wire_bytes.into());
        let mut segment = Segment {
            time_ns: packet.time_ns,
            frame: NonZeroU64::new(packet.frame),
            offset,
            ip_id: packet.ip_id,
            tsval: tcp.timestamps.map(|(tsval, _)| tsval),
            ..Segment::default()
        };
        segment.marks.set(Marks::CE_MARKED, packet.ecn == Ecn::CongestionExperienced);
        let mut is_resend = None;
        while segment.offset < end {
            segment.length_bytes = (end - segment.offset).min(wire_bytes.into()) as u16;
            segment.marks.set(Marks::PUSHED, pushed && segment.end() == end);
            if self.is_late_copy(&segment, at.board) {
                counts.duplicate_packets += u64::from(segment.offset == offset);
            } else {
                let mut row = Row::new(segment, Presence::Seen);
                label(&mut row, at.board.snd_max.max(segment.end()));
                let is_repeat = self.on_segment(row, at);
                is_resend.get_or_insert(is_repeat);
            }
            segment.offset = segment.end();
            segment.ip_id = segment
                .ip_id
                .map(|id| if id == 0 && !self.ids.give_order() { 0 } else { id.wrapping_add(1) });
            segment.marks |= Marks::COALESCED;
            segments += 1;
        }
        self.latest_frame = (bytes, segments);
        is_resend
    }

    /// A copy that came too many packets after its twin for the connection to notice.
    #[inline]
    fn is_late_copy(&self, segment: &Segment, board: &Scoreboard) -> bool {
        segment.offset < board.snd_max && segment.ip_id.is_some() && self.ids.give_order() && {
            let span = board.spans.list.get(board.spans.find(segment.offset));
            let copies = span.into_iter().flat_map(|span| span.first.iter().chain(span.resends()));
            copies.filter_map(|&id| board.rows.get(id)).any(|Row { segment: twin, .. }| {
                (twin.offset, twin.ip_id, twin.tsval)
                    == (segment.offset, segment.ip_id, segment.tsval)
                    && segment.time_ns - twin.time_ns <= WINDOW_WITH_IP_ID_NS
            })
        }
    }

    /// Returns whether it is a resend.
    #[inline]
    fn on_segment(&mut self, mut row: Row, at: &mut Surroundings) -> bool {
        let segment = &mut row.segment;
        let stamp = Stamp { time_ns: segment.time_ns, tsval: segment.tsval, ip_id: segment.ip_id };
        let snd_max = at.board.snd_max;
        let is_new = segment.offset >= snd_max;
        let (holes, spans) = match segment.offset - snd_max {
            0 => (0, 0..0),
            1.. => (self.open_hole(segment.offset, stamp, at), 0..0),
            ..0 => {
                let spans = at.board.spans.isolate(&(segment.offset..segment.end().min(snd_max)));
                (self.holes.classify_old(segment, &spans, self.ids.give_order(), at), spans)
            }
        };
        if let Some(id) = segment.ip_id {
            let unexplained = self.missing_ids(id, is_new) - holes;
            // A hole of less than a segment may have held any number of short ones.
            let may_hide_messages =
                (1..self.size.unseen_bytes().into()).contains(&(segment.offset - snd_max));
            if is_new && holes == 0 && self.repeats_lost_tail(unexplained, segment.time_ns, at) {
                self.holes.infer_lost(unexplained, self.size.unseen_bytes(), segment.time_ns, at);
                self.repeated_unseen = true;
            } else if is_new && (unexplained == 0 || self.is_calm(segment.time_ns, at)) {
                self.ids.note_step(unexplained == 0);
            } else if unexplained < 0 || (unexplained > 0 && !may_hide_messages) {
                self.balance_ids(unexplained, segment.time_ns, at);
            }
        }
        self.holes.note_seen(segment.time_ns);
        let board = &mut *at.board;
        let (is_resend, end, time_ns) = (segment.is(Marks::RESENT), segment.end(), segment.time_ns);
        let row = board.rows.push(row);
        for index in spans {
            let span = &mut board.spans.list[index];
            if !is_resend {
                span.first = Some(row);
            } else if span.resends().len() < MAX_RESENDS {
                span.retransmission().resends.push(row);
            }
        }
        if end > board.snd_max {
            board.spans.push(board.snd_max..end, Some(row), None);
            board.snd_max = end;
        }
        if board.snd_una > snd_max {
            board.pass_acknowledged(time_ns);
        }
        is_resend
    }

    /// Whether the ids since the last call show packets of its own that were not seen.
    #[inline]
    pub fn take_skipped_ids(&mut self) -> bool {
        (1..=MOST_UNSEEN_PACKETS).contains(&std::mem::take(&mut self.skipped_ids))
    }

    /// Ids that follow an offloaded frame may only show that its segments were smaller.
    #[inline]
    fn missing_ids(&mut self, id: u16, is_newest: bool) -> i32 {
        let missing = self.ids.observe(id, is_newest);
        let (frame_bytes, segments) = std::mem::take(&mut self.latest_frame);
        if missing > 0 && self.size.note_count(frame_bytes, segments + missing as u32) {
            return 0;
        }
        self.skipped_ids = self.skipped_ids.saturating_add(missing.max(0) as u32);
        missing
    }

    #[cold]
    fn open_hole(&mut self, end: i64, revealed_by: Stamp, at: &mut Surroundings) -> i32 {
        self.holes.open(end, self.size.unseen_bytes(), revealed_by, at)
    }

    #[cold]
    fn balance_ids(&mut self, unexplained: i32, now_ns: i64, at: &mut Surroundings) {
        let believed = if self.ids.count_segments() { unexplained } else { unexplained.min(0) };
        self.holes.balance_ids(believed, self.size.unseen_bytes(), now_ns, at);
    }

    /// At the end of the stream: data that was acknowledged and never seen.
    pub fn catch_up(&mut self, acked_end: i64, at: &mut Surroundings) {
        if acked_end > at.board.snd_max {
            let time_ns = self.holes.latest_ns;
            self.open_hole(acked_end, Stamp { time_ns, ..Stamp::default() }, at);
            at.board.pass_acknowledged(time_ns);
        }
    }

    /// A lost tail leaves no hole. It shows as skipped ids, after a timeout's silence.
    #[inline]
    fn repeats_lost_tail(&self, skipped_ids: i32, now_ns: i64, at: &Surroundings) -> bool {
        (1..=MOST_UNSEEN_PACKETS as i32).contains(&skipped_ids)
            && at.has_own_ip_ids
            && self.ids.may_count_segments()
            && now_ns - self.holes.latest_ns >= LEAST_RTO_NS
    }

    /// Whether the sender has had no reason to send anything but new data.
    fn is_calm(&self, now_ns: i64, at: &Surroundings) -> bool {
        let rtt_ns = at.rtt_ns();
        let timed_out = now_ns - self.holes.latest_ns >= rtt_ns.max(SHORTEST_PROBE_TIMEOUT_NS);
        !(timed_out && self.ids.are_trusted_in_silence())
            && at.feedback.hole_reported_ns.is_none_or(|at_ns| now_ns - at_ns > 2 * rtt_ns)
            && !at.board.is_recovering()
    }
}
