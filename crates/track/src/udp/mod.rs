//! UDP flows, which are followed without signalling.
//!
//! `counted` follows datagrams that number themselves in the clear: RTP, iperf3, WireGuard and ESP.
//! `quic` follows connections. Any other sustained exchange is `opaque`: it has rates and pauses,
//! and fates only once its two ends' captures are joined.

mod counted;
mod headers;
mod media_clock;
mod offload;
mod opaque;
mod probation;
mod quic;

use pathlens_capture::{Packet, Quic, Transport, Udp};

use crate::grouping::side;
use crate::shard::{Association, Output, PAUSE_NS};
use crate::{Protocol, SECOND, Sink};
use counted::CountedStream;
use headers::Counted;
use opaque::OpaqueStream;
use probation::Candidate;
use quic::LiveQuic;

/// NATs forget a UDP flow after two minutes (RFC 4787), so applications speak sooner.
const LONGEST_SILENCE_NS: i64 = 120 * SECOND;
/// The most RTP sources or QUIC connections followed in one exchange. Conferences bundle a few dozen.
const MAX_STREAMS: usize = 128;
/// The most sources on probation at once. Random payloads would otherwise keep adding them.
const MAX_CANDIDATES: usize = 8;
/// So many datagrams show whether they are QUIC's, where the handshake was missed.
const TELLING_DATAGRAMS: usize = 16;
/// Fewer datagrams of an unknown protocol are a lookup or a greeting, and make no flow.
const SUSTAINED_DATAGRAMS: usize = 64;

/// The datagrams between two endpoints.
#[derive(Debug, Default)]
pub(crate) struct Exchange {
    connections: Vec<LiveQuic>,
    /// By side: what the next datagram has said.
    said: [Vec<Quic>; 2],
    streams: Vec<CountedStream>,
    candidates: Vec<Candidate>,
    /// Held until they are many enough to make flows. Those are by side.
    unknown: Vec<Packet>,
    opaque: Option<Box<[Option<OpaqueStream>; 2]>>,
    /// The datagrams of its latest frame so far.
    frame_datagrams: u32,
    latest: (u64, i64),
}

impl Exchange {
    fn follow<S: Sink>(&mut self, packet: &Packet, udp: &Udp, out: &mut Output<S>) {
        let is_coalesced = packet.frame == self.latest.0;
        self.frame_datagrams = if is_coalesced { self.frame_datagrams + 1 } else { 1 };
        self.latest = (packet.frame, packet.time_ns);
        out.counts.udp_packets += u64::from(!is_coalesced && !headers::is_bare_esp(packet));
        out.counts.offloaded_frames += u64::from(self.frame_datagrams == 2);
        if let Some(connection) = self.connection(packet, udp, out) {
            let said = &mut self.said[side(packet)];
            self.connections[connection].datagram(packet, udp, said, out);
            return said.clear();
        }
        for header in headers::counted(packet, udp) {
            if let Some(stream) = self.streams.iter_mut().find(|it| it.carries(packet, &header)) {
                return stream.frame(packet, &header, out);
            }
        }
        if headers::is_rtcp(udp.head()) {
            out.counts.rtcp_packets += 1;
            return;
        }
        let confirmed =
            headers::counted(packet, udp).find_map(|header| self.try_out(packet, header));
        match confirmed.filter(|_| self.streams.len() < MAX_STREAMS) {
            Some(candidate) => {
                let unrecognised = &mut out.counts.unrecognised_udp_packets;
                *unrecognised = unrecognised.saturating_sub(candidate.frames.len() as u64 - 1);
                self.unknown = Vec::new();
                self.streams.reserve_exact(1);
                self.streams.push(CountedStream::confirmed(candidate, out));
            }
            None => self.follow_unknown(packet, udp, out),
        }
    }

    /// The place of a datagram's QUIC connection. Its first datagram begins it.
    fn connection<S: Sink>(
        &mut self,
        packet: &Packet,
        udp: &Udp,
        out: &mut Output<S>,
    ) -> Option<usize> {
        let known = self.connections.iter().rposition(|connection| connection.carries(udp));
        if known.is_some() {
            return known;
        }
        let sender = udp.quic?;
        if self.connections.len() == MAX_STREAMS {
            self.connections.remove(0).finish(out);
        }
        self.connections.reserve_exact(1);
        self.connections.push(LiveQuic::new(packet, Some(sender), out));
        Some(self.connections.len() - 1)
    }

    /// Returns the candidate that this packet confirms.
    fn try_out(&mut self, packet: &Packet, header: Counted) -> Option<Candidate> {
        if let Some(index) = self.candidates.iter().position(|it| it.carries(packet, &header)) {
            return self.candidates[index]
                .add(packet, header)
                .then(|| self.candidates.remove(index));
        }
        if self.candidates.len() == MAX_CANDIDATES {
            self.candidates.remove(0);
        }
        self.candidates.reserve_exact(1);
        self.candidates.push(Candidate::new(packet, header));
        None
    }

    /// Beside a stream that is understood, it is that stream's signalling, and stays unrecognised.
    fn follow_unknown<S: Sink>(&mut self, packet: &Packet, udp: &Udp, out: &mut Output<S>) {
        if let Some(streams) = &mut self.opaque {
            let open = || OpaqueStream::new(out.open(Protocol::Udp, packet), packet);
            return streams[side(packet)].get_or_insert_with(open).frame(packet, udp, None, out);
        }
        out.counts.unrecognised_udp_packets += 1;
        if !self.streams.is_empty() || !self.connections.is_empty() {
            return;
        }
        self.unknown.reserve_exact(usize::from(self.unknown.len() < 2));
        self.unknown.push(*packet);
        let is_quic = self.unknown.len() == TELLING_DATAGRAMS
            && headers::are_quic(
                datagrams(&self.unknown).map(|(packet, udp)| (side(packet), udp.head())),
            );
        if is_quic {
            self.connections.push(LiveQuic::new(&self.unknown[0], None, out));
        } else if self.unknown.len() == SUSTAINED_DATAGRAMS {
            self.opaque = Some(Box::default());
        } else {
            return;
        }
        let held = std::mem::take(&mut self.unknown);
        out.counts.unrecognised_udp_packets -= held.len() as u64;
        for (packet, udp) in datagrams(&held) {
            match self.connections.first_mut() {
                Some(connection) => connection.datagram(packet, udp, &[], out),
                None => self.follow_unknown(packet, udp, out),
            }
        }
    }
}

fn datagrams(packets: &[Packet]) -> impl Iterator<Item = (&Packet, &Udp)> + Clone {
    packets.iter().filter_map(|packet| match &packet.transport {
        Transport::Udp(udp) => Some((packet, udp)),
        _ => None,
    })
}

impl Association for Exchange {
    fn packet<S: Sink>(&mut self, packet: &Packet, out: &mut Output<S>) {
        match &packet.transport {
            Transport::Udp(udp) => self.follow(packet, udp, out),
            Transport::Quic(said) => {
                // Its datagram may come with the next batch, and must not find it gone for idle.
                self.latest.1 = packet.time_ns;
                self.said[side(packet)].push(*said);
            }
            _ => {}
        }
    }

    fn latest(&self) -> (u64, i64) {
        self.latest
    }

    fn patience_ns(&self) -> i64 {
        let has_flows =
            !self.connections.is_empty() || !self.streams.is_empty() || self.opaque.is_some();
        if has_flows { LONGEST_SILENCE_NS } else { PAUSE_NS }
    }

    fn rest<S: Sink>(&mut self, _: i64, _: bool, _: &mut Output<S>) -> bool {
        true
    }

    fn finish<S: Sink>(&mut self, out: &mut Output<S>) -> bool {
        self.connections.drain(..).for_each(|connection| connection.finish(out));
        self.streams.drain(..).for_each(|stream| stream.finish(out));
        for stream in self.opaque.take().into_iter().flat_map(|streams| *streams).flatten() {
            let flow = stream.finish(out);
            out.sink.finish(flow);
        }
        false
    }
}
