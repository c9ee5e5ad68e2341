//! Capture file formats and header decoding. Nothing here knows about flows.

mod packet;

pub use packet::{Address, Ecn, Endpoint, Mptcp, Packet, Tcp, TcpFlags, Transport, Udp};
