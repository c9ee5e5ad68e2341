//! QUIC. A connection has two ends, and each end that sends has a flow.
//!
//! Where an end's packets could be opened, its `sender` enters them on a `board` with what the ACKs
//! said, and TCP's timeline follows what each had waited for. Where they could not, they are an
//! opaque stream, whose round trips come from the `handshake` and the `spin` bit.

mod board;
mod contents;
mod handshake;
mod sender;
mod spin;
mod streams;

use pathlens_capture::{Endpoint, Level, Packet, Quic, QuicEnd, QuicFrame, Seal, Udp};

use super::headers::{digest, is_short_quic};
use super::opaque::OpaqueStream;
use crate::shard::Output;
use crate::tcp::timeline::{
    Account, Closing, LISTENER as SERVER, Moment, OPENER as CLIENT, RoundTrips, StreamFacts,
    Timeline,
};
use crate::{
    Connection, ConnectionId, DelaySource, Event, EventKind, Flow, Keys, MICROSECOND, MILLISECOND,
    Outcome, Peer, Protocol, SECOND, Side, Sink, Vantage,
};
use board::Arrival;
use contents::{Contents, application_packets};
use handshake::Handshake;
use sender::{Leg, Path, Sender};
use spin::Spin;

/// A sealed datagram no larger than this may hold only an ACK.
const ACK_BYTES: u32 = 128;
/// With more than one packet in this many sealed, a flow's counts cannot be trusted.
const TOLERATED_ONE_IN: u64 = 100;
/// The usual idle timeout. After it, nobody waits for an answer.
const IDLE_TIMEOUT_NS: i64 = 30 * SECOND;

#[derive(Debug, Default)]
struct End {
    endpoint: Endpoint,
    ttl: Option<u8>,
    leg: Leg,
    closed: Option<Moment>,
    sender: Box<Sender>,
    /// Its first 1-RTT packet decides whether it is followed as an opaque stream.
    opaque: Option<Box<OpaqueStream>>,
    spin: Spin,
    seal: Option<Seal>,
    opened_packets: u64,
    sealed_packets: u64,
}

impl End {
    fn is_sealed(&self) -> bool {
        self.seal.is_some() && self.opened_packets == 0
    }

    fn keys(&self) -> Keys {
        let is_read = !self.is_sealed()
            && self.opened_packets >= TOLERATED_ONE_IN * self.sealed_packets.saturating_sub(1);
        match self.seal {
            _ if is_read => Keys::Read,
            Some(Seal::WrongKey) => Keys::Wrong,
            Some(Seal::Cut) => Keys::Cut,
            _ => Keys::Missing,
        }
    }

    fn flow(&mut self) -> Option<&mut Flow> {
        self.opaque.as_mut().map(|opaque| &mut opaque.flow).or(self.sender.flow.as_mut())
    }
}

#[derive(Debug)]
pub struct LiveQuic {
    id: ConnectionId,
    /// What its datagrams were labelled with. `None` if it was known by its short headers alone.
    label: Option<u32>,
    ends: [End; 2],
    handshake: Handshake,
    timeline: Timeline,
    account: Account,
    has_messages: bool,
    /// The client has asked again before it had an answer.
    is_multiplexed: bool,
    /// The end that closed it with a transport error.
    broken_by: Option<usize>,
    first: Moment,
    latest: Moment,
}

impl LiveQuic {
    pub fn new<S: Sink>(first: &Packet, sender: Option<QuicEnd>, out: &mut Output<S>) -> Self {
        let from_client =
            sender.map_or(first.src.port >= first.dst.port, |sender| sender.is_client);
        let endpoints = if from_client { [first.src, first.dst] } else { [first.dst, first.src] };
        let id = out.connect(Protocol::Quic);
        Self {
            id,
            label: sender.map(|sender| sender.connection),
            ends: endpoints.map(|endpoint| End { endpoint, ..End::default() }),
            handshake: Handshake::default(),
            timeline: Timeline::new(first),
            account: Account::new(id, sender.is_some()),
            has_messages: false,
            is_multiplexed: false,
            broken_by: None,
            first: (first.frame, first.time_ns),
            latest: (first.frame, first.time_ns),
        }
    }

    pub fn carries(&self, udp: &Udp) -> bool {
        match udp.quic {
            Some(sender) => self.label == Some(sender.connection),
            None => self.label.is_none() && is_short_quic(udp.head()),
        }
    }

    pub fn datagram<S: Sink>(
        &mut self,
        packet: &Packet,
        udp: &Udp,
        said: &[Quic],
        out: &mut Output<S>,
    ) {
        const UNLABELLED: [Quic; 1] = [Quic::Sealed { level: Level::OneRtt, seal: Seal::NoKey }];
        let end = if packet.src == self.ends[CLIENT].endpoint { CLIENT } else { SERVER };
        let contents = Contents::of(if self.label.is_some() { said } else { &UNLABELLED });
        self.latest = (packet.frame, packet.time_ns);
        self.ends[end].ttl = Some(packet.ttl);
        if !self.handshake.is_done || self.handshake.rtt_ns().is_none() {
            self.shake_hands(end, packet, udp, &contents, out);
        }
        if contents.closes {
            self.ends[end].closed.get_or_insert(self.latest);
            self.broken_by = self.broken_by.or(contents.transport_error.and(Some(end)));
        }
        for said in said {
            match *said {
                Quic::Limits(limits) => {
                    self.ends[1 - end].sender.streams.limit(limits, end == CLIENT)
                }
                Quic::Frame { level: Level::Initial | Level::Handshake, number, .. } => {
                    self.ends[end].sender.on_handshake_packet(number)
                }
                _ => {}
            }
        }
        let own = &mut self.ends[end];
        own.seal = contents.seal.or(own.seal);
        own.sealed_packets += u64::from(contents.seal.is_some());
        if own.opaque.is_some() || (own.is_sealed() && contents.seal.is_some()) {
            self.on_sealed(end, packet, udp, out);
        } else {
            for frames in application_packets(said) {
                self.on_packet(end, (packet, udp), frames, out);
            }
        }
        if self.account.is_due(&self.timeline) {
            self.write_waits(None, out);
        }
    }

    fn shake_hands<S: Sink>(
        &mut self,
        end: usize,
        packet: &Packet,
        udp: &Udp,
        contents: &Contents,
        out: &mut Output<S>,
    ) {
        let was_done = self.handshake.is_done;
        if self.handshake.on_datagram(end, packet, udp, contents) && !was_done {
            let (frame, time_ns) = self.latest;
            let (connection, kind, from_client) = (self.id, EventKind::SynRetry, end == CLIENT);
            out.sink.event(Event {
                connection,
                time_ns,
                frame,
                kind,
                from_client,
                mtu_bytes: None,
            });
        }
        for (own, leg_ns) in self.ends.iter_mut().zip(self.handshake.legs_ns) {
            if let (None, Some(leg_ns)) = (own.leg.least_ns, leg_ns) {
                own.leg.add(leg_ns);
            }
        }
        if !was_done && !self.has_messages && self.handshake.is_seen() {
            self.timeline.on_handshake(end, packet);
        }
    }

    /// A datagram that begins with a long header belongs to the handshake, and to no flow.
    fn on_sealed<S: Sink>(&mut self, end: usize, packet: &Packet, udp: &Udp, out: &mut Output<S>) {
        if !is_short_quic(udp.head()) {
            return;
        }
        if self.ends[end].opaque.is_none() {
            self.ends[end].opaque =
                Some(Box::new(OpaqueStream::new(self.open_flow(end, packet, out), packet)));
        }
        let [client, server] = &mut self.ends;
        let (own, peer) = if end == CLIENT { (client, server) } else { (server, client) };
        let Some(opaque) = own.opaque.as_mut().filter(|opaque| !opaque.is_copy(packet, udp)) else {
            out.counts.duplicate_packets += 1;
            return;
        };
        let rtt_ns = own.spin.on_header(
            udp.head[0],
            packet.time_ns,
            self.handshake.rtt_ns(),
            &mut peer.spin,
        );
        opaque.keeps_round_trips = own.spin.is_spinning();
        if opaque.keeps_round_trips {
            (opaque.flow.delay_source, opaque.flow.delay_resolution_ns) =
                (Some(DelaySource::Rtt), Some(MICROSECOND));
        }
        opaque.frame(packet, udp, rtt_ns, out);
        if packet.payload_bytes > ACK_BYTES {
            self.timeline.on_sealed(end, self.latest, packet.payload_bytes);
        }
    }

    fn open_flow<S: Sink>(&self, end: usize, packet: &Packet, out: &mut Output<S>) -> Flow {
        Flow {
            connection: Some((self.id, end == CLIENT)),
            dscp: packet.dscp,
            keys: Some(self.ends[end].keys()),
            handshake_rtt_ns: self.handshake.rtt_ns(),
            ..out.open(Protocol::Quic, packet)
        }
    }

    fn on_packet<S: Sink>(
        &mut self,
        end: usize,
        (packet, udp): (&Packet, &Udp),
        (number, frames): (i64, impl Iterator<Item = QuicFrame> + Clone),
        out: &mut Output<S>,
    ) {
        if self.ends[end].sender.arrival(number) == Arrival::Again {
            out.counts.duplicate_packets += 1;
            return;
        }
        self.ends[end].opened_packets += 1;
        let has_data = frames.clone().any(|frame| {
            matches!(
                frame,
                QuicFrame::Stream { bytes: 1.., .. } | QuicFrame::Datagram { bytes: 1.. }
            )
        });
        if has_data && self.ends[end].sender.flow.is_none() {
            self.ends[end].sender.flow = Some(self.open_flow(end, packet, out));
        }
        let (acked, leg_ns) = self.ends[1 - end].sender.on_feedback(frames.clone(), packet.time_ns);
        leg_ns.into_iter().for_each(|leg_ns| self.ends[end].leg.add(leg_ns));
        let (rtts, path) = (self.round_trips(), self.path(end));
        self.timeline.on_ack(
            1 - end,
            &Packet { payload_bytes: has_data.into(), ..*packet },
            acked,
            &rtts,
        );

        let peer_data =
            self.ends[1 - end].sender.heard_by(packet.time_ns - rtts.to(end) + MILLISECOND);
        let is_peer_sealed = self.ends[1 - end].is_sealed();
        let sender = &mut self.ends[end].sender;
        let sent =
            sender.on_packet((packet, digest(packet, udp)), (number, frames), leg_ns, &path, out);
        match sent {
            Some(sent) if is_peer_sealed => {
                self.timeline.on_sealed(end, self.latest, sent.new_bytes)
            }
            Some(sent) => {
                sender.label(number, self.timeline.on_data(end, packet, (&sent, peer_data), &rtts))
            }
            None => {}
        }
        self.has_messages |= sent.is_some();
        sender.flush_if_due(packet.time_ns, &path, out);
        let [requests, answers] = self.ends.each_ref().map(|end| end.sender.streams.messages);
        self.is_multiplexed |= requests > answers + 1;
    }

    fn round_trips(&self) -> RoundTrips {
        RoundTrips(self.ends.each_ref().map(|end| end.leg.least_ns.into()))
    }

    /// A handshake's legs hold the time that its cryptography took, so TTLs are asked first.
    fn path(&self, end: usize) -> Path {
        let (own, peer) = (&self.ends[end], &self.ends[1 - end]);
        let by_ttl = own.ttl.and_then(|ttl| Vantage::by_ttl(ttl, peer.ttl));
        let by_legs = Vantage::by_legs(peer.leg.least_ns, own.leg.least_ns, || by_ttl);
        let is_rough = by_legs == Some(Vantage::Middle) && peer.ttl.is_some();
        Path {
            upstream: own.leg,
            downstream: peer.leg,
            vantage: by_ttl.filter(|_| is_rough).or(by_legs),
        }
    }

    fn write_waits<S: Sink>(&mut self, closing: Option<Closing>, out: &mut Output<S>) {
        let streams = self.ends.each_mut().map(|end| StreamFacts {
            flow: end.flow().map(|flow| flow.id),
            unacked_bytes: end.sender.unacked_bytes(),
            is_from_linux: true,
            ..StreamFacts::default()
        });
        let (ports, rtts) = (self.ends.each_ref().map(|end| end.endpoint.port), self.round_trips());
        self.account.settle(&mut self.timeline, (streams, ports), closing, &rtts, &mut out.sink);
    }

    /// How it failed, if it did, and who made it.
    fn failure(&self, now_ns: i64) -> Option<(Outcome, Side)> {
        let is_stalled =
            |end: usize| self.timeline.is_stalled(end) && self.ends[end].sender.unacked_bytes() > 0;
        let side = |end: usize| if end == CLIENT { Side::Client } else { Side::Server };
        self.handshake
            .failure(now_ns - self.latest.1)
            .or([CLIENT, SERVER]
                .into_iter()
                .any(is_stalled)
                .then_some((Outcome::Stalled, Side::Network)))
            .or(self
                .broken_by
                .filter(|_| self.handshake.is_done)
                .map(|end| (Outcome::Reset, side(end))))
            .or(self.account.failure.map(|failure| (failure, Side::Server)))
    }

    pub fn finish<S: Sink>(mut self, out: &mut Output<S>) {
        if let Some(end) = [SERVER, CLIENT].into_iter().find(|&end| self.ends[end].opaque.is_some())
        {
            self.timeline.on_sealed(end, self.latest, 0);
        }
        let now_ns = out.now_ns.clamp(self.latest.1, self.latest.1.saturating_add(IDLE_TIMEOUT_NS));
        let closed = self.ends.each_ref().map(|end| end.closed);
        self.write_waits(Some(Closing { closed, reset: None, now: (self.latest.0, now_ns) }), out);
        let (outcome, failed_by) = self.failure(now_ns).unzip();
        let (client, role_probability) = self.account.roles.unwrap_or((CLIENT, 1.0));
        for index in [CLIENT, SERVER] {
            let (path, end) = (self.path(index), &mut self.ends[index]);
            let flow = match end.opaque.take() {
                Some(opaque) => Some(opaque.finish(out)),
                None => end.sender.finish(closed[1 - index].is_some(), &path, out),
            };
            if let Some(flow) = flow {
                out.sink.finish(Flow {
                    connection: Some((self.id, index == client)),
                    vantage: path.vantage,
                    keys: Some(end.keys()),
                    handshake_seen: self.handshake.is_seen(),
                    handshake_rtt_ns: self.handshake.rtt_ns(),
                    yielded_ns: self.account.sending_ns[1 - index],
                    ..flow
                });
            }
        }
        out.counts.sealed_connections +=
            u64::from(self.ends.iter().any(|end| end.keys() != Keys::Read));
        let peer = |end: &End| Peer {
            endpoint: end.endpoint,
            rtt_ns: end.leg.least_ns,
            fin_ns: end.closed.map(|(_, closed_ns)| closed_ns),
            ..Peer::default()
        };
        out.sink.close(Connection {
            id: self.id,
            protocol: Protocol::Quic,
            client: peer(&self.ends[client]),
            server: peer(&self.ends[1 - client]),
            role_probability,
            handshake_seen: self.handshake.is_seen(),
            handshake_rtt_ns: self.handshake.rtt_ns(),
            first: self.first,
            last: self.latest,
            turns: self.account.turns,
            is_multiplexed: self.is_multiplexed,
            outcome: outcome.unwrap_or(Outcome::Completed),
            failed_by,
        });
    }
}
