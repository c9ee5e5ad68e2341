//! Per-flow state: the fate and delay of every segment.
//!
//! A [`Tracker`] takes decoded packets in time order and hands [`Segment`] rows to a [`Sink`] once
//! later packets can no longer change them. It opens no file and reads no clock.

mod clock;
mod clock_steps;
mod connection;
mod counts;
mod duplicates;
mod flow;
mod grouping;
mod join;
mod least;
mod lookups;
mod mptcp;
mod order;
mod prefetch;
mod ranges;
mod rule;
mod segment;
mod shard;
mod tcp;
mod tracker;
mod translations;
mod udp;
mod wait;

pub use connection::{Connection, ConnectionId, Event, EventKind, Outcome, Peer, Side};
pub use counts::Counts;
pub use flow::{DelaySource, Flow, FlowId, Keys, Place, Protocol, Sink, Vantage};
pub use grouping::Batch;
pub use join::{Joined, join};
pub use lookups::{Lookup, Lookups};
pub use order::TimeOrder;
pub use rule::Rule;
pub use segment::{Marks, Segment};
pub use tracker::Tracker;
pub use translations::Translations;
pub use wait::{Cause, Trigger, Wait};

/// Raised whenever the same capture would give different rows.
pub const VERSION: u32 = 3;

pub const MICROSECOND: i64 = 1_000;
pub const MILLISECOND: i64 = 1_000_000;
pub const SECOND: i64 = 1_000_000_000;

/// An enum whose values are stored, by name or by number. New ones go at the end.
macro_rules! named {
    ($(#[$meta:meta])* $kind:ident { $($(#[$own:meta])* $variant:ident $name:literal)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        $(#[$meta])*
        pub enum $kind { $($(#[$own])* $variant,)* }

        impl $kind {
            pub const ALL: &[Self] = &[$(Self::$variant,)*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|it| it.name() == name)
            }
        }
    };
}
use named;
