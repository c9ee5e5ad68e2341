//! A stream of datagrams that number themselves: which were lost, and which came late.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU64;

use pathlens_capture::{Ecn, Packet};

use super::headers::Counted;
use super::media_clock::MediaClock;
use super::offload::DatagramSize;
use super::probation::Candidate;
use crate::clock::is_after;
use crate::flow::is_initial_ttl;
use crate::shard::{Output, RUN_ROWS};
use crate::{DelaySource, Flow, Marks, Protocol, Rule, SECOND, Segment, Sink, Vantage};

/// A larger jump is a restart, not loss; nothing comes later than the smaller (RFC 3550, A.1).
const MAX_DROPOUT: i64 = 3000;
const MAX_MISORDER: i64 = 100;
/// A jump is a restart too if the stream would have needed this many times its usual rate for it.
const MAX_SPEEDUP: i64 = 20;
/// Lost datagrams get rows up to this many for each seen, beyond one full dropout.
const LOST_PER_SEEN: i64 = 16;
/// A datagram later than this is of no use to anyone, and counts as lost.
const LINGER_NS: i64 = 3 * SECOND;
const MAX_UNDECIDED_ROWS: usize = 1 << 20;
/// A telephone event (RFC 4733) with RTP's header and SRTP's tag. Its updates repeat its start time.
const EVENT_BYTES: u16 = 32;

/// The datagram with the highest number so far.
#[derive(Clone, Copy, Debug)]
struct Highest {
    session: u32,
    counter: u32,
    offset: i64,
    clock: Option<u32>,
    time_ns: i64,
}

#[derive(Debug)]
pub struct CountedStream {
    flow: Flow,
    stream: (Protocol, u32),
    /// Its datagrams have crossed no router, and their receiver is beyond one.
    may_be_at_sender: bool,
    start_ns: i64,
    highest: Highest,
    /// That of the session before, whose stragglers may still come.
    earlier: Option<Highest>,
    /// The counter that would follow one that was too far back to be late.
    restart_counter: Option<u32>,
    size: DatagramSize,
    /// The counter, the length and the number of the latest frame.
    latest_frame: (u32, u32, u64),
    /// In time order, with stand-ins for missing datagrams. A withdrawn one is `None`.
    rows: VecDeque<Option<Segment>>,
    written_rows: usize,
    /// The offset of each missing datagram, and the number of its stand-in.
    missing: BTreeMap<i64, usize>,
    lost_allowance: i64,
    next_flush: usize,
    clock: MediaClock,
}

impl CountedStream {
    pub fn confirmed<S: Sink>(candidate: Candidate, out: &mut Output<S>) -> Self {
        let (packet, header) = &candidate.frames[0];
        let flow = Flow {
            first_seq: header.counter,
            dscp: packet.dscp,
            ssrc: (header.protocol == Protocol::Rtp).then_some(header.source),
            ..out.open(header.protocol, packet)
        };
        let counter = header.counter.wrapping_sub(1);
        let mut stream = Self {
            flow,
            stream: header.stream(),
            may_be_at_sender: is_initial_ttl(packet.ttl)
                && !packet.src.address.is_on_link_with(packet.dst.address),
            start_ns: packet.time_ns,
            highest: Highest {
                session: header.session,
                counter,
                offset: -1,
                clock: header.clock(),
                time_ns: packet.time_ns,
            },
            earlier: None,
            restart_counter: None,
            size: candidate.size,
            latest_frame: (header.counter, 0, 0),
            rows: VecDeque::new(),
            written_rows: 0,
            missing: BTreeMap::new(),
            lost_allowance: MAX_DROPOUT,
            next_flush: RUN_ROWS,
            clock: MediaClock::default(),
        };
        candidate.frames.iter().for_each(|(packet, header)| stream.frame(packet, header, out));
        stream
    }

    pub fn carries(&self, packet: &Packet, header: &Counted) -> bool {
        self.flow.src == packet.src && self.stream == header.stream()
    }

    pub fn frame<S: Sink>(&mut self, packet: &Packet, header: &Counted, out: &mut Output<S>) {
        let (counter, frame_bytes, frame) = self.latest_frame;
        self.size.learn(frame_bytes, header.step_from(counter));
        self.latest_frame = (header.counter, packet.payload_bytes, packet.frame);
        let lengths = self.size.split(packet.payload_bytes, header.protocol == Protocol::Iperf3);
        out.counts.offloaded_frames += u64::from(lengths.len() > 1);
        for (index, length_bytes) in (0..).zip(lengths) {
            let header = Counted { counter: header.counter.wrapping_add(index.into()), ..*header };
            let is_event = length_bytes <= EVENT_BYTES && header.stamp == self.highest.clock;
            let mut row = Segment {
                time_ns: packet.time_ns,
                frame: NonZeroU64::new(packet.frame),
                length_bytes,
                ip_id: packet.ip_id.map(|id| if id == 0 { 0 } else { id.wrapping_add(index) }),
                tsval: header.stamp.filter(|_| index == 0 && !is_event),
                ..Segment::default()
            };
            row.marks.set(Marks::COALESCED, index > 0 || packet.frame == frame);
            row.marks.set(Marks::CE_MARKED, packet.ecn == Ecn::CongestionExperienced);
            let is_copy = !self.datagram(row, &header);
            out.counts.duplicate_packets += u64::from(is_copy && index == 0);
        }
        if self.rows.len() >= self.next_flush {
            let is_final = |row: &&Option<Segment>| {
                row.is_none_or(|row| packet.time_ns - row.time_ns >= LINGER_NS)
            };
            let count = self.rows.iter().take_while(is_final).count();
            self.write(count.max(self.rows.len().saturating_sub(MAX_UNDECIDED_ROWS)), out);
            self.next_flush = self.rows.len() + RUN_ROWS.max(self.rows.len() / 8);
        }
    }

    /// Returns false for a copy.
    fn datagram(&mut self, mut row: Segment, header: &Counted) -> bool {
        let earlier = self.earlier.filter(|earlier| earlier.session == header.session);
        if earlier.is_none() && header.session != self.highest.session {
            // A new session counts from 0, so its first datagrams are missed if they are lost.
            self.earlier = Some(self.highest);
            (self.highest.session, self.highest.counter) = (header.session, u32::MAX);
        }
        let Highest { counter, offset, .. } = earlier.unwrap_or(self.highest);
        let step = header.step_from(counter);
        row.offset = offset + step;
        if earlier.is_some() && step > 0 {
            // It comes between the sessions, where no offset is free. So the later ones move up.
            self.highest.offset += 1;
            row.offset = self.highest.offset;
            row.marks |= Marks::REORDERED;
        } else if let Some(stand_in) = self.missing.remove(&row.offset) {
            self.rows[stand_in - self.written_rows] = None;
            row.marks |= Marks::REORDERED;
        } else {
            if earlier.is_none() && self.is_restart(step, header, row.time_ns) {
                row.offset = self.highest.offset + 1;
            } else if step <= 0 {
                return false;
            }
            self.note_missing(row.offset, row.time_ns);
            let (Counted { session, counter, .. }, clock) = (*header, header.clock());
            self.highest =
                Highest { session, counter, offset: row.offset, clock, time_ns: row.time_ns };
        }
        self.flow.mss_bytes = self.flow.mss_bytes.max(row.length_bytes);
        if let Some(clock) = row.tsval.and(header.clock()) {
            self.clock.ticker.read(row.time_ns, clock);
        }
        self.rows.push_back(Some(row));
        true
    }

    /// Whether the sender has begun to count from another number.
    fn is_restart(&mut self, step: i64, header: &Counted, now_ns: i64) -> bool {
        let Highest { offset, clock, time_ns, .. } = self.highest;
        let is_second = self.restart_counter.take().is_some_and(|it| header.step_from(it) == 0);
        let longest_dropout =
            if header.counter_bits == u32::BITS { MAX_DROPOUT.max(offset) } else { MAX_DROPOUT };
        if step.abs() > longest_dropout {
            true
        } else if step > MAX_MISORDER {
            let usual_gap_ns = (time_ns - self.start_ns) / offset.max(1);
            (now_ns - time_ns).saturating_mul(MAX_SPEEDUP) < step.saturating_mul(usual_gap_ns)
        } else {
            self.restart_counter = (step < -MAX_MISORDER).then(|| header.counter.wrapping_add(1));
            step < 0
                && (is_second
                    || header.clock().zip(clock).is_some_and(|(own, last)| is_after(own, last)))
        }
    }

    fn note_missing(&mut self, next_offset: i64, now_ns: i64) {
        let Highest { offset, time_ns, .. } = self.highest;
        let count = next_offset - offset - 1;
        self.lost_allowance += LOST_PER_SEEN;
        if !(1..=self.lost_allowance).contains(&count) {
            return;
        }
        let before = self.rows.back().copied().flatten();
        let from_ns = before.map_or(time_ns, |row| row.time_ns);
        self.lost_allowance -= count;
        self.may_be_at_sender = false;
        for index in 1..=count {
            self.missing.insert(offset + index, self.written_rows + self.rows.len());
            self.rows.push_back(Some(Segment {
                time_ns: from_ns + (now_ns - from_ns) / (count + 1) * index,
                offset: offset + index,
                length_bytes: before.map_or(self.flow.mss_bytes, |row| row.length_bytes),
                marks: Marks::LOST,
                rule: Rule::SequenceNumber,
                ..Segment::default()
            }));
        }
    }

    fn write<S: Sink>(&mut self, count: usize, out: &mut Output<S>) {
        out.run.clear();
        out.run.extend(self.rows.drain(..count).flatten());
        self.written_rows += count;
        while let Some(oldest) =
            self.missing.first_entry().filter(|oldest| *oldest.get() < self.written_rows)
        {
            oldest.remove();
        }
        if self.flow.protocol.has_clock() {
            self.clock.time(&mut out.run, self.flow.protocol);
        }
        self.flow.jitter_ns = self.clock.mean_jitter_ns();
        if self.may_be_at_sender {
            self.flow.vantage = Some(Vantage::Sender);
            out.run.iter_mut().for_each(|row| row.forward_delay_ns = None);
        } else {
            self.flow.vantage = Some(Vantage::Receiver);
            self.flow.delay_resolution_ns = self.clock.tick_ns();
            self.flow.delay_source = self.clock.tick_ns().and(Some(DelaySource::Timestamps));
            for row in out.run.iter_mut().filter(|row| !row.is(Marks::LOST)) {
                row.marks |= Marks::DELIVERED;
                row.rule =
                    if row.is(Marks::REORDERED) { Rule::SequenceNumber } else { Rule::Arrived };
            }
        }
        if !out.run.is_empty() {
            out.sink.segments(&self.flow, &out.run);
        }
    }

    pub fn finish<S: Sink>(mut self, out: &mut Output<S>) {
        self.write(self.rows.len(), out);
        out.sink.finish(self.flow);
    }
}
