//! The receiving end: delayed ACKs (RFC 5681 section 4.2), SACK, DSACK and the ECN echo.
//!
//! Its application reads at once, so the window it offers never shrinks.

use std::collections::VecDeque;

use super::autotuning::Autotuning;
use crate::packet::{Block, HEADER_BYTES, Kind, MAX_SACK_BLOCKS, Packet, Seq};
use crate::time::{self, MILLISECOND, NEVER, Nanos};
use crate::wiring::{Flow, Stack};

/// Linux's `TCP_MAX_QUICKACKS`.
const QUICK_ACKS: u32 = 16;
/// Linux goes back to quick ACKs after a silence of its own RTO: one round trip and this.
const SILENCE_MARGIN: Nanos = 200 * MILLISECOND;
/// Linux lets a timestamp be one tick of a millisecond too old, so on average this much.
const PAWS_WINDOW: Nanos = 3 * MILLISECOND / 2;

pub struct Receiver {
    stack: Stack,
    /// Each ACK tells whether its own segment was marked, in place of echoing until CWR.
    echoes_each_mark: bool,
    /// The next ACK, apart from its blocks. Its `seq` is RCV.NXT and its `echo` TS.Recent.
    ack: Packet,
    /// Data held above a hole, in order.
    held: VecDeque<Block>,
    /// A segment of each block that changed lately, newest first.
    recent: [Seq; MAX_SACK_BLOCKS],
    unacknowledged: u32,
    quick_acks: u32,
    window: Autotuning,
    last_arrival: Nanos,
    handshake_rtt: Option<Nanos>,
    /// Linux's `ato`: how long a delayed ACK would wait for another segment.
    patience: Nanos,
    ack_due: Nanos,
}

impl Receiver {
    pub fn new(flow: &Flow, template: Packet, echoes_each_mark: bool) -> Self {
        let stack = flow.stack;
        Self {
            stack,
            echoes_each_mark,
            ack: Packet { kind: Kind::Ack, size_bytes: HEADER_BYTES, ..template },
            held: VecDeque::new(),
            recent: [0; MAX_SACK_BLOCKS],
            unacknowledged: 0,
            quick_acks: QUICK_ACKS,
            window: Autotuning::new(flow),
            last_arrival: 0,
            handshake_rtt: None,
            patience: time::from_ms(stack.delayed_ack_ms),
            ack_due: NEVER,
        }
    }

    pub fn holds(&self, seq: Seq) -> bool {
        seq < self.ack.seq || self.block_of(seq).is_some()
    }

    /// Whether it discards new data for its old timestamp.
    pub fn paws_discards(&self, packet: &Packet) -> bool {
        self.stack.paws && packet.sent_at + PAWS_WINDOW < self.ack.echo && !self.holds(packet.seq)
    }

    pub fn deadline(&self) -> Nanos {
        self.ack_due
    }

    pub fn on_timer(&mut self, now: Nanos) -> Option<Packet> {
        (self.ack_due <= now).then(|| {
            self.patience = (2 * self.patience).min(SILENCE_MARGIN);
            self.acknowledge(now, None)
        })
    }

    pub fn on_packet(&mut self, now: Nanos, packet: &Packet) -> Option<Packet> {
        let silence = now - std::mem::replace(&mut self.last_arrival, now);
        // RFC 7323 section 4.3: echo the first segment that the next ACK answers.
        if self.unacknowledged == 0 && packet.seq <= self.ack.seq {
            self.ack.echo = self.ack.echo.max(packet.sent_at);
        }
        if packet.kind == Kind::Syn {
            return Some(Packet { kind: Kind::SynAck, ..self.acknowledge(now, None) });
        }
        if silence > *self.handshake_rtt.get_or_insert(silence) + SILENCE_MARGIN {
            self.quick_acks = QUICK_ACKS;
        }
        let delay = self.ack_delay(silence);
        let keeps_echoing = self.ack.ecn_signal && !packet.ecn_signal && !self.echoes_each_mark;
        self.ack.ecn_signal = packet.ce_marked || keeps_echoing;
        if self.holds(packet.seq) {
            return Some(self.acknowledge(now, Some(packet.seq)));
        }
        let is_plain = packet.seq == self.ack.seq && self.held.is_empty() && !packet.ce_marked;
        self.store(packet.seq);
        self.unacknowledged += 1;
        let rtt = self.handshake_rtt.unwrap_or(0);
        let opens = is_plain && self.window.opens(now, self.ack.seq, rtt);
        let is_quick = self.stack.quick_acks && (self.quick_acks > 0 || packet.push || opens);
        if !is_plain || is_quick || self.unacknowledged >= self.stack.ack_every {
            return Some(self.acknowledge(now, None));
        }
        self.ack_due = self.ack_due.min(now + delay);
        None
    }

    /// Linux waits longer where segments are sparse, up to a round trip (`tcp_event_data_recv`).
    fn ack_delay(&mut self, silence: Nanos) -> Nanos {
        let least = time::from_ms(self.stack.delayed_ack_ms);
        if self.stack.quick_acks && silence < self.patience {
            self.patience = (self.patience / 2 + silence.max(least / 2)).min(SILENCE_MARGIN);
        }
        let most = self.handshake_rtt.filter(|_| self.stack.quick_acks);
        self.patience.min(most.unwrap_or(0)).max(least)
    }

    fn block_of(&self, seq: Seq) -> Option<Block> {
        let index = self.held.partition_point(|block| block.end <= seq);
        self.held.get(index).copied().filter(|block| block.start <= seq)
    }

    fn store(&mut self, seq: Seq) {
        if seq == self.ack.seq {
            let joined = self.held.pop_front_if(|block| block.start == seq + 1);
            self.ack.seq = joined.map_or(seq + 1, |block| block.end);
            return;
        }
        let index = self.held.partition_point(|block| block.end < seq);
        match self.held.get(index).copied() {
            Some(below) if below.end == seq => {
                let touches = self.held.get(index + 1).is_some_and(|above| above.start == seq + 1);
                let above = if touches { self.held.remove(index + 1) } else { None };
                self.held[index].end = above.map_or(seq + 1, |above| above.end);
            }
            Some(above) if above.start == seq + 1 => self.held[index].start = seq,
            _ => self.held.insert(index, Block { start: seq, end: seq + 1 }),
        }
        let block = self.held[index];
        if !(block.start..block.end).contains(&self.recent[0]) {
            self.recent.rotate_right(1);
        }
        self.recent[0] = seq;
    }

    fn acknowledge(&mut self, now: Nanos, duplicate: Option<Seq>) -> Packet {
        (self.unacknowledged, self.ack_due) = (0, NEVER);
        self.quick_acks = self.quick_acks.saturating_sub(1);
        self.ack.ip_id = self.ack.ip_id.wrapping_add(1);
        let mut ack = Packet { sent_at: now, ..self.ack };
        if !self.stack.recovery.has_sack() {
            return ack;
        }
        if let Some(seq) = duplicate {
            ack.add_block(Block { start: seq, end: seq + 1 });
            ack.dsack = true;
        }
        if !self.held.is_empty() {
            let recent = duplicate.iter().chain(&self.recent).filter_map(|&seq| self.block_of(seq));
            let highest = self.held.iter().rev().take(MAX_SACK_BLOCKS).copied();
            recent.chain(highest).for_each(|block| ack.add_block(block));
        }
        ack
    }
}
