//! A connection that is being followed: hands each packet to its streams and its timeline.

use pathlens_capture::{Endpoint, IcmpError, Packet, Tcp, TcpFlags, Transport};

use super::delay::lowest;
use super::lifecycle::{Lifecycle, Step};
use super::stream::{EarlierAck, Stream};
use super::timeline::{CLIENT, PeerData, RoundTrips, SERVER, TOKEN_BYTES, Timeline};
use crate::clock::{is_after, unwrap32};
use crate::duplicates::RecentPackets;
use crate::shard::{Association, Output, PAUSE_NS};
use crate::{
    Connection, ConnectionId, Event, EventKind, Flow, Outcome, Peer, Protocol, SECOND, Sink,
};

/// Linux's longest retransmission timeout is 120 s. After that, silence settles everything.
const LONGEST_TIMEOUT_NS: i64 = 130 * SECOND;
/// Keep-alives begin after two hours (RFC 1122), so an open connection speaks sooner than this.
const LONGEST_SILENCE_NS: i64 = 7_500 * SECOND;
/// The timeouts in a row that show backoff.
const STALL_TIMEOUTS: u32 = 2;
/// IP and TCP headers without options, and the least MTU, for IPv4 and for IPv6.
const HEADERS_AND_LEAST_MTU_BYTES: [(u32, u32); 2] = [(40, 576), (60, 1280)];

/// The client or the server.
#[derive(Debug, Default)]
struct End {
    endpoint: Endpoint,
    latest_ack: Option<EarlierAck>,
    /// The IP id and the time of its latest bare ACK, while it has no stream.
    latest_ip_id: Option<(u16, i64)>,
    /// An earlier flow of its data ended in a long silence.
    had_flow: bool,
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
    rtts: RoundTrips,
    mptcp_token: Option<u32>,
    /// The frame and the time of its first packet, and of its latest.
    first: Option<(u64, i64)>,
    latest: (u64, i64),
    is_stalled: bool,
    /// How long it had been idle when it last rested.
    rested_ns: i64,
}

impl LiveConnection {
    fn begin<S: Sink>(&mut self, packet: &Packet, tcp: &Tcp, out: &mut Output<S>) {
        let from_client = if tcp.flags.contains(TcpFlags::SYN) {
            !tcp.flags.contains(TcpFlags::ACK)
        } else {
            packet.src.port >= packet.dst.port
        };
        [self.ends[CLIENT].endpoint, self.ends[SERVER].endpoint] =
            if from_client { [packet.src, packet.dst] } else { [packet.dst, packet.src] };
        self.id = out.counts.tcp_connections as ConnectionId;
        self.first = Some((packet.frame, packet.time_ns));
        self.timeline = Timeline::new(self.id, packet);
        out.counts.tcp_connections += 1;
        out.sink.connect(self.id);
    }

    #[inline]
    fn sender_of(&self, packet: &Packet) -> usize {
        if packet.src == self.ends[CLIENT].endpoint { CLIENT } else { SERVER }
    }

    fn report<S: Sink>(
        &self,
        kind: EventKind,
        mtu_bytes: Option<u32>,
        packet: &Packet,
        out: &mut Output<S>,
    ) {
        let (Packet { time_ns, frame, .. }, from_client) =
            (*packet, self.sender_of(packet) == CLIENT);
        out.sink.event(Event { connection: self.id, time_ns, frame, kind, from_client, mtu_bytes });
    }

    #[inline]
    fn follow<S: Sink>(&mut self, packet: &Packet, tcp: &Tcp, out: &mut Output<S>) {
        let end = self.sender_of(packet);
        let rtt_ns = self.lifecycle.handshakes[end].rtt_ns();
        if self.ends[end].recent.get_or_insert_default().is_copy(packet, tcp, rtt_ns) {
            out.counts.duplicate_packets += 1;
            return;
        }
        if let Some(option) = tcp.mptcp {
            self.mptcp_token = Some(out.mptcp.connection(option, self.mptcp_token));
        }
        match self.lifecycle.on_packet(end, packet, tcp) {
            Step::Rival => return,
            Step::Later => {}
            step => self.on_handshake(step, end, packet, out),
        }
        if tcp.flags.contains(TcpFlags::RST) {
            return self.on_reset(end, packet, tcp, out);
        }
        if tcp.flags.contains(TcpFlags::ACK) {
            self.on_ack(end, packet, tcp, out);
        }
        self.on_send(end, packet, tcp, out);
        if tcp.flags.contains(TcpFlags::FIN) {
            self.timeline.on_close(end, packet.time_ns);
        }
        if self.timeline.is_due() {
            self.flush_timeline(false, out);
        }
    }

    fn on_handshake<S: Sink>(
        &mut self,
        step: Step,
        end: usize,
        packet: &Packet,
        out: &mut Output<S>,
    ) {
        if step == Step::Retry {
            self.report(EventKind::SynRetry, None, packet, out);
        }
        if self.lifecycle.handshakes[end].seen
            && (step == Step::Done || !self.lifecycle.is_established)
        {
            self.timeline.on_handshake(end, packet);
        }
        self.measure_round_trips();
    }

    #[inline]
    fn measure_round_trips(&mut self) {
        let handshakes = &self.lifecycle.handshakes;
        for end in [CLIENT, SERVER] {
            let own = self.ends[end].stream.as_ref();
            let peer = self.ends[1 - end].stream.as_ref();
            let by_own = own.and_then(|it| it.delay.upstream_rtt_ns(&handshakes[end]));
            let by_peer = peer.and_then(|it| it.delay.downstream_rtt_ns(&handshakes[1 - end]));
            let known = lowest(self.rtts.0[end], handshakes[end].upstream_rtt_ns);
            self.rtts.0[end] = lowest(known, lowest(by_own, by_peer));
        }
    }

    #[inline]
    fn on_ack<S: Sink>(&mut self, end: usize, packet: &Packet, tcp: &Tcp, out: &mut Output<S>) {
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
            self.report(EventKind::ZeroWindow, None, packet, out);
        }
        let handshake = &self.lifecycle.handshakes[1 - end];
        let stream = self.ends[1 - end].stream.as_mut();
        let acked = stream.and_then(|stream| stream.on_ack(packet, tcp, handshake));
        self.timeline.on_ack(1 - end, packet, acked, &self.rtts);
    }

    #[inline]
    fn on_send<S: Sink>(&mut self, end: usize, packet: &Packet, tcp: &Tcp, out: &mut Output<S>) {
        let seq = tcp.seq.wrapping_add(u32::from(tcp.flags.contains(TcpFlags::SYN)));
        if self.probes_window(end, packet, tcp) {
            self.report(EventKind::WindowProbe, None, packet, out);
            self.timeline.on_probe(end, packet);
        }
        if self.ends[end].stream.is_none() {
            if packet.payload_bytes > 0 {
                self.open_stream(end, seq, packet, out);
            } else if !tcp.flags.contains(TcpFlags::SYN) {
                self.ends[end].latest_ip_id = packet.ip_id.zip(Some(packet.time_ns));
            }
        }
        let handshake = self.lifecycle.handshakes[end];
        let stream = self.ends[end].stream.as_mut();
        let Some(sent) =
            stream.and_then(|it| it.on_send(seq, (packet, tcp), &handshake, &mut out.counts))
        else {
            return;
        };
        self.measure_round_trips();
        let peer_data = self.ends[1 - end].stream.as_ref().map(|peer| PeerData {
            acked_bytes: peer.acked_bytes(),
            outstanding_bytes: peer.outstanding_bytes(),
        });
        // Nobody waits for a last token, or for its resends, once the closing has begun.
        let is_closing =
            self.lifecycle.ends.iter().any(|it| it.fin_ns.is_some_and(|ns| ns < packet.time_ns));
        let is_ignored = self.lifecycle.was_reset && sent.is_resend
            || (is_closing && packet.payload_bytes <= TOKEN_BYTES);
        let data = (&sent, peer_data.unwrap_or_default());
        let trigger = (!is_ignored).then(|| self.timeline.on_data(end, packet, data, &self.rtts));
        if let Some(stream) = &mut self.ends[end].stream {
            stream.label(trigger.unwrap_or_default());
            stream.flush_if_due(packet.time_ns, &handshake, out);
        }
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

    fn open_stream<S: Sink>(&mut self, end: usize, seq: u32, packet: &Packet, out: &mut Output<S>) {
        let own = &self.ends[end];
        if own.settled_seq.is_some_and(|settled| is_after(settled, seq)) {
            out.counts.stray_packets += 1;
            return;
        }
        let flow = Flow {
            connection: Some((self.id, end == CLIENT)),
            first_seq: self.lifecycle.ends[end]
                .first_seq(seq)
                .filter(|_| !own.had_flow)
                .unwrap_or(seq),
            dscp: packet.dscp,
            mptcp_token: self.mptcp_token,
            ..Flow::new(out.new_flow_id(), Protocol::Tcp, packet.src, packet.dst)
        };
        out.sink.open(&flow);
        let (ack, handshake) = (self.ends[1 - end].latest_ack, &self.lifecycle.handshakes[end]);
        let mut stream = Stream::new(flow, packet, ack, handshake);
        // A first answer that was lost whole shows only in the ids since the request's ACK.
        if let Some((id, time_ns)) = own.latest_ip_id.filter(|_| handshake.has_own_ip_ids) {
            stream.follow_ip_id(id, time_ns);
        }
        self.ends[end].stream = Some(Box::new(stream));
    }

    fn on_reset<S: Sink>(&mut self, end: usize, packet: &Packet, tcp: &Tcp, out: &mut Output<S>) {
        let was_closed = self.lifecycle.is_closed();
        if std::mem::replace(&mut self.lifecycle.was_reset, true) {
            return;
        }
        self.report(EventKind::Reset, None, packet, out);
        if !self.lifecycle.is_established {
            if end == SERVER && self.lifecycle.handshakes[end].seen {
                self.lifecycle.failure = Some(Outcome::Refused);
                self.timeline.on_handshake(end, packet);
            }
        } else if !was_closed && self.is_cut_off(end, tcp) {
            self.lifecycle.failure = Some(Outcome::Reset);
            self.timeline.on_abort(end, packet);
        }
    }

    /// Many programs close with a reset. It is a failure if it leaves data or a request behind.
    fn is_cut_off(&self, end: usize, reset: &Tcp) -> bool {
        let leaves_data = |owner: usize| {
            self.ends[owner].stream.as_ref().is_some_and(|stream| {
                let acks = owner != end && reset.flags.contains(TcpFlags::ACK);
                let unacked = unwrap32(stream.end_seq().wrapping_sub(reset.ack), 0);
                let left_bytes = if acks {
                    unacked.min(stream.outstanding_bytes())
                } else {
                    stream.outstanding_bytes()
                };
                (stream.flow.acks_seen && left_bytes > TOKEN_BYTES.into())
                    || self.timeline.is_amid_message(owner)
            })
        };
        leaves_data(CLIENT)
            || leaves_data(SERVER)
            || (end == SERVER && self.timeline.awaits_answer())
    }

    fn on_icmp<S: Sink>(&mut self, packet: &Packet, error: IcmpError, out: &mut Output<S>) {
        match error {
            IcmpError::TooBig { mtu_bytes } => {
                let (headers, least) =
                    HEADERS_AND_LEAST_MTU_BYTES[usize::from(!packet.src.address.is_v4())];
                let mtu_bytes =
                    Some(mtu_bytes).filter(|mtu| (least..=u16::MAX.into()).contains(mtu));
                self.report(EventKind::IcmpTooBig, mtu_bytes, packet, out);
                let end = self.sender_of(packet);
                if let Some((stream, mtu_bytes)) = self.ends[end].stream.as_mut().zip(mtu_bytes) {
                    stream.on_too_big((mtu_bytes - headers) as u16);
                }
            }
            IcmpError::Unreachable => {
                self.report(EventKind::IcmpUnreachable, None, packet, out);
                if !self.lifecycle.is_established {
                    self.lifecycle.failure = Some(Outcome::Refused);
                    self.timeline.on_handshake(SERVER, packet);
                }
            }
            IcmpError::TimeExceeded => self.report(EventKind::IcmpTimeExceeded, None, packet, out),
        }
    }

    fn flush_timeline<S: Sink>(&mut self, all: bool, out: &mut Output<S>) {
        let passages = self
            .ends
            .each_ref()
            .map(|end| end.stream.as_deref().map(Stream::passage).unwrap_or_default());
        let black_holes = self.timeline.flush(all, passages, &mut out.sink);
        for (index, end) in self.ends.iter_mut().enumerate() {
            if let Some(stream) = end.stream.as_mut().filter(|_| black_holes[index]) {
                let agreed_mss = self.lifecycle.handshakes[index].mss;
                stream.flow.black_hole_passes_bytes = Some(stream.passage().safe_bytes(agreed_mss));
            }
        }
    }

    fn end_flows<S: Sink>(&mut self, out: &mut Output<S>) {
        self.measure_round_trips();
        self.flush_timeline(true, out);
        for (index, end) in self.ends.iter_mut().enumerate() {
            if let Some(stream) = end.stream.take() {
                end.had_flow = true;
                self.is_stalled |= self.timeline.timeouts(index) >= STALL_TIMEOUTS
                    && stream.outstanding_bytes() > 0;
                let (closed, handshake) =
                    (self.lifecycle.has_closed(index), &self.lifecycle.handshakes[index]);
                let flow = stream.finish(closed, handshake, out);
                out.sink.finish(Flow { mptcp_token: self.mptcp_token, ..flow });
            }
        }
    }

    /// After a pause, ends the flows of a connection that has closed with nothing outstanding.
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
            rtt_ns: self.rtts.0[end],
            offers_scaling: state.syn.and_then(|syn| Some(syn.window_scale?.is_some())),
            fin_ns: state.fin_ns,
        }
    }
}

impl Association for LiveConnection {
    #[inline]
    fn packet<S: Sink>(&mut self, packet: &Packet, out: &mut Output<S>) {
        let tcp = match &packet.transport {
            Transport::Tcp(tcp) => tcp,
            &Transport::Icmp(error) if self.first.is_some() => {
                return self.on_icmp(packet, error, out);
            }
            _ => return,
        };
        if self.first.is_some() && self.lifecycle.is_reopened_by(self.sender_of(packet), tcp) {
            std::mem::take(self).finish(out);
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

    fn has_ended(&self) -> bool {
        self.lifecycle.is_closed()
    }

    fn needs_rest(&self, idle_ns: i64) -> bool {
        let stages = [PAUSE_NS, LONGEST_TIMEOUT_NS, LONGEST_SILENCE_NS];
        stages.iter().any(|&stage_ns| self.rested_ns < stage_ns && stage_ns <= idle_ns)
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

    fn finish<S: Sink>(mut self, out: &mut Output<S>) {
        let Some(first) = self.first else { return };
        self.end_flows(out);
        let handshake = &self.lifecycle.handshakes[CLIENT];
        out.sink.close(Connection {
            id: self.id,
            client: self.peer(CLIENT),
            server: self.peer(SERVER),
            handshake_seen: handshake.seen,
            handshake_rtt_ns: handshake.rtt_ns(),
            first,
            last: self.latest,
            outcome: self.lifecycle.outcome(self.is_stalled, out.now_ns),
        });
    }
}
