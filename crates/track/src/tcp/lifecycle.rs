//! How a connection opened and ended, and so whether it failed.

use pathlens_capture::{Packet, Tcp, TcpFlags};

use super::connection::Reset;
use super::handshake::{Handshake, Syn};
use super::timeline::{LISTENER, Moment, OPENER};
use crate::{Outcome, SECOND, Side};

/// A SYN is sent again after a second (RFC 6298). Until then, its answer may still come.
const SYN_PATIENCE_NS: i64 = SECOND;
/// First data further than this from a SYN's sequence number did not follow that SYN.
const MAX_FIRST_DATA_OFFSET: u32 = 1 << 28;

#[derive(Debug, Default)]
pub struct EndState {
    pub syn: Option<Syn>,
    pub fin: Option<Moment>,
    /// The sequence number of a second server's answer to the same SYN.
    rival_syn_seq: Option<u32>,
    latest_seq: Option<u32>,
}

impl EndState {
    fn is_opening(&self) -> bool {
        self.syn.is_some_and(|syn| self.latest_seq == Some(syn.seq))
    }

    /// Where its stream starts: after the SYN that `seq` follows, if there is one.
    pub fn first_seq(&self, seq: u32) -> Option<u32> {
        let starts = self.syn.map(|syn| syn.seq).into_iter().chain(self.rival_syn_seq);
        starts
            .map(|syn_seq| syn_seq.wrapping_add(1))
            .filter(|&start| seq.wrapping_sub(start) <= MAX_FIRST_DATA_OFFSET)
            .min_by_key(|&start| seq.wrapping_sub(start))
    }
}

/// What a packet is to the handshake.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Step {
    First,
    Retry,
    /// A rival server's SYN-ACK, or an earlier connection's ACK and the reset that answers it
    /// (RFC 9293, figure 8). They say nothing about this connection.
    Stray,
    Done,
    Later,
}

#[derive(Debug, Default)]
pub struct Lifecycle {
    /// The opener, then the listener.
    pub ends: [EndState; 2],
    /// What the two SYNs settled, for the data that each end sends.
    pub handshakes: [Handshake; 2],
    pub is_established: bool,
    pub reset: Option<Reset>,
    /// Who answered its SYN with a reset or an ICMP error. It may yet have opened.
    pub refused_by: Option<Side>,
    handshake_over: bool,
}

impl Lifecycle {
    pub fn has_closed(&self, end: usize) -> bool {
        self.reset.is_some() || self.ends[end].fin.is_some()
    }

    pub fn is_closed(&self) -> bool {
        self.has_closed(0) && self.has_closed(1)
    }

    pub fn is_open(&self) -> bool {
        self.handshake_over && !self.is_closed()
    }

    /// Whether this packet starts a new connection between the same endpoints.
    #[inline]
    pub fn is_reopened_by(&self, end: usize, tcp: &Tcp) -> bool {
        if !tcp.flags.contains(TcpFlags::SYN) {
            return false;
        }
        let (own, peer) = (&self.ends[end], &self.ends[1 - end]);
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
            syn.seq != tcp.seq || (self.handshake_over && self.is_closed())
        }
    }

    #[inline]
    pub fn on_packet(&mut self, end: usize, packet: &Packet, tcp: &Tcp) -> Step {
        let is_syn = tcp.flags.contains(TcpFlags::SYN);
        let step = if is_syn || !self.handshake_over {
            self.shake_hands(end, packet, tcp)
        } else {
            Step::Later
        };
        if step != Step::Stray {
            self.ends[end].latest_seq = Some(tcp.seq);
            if tcp.flags.contains(TcpFlags::FIN) {
                self.ends[end].fin.get_or_insert((packet.frame, packet.time_ns));
            }
        }
        step
    }

    /// While a SYN awaits its answer, a packet that does not follow from it is not of its connection.
    fn is_of_earlier_connection(&self, end: usize, tcp: &Tcp) -> bool {
        let (Some(syn), None) = (self.ends[OPENER].syn, self.ends[LISTENER].syn) else {
            return false;
        };
        let is_far = |seq: u32| seq.wrapping_sub(syn.seq) > u32::from(u16::MAX);
        let is_bare_ack = tcp.flags == TcpFlags::ACK && end == LISTENER && is_far(tcp.ack);
        let rejects_it = tcp.flags.contains(TcpFlags::RST) && end == OPENER && is_far(tcp.seq);
        !self.is_established && (is_bare_ack || rejects_it)
    }

    /// Whether the listener has sent nothing but SYN-ACKs.
    pub fn is_unaccepted(&self) -> bool {
        self.ends[LISTENER].is_opening()
    }

    #[cold]
    fn shake_hands(&mut self, end: usize, packet: &Packet, tcp: &Tcp) -> Step {
        if self.is_of_earlier_connection(end, tcp) {
            return Step::Stray;
        }
        let own = &mut self.ends[end];
        let step = match &mut own.syn {
            _ if !tcp.flags.contains(TcpFlags::SYN) => {
                self.handshake_over =
                    own.syn.is_none_or(|syn| syn.answers.is_none() || syn.rtt_ns.is_some());
                let completes = !self.is_established && !tcp.flags.contains(TcpFlags::RST);
                self.is_established |= completes;
                if completes { Step::Done } else { Step::Later }
            }
            None => {
                own.syn = Some(Syn::new(packet, tcp));
                Step::First
            }
            Some(syn) if syn.seq == tcp.seq => {
                (syn.latest_ns, syn.repeated) = (packet.time_ns, true);
                Step::Retry
            }
            Some(_) => {
                own.rival_syn_seq = Some(tcp.seq);
                return Step::Stray;
            }
        };
        if let Some(syn) = &mut self.ends[1 - end].syn
            && tcp.flags.contains(TcpFlags::ACK)
            && tcp.ack.wrapping_sub(syn.seq) <= u32::from(u16::MAX)
            && !syn.repeated
            && packet.time_ns >= syn.latest_ns
        {
            syn.rtt_ns.get_or_insert(packet.time_ns - syn.latest_ns);
        }
        let [client, server] = self.ends.each_ref().map(|end| end.syn);
        self.handshakes = [Handshake::agreed(client, server), Handshake::agreed(server, client)];
        step
    }

    /// Why it never opened, and who is to blame. `now_ns` is how far the capture has run.
    pub fn failure_to_open(&self, now_ns: i64) -> Option<(Outcome, Side)> {
        let mut syns = self.ends.iter().filter_map(|end| end.syn);
        let is_overdue =
            |syn: Syn| syn.repeated || now_ns.saturating_sub(syn.latest_ns) > SYN_PATIENCE_NS;
        match self.refused_by {
            _ if self.is_established => None,
            Some(side) => Some((Outcome::Refused, side)),
            None if self.reset.is_none() && syns.any(is_overdue) => {
                Some((Outcome::Unanswered, Side::Network))
            }
            None => None,
        }
    }
}
