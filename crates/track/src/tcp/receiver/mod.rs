//! The receiver's packets: what cumulative ACKs and SACK blocks enter on the scoreboard.

mod ecn;
mod paws;
mod window;

use std::ops::Range;

use pathlens_capture::{Packet, Tcp, TcpFlags};

use super::delay::{AckView, DELAYED_ACK_NS, DelayMeter, Promptness};
use super::handshake::Handshake;
use super::scoreboard::{Feedback, Presence, RowId, Scoreboard};
use crate::ranges::Ranges;
use ecn::Echoes;
use paws::Paws;
use window::Window;

/// The most spans that one DSACK is applied to: a 64 kB offloaded frame of small segments.
const MAX_DSACK_SPANS: usize = 128;
/// A DSACK reports data of the last few round trips, which lies no further below the ACK.
const MAX_DSACK_LAG_BYTES: i64 = 1 << 24;
/// A capture that drops packets leaves a few SACK blocks beyond the data seen, but not most.
const MIN_IMPOSSIBLE_SACKS: u32 = 3;

/// One ACK, and where it is entered.
pub struct Ack<'a> {
    pub offset: i64,
    pub packet: &'a Packet,
    pub tcp: &'a Tcp,
    pub handshake: &'a Handshake,
    pub board: &'a mut Scoreboard,
    pub delay: &'a mut DelayMeter,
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

#[derive(Debug, Default)]
pub struct Receiver {
    pub feedback: Feedback,
    pub window: Window,
    pub echoes: Echoes,
    /// Duplicate ACKs that no segment held beyond a hole accounts for: spurious copies did.
    pub unexplained_acks: usize,
    /// The longest segment that it has acknowledged.
    pub largest_acked_bytes: u16,
    paws: Paws,
    sacked: Ranges,
    /// ACKs whose first SACK block could be true, and those where it could not.
    possible_sacks: u32,
    impossible_sacks: u32,
    /// Scratch space for what a SACK block newly covers.
    fresh: Vec<Range<i64>>,
    /// The end of the highest span that was acknowledged without ever being resent.
    highest_original: i64,
    duplicate_acks: u32,
    heard: bool,
}

impl Receiver {
    /// Starts from its latest ACK before any data, whose window field is unscaled `on_syn`.
    pub fn new(latest: Option<(i64, u16, bool)>, handshake: &Handshake) -> Self {
        let mut receiver = Self { echoes: Echoes::new(handshake.accurate_ecn), ..Self::default() };
        if let Some((ack, window, on_syn)) = latest {
            let window_bytes = handshake.window_bytes(window, on_syn);
            receiver.feedback.window_end = window_bytes.map(|bytes| ack + i64::from(bytes));
            (receiver.window.field, receiver.heard) = (window, true);
        }
        receiver
    }

    #[inline]
    pub fn view(&self, board: &Scoreboard) -> Option<AckView> {
        self.heard.then_some(AckView {
            delivered_bytes: Some(board.snd_una + self.sacked.total_bytes),
            window_end: self.feedback.window_end,
        })
    }

    pub fn sack(&self, handshake: &Handshake) -> Option<bool> {
        if self.possible_sacks > 0 || self.impossible_sacks > 0 {
            Some(true)
        } else {
            handshake.sack
        }
    }

    /// A middlebox that shifts sequence numbers, and not SACK blocks, leaves them meaningless.
    pub fn is_sack_broken(&self) -> bool {
        self.impossible_sacks >= MIN_IMPOSSIBLE_SACKS && self.impossible_sacks > self.possible_sacks
    }

    pub fn uses_sack(&self, handshake: &Handshake) -> bool {
        self.sack(handshake) == Some(true) && !self.is_sack_broken()
    }

    #[inline]
    pub fn on_ack(&mut self, ack: &mut Ack, full_bytes: u16) {
        let (packet, tcp, handshake) = (ack.packet, ack.tcp, ack.handshake);
        if packet.payload_bytes > 0 {
            self.feedback.sent_data_ns = Some(packet.time_ns);
        }
        let mut news = News::default();
        let follows_duplicates = self.duplicate_acks > 0;
        let advances = ack.offset > ack.board.snd_una;
        if advances {
            self.advance(ack, &mut news);
        } else if ack.offset == ack.board.snd_una && self.is_duplicate(ack) {
            self.unexplained_acks += 1;
            if ack.offset < ack.board.snd_max {
                self.duplicate_acks += 1;
                self.feedback.hole_reported_ns = Some(packet.time_ns);
            }
        }
        let has_dsack = tcp.sack_count > 0 && self.on_sacks(ack, &mut news);
        if ack.offset == ack.board.snd_una {
            let is_news = advances || news.spans > 0 || has_dsack || packet.payload_bytes > 0;
            if !is_news && self.uses_sack(handshake) {
                self.paws.on_ack_without_news(packet.time_ns, tcp, ack.board);
            }
            let bytes = self.window.offer(tcp.window, tcp.flags.contains(TcpFlags::SYN), handshake);
            self.feedback.window_end = bytes.map(|bytes| ack.offset + i64::from(bytes));
            self.heard = true;
        }
        self.highest_original = self.highest_original.max(news.highest_original);
        ack.delay.on_ack(packet, tcp.timestamps, self.view(ack.board));
        self.echoes.on_ack(tcp, news.trigger, &mut ack.board.rows);
        // Without SACK, the ACK after duplicates covers data that arrived long before.
        let covers_old_data = advances && follows_duplicates && !self.uses_sack(handshake);
        if !news.ambiguous && !covers_old_data {
            self.time_trigger(ack, &news, follows_duplicates, full_bytes);
        }
    }

    /// RFC 5681, section 2. Amid loss, a window that changes too does not make it an update.
    fn is_duplicate(&self, ack: &Ack) -> bool {
        ack.packet.payload_bytes == 0
            && !ack.tcp.flags.intersects(TcpFlags::SYN | TcpFlags::FIN)
            && (ack.tcp.window == self.window.field || ack.board.is_recovering())
    }

    #[inline]
    fn advance(&mut self, ack: &mut Ack, news: &mut News) {
        let front = ack.board.spans.passed;
        let out_of_order = self.duplicate_acks > 0 && !ack.board.is_recovering();
        ack.board.snd_una = ack.offset;
        self.duplicate_acks = 0;
        self.sacked.remove_below(ack.offset);
        let mut passed = front;
        while ack.board.spans.list.get(passed).is_some_and(|span| span.end <= ack.offset) {
            self.acknowledge(passed, ack, news);
            passed += 1;
        }
        ack.board.spans.passed = passed;
        if passed == front || !(news.ambiguous || out_of_order) {
            return;
        }
        // Without SACK, each segment held beyond a hole was announced by one duplicate ACK.
        let announced = if self.uses_sack(ack.handshake) { 0 } else { self.unexplained_acks };
        let held = announced.min(passed - front - 1);
        self.unexplained_acks -= held;
        let spans = &mut ack.board.spans.list;
        if !spans[front].resends().is_empty() {
            spans[front].retransmission().echoed_tsval = ack.tcp.timestamps.map(|(_, tsecr)| tsecr);
            let beyond = spans.range_mut(passed - held..passed);
            beyond.for_each(|span| span.retransmission().held_already = true);
            self.paws.on_hole_filled(ack.packet.time_ns, ack.tcp, ack.board);
        } else if out_of_order && held > 0 {
            spans[front].overtaken = true;
        }
    }

    #[inline]
    fn acknowledge(&mut self, index: usize, ack: &mut Ack, news: &mut News) {
        let (now_ns, rows) = (ack.packet.time_ns, &ack.board.rows);
        let span = &mut ack.board.spans.list[index];
        if span.acked_ns.is_some() {
            return;
        }
        span.acked_ns = Some(now_ns);
        if span.end < self.highest_original {
            span.overtaken = true;
            let age_ns = |id: &RowId| Some(now_ns - rows.get(*id)?.segment.time_ns);
            let resend_age_ns = span.resends().last().and_then(age_ns);
            if resend_age_ns.is_none_or(|age_ns| ack.delay.is_too_soon(age_ns, ack.handshake)) {
                self.paws.note_late_arrival(span.first.as_ref().and_then(age_ns));
            }
        }
        news.spans += 1;
        news.trigger = news.trigger.max(span.first);
        let is_original = span.retransmission.is_none()
            || (span.resends().is_empty() && rows.presence(span.first) == Some(Presence::Seen));
        if is_original {
            news.highest_original = news.highest_original.max(span.end);
        } else {
            news.ambiguous = true;
        }
        if is_original || !span.resends().is_empty() {
            self.largest_acked_bytes = self.largest_acked_bytes.max((span.end - span.start) as u16);
        }
    }

    /// Returns whether the first block is a DSACK.
    fn on_sacks(&mut self, ack: &mut Ack, news: &mut News) -> bool {
        self.feedback.hole_reported_ns = Some(ack.packet.time_ns);
        let offset = |seq: u32| ack.offset + i64::from(seq.wrapping_sub(ack.tcp.ack) as i32);
        let blocks = ack.tcp.sack_blocks.map(|(left, right)| offset(left)..offset(right));
        let blocks = &blocks[..ack.tcp.sacks().len()];
        // A SYN that came twice is reported too, and lies just before the data.
        let lowest = (ack.offset - MAX_DSACK_LAG_BYTES).max(ack.board.first_ack - 1);
        if !(lowest..ack.board.snd_max).contains(&blocks[0].start) {
            self.impossible_sacks = self.impossible_sacks.saturating_add(1);
        } else {
            self.possible_sacks = self.possible_sacks.saturating_add(1);
        }
        if self.is_sack_broken() {
            return false;
        }
        let within =
            |outer: &Range<i64>| outer.start <= blocks[0].start && blocks[0].end <= outer.end;
        let is_dsack = blocks[0].end <= ack.offset || blocks.get(1).is_some_and(within);
        if is_dsack {
            let first = ack.board.spans.find(blocks[0].start);
            let spans = ack.board.spans.list.range_mut(first..).take(MAX_DSACK_SPANS);
            for span in spans.take_while(|span| span.start < blocks[0].end) {
                span.retransmission().dsacks += 1;
            }
        }
        let mut fresh = std::mem::take(&mut self.fresh);
        for block in blocks {
            let block = block.start.max(ack.board.snd_una)..block.end.min(ack.board.snd_max);
            if block.is_empty() {
                continue;
            }
            let held = self.sacked.insert(block, &mut fresh);
            for bytes in fresh.drain(..) {
                for index in ack.board.spans.overlapping(&bytes) {
                    let span = &ack.board.spans.list[index];
                    if held.start <= span.start && span.end <= held.end {
                        self.acknowledge(index, ack, news);
                    }
                }
            }
        }
        self.fresh = fresh;
        is_dsack
    }

    #[inline]
    fn time_trigger(&self, ack: &mut Ack, news: &News, follows_duplicates: bool, full_bytes: u16) {
        let Some(trigger) = news.trigger else { return };
        ack.board.expect_acks(trigger);
        let (now_ns, rows) = (ack.packet.time_ns, &mut ack.board.rows);
        let next_sent_ns = rows.get(trigger + 1).map(|next| next.segment.time_ns);
        let Some(row) = rows.get_mut(trigger).filter(|row| row.segment.time_ns < now_ns) else {
            return;
        };
        let sent_ns = row.segment.time_ns;
        let completes_pair = news.spans.is_multiple_of(2)
            && row.segment.length_bytes == full_bytes
            && !self.window.is_backlogged();
        let answered_at_once = ack.tcp.sack_count > 0
            || follows_duplicates
            || completes_pair
            || next_sent_ns.is_some_and(|next_ns| next_ns - sent_ns < DELAYED_ACK_NS);
        let prompt = match ack.packet.payload_bytes {
            _ if answered_at_once => Promptness::AtOnce,
            0 => Promptness::MayAwaitTimer,
            _ => Promptness::MayAwaitAnswer,
        };
        if ack.delay.is_receivers_delay(now_ns - sent_ns, prompt, ack.handshake) {
            return;
        }
        row.segment.rtt_ns = Some(now_ns - sent_ns);
        row.ack_tsval = ack.tcp.timestamps.map(|(tsval, _)| tsval);
        row.ack_may_be_delayed = !ack.delay.on_sample(now_ns - sent_ns, prompt, ack.handshake);
    }
}
