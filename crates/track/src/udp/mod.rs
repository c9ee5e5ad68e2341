//! UDP flows that can be followed without signalling: RTP, iperf3 and QUIC.

mod counted;
mod headers;
mod quic;

use pathlens_capture::{Packet, Transport, Udp};

use crate::grouping::side;
use crate::tracker::{Conversation, Output, PAUSE_NS};
use crate::{SECOND, Sink};
use counted::CountedStream;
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
    latest: (u64, i64),
}

impl Exchange {
    fn follow<S: Sink>(&mut self, packet: &Packet, udp: &Udp, out: &mut Output<S>) {
        self.latest = (packet.frame, packet.time_ns);
        out.counts.udp_packets += 1;
        if self.quic.is_none() && headers::opens_quic(udp.head()) {
            self.quic = Some(Box::default());
        }
        if let Some(quic) = &mut self.quic {
            return quic.packet(side(packet), packet, udp.head(), out);
        }
        // Each stream takes its packets back off this count once it has proved itself.
        out.counts.unrecognised_udp_packets += 1;
        for header in headers::counted(udp.head()) {
            match self.streams.iter_mut().find(|stream| stream.carries(packet, &header)) {
                Some(stream) => {
                    stream.packet(packet, &header, out);
                    if stream.is_confirmed() {
                        return;
                    }
                }
                None => self.admit(CountedStream::new(packet, &header)),
            }
        }
    }

    fn admit(&mut self, candidate: CountedStream) {
        let mut candidates =
            (0..self.streams.len()).filter(|&index| !self.streams[index].is_confirmed());
        if let Some(oldest) = candidates.next().filter(|_| 1 + candidates.count() >= MAX_CANDIDATES)
        {
            self.streams.remove(oldest);
        }
        if self.streams.len() < MAX_STREAMS {
            self.streams.reserve_exact(1);
            self.streams.push(candidate);
        }
    }
}

impl Conversation for Exchange {
    fn packet<S: Sink>(&mut self, packet: &Packet, out: &mut Output<S>) {
        if let Transport::Udp(udp) = &packet.transport {
            self.follow(packet, udp, out);
        }
    }

    fn latest(&self) -> (u64, i64) {
        self.latest
    }

    fn needs_rest(&self, idle_ns: i64) -> bool {
        let has_flows = self.quic.is_some() || self.streams.iter().any(CountedStream::is_confirmed);
        idle_ns >= if has_flows { LONGEST_SILENCE_NS } else { PAUSE_NS }
    }

    fn rest<S: Sink>(&mut self, _: i64, _: bool, _: &mut Output<S>) -> bool {
        true
    }

    fn finish<S: Sink>(self, out: &mut Output<S>) {
        if let Some(quic) = self.quic {
            quic.finish(out);
        }
        self.streams.into_iter().for_each(|stream| stream.finish(out));
    }
}
