//! The evidence in the receiver's packets: cumulative ACKs, SACK blocks and the window.

use std::ops::Range;

use pathlens_capture::{Packet, Tcp, TcpFlags};

use super::delay::AckView;
use super::ledger::{RowId, Standing};
use super::ranges::Ranges;
use super::refusals::LateArrivals;
use super::stream::{Handshake, Stream};
use crate::{MILLISECOND, Marks};

/// Half of Linux's shortest delayed-ACK timeout. A segment with a successor this close behind it
/// did not wait for the timer.
pub const DELAYED_ACK_NS: i64 = 20 * MILLISECOND;
/// The largest window that TCP can offer (RFC 7323). An ACK further ahead is not for this stream.
const MAX_WINDOW_BYTES: i64 = 1 << 30;
/// The most spans that one DSACK is applied to: a 64 kB offloaded frame of small segments.
const MAX_DSACK_SPANS: usize = 128;

#[derive(Debug, Default)]
pub struct Receiver {
    /// The cumulative ACK.
    pub acked: i64,
    pub window_end: Option<i64>,
    /// When it last reported a hole.
    pub troubled_ns: Option<i64>,
    /// When it last sent data of its own.
    pub sent_data_ns: Option<i64>,
    pub late: LateArrivals,
    /// Duplicate ACKs that no segment held beyond a hole accounts for: needless copies did.
    pub unexplained_acks: usize,
    sacked: Ranges,
    /// Scratch space for what a SACK block newly covers.
    fresh: Vec<Range<i64>>,
    /// The end of the highest span that was acknowledged without ever being resent.
    highest_original: i64,
    duplicate_acks: u32,
    window: u16,
    echoes_congestion: bool,
    heard: bool,
}

impl Receiver {
    /// Starts from its latest ACK before any data: the window field, and whether that was on a SYN.
    pub fn new(window: Option<(u16, bool)>, handshake: &Handshake) -> Self {
        let Some((window, on_syn)) = window else { return Self::default() };
        let window_end = handshake.window_bytes(window, on_syn).map(i64::from);
        Self { window, window_end, heard: true, ..Self::default() }
    }

    #[inline]
    pub fn view(&self) -> Option<AckView> {
        self.heard.then_some(AckView {
            delivered_bytes: Some(self.acked + self.sacked.total_bytes),
            window_end: self.window_end,
        })
    }
}

/// What one ACK newly covers.
#[derive(Default)]
struct News {
    spans: usize,
    /// The latest transmission among them, which is what triggered the ACK.
    trigger: Option<RowId>,
    /// Some of them were sent twice or never seen, so the trigger is in doubt.
    ambiguous: bool,
    highest_original: i64,
}

impl Stream {
    #[inline]
    pub fn on_ack(&mut self, packet: &Packet, tcp: &Tcp, handshake: &Handshake) {
        let (now_ns, ack) = (packet.time_ns, self.offset(tcp.ack));
        if (ack - self.sender.high).abs() > MAX_WINDOW_BYTES {
            return;
        }
        self.flow.acks_seen = true;
        if packet.payload_bytes > 0 {
            self.receiver.sent_data_ns = Some(now_ns);
        }
        if self.sender.probing && ack > self.sender.high {
            self.sender.high += 1;
            self.sender.probing = false;
        }
        let mut news = News::default();
        let follows_duplicates = self.receiver.duplicate_acks > 0;
        let advances = ack > self.receiver.acked;
        if advances {
            self.advance(ack, now_ns, tcp, handshake, &mut news);
        } else if ack == self.receiver.acked && self.is_duplicate_ack(packet, tcp) {
            self.receiver.unexplained_acks += 1;
            if ack < self.sender.high {
                self.receiver.duplicate_acks += 1;
                self.receiver.troubled_ns = Some(now_ns);
            }
        }
        let reports_duplicate =
            tcp.sack_count > 0 && self.on_sacks(ack, now_ns, tcp, handshake, &mut news);
        if ack == self.receiver.acked {
            let is_news =
                advances || news.spans > 0 || reports_duplicate || packet.payload_bytes > 0;
            if !is_news && self.uses_sack(handshake) {
                self.on_refusal(now_ns, tcp);
            }
            let window_bytes =
                handshake.window_bytes(tcp.window, tcp.flags.contains(TcpFlags::SYN));
            self.receiver.window = tcp.window;
            self.receiver.window_end = window_bytes.map(|bytes| ack + i64::from(bytes));
            self.receiver.heard = true;
            if handshake.window_scale.is_some() {
                self.flow.max_window_bytes = self.flow.max_window_bytes.max(window_bytes);
            }
        }
        self.receiver.highest_original = self.receiver.highest_original.max(news.highest_original);
        self.delay.on_ack(packet, tcp.timestamps, self.receiver.view());
        self.note_congestion_echo(tcp, handshake, news.trigger);
        // Without SACK, the ACK after duplicates covers data that arrived long before.
        let covers_old_data = advances && follows_duplicates && !self.uses_sack(handshake);
        if !news.ambiguous && !covers_old_data {
            self.time_trigger(now_ns, tcp, &news, follows_duplicates);
        }
    }

    /// RFC 5681, section 2. Amid loss, a window that changes too does not make it an update.
    fn is_duplicate_ack(&self, packet: &Packet, tcp: &Tcp) -> bool {
        packet.payload_bytes == 0
            && !tcp.flags.intersects(TcpFlags::SYN | TcpFlags::FIN)
            && (tcp.window == self.receiver.window
                || self.receiver.acked < self.sender.recovery_end)
    }

    pub(super) fn uses_sack(&self, handshake: &Handshake) -> bool {
        self.flow.sack.or(handshake.sack) == Some(true)
    }

    #[inline]
    fn advance(
        &mut self,
        ack: i64,
        now_ns: i64,
        tcp: &Tcp,
        handshake: &Handshake,
        news: &mut News,
    ) {
        let front = self.spans.passed;
        let out_of_order =
            self.receiver.duplicate_acks > 0 && self.receiver.acked >= self.sender.recovery_end;
        self.receiver.acked = ack;
        self.receiver.duplicate_acks = 0;
        self.receiver.sacked.remove_below(ack);
        while self.spans.list.get(self.spans.passed).is_some_and(|span| span.end <= ack) {
            self.acknowledge(self.spans.passed, now_ns, handshake, news);
            self.spans.passed += 1;
        }
        let passed = self.spans.passed;
        if passed == front || !(news.ambiguous || out_of_order) {
            return;
        }
        let uses_sack = self.uses_sack(handshake);
        // Without SACK, each segment held beyond a hole was announced by one duplicate ACK.
        let held =
            if uses_sack { 0 } else { self.receiver.unexplained_acks.min(passed - front - 1) };
        self.receiver.unexplained_acks -= held;
        let filled = &mut self.spans.list[front];
        if !filled.resends().is_empty() {
            filled.trouble().echoed_tsval = tcp.timestamps.map(|(_, tsecr)| tsecr);
            let beyond = self.spans.list.range_mut(passed - held..passed);
            beyond.for_each(|span| span.trouble().held_already = true);
            self.presume_refusals(now_ns, tcp);
        } else if out_of_order && held > 0 {
            filled.overtaken = true;
        }
    }

    /// Catches up with an ACK that was captured before its data.
    pub(super) fn pass_acknowledged(&mut self, now_ns: i64) {
        while let Some(span) = self
            .spans
            .list
            .get_mut(self.spans.passed)
            .filter(|span| span.end <= self.receiver.acked)
        {
            span.acked_ns.get_or_insert(now_ns);
            self.spans.passed += 1;
        }
    }

    #[inline]
    fn acknowledge(&mut self, index: usize, now_ns: i64, handshake: &Handshake, news: &mut News) {
        let span = &mut self.spans.list[index];
        if span.acked_ns.is_some() {
            return;
        }
        span.acked_ns = Some(now_ns);
        if span.end < self.receiver.highest_original {
            span.overtaken = true;
            let latest = span.resends().last().and_then(|&id| self.rows.get(id));
            let first = span.first.and_then(|id| self.rows.get(id));
            if latest.is_none_or(|resend| {
                self.delay.is_too_soon(now_ns - resend.segment.time_ns, handshake)
            }) {
                self.receiver.late.note(first.map(|first| now_ns - first.segment.time_ns));
            }
        }
        news.spans += 1;
        news.trigger = news.trigger.max(span.first);
        if span.trouble.is_none()
            || (span.resends().is_empty() && self.rows.standing(span.first) == Some(Standing::Seen))
        {
            news.highest_original = news.highest_original.max(span.end);
        } else {
            news.ambiguous = true;
        }
    }

    /// Returns whether the first block is a DSACK.
    fn on_sacks(
        &mut self,
        ack: i64,
        now_ns: i64,
        tcp: &Tcp,
        handshake: &Handshake,
        news: &mut News,
    ) -> bool {
        self.flow.sack = Some(true);
        self.receiver.troubled_ns = Some(now_ns);
        let blocks = tcp.sack_blocks.map(|(left, right)| self.offset(left)..self.offset(right));
        let blocks = &blocks[..tcp.sacks().len()];
        let within =
            |outer: &Range<i64>| outer.start <= blocks[0].start && blocks[0].end <= outer.end;
        let is_dsack = blocks[0].end <= ack || blocks.get(1).is_some_and(within);
        if is_dsack {
            self.on_dsack(&blocks[0]);
        }
        let mut fresh = std::mem::take(&mut self.receiver.fresh);
        for block in blocks {
            let block = block.start.max(self.receiver.acked)..block.end.min(self.sender.high);
            if block.is_empty() {
                continue;
            }
            let held = self.receiver.sacked.insert(block, &mut fresh);
            for bytes in fresh.drain(..) {
                for index in self.spans.overlapping(&bytes) {
                    let span = &self.spans.list[index];
                    if held.start <= span.start && span.end <= held.end {
                        self.acknowledge(index, now_ns, handshake, news);
                    }
                }
            }
        }
        self.receiver.fresh = fresh;
        is_dsack
    }

    fn on_dsack(&mut self, bytes: &Range<i64>) {
        let first = self.spans.find(bytes.start);
        let spans = self.spans.list.range_mut(first..).take(MAX_DSACK_SPANS);
        spans.take_while(|span| span.start < bytes.end).for_each(|span| span.trouble().dsacks += 1);
    }

    #[inline]
    fn note_congestion_echo(&mut self, tcp: &Tcp, handshake: &Handshake, trigger: Option<RowId>) {
        let echoes = tcp.flags & (TcpFlags::ECE | TcpFlags::SYN) == TcpFlags::ECE;
        let begins = echoes && !self.receiver.echoes_congestion;
        self.receiver.echoes_congestion = echoes && (trigger.is_some() || !begins);
        if begins
            && !handshake.accurate_ecn
            && !self.sender.marked_by_router
            && let Some(row) = trigger.and_then(|id| self.rows.get_mut(id))
        {
            row.segment.marks |= Marks::CE_MARKED;
        }
    }

    #[inline]
    fn time_trigger(&mut self, now_ns: i64, tcp: &Tcp, news: &News, follows_duplicates: bool) {
        let Some(trigger) = news.trigger else { return };
        let next_sent_ns = self.rows.get(trigger + 1).map(|next| next.segment.time_ns);
        let full_bytes = self.sender.size.largest_bytes;
        let Some(row) = self.rows.get_mut(trigger).filter(|row| row.segment.time_ns < now_ns)
        else {
            return;
        };
        let sent_ns = row.segment.time_ns;
        let answered_at_once = tcp.sack_count > 0
            || follows_duplicates
            || (news.spans > 1
                && news.spans.is_multiple_of(2)
                && row.segment.length_bytes == full_bytes)
            || next_sent_ns.is_some_and(|next_ns| next_ns - sent_ns < DELAYED_ACK_NS);
        row.segment.rtt_ns = Some(now_ns - sent_ns);
        row.ack_tsval = tcp.timestamps.map(|(tsval, _)| tsval);
        row.ack_may_be_delayed = !self.delay.on_sample(now_ns - sent_ns, answered_at_once);
    }
}
