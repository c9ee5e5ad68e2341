//! A connection's life: handshake, port reuse and close.

use pathlens_capture::{Packet, Tcp, TcpFlags, Transport};

use super::acks::Receiver;
use super::stream::{Handshake, Stream};
use crate::clock::is_after;
use crate::duplicates::RecentPackets;
use crate::grouping::side;
use crate::tracker::{Conversation, Output, PAUSE_NS};
use crate::{Flow, Protocol, SECOND, Sink};

/// Linux's longest retransmission timeout is 120 s. After that, silence settles everything.
const LONGEST_TIMEOUT_NS: i64 = 130 * SECOND;
/// Keep-alives begin after two hours (RFC 1122), so an open connection speaks sooner than this.
const LONGEST_SILENCE_NS: i64 = 7_500 * SECOND;
/// First data further than this from a SYN's sequence number did not follow that SYN.
const MAX_FIRST_DATA_OFFSET: u32 = 1 << 28;
/// RFC 7323, section 2.3.
const MAX_WINDOW_SCALE: u8 = 14;

#[derive(Clone, Copy, Debug)]
struct Syn {
    seq: u32,
    /// The sequence number of the SYN that a SYN-ACK answers.
    answers: Option<u32>,
    latest_ns: i64,
    repeated: bool,
    mss: Option<u16>,
    /// Unknown if the options were cut before it; `Some(None)` if it was not offered.
    window_scale: Option<Option<u8>>,
    sack_permitted: Option<bool>,
    /// Accurate ECN, which gives ECE another meaning, answers a SYN with CWR (RFC 9768).
    accurate_ecn: bool,
    /// The time until the other side acknowledged it, unless it was sent twice.
    rtt_ns: Option<i64>,
}

impl Syn {
    fn new(time_ns: i64, tcp: &Tcp) -> Self {
        Self {
            seq: tcp.seq,
            answers: tcp.flags.contains(TcpFlags::ACK).then(|| tcp.ack.wrapping_sub(1)),
            latest_ns: time_ns,
            repeated: false,
            mss: tcp.mss,
            window_scale: (tcp.window_scale.is_some() || !tcp.options_cut)
                .then_some(tcp.window_scale),
            sack_permitted: (tcp.sack_permitted || !tcp.options_cut).then_some(tcp.sack_permitted),
            accurate_ecn: tcp.flags.contains(TcpFlags::ACK | TcpFlags::CWR),
            rtt_ns: None,
        }
    }
}

#[derive(Debug, Default)]
struct Side {
    syn: Option<Syn>,
    /// The sequence number of a second server's answer to the same SYN.
    rival_syn_seq: Option<u32>,
    /// The window of its latest ACK, and whether that was on a SYN, which is never scaled.
    window: Option<(u16, bool)>,
    latest_seq: Option<u32>,
    closed: bool,
    /// An earlier flow of its data ended in a long silence.
    had_flow: bool,
    /// Where its data ended, once the connection has closed and its flows are written out.
    settled_seq: Option<u32>,
    recent: Option<Box<RecentPackets>>,
    stream: Option<Box<Stream>>,
}

#[derive(Debug, Default)]
pub struct Connection {
    sides: [Side; 2],
    /// What the two SYNs settled, for the data that each side sends.
    handshakes: [Handshake; 2],
    handshake_over: bool,
    mptcp_token: Option<u32>,
    latest: Option<(u64, i64)>,
    /// How long it had been idle when it last rested.
    rested_ns: i64,
}

impl Connection {
    /// Whether this packet starts a new connection between the same endpoints.
    #[inline]
    fn is_reopened_by(&self, side: usize, tcp: &Tcp) -> bool {
        if !tcp.flags.contains(TcpFlags::SYN) {
            return false;
        }
        let (own, peer) = (&self.sides[side], &self.sides[1 - side]);
        let Some(syn) = own.syn else {
            let is_late_copy = |latest: u32| latest.wrapping_sub(tcp.seq) <= u32::from(u16::MAX);
            return own
                .latest_seq
                .is_some_and(|latest| !is_late_copy(latest) && !peer.is_opening());
        };
        if tcp.flags.contains(TcpFlags::ACK) {
            syn.seq != tcp.seq
                && syn.answers.is_some_and(|seq| seq != tcp.ack.wrapping_sub(1))
                && peer.syn.is_none()
        } else {
            syn.seq != tcp.seq || (self.handshake_over && own.closed && peer.closed)
        }
    }

    #[inline]
    fn follow<S: Sink>(&mut self, side: usize, packet: &Packet, tcp: &Tcp, out: &mut Output<S>) {
        if self.sides[side].recent.get_or_insert_default().is_copy(
            packet,
            tcp,
            self.handshakes[side].rtt_ns(),
        ) {
            out.counts.duplicate_packets += 1;
            return;
        }
        if let Some(option) = tcp.mptcp {
            self.mptcp_token = Some(out.mptcp.connection(option, self.mptcp_token));
        }
        let is_syn = tcp.flags.contains(TcpFlags::SYN);
        if (is_syn || !self.handshake_over) && !self.shake_hands(side, packet, tcp) {
            return;
        }
        let [first, second] = &mut self.sides;
        let (own, peer) = if side == 0 { (first, second) } else { (second, first) };
        own.latest_seq = Some(tcp.seq);
        own.closed |= tcp.flags.contains(TcpFlags::FIN);
        if tcp.flags.contains(TcpFlags::RST) {
            (own.closed, peer.closed) = (true, true);
            return;
        }
        if tcp.flags.contains(TcpFlags::ACK) {
            own.window = Some((tcp.window, is_syn));
            if let Some(stream) = &mut peer.stream {
                stream.on_ack(packet, tcp, &self.handshakes[1 - side]);
            }
        }
        let handshake = &self.handshakes[side];
        let seq = tcp.seq.wrapping_add(u32::from(is_syn));
        if own.stream.is_none() && packet.payload_bytes > 0 {
            if own.settled_seq.is_some_and(|end| is_after(end, seq)) {
                out.counts.stray_packets += 1;
                return;
            }
            let mut flow = Flow::new(out.new_flow_id(), Protocol::Tcp, packet.src, packet.dst);
            flow.first_seq = own.first_seq(seq);
            flow.dscp = packet.dscp;
            out.sink.open(&flow);
            let receiver = Receiver::new(peer.window, handshake);
            own.stream = Some(Box::new(Stream::new(flow, packet, receiver)));
        }
        if let Some(stream) = &mut own.stream {
            stream.on_send(seq, packet, tcp, handshake, &mut out.counts);
            stream.write_ripe(packet.time_ns, handshake, out);
        }
    }

    fn end_flows<S: Sink>(&mut self, out: &mut Output<S>) {
        for (side, handshake) in self.sides.iter_mut().zip(&self.handshakes) {
            if let Some(stream) = side.stream.take() {
                side.had_flow = true;
                let flow = stream.finish(side.closed, handshake, out);
                out.sink.finish(Flow { mptcp_token: self.mptcp_token, ..flow });
            }
        }
    }

    /// After a pause, ends the flows of a connection that has closed with nothing outstanding.
    fn settle<S: Sink>(&mut self, out: &mut Output<S>) {
        let is_done =
            |side: &Side| side.closed && side.stream.as_deref().is_none_or(Stream::is_acknowledged);
        if self.sides.iter().all(is_done) {
            for side in &mut self.sides {
                side.settled_seq = side.stream.as_deref().map(Stream::end_seq).or(side.settled_seq);
            }
            self.end_flows(out);
        }
    }

    /// Returns false for a rival server's SYN-ACK, which says nothing about this connection.
    fn shake_hands(&mut self, side: usize, packet: &Packet, tcp: &Tcp) -> bool {
        let is_syn = tcp.flags.contains(TcpFlags::SYN);
        let own = &mut self.sides[side];
        match &mut own.syn {
            _ if !is_syn => {
                self.handshake_over =
                    own.syn.is_none_or(|syn| syn.answers.is_none() || syn.rtt_ns.is_some())
            }
            None => own.syn = Some(Syn::new(packet.time_ns, tcp)),
            Some(syn) if syn.seq == tcp.seq => {
                (syn.latest_ns, syn.repeated) = (packet.time_ns, true)
            }
            Some(_) => {
                own.rival_syn_seq = Some(tcp.seq);
                return false;
            }
        }
        if let Some(syn) = &mut self.sides[1 - side].syn
            && tcp.flags.contains(TcpFlags::ACK)
            && tcp.ack.wrapping_sub(syn.seq) <= u32::from(u16::MAX)
            && !syn.repeated
            && packet.time_ns >= syn.latest_ns
        {
            syn.rtt_ns.get_or_insert(packet.time_ns - syn.latest_ns);
        }
        let [first, second] = self.sides.each_ref().map(|side| side.syn);
        self.handshakes = [agree(first, second), agree(second, first)];
        true
    }
}

/// What the SYNs settle for the data of the side that sent `own`.
fn agree(own: Option<Syn>, peer: Option<Syn>) -> Handshake {
    let syns = || own.iter().chain(&peer);
    let scaling_refused = syns().any(|syn| syn.window_scale == Some(None));
    let sack_refused = syns().any(|syn| syn.sack_permitted == Some(false));
    let answer = syns().find(|syn| syn.answers.is_some());
    Handshake {
        seen: syns().next().is_some(),
        mss: syns().filter_map(|syn| syn.mss).min(),
        window_scale: if scaling_refused {
            Some(0)
        } else {
            peer.and_then(|syn| syn.window_scale?).map(|scale| scale.min(MAX_WINDOW_SCALE))
        },
        sack: if sack_refused { Some(false) } else { answer.and_then(|syn| syn.sack_permitted) },
        accurate_ecn: syns().any(|syn| syn.accurate_ecn),
        downstream_rtt_ns: own.and_then(|syn| syn.rtt_ns),
        upstream_rtt_ns: peer.and_then(|syn| syn.rtt_ns),
    }
}

impl Side {
    fn is_opening(&self) -> bool {
        self.syn.is_some_and(|syn| self.latest_seq == Some(syn.seq))
    }

    /// Where the stream starts: after the SYN that `seq` follows, or else at `seq`.
    fn first_seq(&self, seq: u32) -> u32 {
        let starts = self.syn.map(|syn| syn.seq).into_iter().chain(self.rival_syn_seq);
        starts
            .map(|syn_seq| syn_seq.wrapping_add(1))
            .filter(|&start| !self.had_flow && seq.wrapping_sub(start) <= MAX_FIRST_DATA_OFFSET)
            .min_by_key(|&start| seq.wrapping_sub(start))
            .unwrap_or(seq)
    }
}

impl Conversation for Connection {
    #[inline]
    fn packet<S: Sink>(&mut self, packet: &Packet, out: &mut Output<S>) {
        let Transport::Tcp(tcp) = &packet.transport else { return };
        let side = side(packet);
        if self.is_reopened_by(side, tcp) {
            std::mem::take(self).finish(out);
        }
        // Whether or not a sweep came by during the pause.
        if self.sides[side].closed && packet.time_ns - self.latest().1 >= PAUSE_NS {
            self.settle(out);
        }
        out.counts.tcp_connections += u64::from(self.latest.is_none());
        out.counts.tcp_packets += 1;
        out.counts.tcp_payload_bytes += u64::from(packet.payload_bytes);
        out.counts.cut_option_packets += u64::from(tcp.options_cut);
        (self.latest, self.rested_ns) = (Some((packet.frame, packet.time_ns)), 0);
        self.follow(side, packet, tcp, out);
    }

    fn latest(&self) -> (u64, i64) {
        self.latest.unwrap_or_default()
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
        for (side, handshake) in self.sides.iter_mut().zip(&self.handshakes) {
            side.recent = None;
            if let Some(stream) = &mut side.stream {
                stream.rest(timed_out, handshake, out);
            }
        }
        let is_open = self.handshake_over && !self.sides.iter().all(|side| side.closed);
        idle_ns >= LONGEST_SILENCE_NS || (timed_out && !is_open)
    }

    fn finish<S: Sink>(mut self, out: &mut Output<S>) {
        self.end_flows(out);
    }
}
