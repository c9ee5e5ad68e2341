//! What is known about a flow as a whole, and where the tracker's output goes.

use pathlens_capture::Endpoint;

use crate::{Connection, ConnectionId, Event, MILLISECOND, Segment, Wait, named};

/// Flows are numbered from 0 in the order in which they first carry data.
pub type FlowId = u32;

/// The capture is at one end if the rest of the path takes this many times longer.
const END_RATIO: i64 = 9;
/// With only the downstream round trip known, one shorter than this is a host's own turnaround.
pub(crate) const TURNAROUND_NS: i64 = MILLISECOND;

named! {
    /// `Udp` is any other sustained stream of datagrams.
    Protocol {
        Tcp "tcp" Rtp "rtp" Iperf3 "iperf3" Quic "quic" WireGuard "wireguard" Esp "esp" Udp "udp"
    }
}
named! {
    /// Whether QUIC's packets could be opened, and if not why. `Cut` is by the snap length.
    Keys { Read "read" Missing "missing" Wrong "wrong" Cut "cut" }
}
named! {
    /// Where on the flow's path the capture was taken.
    Vantage { Sender "sender" Receiver "receiver" Middle "middle" Both "both" }
}
named! {
    /// What forward delays rest on. `Rtt` cannot leave out queues on the ACK path.
    DelaySource { Timestamps "timestamps" Rtt "rtt" BothEnds "both-ends" }
}

impl Protocol {
    /// Whether its datagrams bear their sender's clock. Others are known by their digests.
    pub fn has_clock(self) -> bool {
        matches!(self, Self::Tcp | Self::Rtp | Self::Iperf3)
    }
}

impl Vantage {
    /// By whether the data, and the packets that answer it, have crossed a router.
    #[inline]
    pub(crate) fn by_ttl(data_ttl: u8, ack_ttl: Option<u8>) -> Option<Self> {
        match (is_initial_ttl(data_ttl), ack_ttl.map(is_initial_ttl)) {
            (true, None | Some(false)) => Some(Self::Sender),
            (false, Some(true)) => Some(Self::Receiver),
            _ => None,
        }
    }

    /// By the round trips from the capture point to the receiver, and to the sender.
    #[inline]
    pub(crate) fn by_legs(
        downstream_ns: Option<i64>,
        upstream_ns: Option<i64>,
        by_ttl: impl Fn() -> Option<Self>,
    ) -> Option<Self> {
        match (downstream_ns, upstream_ns) {
            (Some(down), Some(up)) if down >= END_RATIO.saturating_mul(up) => Some(Self::Sender),
            (Some(down), Some(up)) if up >= END_RATIO.saturating_mul(down) => Some(Self::Receiver),
            (Some(down), Some(up)) if down + up < TURNAROUND_NS => {
                by_ttl().or(Some(if down >= up { Self::Sender } else { Self::Receiver }))
            }
            (Some(_), Some(_)) => Some(Self::Middle),
            (Some(down), None) if down >= TURNAROUND_NS => by_ttl().or(Some(Self::Sender)),
            _ => by_ttl(),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Flow {
    pub id: FlowId,
    pub protocol: Protocol,
    pub src: Endpoint,
    pub dst: Endpoint,
    pub vantage: Option<Vantage>,
    /// For TCP and QUIC: its connection, and whether the client sends it.
    pub connection: Option<(ConnectionId, bool)>,
    /// The sequence number of offset 0.
    pub first_seq: u32,
    /// The same for every subflow of one MPTCP connection.
    pub mptcp_token: Option<u32>,
    pub dscp: u8,
    /// The payload of the largest wire segment.
    pub mss_bytes: u16,
    pub sack: Option<bool>,
    pub handshake_seen: bool,
    pub acks_seen: bool,
    pub handshake_rtt_ns: Option<i64>,
    /// The largest window that the receiver offered, where its scale is known.
    pub max_window_bytes: Option<u32>,
    pub delay_source: Option<DelaySource>,
    pub delay_resolution_ns: Option<i64>,
    /// Where timeouts struck only larger segments: the largest that passed.
    pub black_hole_passes_bytes: Option<u16>,
    /// The time for which its connection waited for the other direction's data instead.
    pub yielded_ns: i64,
    /// A middlebox left its SACK blocks meaningless, so they were ignored.
    pub sack_broken: bool,
    /// A host's timestamps implied more delay than the round trip held, and were set aside.
    pub timestamps_bad: bool,
    /// The handshake took longer than the window and the rate allow, and was set aside.
    pub handshake_slow: bool,
    /// For QUIC.
    pub keys: Option<Keys>,
    pub ssrc: Option<u32>,
    /// The mean of RFC 3550's interarrival jitter, at the capture point.
    pub jitter_ns: Option<i64>,
}

impl Flow {
    /// A flow of which only the identity is known.
    pub fn new(id: FlowId, protocol: Protocol, src: Endpoint, dst: Endpoint) -> Self {
        Self {
            id,
            protocol,
            src,
            dst,
            vantage: None,
            first_seq: 0,
            mptcp_token: None,
            dscp: 0,
            mss_bytes: 0,
            sack: None,
            handshake_seen: false,
            acks_seen: false,
            handshake_rtt_ns: None,
            max_window_bytes: None,
            delay_source: None,
            delay_resolution_ns: None,
            connection: None,
            black_hole_passes_bytes: None,
            yielded_ns: 0,
            sack_broken: false,
            timestamps_bad: false,
            handshake_slow: false,
            keys: None,
            ssrc: None,
            jitter_ns: None,
        }
    }

    pub fn is_at_receiver(&self) -> bool {
        matches!(self.vantage, Some(Vantage::Receiver | Vantage::Both))
    }

    /// Whether the capture can show that a segment was lost. Resends and ACKs show it anywhere.
    pub fn shows_loss(&self) -> bool {
        match self.protocol {
            Protocol::Tcp => true,
            Protocol::Quic if self.shows_resends() => self.acks_seen || self.is_at_receiver(),
            Protocol::Quic | Protocol::Udp => self.vantage == Some(Vantage::Both),
            _ => self.is_at_receiver(),
        }
    }

    /// Whether it is a transport whose data can be told from its resends.
    pub fn shows_resends(&self) -> bool {
        self.protocol == Protocol::Tcp || self.keys == Some(Keys::Read)
    }

    /// Whether the capture can show in what order and state segments arrived.
    pub fn shows_arrivals(&self) -> bool {
        self.shows_loss() && (self.acks_seen || self.vantage != Some(Vantage::Sender))
    }
}

/// Sorted by their places, the calls to the sinks of all shards are those that a single one would get.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place(pub(crate) u64, pub(crate) u64);

pub trait Sink {
    /// The place of the calls that follow.
    fn visit(&mut self, _place: Place) {}
    fn connect(&mut self, _connection: ConnectionId) {}
    /// The flow has begun, and only its identity is known. Its first rows may come much later.
    fn open(&mut self, _flow: &Flow) {}
    /// The next rows of a flow, with what is known of the flow so far.
    fn segments(&mut self, flow: &Flow, rows: &[Segment]);
    /// The flow has no more rows.
    fn finish(&mut self, flow: Flow);
    /// The next stretch of a connection's time.
    fn wait(&mut self, _wait: Wait) {}
    fn event(&mut self, _event: Event) {}
    /// The connection is over.
    fn close(&mut self, _connection: Connection) {}
}

/// Whether a packet has crossed no router: stacks start the TTL at one of these values.
pub(crate) fn is_initial_ttl(ttl: u8) -> bool {
    matches!(ttl, 64 | 128 | 255)
}
