//! A stream of datagrams that number themselves: loss, reordering and relative one-way delay.

use std::collections::{BTreeMap, VecDeque};
use std::num::NonZeroU64;

use pathlens_capture::{Ecn, Packet};

use super::headers::Counted;
use crate::clock::{DELAY_SWING_NS, Floor, Line, Scale, Ticker};
use crate::flow::is_initial_ttl;
use crate::tracker::{Output, RUN_ROWS};
use crate::{DelaySource, Flow, Marks, Protocol, Rule, SECOND, Segment, Sink, Vantage};

/// Small steps of the counter that confirm a stream. RFC 3550 (A.1) asks for two, but has
/// signalling to go by.
const CONFIRMING_STEPS: u32 = 4;
const MAX_CONFIRMING_STEP: i64 = 8;
/// A larger jump is a restart, not loss (`MAX_DROPOUT` in RFC 3550).
const MAX_DROPOUT: i64 = 3000;
/// Lost datagrams get rows up to this many for each seen, beyond one full dropout.
const LOST_PER_SEEN: i64 = 16;
/// A datagram later than this is of no use to anyone, and counts as lost.
const LINGER_NS: i64 = 3 * SECOND;
const MAX_UNDECIDED_ROWS: usize = 1 << 20;
/// Media clocks (RFC 3551, RFC 7587), likeliest first.
const RTP_RATES_HZ: [f64; 9] = [90e3, 48e3, 8e3, 16e3, 44.1e3, 32e3, 24e3, 22.05e3, 1e3];
const IPERF3_RATES_HZ: [f64; 1] = [1e6];

#[derive(Debug)]
pub struct CountedStream {
    flow: Flow,
    source: u32,
    ttl: u8,
    steps: u32,
    /// The counter and offset of the highest datagram.
    highest: (u32, i64),
    /// In time order, with stand-ins for missing datagrams. A withdrawn one is `None`.
    rows: VecDeque<Option<Segment>>,
    written_rows: usize,
    /// The offset of each missing datagram, and the number of its stand-in.
    missing: BTreeMap<i64, usize>,
    lost_allowance: i64,
    disturbed: bool,
    next_harvest: usize,
    ticker: Ticker,
    scale: Option<Scale>,
    floor: Floor,
    drift: Line,
}

impl CountedStream {
    pub fn new(packet: &Packet, header: &Counted) -> Self {
        let flow = Flow {
            first_seq: header.counter,
            dscp: packet.dscp,
            ..Flow::new(0, header.protocol, packet.src, packet.dst)
        };
        let mut stream = Self {
            flow,
            source: header.source,
            ttl: packet.ttl,
            steps: 0,
            highest: (header.counter, 0),
            rows: VecDeque::with_capacity(1),
            written_rows: 0,
            missing: BTreeMap::new(),
            lost_allowance: MAX_DROPOUT,
            disturbed: false,
            next_harvest: RUN_ROWS,
            ticker: Ticker::default(),
            scale: None,
            floor: Floor::default(),
            drift: Line::default(),
        };
        stream.record(packet, header, 0, Marks::empty());
        stream
    }

    pub fn carries(&self, packet: &Packet, header: &Counted) -> bool {
        (self.source, self.flow.protocol, self.flow.src)
            == (header.source, header.protocol, packet.src)
    }

    pub fn is_confirmed(&self) -> bool {
        self.steps >= CONFIRMING_STEPS
    }

    pub fn packet<S: Sink>(&mut self, packet: &Packet, header: &Counted, out: &mut Output<S>) {
        let unused_bits = 32 - header.counter_bits;
        let step = i64::from(
            (header.counter.wrapping_sub(self.highest.0) << unused_bits) as i32 >> unused_bits,
        );
        let was_confirmed = self.is_confirmed();
        if !was_confirmed && step.abs() > MAX_CONFIRMING_STEP {
            *self = Self::new(packet, header);
            return;
        }
        out.counts.unrecognised_udp_packets -= u64::from(was_confirmed);
        let step = if step.abs() > MAX_DROPOUT.max(self.highest.1 * i64::from(unused_bits == 0)) {
            1
        } else {
            step
        };
        let offset = self.highest.1 + step;
        if step > 0 {
            self.note_missing(offset, packet.time_ns);
            self.highest = (header.counter, offset);
            self.steps = self.steps.saturating_add(1);
            self.record(packet, header, offset, Marks::empty());
        } else if let Some(stand_in) = self.missing.remove(&offset) {
            self.rows[stand_in - self.written_rows] = None;
            self.record(packet, header, offset, Marks::REORDERED);
        } else {
            out.counts.duplicate_packets += u64::from(was_confirmed);
        }
        if !was_confirmed && self.is_confirmed() {
            self.flow.id = out.new_flow_id();
            out.sink.open(&self.flow);
            let seen = self.rows.iter().flatten().filter(|row| row.frame.is_some()).count();
            out.counts.unrecognised_udp_packets =
                out.counts.unrecognised_udp_packets.saturating_sub(seen as u64);
        }
        if self.rows.len() >= self.next_harvest {
            let is_ripe = |row: &&Option<Segment>| {
                row.is_none_or(|row| packet.time_ns - row.time_ns >= LINGER_NS)
            };
            let ripe = self.rows.iter().take_while(is_ripe).count();
            self.write(ripe.max(self.rows.len().saturating_sub(MAX_UNDECIDED_ROWS)), out);
            self.next_harvest = self.rows.len() + RUN_ROWS.max(self.rows.len() / 8);
        }
    }

    fn note_missing(&mut self, next_offset: i64, now_ns: i64) {
        let count = next_offset - self.highest.1 - 1;
        self.lost_allowance += LOST_PER_SEEN;
        let Some(before) = self
            .rows
            .back()
            .copied()
            .flatten()
            .filter(|_| (1..=self.lost_allowance).contains(&count))
        else {
            return;
        };
        self.lost_allowance -= count;
        self.disturbed = true;
        for index in 1..=count {
            self.missing.insert(self.highest.1 + index, self.written_rows + self.rows.len());
            self.rows.push_back(Some(Segment {
                time_ns: before.time_ns + (now_ns - before.time_ns) / (count + 1) * index,
                offset: self.highest.1 + index,
                length_bytes: before.length_bytes,
                marks: Marks::LOST,
                rule: Rule::SequenceNumber,
                ..Segment::default()
            }));
        }
    }

    fn record(&mut self, packet: &Packet, header: &Counted, offset: i64, mut marks: Marks) {
        marks.set(Marks::CE_MARKED, packet.ecn == Ecn::CongestionExperienced);
        let length_bytes = packet.payload_bytes.try_into().unwrap_or(u16::MAX);
        self.flow.mss_bytes = self.flow.mss_bytes.max(length_bytes);
        self.ticker.read(packet.time_ns, header.clock);
        self.rows.push_back(Some(Segment {
            time_ns: packet.time_ns,
            frame: NonZeroU64::new(packet.frame),
            offset,
            length_bytes,
            ip_id: packet.ip_id,
            tsval: Some(header.clock),
            marks,
            ..Segment::default()
        }));
    }

    fn write<S: Sink>(&mut self, count: usize, out: &mut Output<S>) {
        let at_sender = is_initial_ttl(self.ttl) && !self.disturbed;
        self.flow.vantage = Some(if at_sender { Vantage::Sender } else { Vantage::Receiver });
        let scale = if at_sender { None } else { self.calibrate() };
        out.run.clear();
        out.run.extend(self.rows.drain(..count).flatten());
        self.written_rows += count;
        while let Some(oldest) =
            self.missing.first_entry().filter(|oldest| *oldest.get() < self.written_rows)
        {
            oldest.remove();
        }
        for row in out.run.iter_mut().filter(|row| !at_sender && !row.is(Marks::LOST)) {
            row.marks |= Marks::DELIVERED;
            row.rule = if row.is(Marks::REORDERED) { Rule::SequenceNumber } else { Rule::Arrived };
            row.forward_delay_ns =
                self.raw_delay_ns(scale, row).map(|delay_ns| delay_ns - self.drift.at(row.time_ns));
        }
        if !out.run.is_empty() {
            out.sink.segments(&self.flow, &out.run);
        }
    }

    fn raw_delay_ns(&self, scale: Option<Scale>, row: &Segment) -> Option<i64> {
        Some(row.time_ns - scale?.time_ns(self.ticker.ticks(row.tsval?)))
    }

    /// Finds the sender's clock rate, and bends the drift line without a step in the delays.
    fn calibrate(&mut self) -> Option<Scale> {
        let rates: &[f64] =
            if self.flow.protocol == Protocol::Rtp { &RTP_RATES_HZ } else { &IPERF3_RATES_HZ };
        let scale = self.ticker.scale(rates, 3 * DELAY_SWING_NS);
        if self.scale != scale {
            (self.scale, self.floor) = (scale, Floor::default());
        }
        let tick_ns = scale?.tick_ns;
        for row in self.rows.iter().flatten() {
            if let Some(delay_ns) = self.raw_delay_ns(scale, row) {
                self.floor.add(row.time_ns, delay_ns);
            }
        }
        self.drift = self
            .drift
            .turned(self.rows.iter().flatten().next()?.time_ns, self.floor.line(tick_ns)?.slope);
        self.flow.delay_source = Some(DelaySource::Timestamps);
        self.flow.delay_resolution_ns = Some(tick_ns as i64);
        scale
    }

    pub fn finish<S: Sink>(mut self, out: &mut Output<S>) {
        if self.is_confirmed() {
            self.write(self.rows.len(), out);
            out.sink.finish(self.flow);
        }
    }
}
