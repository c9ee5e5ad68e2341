//! Some of the live associations, with the sink that they write to.

use std::collections::hash_map::Entry;

use foldhash::HashMap;
use pathlens_capture::{Packet, Transport};

use crate::grouping::{Batch, Key, Run, side};
use crate::prefetch::prefetch;
use crate::tcp::DeferredConnection;
use crate::udp::Exchange;
use crate::{ConnectionId, Counts, Flow, FlowId, Place, Protocol, SECOND, Segment, Sink, mptcp};

/// An association that has been silent this long is not waiting for an ACK.
pub(crate) const PAUSE_NS: i64 = 5 * SECOND;
/// Rows are stored and summarised in runs of about this many, which compress well and yet stay in cache.
pub(crate) const RUN_ROWS: usize = 256;

/// An association's packets lie scattered over their batch. Tracking this many outlasts a cache miss.
const PREFETCH_AHEAD_PACKETS: usize = 4;

/// What every association writes to.
pub(crate) struct Output<S> {
    pub sink: S,
    pub counts: Counts,
    pub mptcp: mptcp::Tokens,
    /// Scratch space for a run of rows.
    pub run: Vec<Segment>,
    /// The time of the latest packet of any association.
    pub now_ns: i64,
    /// The ids that the connection at hand was given before it was followed.
    pub given: Ids,
    flows: FlowId,
    connections: ConnectionId,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Ids {
    pub connection: Option<ConnectionId>,
    /// By side.
    pub flows: [Option<FlowId>; 2],
}

impl<S: Sink> Output<S> {
    /// Numbers a new connection, and tells the sink.
    pub fn connect(&mut self, protocol: Protocol) -> ConnectionId {
        self.given.connection.take().unwrap_or_else(|| {
            let id = self.connections;
            self.connections += 1;
            self.counts.tcp_connections += u64::from(protocol == Protocol::Tcp);
            self.sink.connect(id);
            id
        })
    }

    /// Numbers the flow that `first` begins, and tells the sink.
    pub fn open(&mut self, protocol: Protocol, first: &Packet) -> Flow {
        let given = self.given.flows[side(first)].take();
        let flow = Flow::new(given.unwrap_or(self.flows), protocol, first.src, first.dst);
        if given.is_none() {
            self.flows += 1;
            self.sink.open(&flow);
        }
        flow
    }
}

/// The packets between two endpoints.
pub(crate) trait Association: Default {
    fn packet<S: Sink>(&mut self, packet: &Packet, out: &mut Output<S>);
    /// The number and time of its latest packet.
    fn latest(&self) -> (u64, i64);
    /// The silence after which it has something to write out.
    fn patience_ns(&self) -> i64;
    /// Writes out what silence has settled. Returns whether the association is over.
    fn rest<S: Sink>(&mut self, idle_ns: i64, crowded: bool, out: &mut Output<S>) -> bool;
    /// Writes out all that is left. Returns whether it had ended by itself.
    fn finish<S: Sink>(&mut self, out: &mut Output<S>) -> bool;
}

/// What a sweep asks of every association. It lies in the table, so that none is fetched for it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Activity {
    pub latest_frame: u64,
    pub rests_at_ns: i64,
}

impl Activity {
    fn of(association: &impl Association) -> Self {
        let (latest_frame, latest_ns) = association.latest();
        Self { latest_frame, rests_at_ns: latest_ns.saturating_add(association.patience_ns()) }
    }
}

pub(crate) struct Table<A> {
    live: HashMap<Key, (Box<A>, Activity)>,
    /// Those that have been chosen to rest or to finish, by their latest frames, newest first.
    /// Hash order is arbitrary, so whatever writes rows goes by the order of the packets.
    chosen: Vec<(u64, Key)>,
}

impl<A: Association> Table<A> {
    fn new() -> Self {
        Self { live: HashMap::default(), chosen: Vec::new() }
    }

    pub fn len(&self) -> usize {
        self.live.len()
    }

    pub fn latest_frames(&self) -> impl Iterator<Item = u64> {
        self.live.values().map(|(_, activity)| activity.latest_frame)
    }

    fn track<S: Sink>(&mut self, packets: &[Packet], indexes: &[u32], out: &mut Output<S>) {
        let packet = |&index: &u32| &packets[index as usize];
        let (association, activity) = self.live.entry(Key::of(packet(&indexes[0]))).or_default();
        for (place, index) in indexes.iter().enumerate() {
            prefetch(indexes.get(place + PREFETCH_AHEAD_PACKETS).map(packet));
            association.packet(packet(index), out);
        }
        *activity = Activity::of(&**association);
    }

    pub fn choose(&mut self, is_chosen: impl Fn(Activity) -> bool) {
        let chosen = self.live.iter().filter(|(_, (_, activity))| is_chosen(*activity));
        self.chosen = chosen.map(|(key, (_, activity))| (activity.latest_frame, *key)).collect();
        self.chosen.sort_unstable_by(|one, other| other.cmp(one));
    }

    pub fn chosen_frames(&self) -> impl Iterator<Item = u64> {
        self.chosen.iter().map(|&(frame, _)| frame)
    }

    /// Visits the chosen that have been silent since a frame, and drops each that `is_over`.
    pub fn visit<S: Sink>(
        &mut self,
        (step, since): (u64, u64),
        out: &mut Output<S>,
        is_over: impl Fn(&mut A, &mut Output<S>) -> bool,
    ) {
        while let Some((frame, key)) = self.chosen.pop_if(|&mut (frame, _)| frame <= since) {
            out.sink.visit(Place(step, frame));
            let Entry::Occupied(mut entry) = self.live.entry(key) else { continue };
            let (association, activity) = entry.get_mut();
            if is_over(association, out) {
                entry.remove();
            } else {
                *activity = Activity::of(&**association);
            }
        }
    }
}

pub(crate) struct Shard<S> {
    pub tcp: Table<DeferredConnection>,
    pub udp: Table<Exchange>,
    pub out: Output<S>,
    /// Its runs of the batch at hand.
    pub due: Vec<Run>,
}

impl<S: Sink> Shard<S> {
    pub fn new(sink: S) -> Self {
        let (counts, mptcp, given) = Default::default();
        Self {
            tcp: Table::new(),
            udp: Table::new(),
            out: Output {
                sink,
                counts,
                mptcp,
                run: Vec::new(),
                now_ns: i64::MIN,
                given,
                flows: 0,
                connections: 0,
            },
            due: Vec::new(),
        }
    }

    pub fn track(&mut self, step: u64, batch: &Batch, run: &Run) {
        self.out.sink.visit(Place(step, run.number.into()));
        let (packets, indexes) = (&batch.packets, batch.indexes(run));
        match packets[indexes[0] as usize].transport {
            Transport::Tcp(_) | Transport::Icmp(_) => {
                self.tcp.track(packets, indexes, &mut self.out)
            }
            Transport::Udp(_) | Transport::Quic(_) => {
                self.udp.track(packets, indexes, &mut self.out)
            }
        }
    }
}
