//! TCP. A connection has two sides, and each side that sends data has a stream.
//!
//! A stream's `sender` and `receiver` enter on its `scoreboard` every transmission, and what the
//! ACKs said of it. Once no later packet can matter, `fate` decides each one. The rules are the
//! same wherever the capture was taken: loss before the capture point shows as a hole, loss after
//! it as a second copy. Beside the streams, `timeline` follows what each packet had waited for.

mod connection;
mod deferred;
mod delay;
mod fate;
mod handshake;
mod lifecycle;
mod packet_log;
mod receiver;
mod scoreboard;
mod sender;
mod stream;
pub(crate) mod timeline;

pub(crate) use deferred::DeferredConnection;
pub(crate) use delay::MAX_RTT_NS;
