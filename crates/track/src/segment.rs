//! The tracker's output: one row for each transmission of a wire segment.

use std::num::NonZeroU64;

use crate::{Rule, Trigger};

bitflags::bitflags! {
    /// A segment with neither `LOST` nor `DELIVERED` has an unknown fate. The bits are stored.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Marks: u8 {
        const DELIVERED = 0x01;
        const LOST = 0x02;
        /// Its data had been sent before.
        const RESENT = 0x04;
        /// It arrived, and so did an earlier transmission of its data.
        const SPURIOUS = 0x08;
        /// A first transmission that arrived after a later one (RFC 4737).
        const REORDERED = 0x10;
        /// It carried an ECN congestion mark, or its ACK began to echo one.
        const CE_MARKED = 0x20;
        /// It carried PSH: the sender had reached the end of a write.
        const PUSHED = 0x40;
        /// It was captured in one offloaded frame with the segment before it.
        const COALESCED = 0x80;
    }
}

/// A flow's segments are emitted in the order in which they passed the capture point.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Segment {
    /// When it passed the capture point, or would have, had it not been lost before it.
    pub time_ns: i64,
    /// `None` for a segment that was inferred and never seen.
    pub frame: Option<NonZeroU64>,
    /// Its place in the stream: bytes for TCP, packet numbers or datagrams otherwise.
    pub offset: i64,
    pub length_bytes: u16,
    pub ip_id: Option<u16>,
    /// Its sender's clock, or for a datagram that shows none a digest of its first bytes.
    pub tsval: Option<u32>,
    pub marks: Marks,
    pub rule: Rule,
    pub trigger: Trigger,
    /// The whole round trip. Only on a segment that triggered an ACK (or, at the receiver, first
    /// echoed one), and only where that is unambiguous.
    pub rtt_ns: Option<i64>,
    /// Forward delay, free of clock drift, plus a constant: where there are ACKs, the ACK
    /// path's lowest delay early in the flow. Its excess over the flow's minimum is queueing delay.
    pub forward_delay_ns: Option<i64>,
    /// When the first ACK or SACK of its data passed the capture point, counted from its own time.
    pub acked_after_us: Option<i32>,
    /// Sent and neither acknowledged nor SACKed, this segment included.
    pub in_flight_bytes: Option<u32>,
    /// Room left in the receiver's window after this segment.
    pub window_free_bytes: Option<u32>,
}

impl Segment {
    /// The stream offset just past a TCP segment.
    #[inline]
    pub fn end(&self) -> i64 {
        self.offset + i64::from(self.length_bytes)
    }

    #[inline]
    pub fn is(&self, marks: Marks) -> bool {
        self.marks.contains(marks)
    }
}
