//! UDP flows that can be followed without signalling: RTP, iperf3 and QUIC.

mod counted;
mod headers;
mod media_clock;
mod offload;
mod probation;
mod quic;

use pathlens_capture::{Packet, Transport, Udp};

use crate::grouping::side;
use crate::shard::{Association, Output, PAUSE_NS};
use crate::{SECOND, Sink};
use counted::CountedStream;
use headers::Counted;
use probation::Candidate;
use quic::Quic;

/// NATs forget a UDP flow after two minutes (RFC 4787), so applications speak sooner.
const LONGEST_SILENCE_NS: i64 = 120 * SECOND;
/// The most RTP sources followed in one exchange. Conferences bundle a few dozen.
const MAX_STREAMS: usize = 128;
/// The most sources on probation at once. Random payloads would otherwise keep adding them.
const MAX_CANDIDATES: usize = 8;

/// The datagrams between two endpoints.
#[derive(Debug, Default)]
pub(crate) struct Exchange {
    quic: Option<Box<Quic>>,
    streams: Vec<CountedStream>,
    candidates: Vec<Candidate>,
    latest: (u64, i64),
}

impl Exchange {
    fn follow<S: Sink>(&mut self, packet: &Packet, udp: &Udp, out: &mut Output<S>) {
        self.latest = (packet.frame, packet.time_ns);
        out.counts.udp_packets += u64::from((packet.src.port, packet.dst.port) != (0, 0));
        if self.quic.is_none() && headers::opens_quic(udp.head()) {
            self.quic = Some(Box::default());
        }
        if let Some(quic) = &mut self.quic {
            return quic.packet(side(packet), packet, udp.head(), out);
        }
        for header in headers::counted(udp.head()) {
            if let Some(stream) = self.streams.iter_mut().find(|it| it.carries(packet, &header)) {
                return stream.frame(packet, &header, out);
            }
        }
        out.counts.unrecognised_udp_packets += 1;
        let confirmed =
            headers::counted(udp.head()).find_map(|header| self.try_out(packet, header));
        if let Some(candidate) = confirmed.filter(|_| self.streams.len() < MAX_STREAMS) {
            let unrecognised = &mut out.counts.unrecognised_udp_packets;
            *unrecognised = unrecognised.saturating_sub(candidate.frames.len() as u64);
            self.streams.reserve_exact(1);
            self.streams.push(CountedStream::confirmed(candidate, out));
        }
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
}

impl Association for Exchange {
    fn packet<S: Sink>(&mut self, packet: &Packet, out: &mut Output<S>) {
        if let Transport::Udp(udp) = &packet.transport {
            self.follow(packet, udp, out);
        }
    }

    fn latest(&self) -> (u64, i64) {
        self.latest
    }

    fn needs_rest(&self, idle_ns: i64) -> bool {
        let has_flows = self.quic.is_some() || !self.streams.is_empty();
        idle_ns >= if has_flows { LONGEST_SILENCE_NS } else { PAUSE_NS }
    }

    fn rest<S: Sink>(&mut self, _: i64, _: bool, _: &mut Output<S>) -> bool {
        true
    }

    fn finish<S: Sink>(&mut self, out: &mut Output<S>) -> bool {
        if let Some(quic) = self.quic.take() {
            quic.finish(out);
        }
        self.streams.drain(..).for_each(|stream| stream.finish(out));
        false
    }
}
