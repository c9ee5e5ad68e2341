//! One direction's data: its state, and when its rows are ripe to be written out.

use pathlens_capture::Packet;

use super::acks::Receiver;
use super::delay::DelayMeter;
use super::ledger::{Row, Rows, Span, Spans, Stamp, Standing};
use super::sends::Sender;
use super::verdict::{Judge, recount_needless};
use crate::clock::unwrap32;
use crate::tracker::{Output, RUN_ROWS};
use crate::{Flow, MILLISECOND, Marks, Rule, SECOND, Sink, Vantage};

/// After its ACK, data waits two round trips, and at least this, for a DSACK or a straggler.
const MIN_LINGER_NS: i64 = 250 * MILLISECOND;
/// In a one-way capture, data that was not resent within this time is taken as it is.
const ONE_WAY_LINGER_NS: i64 = 10 * SECOND;
/// A full window of 10 Gb/s over 1 s is 860,000 segments. Beyond this, the oldest are hurried.
const MAX_UNDECIDED_ROWS: usize = 1 << 20;

/// What the SYNs settled for one direction's data.
#[derive(Clone, Copy, Debug, Default)]
pub struct Handshake {
    pub seen: bool,
    pub mss: Option<u16>,
    pub window_scale: Option<u8>,
    pub sack: Option<bool>,
    pub accurate_ecn: bool,
    /// From the capture point to the receiver and back.
    pub downstream_rtt_ns: Option<i64>,
    /// From the capture point to the sender and back.
    pub upstream_rtt_ns: Option<i64>,
}

impl Handshake {
    #[inline]
    pub fn rtt_ns(&self) -> Option<i64> {
        Some(self.downstream_rtt_ns? + self.upstream_rtt_ns?)
    }

    #[inline]
    pub fn window_bytes(&self, window: u16, on_syn: bool) -> Option<u32> {
        let scale = if on_syn || window == 0 { 0 } else { self.window_scale? };
        Some(u32::from(window) << scale)
    }
}

#[derive(Debug)]
pub struct Stream {
    pub(super) flow: Flow,
    pub(super) rows: Rows,
    pub(super) spans: Spans,
    pub(super) sender: Sender,
    pub(super) receiver: Receiver,
    pub(super) delay: DelayMeter,
    /// The number of rows at which to look for ripe ones again.
    next_harvest: usize,
}

impl Stream {
    pub fn new(flow: Flow, first: &Packet, receiver: Receiver) -> Self {
        Self {
            flow,
            rows: Rows::default(),
            spans: Spans::default(),
            sender: Sender::new(first.time_ns),
            receiver,
            delay: DelayMeter::new(first.ttl),
            next_harvest: RUN_ROWS,
        }
    }

    /// The stream offset of a sequence number. This is the one place where they are unwrapped.
    #[inline]
    pub(super) fn offset(&self, seq: u32) -> i64 {
        unwrap32(seq.wrapping_sub(self.flow.first_seq), self.sender.high)
    }

    pub fn end_seq(&self) -> u32 {
        self.flow.first_seq.wrapping_add(self.sender.high as u32)
    }

    pub fn is_acknowledged(&self) -> bool {
        self.receiver.acked >= self.sender.high
    }

    #[inline]
    pub fn write_ripe<S: Sink>(&mut self, now_ns: i64, handshake: &Handshake, out: &mut Output<S>) {
        if self.rows.len() >= self.next_harvest {
            self.harvest(now_ns, handshake, out);
        }
    }

    fn harvest<S: Sink>(&mut self, now_ns: i64, handshake: &Handshake, out: &mut Output<S>) {
        let linger_ns = MIN_LINGER_NS.max(2 * self.delay.recent_rtt_ns(handshake).unwrap_or(0));
        let one_way = !self.flow.acks_seen;
        let excess = self.rows.len().saturating_sub(MAX_UNDECIDED_ROWS);
        let hurried_end = self.rows.iter().take(excess).map(|row| row.segment.end()).max();
        out.counts.hurried_segments += excess as u64;
        let is_ripe = |span: &Span, rows: &Rows, passed: bool| {
            let age_ns = || Some(now_ns - rows.get(span.first?)?.segment.time_ns);
            (passed && span.acked_ns.is_some_and(|acked_ns| now_ns - acked_ns >= linger_ns))
                || (one_way && age_ns().is_none_or(|age_ns| age_ns >= ONE_WAY_LINGER_NS))
                || hurried_end.is_some_and(|end| span.start < end)
        };
        self.write(is_ripe, handshake, out);
        self.next_harvest = self.rows.len() + RUN_ROWS.max(self.rows.len() / 8);
    }

    /// Frees an idle stream's memory. Unacknowledged data waits until the sender has timed out.
    pub fn rest<S: Sink>(&mut self, timed_out: bool, handshake: &Handshake, out: &mut Output<S>) {
        if self.rows.len() > 0 {
            self.write(|_, _, passed| passed || timed_out, handshake, out);
            self.rows.shrink();
            self.spans.list.shrink_to_fit();
            self.delay.shrink();
        }
    }

    pub fn finish<S: Sink>(
        mut self,
        closed: bool,
        handshake: &Handshake,
        out: &mut Output<S>,
    ) -> Flow {
        // A FIN takes up one sequence number, whether or not it was captured.
        let acked_end =
            self.receiver.acked - i64::from(closed || self.receiver.acked == self.sender.high + 1);
        if acked_end > self.sender.high {
            let time_ns = self.sender.latest_ns;
            self.open_hole(acked_end, Stamp { time_ns, ..Stamp::default() }, handshake);
            self.pass_acknowledged(time_ns);
        }
        self.write(|_, _, _| true, handshake, out);
        self.flow
    }

    /// Decides the ripe spans, then writes out the leading rows that hold no undecided data.
    fn write<S: Sink>(
        &mut self,
        is_ripe: impl Fn(&Span, &Rows, bool) -> bool,
        handshake: &Handshake,
        out: &mut Output<S>,
    ) {
        self.describe(handshake);
        let judge = Judge {
            at_receiver: self.flow.vantage == Some(Vantage::Receiver),
            acks_seen: self.flow.acks_seen,
            delay: &self.delay,
            handshake,
        };
        loop {
            let passed = self.spans.passed > 0;
            let Some(span) = self.spans.pop_if(|span| is_ripe(span, &self.rows, passed)) else {
                break;
            };
            if span.first.is_none() && span.acked_ns.is_some() {
                out.counts.missed_segments += ((span.end - span.start) as u64)
                    .div_ceil(self.sender.size.unseen_bytes().into());
            }
            judge.decide(&span, &mut self.rows);
        }
        let undecided = self.spans.list.front().map_or(i64::MAX, |span| span.start);
        let ready = self.rows.iter().take_while(|row| row.segment.end() <= undecided).count();
        let ids_count_losses =
            self.sender.ids.count_segments() && self.flow.vantage != Some(Vantage::Sender);
        let stands = |row: &&Row| match (row.standing, row.segment.rule) {
            (Standing::Withdrawn, _) => false,
            (Standing::Expected, _) => {
                row.segment.marks != Marks::empty() || row.segment.rule == Rule::NeverFilled
            }
            (_, Rule::IpIdGap) => ids_count_losses,
            (_, Rule::SkippedResend) => !ids_count_losses,
            _ => true,
        };
        let reader = self.delay.read(self.rows.iter(), &mut self.flow, handshake);
        out.run.clear();
        out.run.extend(self.rows.iter().take(ready).filter(stands).map(|row| reader.segment(row)));
        out.counts.missed_segments +=
            out.run.iter().filter(|row| row.rule == Rule::CaptureDrop).count() as u64;
        if self.flow.acks_seen && !self.flow.is_at_receiver() && !self.uses_sack(handshake) {
            self.receiver.unexplained_acks -=
                recount_needless(&mut out.run, self.receiver.unexplained_acks);
        }
        self.rows.discard(ready);
        if !out.run.is_empty() {
            out.sink.segments(&self.flow, &out.run);
        }
    }

    fn describe(&mut self, handshake: &Handshake) {
        self.flow.vantage = self.delay.vantage(handshake);
        self.flow.mss_bytes = self.sender.size.largest_bytes;
        self.flow.sack = self.flow.sack.or(handshake.sack);
        self.flow.handshake_seen = handshake.seen;
        self.flow.handshake_rtt_ns = handshake.rtt_ns();
    }
}
