//! QUIC round trips, from the handshake and the spin bit (RFC 9312, 3.8). The rest is encrypted.

use std::num::NonZeroU64;

use pathlens_capture::Packet;

use super::headers::quic_spin;
use super::offload::DatagramSize;
use crate::shard::{Output, RUN_ROWS};
use crate::{DelaySource, Flow, MICROSECOND, Marks, Protocol, Segment, Sink};

/// A spinning bit flips in each direction by turns. Of a random one's flips, about half do.
const MIN_ORDERLY_SHARE: f64 = 0.8;
const MIN_FLIPS: u32 = 4;
/// With one direction only: a random bit flips on every second packet, a spinning one less often.
const MIN_PACKETS_PER_FLIP: u32 = 4;
/// A flip within this part of a round trip after the last is a packet that the last overtook.
const STRAGGLER_DIVISOR: i64 = 4;
/// A ServerHello with its packet's header and tag. Less only acknowledges part of the ClientHello.
const LEAST_HELLO_BYTES: u32 = 120;

#[derive(Debug)]
struct Direction {
    flow: Flow,
    rows: Vec<Segment>,
    datagrams: i64,
    size: DatagramSize,
    rtt_ns: Option<i64>,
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
    handshake: Handshake,
}

/// The client's first flight, the server's answer, and the client's answer to that.
#[derive(Debug, Default)]
enum Handshake {
    #[default]
    Unseen,
    Asked {
        client: usize,
        asked_ns: i64,
    },
    Answered {
        client: usize,
        asked_ns: i64,
    },
    Done {
        rtt_ns: i64,
    },
}

impl Handshake {
    /// A flight that is sent again starts the clock again.
    fn on_packet(&mut self, side: usize, packet: &Packet) -> Option<i64> {
        let (time_ns, is_bare_ack) = (packet.time_ns, packet.payload_bytes < LEAST_HELLO_BYTES);
        *self = match *self {
            Self::Done { .. } => return self.rtt_ns(),
            Self::Asked { client, .. } if side != client && is_bare_ack => return None,
            Self::Asked { client, asked_ns } if side != client => {
                Self::Answered { client, asked_ns }
            }
            Self::Unseen | Self::Asked { .. } => Self::Asked { client: side, asked_ns: time_ns },
            Self::Answered { client, .. } if side != client => return None,
            Self::Answered { asked_ns, .. } => Self::Done { rtt_ns: time_ns - asked_ns },
        };
        self.rtt_ns()
    }

    fn rtt_ns(&self) -> Option<i64> {
        if let Self::Done { rtt_ns } = *self { Some(rtt_ns).filter(|&ns| ns > 0) } else { None }
    }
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
        own.flow.handshake_rtt_ns = self.handshake.on_packet(side, packet);
        let mut rtt_ns =
            quic_spin(head).and_then(|spin| own.on_spin(spin, packet.time_ns, peer.as_mut()));
        own.size.learn_if_single(packet.payload_bytes);
        let lengths = own.size.split(packet.payload_bytes, false);
        out.counts.offloaded_frames += u64::from(lengths.len() > 1);
        for (index, length_bytes) in lengths.enumerate() {
            own.flow.mss_bytes = own.flow.mss_bytes.max(length_bytes);
            own.rows.push(Segment {
                time_ns: packet.time_ns,
                frame: NonZeroU64::new(packet.frame),
                offset: own.datagrams,
                length_bytes,
                ip_id: packet.ip_id,
                marks: if index > 0 { Marks::COALESCED } else { Marks::empty() },
                rtt_ns: rtt_ns.take(),
                ..Segment::default()
            });
            own.datagrams += 1;
        }
        if own.rows.len() >= RUN_ROWS {
            own.write(out);
        }
    }

    pub fn finish<S: Sink>(self, out: &mut Output<S>) {
        for mut direction in self.directions.into_iter().flatten() {
            direction.flow.handshake_rtt_ns = self.handshake.rtt_ns();
            direction.write(out);
            out.sink.finish(direction.flow);
        }
    }
}

impl Direction {
    fn new<S: Sink>(packet: &Packet, out: &mut Output<S>) -> Self {
        let flow = Flow { dscp: packet.dscp, ..out.open(Protocol::Quic, packet) };
        Self {
            flow,
            rows: Vec::new(),
            datagrams: 0,
            size: DatagramSize::default(),
            rtt_ns: None,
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
        if *self.spin.get_or_insert(spin) == spin {
            return None;
        }
        let known = self.flipped_ns.zip(self.rtt_ns.or(self.flow.handshake_rtt_ns));
        if known
            .is_some_and(|(flipped_ns, rtt_ns)| time_ns - flipped_ns < rtt_ns / STRAGGLER_DIVISOR)
        {
            // It still counts against the bit: a random one flips this soon all the time.
            self.flips = self.flips.saturating_add(1);
            return None;
        }
        self.spin = Some(spin);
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
        let sample_ns = (is_orderly && rtt_ns > 0).then_some(rtt_ns);
        self.rtt_ns = [self.rtt_ns, sample_ns].into_iter().flatten().min();
        sample_ns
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
