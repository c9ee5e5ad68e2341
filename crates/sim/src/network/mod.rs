//! Links and what they do to packets.

mod aqm;
mod link;
mod loss;
mod queue;
mod wire;

pub use link::Link;
