//! A connection that is being followed: hands each packet to its streams and its timeline.

mod ending;

use pathlens_capture::{Endpoint, IcmpError, Packet, Tcp, TcpFlags, Transport};

use super::lifecycle::{Lifecycle, Step};
use super::stream::{EarlierAck, Stream};
use super::timeline::{
    Account, Closing, LISTENER, Moment, OPENER, Passing, PeerData, RoundTrips, Sent, StreamFacts,
    TOKEN_BYTES, Timeline,
};
use crate::clock::is_after;
use crate::duplicates::RecentPackets;
use crate::shard::{Association, Output, PAUSE_NS};
use crate::{
    Connection, ConnectionId, Event, EventKind, Flow, MICROSECOND, Outcome, Peer, Protocol, SECOND,
    Side, Sink, Trigger,
};
pub use ending::Reset;

/// Linux's longest retransmission timeout is 120 s. After that, silence settles everything.
pub const LONGEST_TIMEOUT_NS: i64 = 130 * SECOND;
/// Keep-alives begin after two hours (RFC 1122), so an open connection speaks sooner than this.
pub const LONGEST_SILENCE_NS: i64 = 7_500 * SECOND;
/// A SYN-ACK that follows its SYN within this came from a host beside the capture point.
const NEARBY_NS: i64 = 500 * MICROSECOND;
/// Events wait until it is known which end is the client, but no more of them than this.
const MOST_HELD_EVENTS: usize = 256;
/// IP and TCP headers without options, and the least MTU, for IPv4 and for IPv6.
const HEADERS_AND_LEAST_MTU_BYTES: [(u32, u32); 2] = [(40, 576), (60, 1280)];

/// The opener or the listener.
#[derive(Debug, Default)]
struct End {
    endpoint: Endpoint,
    latest_ack: Option<EarlierAck>,
    /// The IP id and the time of its latest bare ACK, while it has no stream.
    latest_ip_id: Option<(u16, i64)>,
    /// Of its latest packet other than a reset.
    ttl: Option<u8>,
    /// An earlier flow of its data ended in a long silence.
    had_flow: bool,
    /// Where the newest of its data that the capture holds ended.
    seen_seq: Option<u32>,
    /// Where its data ended, once the connection has closed and its flows are written out.
    settled_seq: Option<u32>,
    recent: Option<Box<RecentPackets>>,
    stream: Option<Box<Stream>>,
}

#[derive(Debug, Default)]
pub struct LiveConnection {
    id: ConnectionId,
    ends: [End; 2],
    lifecycle: Lifecycle,
    timeline: Timeline,
    account: Account,
    /// Their `from_client` says whether they came from the opener.
    held_events: Vec<Event>,
    rtts: RoundTrips,
    mptcp_token: Option<u32>,
    first: Option<Moment>,
    latest: Moment,
    is_stalled: bool,
    /// The listener had the opener's packets, and did not take up the connection.
    was_ignored: bool,
    /// How long it had been idle when it last rested.
    rested_ns: i64,
}

impl LiveConnection {
    #[cold]
    fn begin<S: Sink>(&mut self, packet: &Packet, tcp: &Tcp, out: &mut Output<S>) {
        let is_syn = tcp.flags.contains(TcpFlags::SYN);
        let from_opener = if is_syn {
            !tcp.flags.contains(TcpFlags::ACK)
        } else {
            packet.src.port >= packet.dst.port
        };
        [self.ends[OPENER].endpoint, self.ends[LISTENER].endpoint] =
            if from_opener { [packet.src, packet.dst] } else { [packet.dst, packet.src] };
        self.id = out.connect(Protocol::Tcp);
        self.first = Some((packet.frame, packet.time_ns));
        (self.timeline, self.account) = (Timeline::new(packet), Account::new(self.id, is_syn));
    }

    #[cold]
    fn start_over<S: Sink>(&mut self, out: &mut Output<S>) {
        std::mem::take(self).finish(out);
    }

    #[inline]
    fn sender_of(&self, packet: &Packet) -> usize {
        if packet.src == self.ends[OPENER].endpoint { OPENER } else { LISTENER }
    }

    #[cold]
    fn report(&mut self, kind: EventKind, mtu_bytes: Option<u32>, packet: &Packet) {
        let (Packet { time_ns, frame, .. }, connection) = (*packet, self.id);
        let from_client = self.sender_of(packet) == OPENER;
        self.held_events.push(Event { connection, time_ns, frame, kind, from_client, mtu_bytes });
    }

    #[inline(always)]
    fn follow<S: Sink>(&mut self, packet: &Packet, tcp: &Tcp, out: &mut Output<S>) {
        let end = self.sender_of(packet);
        let rtt_ns = || self.lifecycle.handshakes[end].rtt_ns();
        if self.ends[end].recent.get_or_insert_default().is_copy(packet, tcp, rtt_ns) {
            out.counts.duplicate_packets += 1;
            return;
        }
        if let Some(option) = tcp.mptcp {
            self.mptcp_token = Some(out.mptcp.connection(option, self.mptcp_token));
        }
        match self.lifecycle.on_packet(end, packet, tcp) {
            Step::Stray => return,
            Step::Later => {}
            step => self.on_handshake(step, end, packet, tcp),
        }
        if tcp.flags.contains(TcpFlags::RST) {
            return self.on_reset(end, packet, tcp);
        }
        if self.lifecycle.reset.take_if(|reset| reset.is_disproved_by(end, packet)).is_some() {
            self.timeline.set_cut(false);
        }
        self.ends[end].ttl = Some(packet.ttl);
        let acks_anew = tcp.flags.contains(TcpFlags::ACK) && self.on_ack(end, packet, tcp);
        self.on_send(end, (packet, tcp), acks_anew, out);
        if self.account.is_due(&self.timeline) || self.held_events.len() >= MOST_HELD_EVENTS {
            self.write_waits(None, out);
        }
    }

    #[cold]
    fn on_handshake(&mut self, step: Step, end: usize, packet: &Packet, tcp: &Tcp) {
        if step == Step::Retry {
            self.report(EventKind::SynRetry, None, packet);
        }
        if end == LISTENER && tcp.flags.contains(TcpFlags::SYN) {
            self.on_syn_ack(step, packet, tcp);
        }
        if self.lifecycle.handshakes[end].seen
            && (step == Step::Done || !self.lifecycle.is_established)
        {
            self.timeline.on_handshake(end, packet);
        }
        self.measure_round_trips();
    }

    fn on_syn_ack(&mut self, step: Step, packet: &Packet, tcp: &Tcp) {
        let Some(syn) = self.lifecycle.ends[OPENER].syn else { return };
        let (first_answer, stream) = (step == Step::First, &mut self.ends[OPENER].stream);
        if let Some(stream) = stream.as_mut().filter(|stream| stream.flow.first_seq == tcp.ack) {
            if first_answer {
                stream.start_over();
                self.timeline.on_declined_data();
            } else if self.lifecycle.is_unaccepted() {
                self.note_ignored(packet);
                self.timeline.on_unaccepted();
            }
        } else if first_answer && syn.repeated && packet.time_ns - syn.latest_ns < NEARBY_NS {
            self.note_ignored(packet);
        }
    }

    /// A full accept queue makes a listener ignore SYNs, or the ACK and the data that follow them.
    fn note_ignored(&mut self, packet: &Packet) {
        if !std::mem::replace(&mut self.was_ignored, true) {
            self.report(EventKind::HandshakeIgnored, None, packet);
        }
    }

    #[inline(always)]
    fn measure_round_trips(&mut self) {
        let handshakes = &self.lifecycle.handshakes;
        for end in [OPENER, LISTENER] {
            let own = self.ends[end].stream.as_ref();
            let peer = self.ends[1 - end].stream.as_ref();
            let by_own = own.and_then(|it| it.delay.upstream_rtt_ns(&handshakes[end]));
            let by_peer = peer.and_then(|it| it.delay.downstream_rtt_ns(&handshakes[1 - end]));
            let known = self.rtts.0[end].min(handshakes[end].upstream_rtt);
            self.rtts.0[end] = known.min(by_own.into()).min(by_peer.into());
        }
    }

    /// Returns whether it acknowledges new data.
    #[inline]
    fn on_ack(&mut self, end: usize, packet: &Packet, tcp: &Tcp) -> bool {
        let ack = EarlierAck {
            ack: tcp.ack,
            window: tcp.window,
            on_syn: tcp.flags.contains(TcpFlags::SYN),
        };
        let earlier = self.ends[end].latest_ack.replace(ack);
        if tcp.window == 0
            && earlier.is_none_or(|it| it.window > 0)
            && !self.lifecycle.has_closed(end)
        {
            self.report(EventKind::ZeroWindow, None, packet);
        }
        let handshake = &self.lifecycle.handshakes[1 - end];
        let stream = self.ends[1 - end].stream.as_mut();
        let acked = stream.and_then(|stream| stream.on_ack(packet, tcp, handshake));
        self.timeline.on_ack(1 - end, packet, acked, &self.rtts);
        acked.is_some_and(|acked| acked.new_bytes > 0)
    }

    #[inline]
    fn on_send<S: Sink>(
        &mut self,
        end: usize,
        (packet, tcp): (&Packet, &Tcp),
        acks_anew: bool,
        out: &mut Output<S>,
    ) {
        let seq = tcp.seq.wrapping_add(u32::from(tcp.flags.contains(TcpFlags::SYN)));
        if self.probes_window(end, packet, tcp) {
            self.report(EventKind::WindowProbe, None, packet);
            self.timeline.on_probe(end, packet);
        }
        if self.ends[end].stream.is_none() {
            if packet.payload_bytes > 0 {
                self.open_stream(end, seq, packet, out);
            } else if !tcp.flags.contains(TcpFlags::SYN) {
                self.ends[end].latest_ip_id = packet.ip_id.zip(Some(packet.time_ns));
            }
        }
        let handshake = &self.lifecycle.handshakes[end];
        let stream = self.ends[end].stream.as_mut();
        let Some(sent) = stream.and_then(|stream| {
            stream.on_send(seq, (packet, tcp), acks_anew, handshake, &mut out.counts)
        }) else {
            return;
        };
        self.measure_round_trips();
        if !sent.is_resend {
            self.ends[end].seen_seq = Some(seq.wrapping_add(packet.payload_bytes));
        }
        let peer_data = self.ends[1 - end].stream.as_ref().map(|peer| PeerData {
            acked_bytes: peer.acked_bytes(),
            outstanding_bytes: peer.outstanding_bytes(),
        });
        if sent.is_resend
            && end == OPENER
            && self.lifecycle.is_unaccepted()
            && self.is_at_listener()
        {
            self.note_ignored(packet);
            self.timeline.on_unaccepted();
        }
        let heard_bytes = peer_data.map_or(0, |it| it.acked_bytes.max(0).unsigned_abs());
        self.timeline.tls.on_data(Passing {
            end,
            bytes: sent.new_bytes,
            record: tcp.record,
            heard_bytes,
        });
        let trigger = if self.is_farewell(end, packet, &sent) {
            self.timeline.on_farewell(end, packet, sent.new_bytes);
            Trigger::Unknown
        } else {
            self.timeline.on_data(end, packet, (&sent, peer_data.unwrap_or_default()), &self.rtts)
        };
        if let Some(stream) = &mut self.ends[end].stream {
            stream.label(trigger);
            stream.flush_if_due(packet.time_ns, &self.lifecycle.handshakes[end], out);
        }
    }

    fn is_at_listener(&self) -> bool {
        self.rtts.0[LISTENER]
            .ns()
            .is_some_and(|rtt_ns| rtt_ns < NEARBY_NS && rtt_ns <= self.rtts.to(OPENER))
    }

    /// Nobody waits for a last token, or for its resends, once the closing has begun. But a small
    /// request may cross the listener's FIN.
    #[inline]
    fn is_farewell(&self, end: usize, packet: &Packet, sent: &Sent) -> bool {
        let has_closed = |end: usize| {
            self.lifecycle.ends[end].fin.is_some_and(|(_, fin_ns)| fin_ns < packet.time_ns)
        };
        packet.payload_bytes <= TOKEN_BYTES
            && (has_closed(OPENER) || (has_closed(LISTENER) && (end == LISTENER || sent.is_resend)))
    }

    /// Stacks probe with the next byte, or with an empty segment just before it.
    #[inline]
    fn probes_window(&self, end: usize, packet: &Packet, tcp: &Tcp) -> bool {
        self.ends[1 - end].latest_ack.is_some_and(|peer| {
            peer.window == 0
                && matches!(
                    (packet.payload_bytes, peer.ack.wrapping_sub(tcp.seq)),
                    (0 | 1, 1) | (1, 0)
                )
                && !tcp.flags.intersects(TcpFlags::SYN | TcpFlags::FIN)
        })
    }

    #[cold]
    fn open_stream<S: Sink>(&mut self, end: usize, seq: u32, packet: &Packet, out: &mut Output<S>) {
        let own = &self.ends[end];
        if own.settled_seq.is_some_and(|settled| is_after(settled, seq)) {
            out.counts.stray_packets += 1;
            return;
        }
        let flow = Flow {
            connection: Some((self.id, end == OPENER)),
            first_seq: self.lifecycle.ends[end]
                .first_seq(seq)
                .filter(|_| !own.had_flow)
                .unwrap_or(seq),
            dscp: packet.dscp,
            mptcp_token: self.mptcp_token,
            ..out.open(Protocol::Tcp, packet)
        };
        let (ack, handshake) = (self.ends[1 - end].latest_ack, &self.lifecycle.handshakes[end]);
        let mut stream = Stream::new(flow, packet, ack, handshake);
        // A first answer that was lost whole shows only in the ids since the request's ACK.
        if let Some((id, time_ns)) = own.latest_ip_id.filter(|_| handshake.has_own_ip_ids) {
            stream.follow_ip_id(id, time_ns);
        }
        self.ends[end].stream = Some(Box::new(stream));
    }

    #[cold]
    fn on_icmp(&mut self, packet: &Packet, error: IcmpError) {
        match error {
            IcmpError::TooBig { mtu_bytes } => {
                let (headers, least) =
                    HEADERS_AND_LEAST_MTU_BYTES[usize::from(!packet.src.address.is_v4())];
                let mtu_bytes =
                    Some(mtu_bytes).filter(|mtu| (least..=u16::MAX.into()).contains(mtu));
                self.report(EventKind::IcmpTooBig, mtu_bytes, packet);
                let end = self.sender_of(packet);
                if let Some((stream, mtu_bytes)) = self.ends[end].stream.as_mut().zip(mtu_bytes) {
                    stream.on_too_big((mtu_bytes - headers) as u16);
                }
            }
            IcmpError::Unreachable => {
                self.report(EventKind::IcmpUnreachable, None, packet);
                if !self.lifecycle.is_established {
                    self.lifecycle.refused_by = Some(Side::Network);
                    self.timeline.on_handshake(LISTENER, packet);
                }
            }
            IcmpError::TimeExceeded => self.report(EventKind::IcmpTimeExceeded, None, packet),
        }
    }

    /// Writes out the older waits, or with `closing` all of them, and the events so far.
    #[cold]
    fn write_waits<S: Sink>(&mut self, closing: Option<Closing>, out: &mut Output<S>) {
        let streams = [OPENER, LISTENER].map(|end| {
            let (stream, handshake) =
                (self.ends[end].stream.as_ref(), &self.lifecycle.handshakes[end]);
            let silent =
                StreamFacts { is_from_linux: handshake.has_own_ip_ids, ..StreamFacts::default() };
            StreamFacts {
                ends_unseen: self.ends_unseen(end),
                ..stream.map_or(silent, |stream| stream.facts(handshake))
            }
        });
        let ports = self.ends.each_ref().map(|end| end.endpoint.port);
        self.account.settle(
            &mut self.timeline,
            (streams, ports),
            closing,
            &self.rtts,
            &mut out.sink,
        );
        let is_opened_by_client = self.client() == OPENER;
        for event in std::mem::take(&mut self.held_events) {
            out.sink
                .event(Event { from_client: event.from_client == is_opened_by_client, ..event });
        }
    }

    /// Whether the peer has acknowledged more than `end` was seen to send, and than its FIN.
    fn ends_unseen(&self, end: usize) -> bool {
        let syn = self.lifecycle.ends[end].syn;
        let seen_seq = self.ends[end].seen_seq.or(syn.map(|syn| syn.seq.wrapping_add(1)));
        let acked = self.ends[1 - end].latest_ack.zip(seen_seq);
        acked.is_some_and(|(peer, seq)| is_after(peer.ack, seq.wrapping_add(1)))
    }

    fn client(&self) -> usize {
        self.account.roles.map_or(OPENER, |(client, _)| client)
    }

    fn end_flows<S: Sink>(&mut self, out: &mut Output<S>) {
        self.measure_round_trips();
        self.write_waits(Some(self.closing(out.now_ns)), out);
        let (client, sending_ns) = (self.client(), std::mem::take(&mut self.account.sending_ns));
        let met_black_hole = std::mem::take(&mut self.account.met_black_hole);
        for (index, end) in self.ends.iter_mut().enumerate() {
            let Some(stream) = end.stream.take() else { continue };
            let handshake = &self.lifecycle.handshakes[index];
            let passes_bytes = stream.passage().safe_bytes(handshake.mss);
            end.had_flow = true;
            self.is_stalled |= self.timeline.is_stalled(index) && stream.outstanding_bytes() > 0;
            let flow = stream.finish(self.lifecycle.has_closed(index), handshake, out);
            out.sink.finish(Flow {
                connection: Some((self.id, index == client)),
                mptcp_token: self.mptcp_token,
                black_hole_passes_bytes: met_black_hole[index].then_some(passes_bytes),
                yielded_ns: sending_ns[1 - index],
                ..flow
            });
        }
    }

    /// After a pause, ends the flows of a connection that has closed with nothing outstanding.
    #[cold]
    fn settle<S: Sink>(&mut self, out: &mut Output<S>) {
        let is_done = |end: &End| end.stream.as_ref().is_none_or(|it| it.outstanding_bytes() == 0);
        if self.lifecycle.is_closed() && self.ends.iter().all(is_done) {
            for end in &mut self.ends {
                end.settled_seq = end.stream.as_deref().map(Stream::end_seq).or(end.settled_seq);
            }
            self.end_flows(out);
        }
    }

    fn peer(&self, end: usize) -> Peer {
        let state = &self.lifecycle.ends[end];
        Peer {
            endpoint: self.ends[end].endpoint,
            rtt_ns: self.rtts.0[end].ns(),
            is_rtt_a_bound: !self.lifecycle.handshakes[end].seen
                && !self.timeline.sends_bare_acks(end),
            offers_scaling: state.syn.and_then(|syn| Some(syn.window_scale?.is_some())),
            fin_ns: state.fin.map(|(_, fin_ns)| fin_ns),
        }
    }
}

impl Association for LiveConnection {
    #[inline]
    fn packet<S: Sink>(&mut self, packet: &Packet, out: &mut Output<S>) {
        let tcp = match &packet.transport {
            Transport::Tcp(tcp) => tcp,
            &Transport::Icmp(error) if self.first.is_some() => {
                return self.on_icmp(packet, error);
            }
            _ => return,
        };
        if self.first.is_some() && self.lifecycle.is_reopened_by(self.sender_of(packet), tcp) {
            self.start_over(out);
        }
        if self.first.is_none() {
            self.begin(packet, tcp, out);
        } else if packet.time_ns - self.latest.1 >= PAUSE_NS {
            // Whether or not a sweep came by during the pause.
            self.settle(out);
        }
        out.counts.tcp_packets += 1;
        out.counts.tcp_payload_bytes += u64::from(packet.payload_bytes);
        out.counts.cut_option_packets += u64::from(tcp.options_cut);
        (self.latest, self.rested_ns) = ((packet.frame, packet.time_ns), 0);
        self.follow(packet, tcp, out);
    }

    fn latest(&self) -> (u64, i64) {
        self.latest
    }

    fn patience_ns(&self) -> i64 {
        next_rest_ns(self.rested_ns)
    }

    fn rest<S: Sink>(&mut self, idle_ns: i64, crowded: bool, out: &mut Output<S>) -> bool {
        self.rested_ns = idle_ns;
        let timed_out = idle_ns >= LONGEST_TIMEOUT_NS;
        self.settle(out);
        if timed_out && crowded {
            self.end_flows(out);
        }
        for (end, handshake) in self.ends.iter_mut().zip(&self.lifecycle.handshakes) {
            end.recent = None;
            if let Some(stream) = &mut end.stream {
                stream.rest(timed_out, handshake, out);
            }
        }
        idle_ns >= LONGEST_SILENCE_NS || (timed_out && !self.lifecycle.is_open())
    }

    fn finish<S: Sink>(&mut self, out: &mut Output<S>) -> bool {
        let Some(first) = self.first else { return false };
        if let Some((end, (frame, time_ns))) = self.closing(out.now_ns).first()
            && self.timeline.tls.is_unused(end)
        {
            let (connection, kind, from_client) = (self.id, EventKind::TlsUnused, end == OPENER);
            let event = Event { connection, time_ns, frame, kind, from_client, mtu_bytes: None };
            self.held_events.push(event);
        }
        self.end_flows(out);
        let (handshake, client) = (&self.lifecycle.handshakes[OPENER], self.client());
        let (outcome, failed_by) = self.failure(out.now_ns).unzip();
        out.sink.close(Connection {
            id: self.id,
            protocol: Protocol::Tcp,
            client: self.peer(client),
            server: self.peer(1 - client),
            role_probability: self.account.roles.map_or(1.0, |(_, probability)| probability),
            handshake_seen: handshake.seen,
            handshake_rtt_ns: handshake.rtt_ns(),
            first,
            last: self.latest,
            turns: self.account.turns,
            is_multiplexed: self.timeline.tls.is_multiplexed,
            outcome: outcome.unwrap_or(Outcome::Completed),
            failed_by,
        });
        self.lifecycle.is_closed()
    }
}

/// The silence at which a connection rests again, if it last did after `rested_ns`.
pub fn next_rest_ns(rested_ns: i64) -> i64 {
    let stages = [PAUSE_NS, LONGEST_TIMEOUT_NS, LONGEST_SILENCE_NS];
    stages.into_iter().find(|&stage_ns| rested_ns < stage_ns).unwrap_or(i64::MAX)
}
