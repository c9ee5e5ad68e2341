//! The likelihood of a loss sequence under a hidden Markov chain.
//!
//! The chain takes steps, and each packet is lost with the probability of the state it meets. The
//! likelihood is then a long product of three matrices: STEP, DELIVER and LOSE. A chain in time
//! takes one step for each tick of a fine clock, and a chain in packets one for each packet.
//!
//! Evenly spaced packets repeat one factor, so [`Sequence`] writes the product with shared powers.
//! Differentiating it in reverse gives the expected counts that EM needs, for any number of packets
//! at a cost that follows the number of runs.

mod chain;
mod polyline;
mod sequence;

pub use chain::{Chain, Expectation};
pub use polyline::knots;
pub use sequence::{Run, Sequence};
