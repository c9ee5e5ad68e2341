//! QUIC's packet protection and frames, and qlog files. Nothing here knows about flows.
//!
//! An [`Opener`] takes a capture's datagrams, and [`qlog::read`] an endpoint's log. Both give the
//! same packets: each datagram, behind what its frames said. Secrets and plaintext stay here.

mod connection;
pub mod frames;
mod header;
mod key_log;
mod keys;
pub mod limits;
mod offload;
mod opener;
pub mod qlog;
pub mod tls;
mod wire;

pub use key_log::KeyLog;
pub use opener::Opener;
