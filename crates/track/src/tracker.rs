//! The table of live conversations, and when they are written out and forgotten.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use pathlens_capture::{Endpoint, Packet, Tcp, Transport};

use crate::tcp::Connection;
use crate::udp::Exchange;
use crate::{FlowId, SECOND, Segment, Sink, mptcp};

/// Beyond this many live conversations, the half that has been idle longest is written out.
const MAX_LIVE: usize = 500_000;
const SWEEP_EVERY_NS: i64 = 5 * SECOND;
/// Rows are stored and summarised in runs of about this many, which compress well.
pub(crate) const RUN_ROWS: usize = 2048;

/// What the tracker saw, besides flows.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub tcp_packets: u64,
    pub tcp_connections: u64,
    pub tcp_payload_bytes: u64,
    pub udp_packets: u64,
    /// Datagrams that belong to no RTP, iperf3 or QUIC flow.
    pub unrecognised_udp_packets: u64,
    pub duplicate_packets: u64,
    /// Frames that hold several wire segments.
    pub offloaded_frames: u64,
    /// TCP packets whose options the snap length cut short.
    pub cut_option_packets: u64,
    /// Segments that were acknowledged but never captured.
    pub missed_segments: u64,
    /// TCP packets whose sequence numbers lie far outside their connection's.
    pub stray_packets: u64,
    /// Segments decided before their ACK, because a flow had too many undecided.
    pub hurried_segments: u64,
    /// Conversations written out while still live, because there were too many.
    pub evicted_connections: u64,
}

/// What every conversation writes to.
pub(crate) struct Output<S> {
    pub sink: S,
    pub counts: Counts,
    pub mptcp: mptcp::Tokens,
    /// Scratch space for a run of rows.
    pub run: Vec<Segment>,
    flows: FlowId,
}

impl<S> Output<S> {
    pub fn new_flow_id(&mut self) -> FlowId {
        self.flows += 1;
        self.flows - 1
    }
}

/// The packets between two endpoints.
pub(crate) trait Conversation {
    /// The number and time of its latest packet.
    fn latest(&self) -> (u64, i64);
    /// Writes out what silence has settled. Returns whether the conversation is over.
    fn rest<S: Sink>(&mut self, idle_ns: i64, out: &mut Output<S>) -> bool;
    fn finish<S: Sink>(self, out: &mut Output<S>);
}

/// Two endpoints, the lower first.
type Key = (Endpoint, Endpoint);

struct Table<C>(HashMap<Key, Box<C>>);

impl<C: Conversation> Table<C> {
    /// Hash order is arbitrary, so whatever writes rows goes by the order of the packets.
    fn longest_idle_first(&self, mut chosen: impl FnMut(&C) -> bool) -> Vec<Key> {
        let chosen = self.0.iter().filter(|(_, live)| chosen(live));
        let mut keys: Vec<_> = chosen.map(|(key, live)| (live.latest().0, *key)).collect();
        keys.sort_unstable();
        keys.into_iter().map(|(_, key)| key).collect()
    }

    fn finish<S: Sink>(&mut self, key: &Key, out: &mut Output<S>) {
        if let Some(conversation) = self.0.remove(key) {
            conversation.finish(out);
        }
    }

    fn sweep<S: Sink>(&mut self, now_ns: i64, out: &mut Output<S>) {
        let idle_ns = |live: &C| now_ns - live.latest().1;
        for key in self.longest_idle_first(|live| idle_ns(live) >= SWEEP_EVERY_NS) {
            if self.0.get_mut(&key).is_some_and(|live| live.rest(idle_ns(live), out)) {
                self.finish(&key, out);
            }
        }
    }

    fn make_room<S: Sink>(&mut self, out: &mut Output<S>) {
        if self.0.len() >= MAX_LIVE {
            for key in &self.longest_idle_first(|_| true)[..MAX_LIVE / 2] {
                self.finish(key, out);
                out.counts.evicted_connections += 1;
            }
        }
    }

    fn finish_all<S: Sink>(&mut self, out: &mut Output<S>) {
        for key in self.longest_idle_first(|_| true) {
            self.finish(&key, out);
        }
    }
}

pub struct Tracker<S> {
    tcp: Table<Connection>,
    udp: Table<Exchange>,
    out: Output<S>,
    swept_ns: i64,
    packets_since_sweep: usize,
}

impl<S: Sink> Tracker<S> {
    pub fn new(sink: S) -> Self {
        Self {
            tcp: Table(HashMap::default()),
            udp: Table(HashMap::default()),
            out: Output {
                sink,
                counts: Counts::default(),
                mptcp: mptcp::Tokens::default(),
                run: Vec::new(),
                flows: 0,
            },
            swept_ns: 0,
            packets_since_sweep: 0,
        }
    }

    pub fn sink(&mut self) -> &mut S {
        &mut self.out.sink
    }

    #[inline]
    pub fn packet(&mut self, packet: &Packet) {
        self.sweep_if_due(packet.time_ns);
        let side = usize::from(is_lower(&packet.dst, &packet.src));
        let key = if side == 0 { (packet.src, packet.dst) } else { (packet.dst, packet.src) };
        match &packet.transport {
            Transport::Tcp(tcp) => self.tcp_packet(key, side, packet, tcp),
            Transport::Udp(udp) => {
                self.udp.make_room(&mut self.out);
                self.udp.0.entry(key).or_default().packet(side, packet, udp, &mut self.out);
            }
        }
    }

    #[inline]
    fn tcp_packet(&mut self, key: Key, side: usize, packet: &Packet, tcp: &Tcp) {
        let out = &mut self.out;
        out.counts.tcp_packets += 1;
        out.counts.tcp_payload_bytes += u64::from(packet.payload_bytes);
        out.counts.cut_option_packets += u64::from(tcp.options_cut);
        self.tcp.make_room(out);
        let connection = match self.tcp.0.entry(key) {
            Entry::Occupied(entry) => {
                let connection = entry.into_mut();
                if connection.is_reopened_by(side, tcp) {
                    out.counts.tcp_connections += 1;
                    std::mem::take(&mut **connection).finish(out);
                }
                connection
            }
            Entry::Vacant(entry) => {
                out.counts.tcp_connections += 1;
                entry.insert(Box::default())
            }
        };
        connection.packet(side, packet, tcp, out);
    }

    /// A sweep visits every conversation, so it waits until as many packets have passed.
    #[inline]
    fn sweep_if_due(&mut self, now_ns: i64) {
        self.packets_since_sweep += 1;
        if (now_ns - self.swept_ns).abs() >= SWEEP_EVERY_NS
            && self.packets_since_sweep > 2 * (self.tcp.0.len() + self.udp.0.len()) + RUN_ROWS
        {
            self.tcp.sweep(now_ns, &mut self.out);
            self.udp.sweep(now_ns, &mut self.out);
            (self.swept_ns, self.packets_since_sweep) = (now_ns, 0);
        }
    }

    pub fn finish(mut self) -> (S, Counts) {
        self.tcp.finish_all(&mut self.out);
        self.udp.finish_all(&mut self.out);
        (self.out.sink, self.out.counts)
    }
}

/// Any fixed order will do; this one avoids comparing addresses byte by byte.
#[inline]
fn is_lower(a: &Endpoint, b: &Endpoint) -> bool {
    let rank = |end: &Endpoint| (end.port, u128::from_ne_bytes(end.address.0));
    rank(a) < rank(b)
}
