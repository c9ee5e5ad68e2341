//! One end's packets, where they could be opened: their data, their flight and their round trips.

use std::collections::VecDeque;
use std::num::NonZeroU64;

use pathlens_capture::{Ecn, Packet, QuicFrame};

use super::board::{Arrival, Board, News, Row, Signs};
use super::streams::{Chunk, Streams};
use crate::shard::{Output, RUN_ROWS};
use crate::tcp::MAX_RTT_NS;
use crate::tcp::timeline::{Acked, Passage, PeerData, Sent};
use crate::{
    DelaySource, Flow, MICROSECOND, MILLISECOND, Marks, SECOND, Segment, Sink, Trigger, Vantage,
};

/// A packet waits three round trips, and at least this, for a late ACK or a straggler.
const MIN_LINGER_NS: i64 = 250 * MILLISECOND;
const LINGER_ROUND_TRIPS: i64 = 3;
/// The usual idle timeout. A packet that no ACK has reached by then is taken as it is.
const UNACKED_LINGER_NS: i64 = 30 * SECOND;
const MAX_UNDECIDED_ROWS: usize = 1 << 20;
/// Every path carries datagrams of this size (RFC 9000, section 14).
const LEAST_FULL_BYTES: u32 = 1200;
/// A full packet may leave as much unused as a frame's header takes.
const UNUSED_BYTES: u32 = 25;
/// The default `max_ack_delay`, which a probe timeout adds to the round trip (RFC 9002, section 6.2.1).
const ACK_DELAY_NS: i64 = 25 * MILLISECOND;
/// ACKs that are on their way to the sender: those of a round trip.
const MOST_PASSED_ACKS: usize = 1 << 16;

/// The round trip from the capture point to an end and back.
#[derive(Clone, Copy, Debug, Default)]
pub struct Leg {
    pub least_ns: Option<i64>,
    pub latest_ns: Option<i64>,
}

impl Leg {
    pub fn add(&mut self, rtt_ns: i64) {
        let rtt_ns = rtt_ns.clamp(0, MAX_RTT_NS);
        self.least_ns = Some(self.least_ns.map_or(rtt_ns, |least_ns| least_ns.min(rtt_ns)));
        self.latest_ns = Some(rtt_ns);
    }
}

/// What a sender's connection knows of its path.
#[derive(Clone, Copy, Debug)]
pub struct Path {
    pub upstream: Leg,
    pub downstream: Leg,
    pub vantage: Option<Vantage>,
}

impl Path {
    fn rtt_ns(&self) -> i64 {
        self.upstream.latest_ns.unwrap_or(0) + self.downstream.latest_ns.unwrap_or(0)
    }

    fn linger_ns(&self) -> i64 {
        MIN_LINGER_NS.max(self.rtt_ns().saturating_mul(LINGER_ROUND_TRIPS))
    }
}

/// What a packet held.
#[derive(Debug, Default)]
struct Load {
    row: Row,
    /// Of requests and answers, as against HTTP/3's own streams.
    is_message: bool,
    new_bytes: i64,
    skipped_bytes: i64,
    is_old: bool,
    ends_stream: bool,
    has_ping: bool,
    has_ack: bool,
}

#[derive(Debug, Default)]
pub struct Sender {
    /// From its first data on.
    pub flow: Option<Flow>,
    pub streams: Streams,
    board: Board,
    /// Bytes of messages, resends included: all, and those up to the largest number acknowledged.
    sent_bytes: i64,
    acked_bytes: i64,
    /// `acked_bytes` after each ACK that may not have reached the sender yet, and when that passed.
    passed_acks: VecDeque<(i64, i64)>,
    latest_message_ns: i64,
    /// Until this is acknowledged, the sender is recovering from a loss.
    recovery_number: Option<i64>,
    marks: i64,
    /// The least time that an ACK has taken, with the delay that it owned up to.
    least_unadjusted_ns: Option<i64>,
    /// The size of its full datagrams, and of its latest with data.
    full_bytes: u32,
    latest_bytes: u32,
    /// The latest round trips of the rows that have been written.
    written: (Option<i64>, Option<i64>),
    has_fine_clock: bool,
    next_flush: usize,
}

impl Sender {
    pub fn arrival(&mut self, number: i64) -> Arrival {
        self.board.arrival(number)
    }

    pub fn on_handshake_packet(&mut self, number: i64) {
        self.board.handshake_number = self.board.handshake_number.max(Some(number));
    }

    pub fn unacked_bytes(&self) -> u64 {
        (self.sent_bytes - self.acked_bytes) as u64
    }

    /// What of its messages had reached the peer when a packet passed. Unlike TCP's, a packet of
    /// the peer's need not acknowledge what it answers.
    pub fn heard_by(&self, reached_ns: i64) -> PeerData {
        let acked_bytes =
            if self.latest_message_ns <= reached_ns { self.sent_bytes } else { self.acked_bytes };
        PeerData { acked_bytes, outstanding_bytes: self.sent_bytes - acked_bytes }
    }

    /// Enters a packet that is no copy. Returns what the timeline needs to know, if that concerns it.
    pub fn on_packet<S: Sink>(
        &mut self,
        (packet, digest): (&Packet, Option<u32>),
        (number, frames): (i64, impl Iterator<Item = QuicFrame>),
        upstream_ns: Option<i64>,
        path: &Path,
        out: &mut Output<S>,
    ) -> Option<Sent> {
        let arrival = self.board.arrival(number);
        if let Arrival::Ahead(missing) = arrival
            && !self.board.affords(missing)
        {
            self.write(self.board.rows.len(), path, out);
            self.board.restart_at(number);
        }
        let mut load = self.unpack(frames);
        let is_resend = load.is_old && arrival != Arrival::Late;
        let is_probe = self.is_probe(&load, packet.time_ns, path);
        let outstanding_bytes = self.sent_bytes - self.acked_bytes;
        let length_bytes = load.row.segment.length_bytes;
        if load.is_message && arrival != Arrival::Late {
            self.sent_bytes += i64::from(length_bytes) + load.skipped_bytes;
            self.latest_message_ns = packet.time_ns;
        }
        let is_full = length_bytes > 0 && self.is_full(packet.payload_bytes, length_bytes);
        let probes_mtu =
            length_bytes == 0 && packet.payload_bytes > self.full_bytes.max(LEAST_FULL_BYTES);
        load.row.signs.set(Signs::PROBES_MTU, probes_mtu);
        self.describe(&mut load.row, packet, path);
        let segment = &mut load.row.segment;
        (segment.offset, segment.tsval) = (number, digest);
        segment.marks.set(Marks::RESENT, is_resend);
        segment.marks.set(Marks::PUSHED, load.ends_stream);
        let Segment { in_flight_bytes, window_free_bytes, .. } = *segment;

        let row = Row { sent_bytes: self.sent_bytes, upstream_ns, ..load.row };
        match arrival {
            Arrival::Late => self.board.replace(row),
            _ => self.board.push(row, load.skipped_bytes),
        }
        if length_bytes > 0 && arrival != Arrival::Late {
            self.board.note_data(number, packet.time_ns, path.linger_ns());
        }
        if self.streams.missing_bytes > 0 || is_resend {
            self.board.confirm_missing(packet.time_ns - path.linger_ns());
        }
        let in_recovery = self.recovery_number.is_some();
        if is_resend {
            self.recovery_number = Some(number);
        }
        let is_timed = (load.is_message && arrival != Arrival::Late) || (is_probe && !probes_mtu);
        let ends_write = !is_full && (load.ends_stream || window_free_bytes != Some(0));
        is_timed.then_some(Sent {
            new_bytes: if load.is_message {
                load.new_bytes.try_into().unwrap_or(u32::MAX)
            } else {
                0
            },
            outstanding_bytes,
            flight_bytes: in_flight_bytes,
            is_resend: is_resend || is_probe,
            first_copy_frame: None,
            is_first_unacked: is_resend || is_probe,
            is_last: true,
            opens_hole: load.skipped_bytes > 0,
            in_recovery,
            pushed: ends_write || load.ends_stream,
            ends_write,
            // No size is suspected of a black hole: QUIC tries each before it uses it.
            full_bytes: LEAST_FULL_BYTES as u16,
            passage: Passage::default(),
            skipped_ids: false,
            repeats_unseen: false,
            is_from_linux: true,
        })
    }

    fn unpack(&mut self, frames: impl Iterator<Item = QuicFrame>) -> Load {
        let mut load = Load::default();
        for frame in frames {
            let length_bytes = &mut load.row.segment.length_bytes;
            match frame {
                QuicFrame::Stream { id, offset, bytes, is_last } => {
                    let chunk = Chunk { id, bytes: offset..offset + i64::from(bytes) };
                    let novelty = self.streams.on_chunk(&chunk, is_last);
                    *length_bytes = length_bytes.saturating_add(bytes);
                    load.is_message |=
                        !novelty.is_control || 2 * u32::from(bytes) > LEAST_FULL_BYTES;
                    load.new_bytes += novelty.new_bytes;
                    load.skipped_bytes += novelty.skipped_bytes;
                    load.is_old |= novelty.is_old;
                    load.ends_stream = is_last;
                    load.row.chunks.push(chunk);
                }
                QuicFrame::Datagram { bytes } => {
                    *length_bytes = length_bytes.saturating_add(bytes);
                    (load.is_message, load.new_bytes) = (true, load.new_bytes + i64::from(bytes));
                }
                QuicFrame::ResetStream { id } => self.streams.on_reset(id),
                QuicFrame::Ping => load.has_ping = true,
                QuicFrame::Ack { .. } => load.has_ack = true,
                _ => {}
            }
            if !matches!(
                frame,
                QuicFrame::Ack { .. }
                    | QuicFrame::AckRange { .. }
                    | QuicFrame::Padding
                    | QuicFrame::Close { .. }
            ) {
                load.row.signs |= Signs::ELICITS_ACK;
            }
        }
        // A stream's end may follow its last data alone. Nobody waits for that.
        load.is_message &= load.row.segment.length_bytes > 0;
        load
    }

    /// A probe timeout sends old data, new data or a PING alike. The silence before it tells.
    fn is_probe(&self, load: &Load, now_ns: i64, path: &Path) -> bool {
        let heard_ns = self.passed_acks.back().map_or(i64::MIN, |&(time_ns, _)| time_ns);
        let silent_ns = now_ns - self.latest_message_ns.max(heard_ns);
        let is_overdue = path.downstream.latest_ns.is_some()
            && silent_ns > path.rtt_ns() + path.rtt_ns() / 8 + ACK_DELAY_NS;
        self.unacked_bytes() > 0
            && is_overdue
            && (load.is_message || (load.has_ping && !load.has_ack))
    }

    /// Whether a datagram left no room for more data. Two of one size in a row are full ones.
    fn is_full(&mut self, datagram_bytes: u32, data_bytes: u16) -> bool {
        let is_repeat = std::mem::replace(&mut self.latest_bytes, datagram_bytes) == datagram_bytes;
        let is_filled = 2 * u32::from(data_bytes) > datagram_bytes;
        if is_filled
            && (datagram_bytes > self.full_bytes
                || (is_repeat && datagram_bytes >= LEAST_FULL_BYTES))
        {
            self.full_bytes = datagram_bytes;
        }
        is_filled && datagram_bytes + UNUSED_BYTES >= self.full_bytes.max(LEAST_FULL_BYTES)
    }

    /// Gives a row its place in the capture, and the flight and the window as its sender saw them.
    fn describe(&mut self, row: &mut Row, packet: &Packet, path: &Path) {
        let before = self.board.rows.back().map(|before| before.segment);
        let segment = &mut row.segment;
        (segment.time_ns, segment.frame) = (packet.time_ns, NonZeroU64::new(packet.frame));
        segment
            .marks
            .set(Marks::COALESCED, before.is_some_and(|before| before.frame == segment.frame));
        segment.marks.set(Marks::CE_MARKED, packet.ecn == Ecn::CongestionExperienced);
        self.has_fine_clock |= before.is_some_and(|before| {
            before.frame.is_some() && (packet.time_ns - before.time_ns) % MILLISECOND != 0
        });
        if segment.length_bytes == 0 {
            return;
        }
        let upstream_ns =
            if path.vantage == Some(Vantage::Sender) { None } else { path.upstream.latest_ns };
        let known_ns = packet.time_ns - upstream_ns.unwrap_or(0);
        while self.passed_acks.get(1).is_some_and(|&(time_ns, _)| time_ns <= known_ns) {
            self.passed_acks.pop_front();
        }
        let known = self.passed_acks.front().filter(|&&(time_ns, _)| time_ns <= known_ns);
        let bytes = |count: i64| count.clamp(0, u32::MAX.into()) as u32;
        let flight_bytes =
            bytes(self.sent_bytes - known.map_or(0, |&(_, acked_bytes)| acked_bytes));
        segment.in_flight_bytes = path.downstream.least_ns.and(Some(flight_bytes));
        let room = row.chunks.last().and_then(|chunk| self.streams.room(chunk.id, known_ns));
        segment.window_free_bytes = room.map(bytes);
        if let Some(flow) = &mut self.flow {
            flow.mss_bytes = flow.mss_bytes.max(segment.length_bytes);
            let window_bytes =
                segment.window_free_bytes.map(|free| free.saturating_add(flight_bytes));
            flow.max_window_bytes = flow.max_window_bytes.max(window_bytes);
        }
    }

    /// Records what let a packet go.
    pub fn label(&mut self, number: i64, trigger: Trigger) {
        if let Some(row) = self.board.row(number) {
            row.segment.trigger = trigger;
        }
    }

    /// Takes the frames of a packet of the peer's. Returns what they acknowledged, and the round
    /// trip from the capture point to the peer, if they measure it.
    pub fn on_feedback(
        &mut self,
        frames: impl Iterator<Item = QuicFrame>,
        now_ns: i64,
    ) -> (Option<Acked>, Option<i64>) {
        let (earlier, mut news) = (self.board.largest_acked, News::default());
        let (mut ack, mut lowest) = (None, i64::MAX);
        for frame in frames {
            match frame {
                QuicFrame::Ack { first, last, .. } | QuicFrame::AckRange { first, last } => {
                    self.board.acknowledge(first..last + 1, now_ns, &mut news);
                    lowest = lowest.min(first);
                }
                QuicFrame::MaxData { stream, bytes } => self.streams.grant(stream, now_ns, bytes),
                _ => {}
            }
            if let QuicFrame::Ack { last, delay_ns, marks, .. } = frame {
                ack = Some((last, delay_ns, marks));
            }
        }
        let Some((largest, delay_ns, marks)) = ack else { return (None, None) };
        self.board.span(lowest..largest + 1);
        if Some(largest) <= earlier {
            return (None, None);
        }
        if let Some(marks) = marks.filter(|&marks| marks > self.marks) {
            let newly_acked = earlier.map_or(0, |earlier| earlier + 1)..largest + 1;
            self.board.mark(newly_acked, marks - self.marks - news.marked);
            self.marks = marks;
        }
        self.recovery_number.take_if(|number| *number <= largest);
        let is_beyond = largest >= self.board.next_number();
        let reached_bytes = self.board.row(largest).map(|row| row.sent_bytes);
        let acked_bytes = reached_bytes.or(is_beyond.then_some(self.sent_bytes)).unwrap_or(0);
        let new_bytes = (acked_bytes - self.acked_bytes).max(0);
        self.acked_bytes += new_bytes;
        if self.passed_acks.len() == MOST_PASSED_ACKS {
            self.passed_acks.pop_front();
        }
        if new_bytes > 0 {
            self.passed_acks.push_back((now_ns, self.acked_bytes));
        }
        let acked =
            Acked { new_bytes, covers_all: self.unacked_bytes() == 0, closes_window: false };
        (Some(acked), news.acks_eliciting.then(|| self.sample(largest, now_ns, delay_ns)).flatten())
    }

    /// RFC 9002, section 5.3, but that an ACK's delay is taken off down to the least round trip.
    fn sample(&mut self, number: i64, now_ns: i64, delay_ns: i64) -> Option<i64> {
        let row =
            self.board.row(number).filter(|row| row.is_seen() && row.segment.time_ns <= now_ns)?;
        let elapsed_ns = now_ns - row.segment.time_ns;
        let least_ns =
            self.least_unadjusted_ns.map_or(elapsed_ns, |least_ns| least_ns.min(elapsed_ns));
        // Until an ACK has come at once, the least round trip holds a delay too.
        let floor_ns =
            if self.least_unadjusted_ns.is_some() || delay_ns > elapsed_ns { least_ns } else { 0 };
        if delay_ns < MILLISECOND {
            self.least_unadjusted_ns = Some(least_ns);
        }
        row.downstream_ns = Some((elapsed_ns - delay_ns).max(floor_ns).min(MAX_RTT_NS));
        row.downstream_ns
    }

    pub fn flush_if_due<S: Sink>(&mut self, now_ns: i64, path: &Path, out: &mut Output<S>) {
        let rows = &self.board.rows;
        if rows.len() < self.next_flush.max(RUN_ROWS) {
            return;
        }
        let is_final = |row: &&Row| {
            let is_reached = Some(row.segment.offset) <= self.board.largest_acked;
            now_ns - row.segment.time_ns
                >= if is_reached { path.linger_ns() } else { UNACKED_LINGER_NS }
        };
        let (ready, excess) = (
            rows.iter().take_while(is_final).count(),
            rows.len().saturating_sub(MAX_UNDECIDED_ROWS),
        );
        out.counts.hurried_segments += excess.saturating_sub(ready) as u64;
        self.write(ready.max(excess), path, out);
        self.next_flush = self.board.rows.len() + RUN_ROWS.max(self.board.rows.len() / 8);
    }

    /// Writes out the oldest rows. Each sample of one leg, with the latest of the other, is a round trip.
    fn write<S: Sink>(&mut self, count: usize, path: &Path, out: &mut Output<S>) {
        out.run.clear();
        for _ in 0..count {
            let Some(row) =
                self.board.decide_oldest(path.vantage, &mut self.streams, &mut out.counts)
            else {
                continue;
            };
            let (downstream_ns, upstream_ns) = &mut self.written;
            (*downstream_ns, *upstream_ns) =
                (row.downstream_ns.or(*downstream_ns), row.upstream_ns.or(*upstream_ns));
            let rtt_ns = match path.vantage {
                Some(Vantage::Receiver) => {
                    row.upstream_ns.map(|ns| ns + path.downstream.least_ns.unwrap_or(0))
                }
                Some(Vantage::Middle) => {
                    let legs = downstream_ns.zip(upstream_ns.or(path.upstream.least_ns));
                    row.downstream_ns.and(legs).map(|(down_ns, up_ns)| down_ns + up_ns)
                }
                _ => row.downstream_ns,
            };
            out.run.push(Segment { rtt_ns, forward_delay_ns: rtt_ns, ..row.segment });
        }
        self.board.forget_decided();
        let Some(flow) = &mut self.flow else { return };
        (flow.vantage, flow.acks_seen) = (path.vantage, self.board.largest_acked.is_some());
        flow.delay_source = Some(DelaySource::Rtt);
        flow.delay_resolution_ns =
            Some(if self.has_fine_clock { MICROSECOND } else { MILLISECOND });
        out.run.sort_by_key(|row| row.time_ns);
        if !out.run.is_empty() {
            out.sink.segments(flow, &out.run);
        }
    }

    pub fn finish<S: Sink>(
        &mut self,
        has_peer_closed: bool,
        path: &Path,
        out: &mut Output<S>,
    ) -> Option<Flow> {
        self.board.has_peer_closed = has_peer_closed;
        self.write(self.board.rows.len(), path, out);
        self.flow.take()
    }
}
