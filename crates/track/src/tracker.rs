//! The table of live associations, and when they are written out and forgotten.

use foldhash::HashMap;
use pathlens_capture::{Packet, Transport};

use crate::grouping::{Batch, Key};
use crate::tcp::LiveConnection;
use crate::udp::Exchange;
use crate::{FlowId, SECOND, Segment, Sink, mptcp};

/// Beyond this many live associations, the half that has been idle longest is written out.
/// With data outstanding each takes about 3 kB.
const MAX_LIVE: usize = 200_000;
/// With more live associations than this, a flow ends when it has timed out, to free its memory.
const CROWD: usize = 20_000;
/// An association that has been silent this long is not waiting for an ACK.
pub(crate) const PAUSE_NS: i64 = 5 * SECOND;
/// Rows are stored and summarised in runs of about this many, which compress well and yet stay in cache.
pub(crate) const RUN_ROWS: usize = 256;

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
    /// TCP packets whose sequence numbers lie far outside their connection's, or that repeat
    /// data long after it closed.
    pub stray_packets: u64,
    /// Segments decided before their ACK, because a flow had too many undecided.
    pub hurried_segments: u64,
    /// Associations written out while still live, because there were too many.
    pub evicted_connections: u64,
}

/// What every association writes to.
pub(crate) struct Output<S> {
    pub sink: S,
    pub counts: Counts,
    pub mptcp: mptcp::Tokens,
    /// Scratch space for a run of rows.
    pub run: Vec<Segment>,
    /// The time of the latest packet of any association.
    pub now_ns: i64,
    flows: FlowId,
}

impl<S> Output<S> {
    pub fn new_flow_id(&mut self) -> FlowId {
        self.flows += 1;
        self.flows - 1
    }
}

/// The packets between two endpoints.
pub(crate) trait Association: Default {
    fn packet<S: Sink>(&mut self, packet: &Packet, out: &mut Output<S>);
    /// The number and time of its latest packet.
    fn latest(&self) -> (u64, i64);
    fn has_ended(&self) -> bool;
    fn needs_rest(&self, idle_ns: i64) -> bool;
    /// Writes out what silence has settled. Returns whether the association is over.
    fn rest<S: Sink>(&mut self, idle_ns: i64, crowded: bool, out: &mut Output<S>) -> bool;
    fn finish<S: Sink>(self, out: &mut Output<S>);
}

struct Table<C>(HashMap<Key, Box<C>>);

impl<C: Association> Table<C> {
    fn track<S: Sink>(&mut self, packets: &[Packet], out: &mut Output<S>) {
        self.make_room(out);
        let association = self.0.entry(Key::of(&packets[0])).or_default();
        packets.iter().for_each(|packet| association.packet(packet, out));
    }

    /// Hash order is arbitrary, so whatever writes rows goes by the order of the packets.
    fn longest_idle_first(&self, mut chosen: impl FnMut(&C) -> bool) -> Vec<Key> {
        let chosen = self.0.iter().filter(|(_, live)| chosen(live));
        let mut keys: Vec<_> = chosen.map(|(key, live)| (live.latest().0, *key)).collect();
        keys.sort_unstable();
        keys.into_iter().map(|(_, key)| key).collect()
    }

    fn finish<S: Sink>(&mut self, key: &Key, out: &mut Output<S>) {
        if let Some(association) = self.0.remove(key) {
            association.finish(out);
        }
    }

    fn sweep<S: Sink>(&mut self, now_ns: i64, out: &mut Output<S>) {
        let crowded = self.0.len() > CROWD;
        let idle_ns = |live: &C| now_ns - live.latest().1;
        for key in self.longest_idle_first(|live| live.needs_rest(idle_ns(live))) {
            if self.0.get_mut(&key).is_some_and(|live| live.rest(idle_ns(live), crowded, out)) {
                self.finish(&key, out);
            }
        }
    }

    fn make_room<S: Sink>(&mut self, out: &mut Output<S>) {
        if self.0.len() >= MAX_LIVE {
            for key in &self.longest_idle_first(|_| true)[..MAX_LIVE / 2] {
                out.counts.evicted_connections += u64::from(!self.0[key].has_ended());
                self.finish(key, out);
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
    tcp: Table<LiveConnection>,
    udp: Table<Exchange>,
    out: Output<S>,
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
                now_ns: i64::MIN,
                flows: 0,
            },
            packets_since_sweep: 0,
        }
    }

    pub fn sink(&mut self) -> &mut S {
        &mut self.out.sink
    }

    pub fn track(&mut self, batch: &Batch) {
        let mut now_ns = i64::MIN;
        for packets in batch.associations() {
            match packets[0].transport {
                Transport::Tcp(_) | Transport::Icmp(_) => self.tcp.track(packets, &mut self.out),
                Transport::Udp(_) => self.udp.track(packets, &mut self.out),
            }
            now_ns = now_ns.max(packets[packets.len() - 1].time_ns);
        }
        self.out.now_ns = self.out.now_ns.max(now_ns);
        // A sweep visits every association, so it waits until as many packets have passed.
        self.packets_since_sweep += batch.len();
        if self.packets_since_sweep > self.tcp.0.len() + self.udp.0.len() && batch.len() > 0 {
            self.tcp.sweep(now_ns, &mut self.out);
            self.udp.sweep(now_ns, &mut self.out);
            self.packets_since_sweep = 0;
        }
    }

    pub fn finish(mut self) -> (S, Counts) {
        self.tcp.finish_all(&mut self.out);
        self.udp.finish_all(&mut self.out);
        (self.out.sink, self.out.counts)
    }
}
