//! What travels through the network. Sequence numbers count segments, not bytes.

use crate::time::Nanos;

pub type Seq = u32;

/// IPv4 and TCP headers with timestamps.
pub const HEADER_BYTES: u32 = 52;
/// As many SACK blocks as fit beside the timestamp option (RFC 2018 section 3).
pub const MAX_SACK_BLOCKS: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Syn,
    SynAck,
    #[default]
    Data,
    Ack,
    /// Cross traffic that nobody acknowledges; its `flow` numbers a source.
    Datagram,
}

/// The segments from `start` up to but excluding `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Block {
    pub start: Seq,
    pub end: Seq,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Packet {
    pub kind: Kind,
    pub flow: u32,
    /// How many hops of its route it has entered.
    pub hop: u8,
    /// Its queue at links that have several.
    pub class: u8,
    pub size_bytes: u32,
    /// The segment it carries, or in an ACK the next one expected.
    pub seq: Seq,
    pub ip_id: u16,
    pub resent: bool,
    pub push: bool,
    pub ecn_capable: bool,
    pub ce_marked: bool,
    /// ECE in an ACK, CWR in data (RFC 3168).
    pub ecn_signal: bool,
    /// The first block reports a duplicate (RFC 2883).
    pub dsack: bool,
    pub block_count: u8,
    pub blocks: [Block; MAX_SACK_BLOCKS],
    /// When it was sent, which serves as its TSval.
    pub sent_at: Nanos,
    /// The `sent_at` that it echoes (RFC 7323).
    pub echo: Nanos,
    /// Its total wait in queues so far.
    pub queued: Nanos,
}

impl Packet {
    pub fn blocks(&self) -> &[Block] {
        &self.blocks[..usize::from(self.block_count)]
    }

    /// Adds a SACK block, if there is room and it is not there yet.
    pub fn add_block(&mut self, block: Block) {
        let count = usize::from(self.block_count);
        if count < MAX_SACK_BLOCKS && !self.blocks()[usize::from(self.dsack)..].contains(&block) {
            self.blocks[count] = block;
            self.block_count += 1;
        }
    }

    pub fn is_handshake(&self) -> bool {
        matches!(self.kind, Kind::Syn | Kind::SynAck)
    }

    pub fn is_reply(&self) -> bool {
        matches!(self.kind, Kind::SynAck | Kind::Ack)
    }
}

/// Why a packet was dropped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    Congestion,
    Systemic,
    Policer,
}
