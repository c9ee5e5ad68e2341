//! QUIC round trips from the spin bit (RFC 9312, section 3.8.2). Everything else is encrypted.

use std::num::NonZeroU64;

use pathlens_capture::Packet;

use super::headers::quic_spin;
use crate::tracker::{Output, RUN_ROWS};
use crate::{DelaySource, Flow, MICROSECOND, Protocol, Segment, Sink};

/// A spinning bit flips in each direction by turns. Of a random one's flips, about half do.
const MIN_ORDERLY_SHARE: f64 = 0.8;
const MIN_FLIPS: u32 = 4;
/// With one direction only: a random bit flips on every second packet, a spinning one less often.
const MIN_PACKETS_PER_FLIP: u32 = 4;

#[derive(Debug)]
struct Direction {
    flow: Flow,
    rows: Vec<Segment>,
    datagrams: i64,
    spin: Option<bool>,
    flipped_ns: Option<i64>,
    packets_since_flip: u32,
    peer_flips_since: u32,
    flips: u32,
    orderly_flips: u32,
}

#[derive(Debug, Default)]
pub struct Quic {
    directions: [Option<Direction>; 2],
}

impl Quic {
    pub fn packet<S: Sink>(
        &mut self,
        side: usize,
        packet: &Packet,
        head: &[u8],
        out: &mut Output<S>,
    ) {
        let [first, second] = &mut self.directions;
        let (own, peer) = if side == 0 { (first, second) } else { (second, first) };
        let own = own.get_or_insert_with(|| Direction::new(packet, out));
        let length_bytes = packet.payload_bytes.try_into().unwrap_or(u16::MAX);
        let rtt_ns =
            quic_spin(head).and_then(|spin| own.on_spin(spin, packet.time_ns, peer.as_mut()));
        own.flow.mss_bytes = own.flow.mss_bytes.max(length_bytes);
        own.rows.push(Segment {
            time_ns: packet.time_ns,
            frame: NonZeroU64::new(packet.frame),
            offset: own.datagrams,
            length_bytes,
            ip_id: packet.ip_id,
            rtt_ns,
            ..Segment::default()
        });
        own.datagrams += 1;
        if own.rows.len() == RUN_ROWS {
            own.write(out);
        }
    }

    pub fn finish<S: Sink>(self, out: &mut Output<S>) {
        for mut direction in self.directions.into_iter().flatten() {
            direction.write(out);
            out.sink.finish(direction.flow);
        }
    }
}

impl Direction {
    fn new<S: Sink>(packet: &Packet, out: &mut Output<S>) -> Self {
        let mut flow = Flow::new(out.new_flow_id(), Protocol::Quic, packet.src, packet.dst);
        flow.dscp = packet.dscp;
        out.sink.open(&flow);
        Self {
            flow,
            rows: Vec::new(),
            datagrams: 0,
            spin: None,
            flipped_ns: None,
            packets_since_flip: 0,
            peer_flips_since: 0,
            flips: 0,
            orderly_flips: 0,
        }
    }

    /// The round trip that ends with this packet, if it flips the bit in turn.
    fn on_spin(&mut self, spin: bool, time_ns: i64, peer: Option<&mut Direction>) -> Option<i64> {
        self.packets_since_flip = self.packets_since_flip.saturating_add(1);
        if self.spin.replace(spin).is_none_or(|last| last == spin) {
            return None;
        }
        let is_orderly = match peer {
            Some(peer) => {
                peer.peer_flips_since = peer.peer_flips_since.saturating_add(1);
                self.peer_flips_since == 1
            }
            None => self.packets_since_flip >= MIN_PACKETS_PER_FLIP,
        };
        (self.packets_since_flip, self.peer_flips_since) = (0, 0);
        let rtt_ns = time_ns - self.flipped_ns.replace(time_ns)?;
        self.flips = self.flips.saturating_add(1);
        self.orderly_flips = self.orderly_flips.saturating_add(is_orderly.into());
        (is_orderly && rtt_ns > 0).then_some(rtt_ns)
    }

    fn write<S: Sink>(&mut self, out: &mut Output<S>) {
        let spins = self.flips >= MIN_FLIPS
            && f64::from(self.orderly_flips) >= MIN_ORDERLY_SHARE * f64::from(self.flips);
        if spins {
            (self.flow.delay_source, self.flow.delay_resolution_ns) =
                (Some(DelaySource::Rtt), Some(MICROSECOND));
        }
        for row in &mut self.rows {
            row.rtt_ns = row.rtt_ns.filter(|_| spins);
            row.forward_delay_ns = row.rtt_ns;
        }
        if !self.rows.is_empty() {
            out.sink.segments(&self.flow, &self.rows);
        }
        self.rows.clear();
    }
}
