//! What a QUIC packet said, once `pathlens-quic` has opened it or read it from a qlog.
//!
//! Each fact travels as a packet of its own, just ahead of the datagram that held it. None holds a
//! secret, or any of the application's bytes.

/// The end of a connection that sent a datagram.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct QuicEnd {
    /// Tells apart the connections between two endpoints.
    pub connection: u32,
    pub is_client: bool,
}

/// The keys that protect a packet (RFC 9001, section 4).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    Initial,
    ZeroRtt,
    Handshake,
    OneRtt,
}

/// Why a packet could not be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Seal {
    NoKey,
    WrongKey,
    /// The snap length cut it short.
    Cut,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quic {
    Sealed {
        level: Level,
        seal: Seal,
    },
    /// The server speaks none of the client's versions.
    VersionNegotiation,
    /// Its sender's transport parameters.
    Limits(FlowLimits),
    /// Every packet that was opened gives at least one, with the packet's number.
    Frame {
        level: Level,
        number: i64,
        frame: QuicFrame,
    },
}

/// The bytes that an end lets its peer send at first (RFC 9000, section 18.2).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FlowLimits {
    pub connection_bytes: i64,
    /// On each two-way stream that this end opens, and on each that its peer opens.
    pub own_stream_bytes: i64,
    pub peers_stream_bytes: i64,
    pub one_way_stream_bytes: i64,
}

/// RFC 9000, section 19. Numbers lie between 0 and 2^62.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QuicFrame {
    /// With its highest range of packet numbers, and its count of ECN congestion marks.
    Ack {
        first: i64,
        last: i64,
        delay_ns: i64,
        marks: Option<i64>,
    },
    /// The next lower range of that ACK.
    AckRange {
        first: i64,
        last: i64,
    },
    Stream {
        id: i64,
        offset: i64,
        bytes: u16,
        is_last: bool,
    },
    ResetStream {
        id: i64,
    },
    /// Data that is never resent (RFC 9221).
    Datagram {
        bytes: u16,
    },
    /// Without a stream, for the whole connection.
    MaxData {
        stream: Option<i64>,
        bytes: i64,
    },
    /// An application's error codes mean nothing to the transport, and are left out.
    Close {
        transport_error: Option<i64>,
    },
    Ping,
    Padding,
    /// Any other. It elicits an ACK.
    Control,
}
