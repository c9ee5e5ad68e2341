//! A connection starts as a log of its packets, and is followed once it grows or ends.
//!
//! Most connections are short, and then idle for minutes. Their packets take a tenth of the memory
//! that following them does, and are followed in one go, within the cache. The rows are the same
//! either way: only the ids, which go by the order of the packets, must be given out at once.

use pathlens_capture::{Endpoint, Packet, Tcp, TcpFlags, Transport};

use super::connection::{LONGEST_SILENCE_NS, LONGEST_TIMEOUT_NS, LiveConnection, next_rest_ns};
use super::packet_log::PacketLog;
use crate::grouping::side;
use crate::shard::{Association, Ids, Output, PAUSE_NS};
use crate::{Protocol, Sink};

/// A log of this many is about as large as a `LiveConnection` without its streams.
const MOST_LOGGED_PACKETS: u8 = 48;
/// The silences that a log can outlast. A rest goes only by the longest that it has reached.
const REST_STAGES_NS: [i64; 2] = [PAUSE_NS, LONGEST_TIMEOUT_NS];

#[derive(Debug)]
pub enum DeferredConnection {
    Logged(Log),
    Live(Box<LiveConnection>),
}

#[derive(Debug, Default)]
pub struct Log {
    packets: PacketLog,
    count: u8,
    /// By side.
    ends: [Endpoint; 2],
    ids: Ids,
    latest: (u64, i64),
    /// Each side's SYN: its sequence number, and whether it answers the other's.
    syns: [Option<(u32, bool)>; 2],
    is_past_syns: bool,
    /// The handshake is over, and it has not begun to close.
    is_established: bool,
    is_closing: bool,
    /// One for each of `REST_STAGES_NS`.
    rests: [Option<Rest>; 2],
}

/// A call of [`Association::rest`], and the time at which it came.
#[derive(Clone, Copy, Debug)]
struct Rest {
    crowded: bool,
    now_ns: i64,
}

impl Log {
    fn rested_ns(&self) -> i64 {
        self.rests.iter().rposition(Option::is_some).map_or(0, |stage| REST_STAGES_NS[stage])
    }

    /// Whether the packet surely continues a plain connection, whose data opens a flow each way.
    #[inline]
    fn takes(&self, side: usize, packet: &Packet, tcp: &Tcp) -> bool {
        let is_plain = if tcp.flags.contains(TcpFlags::SYN) {
            !self.is_past_syns
                && packet.payload_bytes == 0
                && self.syns[side].is_none_or(|(seq, _)| seq == tcp.seq)
        } else {
            self.syns[0].is_some() == self.syns[1].is_some()
                && !(tcp.flags.contains(TcpFlags::RST) && packet.payload_bytes > 0)
        };
        let has_paused = self.count > 0 && packet.time_ns - self.latest.1 >= PAUSE_NS;
        is_plain
            && PacketLog::can_hold(tcp)
            && self.count < MOST_LOGGED_PACKETS
            && !(has_paused || self.rested_ns() > 0)
    }

    #[inline]
    fn add<S: Sink>(&mut self, side: usize, packet: &Packet, tcp: &Tcp, out: &mut Output<S>) {
        if self.count == 0 {
            (self.ends[side], self.ends[1 - side]) = (packet.src, packet.dst);
            self.ids.connection = Some(out.connect(Protocol::Tcp));
        }
        if packet.payload_bytes > 0 && self.ids.flows[side].is_none() {
            self.ids.flows[side] = Some(out.open(Protocol::Tcp, packet).id);
        }
        if tcp.flags.contains(TcpFlags::SYN) {
            self.syns[side].get_or_insert((tcp.seq, tcp.flags.contains(TcpFlags::ACK)));
        } else {
            self.is_past_syns = true;
            self.is_established |= self.syns[side].is_none_or(|(_, answers)| !answers);
        }
        self.is_closing |= tcp.flags.intersects(TcpFlags::FIN | TcpFlags::RST);
        self.packets.push(side, packet, tcp);
        (self.count, self.latest) = (self.count + 1, (packet.frame, packet.time_ns));
    }

    /// Whether it surely lives on after so long a silence.
    fn outlasts(&self, idle_ns: i64) -> bool {
        let is_open = self.is_established && !self.is_closing;
        idle_ns < if is_open { LONGEST_SILENCE_NS } else { LONGEST_TIMEOUT_NS }
    }

    fn follow<S: Sink>(&self, out: &mut Output<S>) -> Box<LiveConnection> {
        let mut live = Box::<LiveConnection>::default();
        out.given = self.ids;
        self.packets.replay(self.ends, |packet| live.packet(packet, out));
        debug_assert_eq!(out.given, Ids::default());
        out.given = Ids::default();
        for (rest, idle_ns) in self.rests.into_iter().zip(REST_STAGES_NS) {
            let Some(Rest { crowded, now_ns }) = rest else { continue };
            let present_ns = std::mem::replace(&mut out.now_ns, now_ns);
            let is_over = live.rest(idle_ns, crowded, out);
            debug_assert!(!is_over);
            out.now_ns = present_ns;
        }
        live
    }
}

impl Default for DeferredConnection {
    fn default() -> Self {
        Self::Logged(Log::default())
    }
}

impl DeferredConnection {
    fn live<S: Sink>(&mut self, out: &mut Output<S>) -> &mut LiveConnection {
        if let Self::Logged(log) = self {
            *self = Self::Live(log.follow(out));
        }
        let Self::Live(live) = self else { unreachable!("it has just been followed") };
        live
    }
}

impl Association for DeferredConnection {
    #[inline]
    fn packet<S: Sink>(&mut self, packet: &Packet, out: &mut Output<S>) {
        match (&mut *self, &packet.transport) {
            (Self::Live(live), _) => live.packet(packet, out),
            (Self::Logged(log), Transport::Tcp(tcp)) if log.takes(side(packet), packet, tcp) => {
                log.add(side(packet), packet, tcp, out)
            }
            _ => self.live(out).packet(packet, out),
        }
    }

    fn latest(&self) -> (u64, i64) {
        match self {
            Self::Logged(log) => log.latest,
            Self::Live(live) => live.latest(),
        }
    }

    fn patience_ns(&self) -> i64 {
        match self {
            Self::Logged(log) => next_rest_ns(log.rested_ns()),
            Self::Live(live) => live.patience_ns(),
        }
    }

    fn rest<S: Sink>(&mut self, idle_ns: i64, crowded: bool, out: &mut Output<S>) -> bool {
        match self {
            Self::Logged(log) if log.outlasts(idle_ns) => {
                if log.rested_ns() == 0 {
                    log.packets.close();
                }
                let stage = usize::from(idle_ns >= LONGEST_TIMEOUT_NS);
                log.rests[stage] = Some(Rest { crowded, now_ns: out.now_ns });
                false
            }
            _ => self.live(out).rest(idle_ns, crowded, out),
        }
    }

    fn finish<S: Sink>(&mut self, out: &mut Output<S>) -> bool {
        self.live(out).finish(out)
    }
}
