//! The record of a TCP or QUIC connection, whether or not it carried data, and of what befell it.

use pathlens_capture::Endpoint;

use crate::{Protocol, named};

/// Connections are numbered from 0 in the order in which they begin.
pub type ConnectionId = u32;

named! {
    Outcome {
        /// Nothing failed.
        Completed "completed"
        /// Its SYN was answered by a reset or by ICMP.
        Refused "refused"
        /// A SYN or SYN-ACK had no reply.
        Unanswered "unanswered"
        /// Data was resent with backoff, and never acknowledged.
        Stalled "stalled"
        /// It was cut off with data outstanding.
        Reset "reset"
        /// A request was acknowledged, and never answered.
        NoResponse "no-response"
        /// An alert or a close ended its TLS handshake.
        TlsFailed "tls-failed"
    }
}

named! {
    /// Who made a connection fail. A middlebox is part of the network.
    Side { Client "client" Server "server" Network "network" }
}

named! {
    EventKind {
        SynRetry "syn-retry"
        Reset "reset"
        /// The window closed.
        ZeroWindow "zero-window"
        WindowProbe "window-probe"
        IcmpTooBig "icmp-too-big"
        IcmpUnreachable "icmp-unreachable"
        IcmpTimeExceeded "icmp-time-exceeded"
        /// The server had a SYN, or the ACK that ends the handshake, and did not act on it.
        HandshakeIgnored "handshake-ignored"
        /// The client ended a TLS handshake, and closed before either application had spoken.
        TlsUnused "tls-unused"
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Event {
    pub connection: ConnectionId,
    pub time_ns: i64,
    pub frame: u64,
    pub kind: EventKind,
    /// Who sent it, or for ICMP the packet that it is about.
    pub from_client: bool,
    pub mtu_bytes: Option<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Peer {
    pub endpoint: Endpoint,
    /// The shortest round trip between it and the capture point.
    pub rtt_ns: Option<i64>,
    /// It acknowledged only with its own data, so `rtt_ns` may hold its time to write that.
    pub is_rtt_a_bound: bool,
    /// Whether its SYN offered window scaling.
    pub offers_scaling: Option<bool>,
    pub fin_ns: Option<i64>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Connection {
    pub id: ConnectionId,
    pub protocol: Protocol,
    pub client: Peer,
    pub server: Peer,
    /// That the client is the end that asks: 1 with the handshake, and otherwise by the traffic.
    pub role_probability: f64,
    pub handshake_seen: bool,
    pub handshake_rtt_ns: Option<i64>,
    /// The frame and time of its first packet, and of its last.
    pub first: (u64, i64),
    pub last: (u64, i64),
    /// The requests that its client began.
    pub turns: u32,
    /// Its requests may overlap, as in HTTP/2.
    pub is_multiplexed: bool,
    pub outcome: Outcome,
    pub failed_by: Option<Side>,
}
