//! Which end is the client, where the capture missed the handshake.
//!
//! Timing alone cannot tell a slow server from a client that pauses, so this is a naive Bayes
//! vote. Each sign multiplies the odds of the end that it points to.

use super::writes::Write;
use crate::SECOND;

/// Linux takes client ports from here up, and other systems from 49,152 (RFC 6335).
const FIRST_EPHEMERAL_PORT: u16 = 32_768;
/// Few servers listen on an ephemeral port while their client does not use one.
const EPHEMERAL_ODDS: f64 = 200.0;
/// Of two ports below that, the higher is the client's, except with NFS and behind some NATs.
const HIGHER_PORT_ODDS: f64 = 2.0;
/// Answers are usually larger than requests, a server has the last word, and a client closes first.
const USUAL_ODDS: f64 = 4.0;
/// Clients pause for longer than this far more often than they wait so long for an answer.
const PATIENCE_NS: i64 = 5 * SECOND;

/// What is known of the two ends beside their writes.
#[derive(Clone, Copy, Debug)]
pub struct Signs {
    pub ports: [u16; 2],
    pub first_to_close: Option<usize>,
    /// The writes reach to the end of the connection, or to a long silence.
    pub is_whole: bool,
}

/// The client's end, and the probability that it is.
pub fn client(writes: &[Write], signs: Signs) -> (usize, f64) {
    let is_ephemeral = signs.ports.map(|port| port >= FIRST_EPHEMERAL_PORT);
    let port_odds = match is_ephemeral {
        [true, true] => 1.0,
        [false, false] => HIGHER_PORT_ODDS,
        _ => EPHEMERAL_ODDS,
    };
    let bytes = |end: usize| -> u64 {
        writes.iter().filter(|write| write.end == end).map(|write| write.bytes).sum()
    };
    let bytes = [bytes(0), bytes(1)];
    // One who only listens may be a client that downloads, or a server that collects.
    let takes_turns = bytes[0] > 0 && bytes[1] > 0;
    let terser = (0..2).find(|&end| takes_turns && bytes[end] * 2 < bytes[1 - end]);
    let last = writes.last().filter(|_| takes_turns && signs.is_whole);
    let longest = writes.iter().max_by_key(|write| write.hold_ns);
    let idler = longest.filter(|write| takes_turns && write.hold_ns > PATIENCE_NS);
    let higher_port = usize::from(signs.ports[1] > signs.ports[0]);
    let votes = [
        (Some(higher_port), port_odds),
        (terser, USUAL_ODDS),
        (last.map(|write| 1 - write.end), USUAL_ODDS),
        (idler.map(|write| write.end), USUAL_ODDS),
        (signs.first_to_close, USUAL_ODDS),
    ];
    let weight = |end: usize| -> f64 {
        votes.iter().filter(|(voted, _)| *voted == Some(end)).map(|(_, odds)| odds).product()
    };
    let lower_port = 1 - higher_port;
    let client = if weight(lower_port) > weight(higher_port) { lower_port } else { higher_port };
    (client, weight(client) / (weight(0) + weight(1)))
}
