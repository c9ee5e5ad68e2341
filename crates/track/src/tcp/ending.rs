//! How a connection ended: whether a reset was a failure, and who sent it.

use pathlens_capture::{Packet, Tcp, TcpFlags};

use super::stream::Stream;
use super::timeline::{Moment, TOKEN_BYTES};
use crate::clock::unwrap32;
use crate::{SECOND, Side};

/// Routes differ by a hop or two. A packet whose TTL differs by more came from another host.
const MOST_OTHER_HOPS: u8 = 2;
/// A reset that follows data after this many silent round trips was set off by that data.
const SILENT_ROUND_TRIPS: i64 = 4;
/// What was in flight at a reset has landed by now.
const LANDED_NS: i64 = SECOND;

#[derive(Clone, Copy, Debug)]
pub struct Reset {
    /// The end in whose name it came.
    pub end: usize,
    pub moment: Moment,
    /// It left data behind. Many programs close with a reset that does not.
    pub is_cut_off: bool,
    pub is_forged: bool,
    /// The ends that have gone on as if there had been none.
    pub carried_on: [bool; 2],
}

impl Reset {
    /// Takes a later packet other than a reset. Returns whether both ends have ignored this one.
    pub fn is_disproved_by(&mut self, end: usize, packet: &Packet) -> bool {
        self.carried_on[end] |= packet.time_ns - self.moment.1 >= LANDED_NS;
        self.carried_on == [true; 2]
    }

    pub fn side(&self, client: usize) -> Side {
        match (self.is_forged, self.end == client) {
            (true, _) => Side::Network,
            (_, true) => Side::Client,
            (_, false) => Side::Server,
        }
    }
}

/// Whether more than a last word of `stream` is unacknowledged. `reset` is its receiver's, if so.
pub fn leaves_data(stream: &Stream, reset: Option<&Tcp>) -> bool {
    let acked = reset.filter(|tcp| tcp.flags.contains(TcpFlags::ACK));
    let unacked_bytes =
        acked.map_or(i64::MAX, |tcp| unwrap32(stream.end_seq().wrapping_sub(tcp.ack), 0));
    stream.flow.acks_seen && unacked_bytes.min(stream.outstanding_bytes()) > TOKEN_BYTES.into()
}

/// What is known of the end in whose name a reset came.
pub struct Alibi {
    pub rtt_ns: Option<i64>,
    pub ttl: Option<u8>,
    /// When the other end's latest data passed, and how long the silence before that had been.
    pub provocation: Option<(i64, i64)>,
    pub acks_provocation: bool,
}

impl Alibi {
    /// A middlebox sent the reset if it came from another distance, or sooner than the end could.
    pub fn clears(&self, reset: &Packet) -> bool {
        let is_too_soon = self.rtt_ns.zip(self.provocation).is_some_and(|(rtt_ns, provocation)| {
            let (sent_ns, silence_ns) = provocation;
            let is_reply = self.acks_provocation || silence_ns > SILENT_ROUND_TRIPS * rtt_ns;
            is_reply && 2 * (reset.time_ns - sent_ns) + crate::MILLISECOND < rtt_ns
        });
        is_too_soon || self.ttl.is_some_and(|ttl| ttl.abs_diff(reset.ttl) > MOST_OTHER_HOPS)
    }
}
