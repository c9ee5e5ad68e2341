//! Per-flow state: the fate and delay of every segment.

mod segment;

pub use segment::{Marks, Rule, Segment};
