//! Capture file formats and header decoding. Nothing here knows about flows.
//!
//! A [`Reader`] turns a file into [`Frame`]s, a [`Filter`] may select among them, and a [`Decoder`]
//! turns each into a [`Packet`] or names the reason it was skipped.

#[cfg(not(unix))]
compile_error!("pathlens needs Linux or macOS; on Windows, use WSL 2");

mod decode;
mod error;
mod file;
mod filter;
mod frame;
pub mod limits;
mod packet;
mod quic;

pub use decode::{Decoder, DnsMessage, Naming, Record, RecordKind, Skip, server_name};
pub use error::Error;
pub use file::{Reader, decompressed};
pub use filter::Filter;
pub use frame::{Frame, link_type};
pub use packet::{Address, Ecn, Endpoint, IcmpError, Mptcp, Packet, Tcp, TcpFlags, Transport, Udp};
pub use quic::{FlowLimits, Level, Quic, QuicEnd, QuicFrame, Seal};
