//! TCP. A connection has two sides, and each side that sends data has a stream.
//!
//! A stream first gathers evidence in its ledger: every transmission (`sends`, `holes`) and what the
//! receiver said of it (`acks`). Once no later packet can matter, `verdict` decides each fate. The
//! rules are the same wherever the capture was taken: loss before the capture point shows as a
//! hole, loss after it as a second copy.

mod acks;
mod connection;
mod delay;
mod holes;
mod ip_ids;
mod ledger;
mod leg;
mod mss;
mod ranges;
mod refusals;
mod sends;
mod stream;
mod verdict;

pub(crate) use connection::Connection;
