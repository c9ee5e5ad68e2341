//! Per-flow state: the fate and delay of every segment.
//!
//! A [`Tracker`] takes decoded packets in time order and hands [`Segment`] rows to a [`Sink`] once
//! later packets can no longer change them. It opens no file and reads no clock.

mod clock;
mod duplicates;
mod flow;
mod grouping;
mod join;
mod mptcp;
mod order;
mod rule;
mod segment;
mod tcp;
mod tracker;
mod udp;

pub use flow::{DelaySource, Flow, FlowId, Protocol, Sink, Vantage};
pub use grouping::{Batch, Grouper};
pub use join::{Joined, join};
pub use order::TimeOrder;
pub use rule::Rule;
pub use segment::{Marks, Segment};
pub use tracker::{Counts, Tracker};

/// Raised whenever the same capture would give different rows.
pub const VERSION: u32 = 1;

pub const MICROSECOND: i64 = 1_000;
pub const MILLISECOND: i64 = 1_000_000;
pub const SECOND: i64 = 1_000_000_000;
