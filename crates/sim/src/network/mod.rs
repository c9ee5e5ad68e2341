//! Links and what they do to packets.

mod aqm;
mod link;
mod loss;
mod queue;
mod transmitter;
mod wire;

pub use link::Link;
