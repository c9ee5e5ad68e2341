//! A stream of datagrams that show no numbers. Each gets a digest, by which another capture's copy
//! of it is found.

use std::num::NonZeroU64;

use pathlens_capture::{Ecn, Packet, Udp};

use super::headers::digest;
use super::offload::{DatagramSize, SeenSizes};
use crate::shard::{Output, RUN_ROWS};
use crate::{Flow, Marks, Protocol, Segment, Sink, Vantage};

/// Copies trail each other by a switch's queue, which holds few packets of one flow.
const REMEMBERED: usize = 8;

#[derive(Debug)]
pub struct OpaqueStream {
    pub flow: Flow,
    /// Whether the round trips that it was given can be trusted so far.
    pub keeps_round_trips: bool,
    rows: Vec<Segment>,
    datagrams: i64,
    latest_frame: u64,
    sizes: SeenSizes,
    recent_digests: [Option<u32>; REMEMBERED],
}

impl OpaqueStream {
    pub fn new(flow: Flow, first: &Packet) -> Self {
        Self {
            flow: Flow { dscp: first.dscp, vantage: Vantage::by_ttl(first.ttl, None), ..flow },
            keeps_round_trips: false,
            rows: Vec::new(),
            datagrams: 0,
            latest_frame: 0,
            sizes: SeenSizes::default(),
            recent_digests: [None; REMEMBERED],
        }
    }

    /// Whether a datagram was captured twice, as ciphertext never repeats. Payload that was
    /// overwritten with zeros for privacy does.
    pub fn is_copy(&self, packet: &Packet, udp: &Udp) -> bool {
        !udp.head().ends_with(&[0; 4])
            && digest(packet, udp).is_some_and(|digest| self.recent_digests.contains(&Some(digest)))
    }

    pub fn frame<S: Sink>(
        &mut self,
        packet: &Packet,
        udp: &Udp,
        mut rtt_ns: Option<i64>,
        out: &mut Output<S>,
    ) {
        let mut tsval = digest(packet, udp);
        self.recent_digests[self.datagrams as usize % REMEMBERED] = tsval;
        let is_quic = self.flow.protocol == Protocol::Quic;
        let size =
            if is_quic { self.sizes.of(packet.payload_bytes) } else { DatagramSize::default() };
        let lengths = size.split(packet.payload_bytes, false);
        out.counts.offloaded_frames += u64::from(lengths.len() > 1);
        for length_bytes in lengths {
            let mut marks = Marks::empty();
            marks.set(Marks::COALESCED, packet.frame == self.latest_frame);
            marks.set(Marks::CE_MARKED, packet.ecn == Ecn::CongestionExperienced);
            self.flow.mss_bytes = self.flow.mss_bytes.max(length_bytes);
            self.rows.push(Segment {
                time_ns: packet.time_ns,
                frame: NonZeroU64::new(packet.frame),
                offset: self.datagrams,
                length_bytes,
                tsval: tsval.take(),
                marks,
                rtt_ns: rtt_ns.take(),
                ..Segment::default()
            });
            (self.datagrams, self.latest_frame) = (self.datagrams + 1, packet.frame);
        }
        if self.rows.len() >= RUN_ROWS {
            self.write(out);
        }
    }

    fn write<S: Sink>(&mut self, out: &mut Output<S>) {
        for row in &mut self.rows {
            row.rtt_ns = row.rtt_ns.filter(|_| self.keeps_round_trips);
            row.forward_delay_ns = row.rtt_ns;
        }
        if !self.rows.is_empty() {
            out.sink.segments(&self.flow, &self.rows);
        }
        self.rows.clear();
    }

    pub fn finish<S: Sink>(mut self, out: &mut Output<S>) -> Flow {
        self.write(out);
        self.flow
    }
}
