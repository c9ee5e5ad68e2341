//! One direction's data: its sender, its receiver and their scoreboard, and when rows are final.

use pathlens_capture::{Ecn, Packet, Tcp, TcpFlags};

use super::delay::DelayMeter;
use super::fate::{Fates, recount_spurious};
use super::handshake::Handshake;
use super::receiver::{Ack, Receiver};
use super::scoreboard::{Presence, Row, RowId, Rows, Scoreboard, Span, Stamp};
use super::sender::{Sender, Surroundings};
use super::timeline::{Acked, Passage, Sent, StreamFacts};
use crate::clock::unwrap32;
use crate::prefetch::prefetch;
use crate::shard::{Output, RUN_ROWS};
use crate::{Counts, Flow, MILLISECOND, Marks, Rule, SECOND, Segment, Sink, Trigger, Vantage};

/// After its ACK, data waits two round trips, and at least this, for a DSACK or a straggler.
const MIN_LINGER_NS: i64 = 250 * MILLISECOND;
/// In a one-way capture, data that was not resent within this time is taken as it is.
const ONE_WAY_LINGER_NS: i64 = 10 * SECOND;
/// A full window of 10 Gb/s over 1 s is 860,000 segments. Beyond this, the oldest are hurried.
const MAX_UNDECIDED_ROWS: usize = 1 << 20;
/// The largest window that TCP can offer (RFC 7323). An ACK further away is not for this stream.
const MAX_WINDOW_BYTES: i64 = 1 << 30;

/// The other side's latest ACK before the stream's first data.
#[derive(Clone, Copy, Debug)]
pub struct EarlierAck {
    pub ack: u32,
    pub window: u16,
    pub on_syn: bool,
}

#[derive(Debug)]
pub struct Stream {
    pub flow: Flow,
    pub delay: DelayMeter,
    board: Scoreboard,
    sender: Sender,
    receiver: Receiver,
    /// The first row of the latest frame.
    frame_row: RowId,
    /// The number of rows at which to look for final ones again.
    next_flush: usize,
    /// Its latest packet was the first to acknowledge the peer's data.
    acks_anew: bool,
}

impl Stream {
    pub fn new(flow: Flow, first: &Packet, ack: Option<EarlierAck>, handshake: &Handshake) -> Self {
        let offset = ack.map_or(0, |it| unwrap32(it.ack.wrapping_sub(flow.first_seq), 0));
        let snd_una = if (-MAX_WINDOW_BYTES..0).contains(&offset) { offset } else { 0 };
        let board = Scoreboard { snd_una, first_ack: snd_una, ..Scoreboard::for_first_window() };
        let receiver = Receiver::new(ack.map(|it| (snd_una, it.window, it.on_syn)), handshake);
        Self {
            sender: Sender::new(first.time_ns, flow.mptcp_token.is_some()),
            flow,
            delay: DelayMeter::new(first.ttl, receiver.view(&board)),
            board,
            receiver,
            frame_row: 0,
            next_flush: RUN_ROWS,
            acks_anew: false,
        }
    }

    /// Forgets the data on a SYN that the listener declined, which no network lost.
    pub fn start_over(&mut self) {
        self.board = Scoreboard::default();
    }

    /// The stream offset of a sequence number.
    #[inline]
    fn offset(&self, seq: u32) -> i64 {
        unwrap32(seq.wrapping_sub(self.flow.first_seq), self.board.snd_max)
    }

    pub fn end_seq(&self) -> u32 {
        self.flow.first_seq.wrapping_add(self.board.snd_max as u32)
    }

    #[inline]
    pub fn acked_bytes(&self) -> i64 {
        self.board.snd_una.min(self.board.snd_max)
    }

    #[inline]
    pub fn outstanding_bytes(&self) -> i64 {
        self.board.snd_max - self.acked_bytes()
    }

    pub fn passage(&self) -> Passage {
        let least_mss = self.sender.size.least_mss;
        Passage { largest_acked_bytes: self.receiver.largest_acked_bytes, least_mss }
    }

    pub fn facts(&self, handshake: &Handshake) -> StreamFacts {
        StreamFacts {
            flow: Some(self.flow.id),
            passage: self.passage(),
            ids_count_losses: self.ids_count_losses(handshake),
            ends_unseen: false,
            unacked_bytes: self.outstanding_bytes().unsigned_abs(),
            is_from_linux: handshake.has_own_ip_ids,
        }
    }

    /// Whether the packets that its IP ids skipped were lost on their way to the capture point.
    fn ids_count_losses(&self, handshake: &Handshake) -> bool {
        let ids = &self.sender.ids;
        (ids.count_segments() || (handshake.has_own_ip_ids && ids.may_count_segments()))
            && self.delay.vantage(handshake) != Some(Vantage::Sender)
    }

    pub fn follow_ip_id(&mut self, id: u16, time_ns: i64) {
        self.sender.follow_ip_id(id, time_ns);
    }

    pub fn on_too_big(&mut self, path_mss: u16) {
        self.sender.size.lower_to(path_mss);
    }

    #[inline]
    fn sender<'a>(&'a mut self, handshake: &'a Handshake) -> (&'a mut Sender, Surroundings<'a>) {
        let surroundings = Surroundings {
            board: &mut self.board,
            feedback: &self.receiver.feedback,
            delay: &self.delay,
            handshake,
            // A host that was only holding its data would have sent an ACK by itself.
            has_own_ip_ids: handshake.has_own_ip_ids || self.acks_anew,
        };
        (&mut self.sender, surroundings)
    }

    /// Returns what the timeline needs to know, if the packet held data.
    #[inline]
    pub fn on_send(
        &mut self,
        seq: u32,
        (packet, tcp): (&Packet, &Tcp),
        acks_anew: bool,
        handshake: &Handshake,
        counts: &mut Counts,
    ) -> Option<Sent> {
        self.acks_anew = acks_anew;
        let (offset, bytes) = (self.offset(seq), packet.payload_bytes);
        let (sender, mut at) = self.sender(handshake);
        if bytes == 0 || (bytes == 1 && sender.is_probe(offset, tcp, &at)) {
            let tsval = tcp.timestamps.map(|(tsval, _)| tsval);
            let stamp = Stamp { time_ns: packet.time_ns, tsval, ip_id: packet.ip_id };
            sender.on_control(offset, stamp, tcp, &mut at);
            return None;
        }
        if sender.is_stray(offset, at.board.snd_max) {
            counts.stray_packets += 1;
            return None;
        }
        let Scoreboard { snd_una, snd_max, .. } = self.board;
        let (end, passage) = (offset + i64::from(bytes), self.passage());
        let (in_recovery, full_bytes) =
            (self.board.is_recovering(), self.sender.size.unseen_bytes());
        self.frame_row = self.board.rows.next_id();
        self.receiver.echoes.is_redundant |= packet.ecn == Ecn::CongestionExperienced;
        let (is_resend, flight_bytes) = self.enter(offset, (packet, tcp), handshake, counts)?;
        let repeats_unseen = std::mem::take(&mut self.sender.repeated_unseen);
        let (size, pushed) = (&self.sender.size, tcp.flags.contains(TcpFlags::PSH));
        Some(Sent {
            new_bytes: (end - snd_max).clamp(0, u32::MAX.into()) as u32,
            outstanding_bytes: (snd_max - snd_una).max(0),
            flight_bytes,
            is_resend,
            first_copy_frame: is_resend.then(|| self.first_copy_frame(offset)).flatten(),
            is_first_unacked: offset <= snd_una,
            is_last: end >= snd_max,
            opens_hole: offset > snd_max,
            in_recovery,
            pushed,
            ends_write: size.ends_write(bytes, pushed),
            full_bytes: full_bytes.min(size.largest_bytes),
            passage,
            skipped_ids: self.sender.take_skipped_ids(),
            repeats_unseen,
            is_from_linux: handshake.has_own_ip_ids,
        })
    }

    fn first_copy_frame(&self, offset: i64) -> Option<u64> {
        let Scoreboard { spans, rows, .. } = &self.board;
        Some(rows.get(spans.list.get(spans.find(offset))?.first?)?.segment.frame?.get())
    }

    /// Enters a frame's segments, each with the flight and the window as its sender saw them.
    /// Returns whether the first is a resend, and the last one's flight. `None` if all were copies.
    #[inline]
    fn enter(
        &mut self,
        offset: i64,
        (packet, tcp): (&Packet, &Tcp),
        handshake: &Handshake,
        counts: &mut Counts,
    ) -> Option<(bool, Option<u32>)> {
        let mut echo = self.delay.on_data(
            packet.time_ns,
            offset + i64::from(packet.payload_bytes),
            tcp,
            handshake,
        );
        let view =
            self.delay.senders_view(packet.time_ns, handshake, self.receiver.view(&self.board));
        let (sender, mut at) = self.sender(handshake);
        let mut flight_bytes = None;
        let is_resend =
            sender.on_data(offset, (packet, tcp), &mut at, counts, |row, snd_max| {
                let bytes = |count: i64| count.clamp(0, u32::MAX.into()) as u32;
                if let Some(view) = view {
                    flight_bytes = view.delivered_bytes.map(|it| bytes(snd_max - it));
                    row.segment.in_flight_bytes = flight_bytes;
                    row.segment.window_free_bytes = view.window_end.map(|it| bytes(it - snd_max));
                }
                if let Some((age_us, is_first)) = &mut echo {
                    (row.echo_age_us, row.is_first_echo) =
                        (Some(*age_us), std::mem::take(is_first));
                }
            })?;
        if handshake.window_scale.is_none()
            && let Some(Row { segment, .. }) = self.board.rows.last_mut()
            && let Some(flight_bytes) = flight_bytes
            && segment.window_free_bytes.is_none()
        {
            let mss_bytes = self.sender.size.limit_bytes;
            segment.window_free_bytes =
                self.receiver.window.room_at_inferred_scale(flight_bytes.into(), mss_bytes);
        }
        Some((is_resend, flight_bytes))
    }

    /// Records what let the latest frame go.
    #[inline]
    pub fn label(&mut self, mut trigger: Trigger) {
        for row in self.board.rows.seen_since(self.frame_row) {
            row.segment.trigger = trigger;
            trigger = match trigger {
                _ if !row.segment.is(Marks::RESENT) => Trigger::Backlog,
                Trigger::Timeout => Trigger::AfterTimeout,
                _ => trigger,
            };
        }
    }

    #[inline]
    pub fn on_ack(&mut self, packet: &Packet, tcp: &Tcp, handshake: &Handshake) -> Option<Acked> {
        let (offset, acked_bytes) = (self.offset(tcp.ack), self.acked_bytes());
        if (offset - self.board.snd_max).abs() > MAX_WINDOW_BYTES {
            return None;
        }
        self.flow.acks_seen = true;
        self.sender.on_ack(offset, &mut self.board);
        let (board, delay, size) = (&mut self.board, &mut self.delay, &mut self.sender.size);
        if let Some(cut_bytes) = board.cut_within_frame(offset) {
            size.note_cut(cut_bytes);
        }
        let mut ack = Ack { offset, packet, tcp, handshake, board, delay };
        self.receiver.on_ack(&mut ack, size.unseen_bytes());
        let window_bytes = self.receiver.feedback.window_end.map(|end| end - self.board.snd_una);
        let full_bytes = i64::from(self.sender.size.largest_bytes);
        Some(Acked {
            new_bytes: self.acked_bytes() - acked_bytes,
            covers_all: self.outstanding_bytes() == 0,
            closes_window: window_bytes.is_some_and(|bytes| {
                bytes == 0 || (bytes < full_bytes && self.receiver.window.is_backlogged())
            }),
        })
    }

    #[inline]
    pub fn flush_if_due<S: Sink>(
        &mut self,
        now_ns: i64,
        handshake: &Handshake,
        out: &mut Output<S>,
    ) {
        if self.board.rows.len() >= self.next_flush {
            self.flush(now_ns, handshake, out);
        }
    }

    #[inline(never)]
    fn flush<S: Sink>(&mut self, now_ns: i64, handshake: &Handshake, out: &mut Output<S>) {
        let linger_ns = MIN_LINGER_NS.max(2 * self.delay.recent_rtt_ns(handshake).unwrap_or(0));
        let (one_way, rows) = (!self.flow.acks_seen, &self.board.rows);
        let excess = rows.len().saturating_sub(MAX_UNDECIDED_ROWS);
        let hurried_end = rows.all()[..excess].iter().map(|row| row.segment.end()).max();
        out.counts.hurried_segments += excess as u64;
        let is_final = |span: &Span, rows: &Rows, passed: bool| {
            let age_ns = || Some(now_ns - rows.get(span.first?)?.segment.time_ns);
            (passed && span.acked_ns.is_some_and(|acked_ns| now_ns - acked_ns >= linger_ns))
                || (one_way && age_ns().is_none_or(|age_ns| age_ns >= ONE_WAY_LINGER_NS))
                || hurried_end.is_some_and(|end| span.start < end)
        };
        self.write(is_final, handshake, out);
        self.next_flush = self.board.rows.len() + RUN_ROWS.max(self.board.rows.len() / 8);
    }

    /// Frees an idle stream's memory. Unacknowledged data waits until the sender has timed out.
    pub fn rest<S: Sink>(&mut self, timed_out: bool, handshake: &Handshake, out: &mut Output<S>) {
        if self.board.rows.len() > 0 {
            self.write(|_, _, passed| passed || timed_out, handshake, out);
            self.board.rows.shrink();
            self.board.spans.list.shrink_to_fit();
            self.delay.shrink();
        }
    }

    pub fn finish<S: Sink>(
        mut self,
        closed: bool,
        handshake: &Handshake,
        out: &mut Output<S>,
    ) -> Flow {
        let (sender, mut at) = self.sender(handshake);
        // A FIN takes up one sequence number, whether or not it was captured.
        let has_fin = closed || at.board.snd_una == at.board.snd_max + 1;
        sender.catch_up(at.board.snd_una - i64::from(has_fin), &mut at);
        self.write(|_, _, _| true, handshake, out);
        self.flow
    }

    /// Decides the final spans, then writes out the leading rows that hold no undecided data.
    fn write<S: Sink>(
        &mut self,
        is_final: impl Fn(&Span, &Rows, bool) -> bool,
        handshake: &Handshake,
        out: &mut Output<S>,
    ) {
        self.describe(handshake);
        let ids_count_losses = self.ids_count_losses(handshake);
        let Scoreboard { rows, spans, .. } = &mut self.board;
        let reader = self.delay.read(rows.all(), &mut self.flow, handshake);
        let fates = Fates {
            at_receiver: self.flow.vantage == Some(Vantage::Receiver),
            hole_reported: self.receiver.feedback.hole_reported_ns.is_some(),
            delay: &self.delay,
            handshake,
        };
        let decided = spans.count_final(|span, passed| {
            prefetch(span.retransmission.as_deref());
            is_final(span, rows, passed)
        });
        for span in spans.list.range(..decided) {
            if span.first.is_none() && span.acked_ns.is_some() {
                out.counts.missed_segments += ((span.end - span.start) as u64)
                    .div_ceil(self.sender.size.unseen_bytes().into());
            }
            fates.decide(span, rows);
        }
        spans.discard(decided);
        let undecided = spans.list.front().map_or(i64::MAX, |span| span.start);
        let ready = rows.all().iter().take_while(|row| row.segment.end() <= undecided).count();
        let stands = |row: &&Row| match (row.presence, row.segment.rule) {
            (Presence::Withdrawn, _) => false,
            (Presence::Expected, _) => {
                row.segment.marks != Marks::empty() || row.segment.rule == Rule::NeverFilled
            }
            (_, Rule::IpIdGap) => ids_count_losses,
            (_, Rule::SkippedResend) => !ids_count_losses,
            _ => true,
        };
        out.run.clear();
        for row in rows.all()[..ready].iter().filter(stands) {
            out.counts.missed_segments += u64::from(row.segment.rule == Rule::CaptureDrop);
            let (rtt_ns, forward_delay_ns) = reader.delays_ns(row);
            out.run.push(Segment { rtt_ns, forward_delay_ns, ..row.segment });
        }
        if self.flow.acks_seen && !self.flow.is_at_receiver() && !self.receiver.uses_sack(handshake)
        {
            self.receiver.unexplained_acks -=
                recount_spurious(&mut out.run, self.receiver.unexplained_acks);
        }
        rows.discard(ready);
        if !out.run.is_empty() {
            out.sink.segments(&self.flow, &out.run);
        }
    }

    fn describe(&mut self, handshake: &Handshake) {
        let flow = &mut self.flow;
        flow.vantage = self.delay.vantage(handshake);
        flow.mss_bytes = self.sender.size.unseen_bytes().min(self.sender.size.largest_bytes);
        flow.max_window_bytes = self.receiver.window.largest_bytes;
        (flow.sack, flow.sack_broken) =
            (self.receiver.sack(handshake), self.receiver.is_sack_broken());
        (flow.handshake_seen, flow.handshake_slow) =
            (handshake.seen, self.delay.refutes(handshake));
        flow.handshake_rtt_ns = handshake.rtt_ns().filter(|_| !flow.handshake_slow);
    }
}
