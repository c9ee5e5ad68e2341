//! What a connection's time went to. `docs/methods/time.md` describes the method.

use crate::{ConnectionId, FlowId, named};

named! {
    /// What let a segment go, and so what its sender had been waiting for.
    #[derive(Default)]
    Trigger {
        #[default]
        Unknown "unknown"
        /// It followed the one before, from data that was already waiting.
        Backlog "backlog"
        /// After a pause, an ACK released it.
        Ack "ack"
        /// The application wrote it.
        Write "write"
        /// It begins a request or an answer.
        Turn "turn"
        /// A delayed ACK released it (RFC 896).
        Nagle "nagle"
        /// The receiver's window had been closed.
        WindowUpdate "window-update"
        /// ACKs showed a loss.
        FastRetransmit "fast"
        /// The tail-loss probe timer (RFC 8985).
        Probe "probe"
        /// The retransmission timer.
        Timeout "timeout"
        /// ACKs clock out the rest of what a timeout gave up for lost.
        AfterTimeout "after-timeout"
        /// ACKs released nothing until most of the flight had gone, and then more data came.
        BufferFreed "buffer-freed"
    }
}

impl Trigger {
    pub fn from_number(number: u8) -> Self {
        Self::ALL.get(usize::from(number)).copied().unwrap_or_default()
    }
}

named! {
    Cause {
        /// A message was on its way. What set its rate is known only once its flow has been judged.
        Transfer "transfer"
        ServerTime "server-time"
        ClientTime "client-time"
        RoundTrips "round-trips"
        Nagle "nagle"
        Application "application"
        SendBuffer "send-buffer"
        ReceiveWindow "receive-window"
        SlowReader "slow-reader"
        SlowStart "slow-start"
        Congestion "congestion"
        SystemicLoss "systemic-loss"
        Policer "policer"
        Timeouts "timeouts"
        MtuBlackHole "mtu-black-hole"
        Handshake "handshake"
        Unexplained "unexplained"
        Dns "dns"
        Tls "tls"
        Fallback "fallback"
    }
}

/// A stretch of time with one cause. Those of a connection follow each other without gaps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Wait {
    /// A flow of datagrams has none.
    pub connection: Option<ConnectionId>,
    /// The flow whose packets were awaited, if that end sent any data.
    pub flow: Option<FlowId>,
    /// How many requests the client has begun.
    pub turn: u32,
    pub start_ns: i64,
    pub end_ns: i64,
    pub cause: Cause,
    /// Nobody was waiting: the client had all that it had asked for, or a stream kept its own pace.
    pub is_idle: bool,
    /// Whose packets were awaited.
    pub from_client: bool,
    /// The new data that ended it.
    pub data_bytes: u32,
    /// The frames before and after it; 0 where there are none.
    pub first_frame: u64,
    pub last_frame: u64,
}

impl Wait {
    pub fn length_ns(&self) -> i64 {
        self.end_ns - self.start_ns
    }
}
