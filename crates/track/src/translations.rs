//! Conversations that were captured on both sides of a NAT, as on its `any` interface.
//!
//! A translated packet is the original again, one hop on and under other addresses or ports. The
//! side that showed it first stands, and every later packet of the other side is a duplicate.

use std::hash::BuildHasher;

use foldhash::HashSet;
use foldhash::fast::FixedState;
use pathlens_capture::{Endpoint, Packet, TcpFlags, Transport};

use crate::{Counts, SECOND};

/// Packets that may pass between an original and its copy, which waits in the NAT's own queue.
const REMEMBERED: usize = 4096;
const LONGEST_WAIT_NS: i64 = SECOND;
/// Until a NAT has shown, only SYNs and this many first frames are compared, which costs nothing.
const OPENING_FRAMES: u64 = 10_000;
/// Past this many, translated conversations are forgotten, and found again by their next packet.
const MOST_CONVERSATIONS: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct Translations {
    recent: Vec<Packet>,
    translated: HashSet<(Endpoint, Endpoint)>,
    /// Of the copies, which reach no tracker.
    pub counts: Counts,
}

impl Translations {
    #[inline]
    pub fn is_copy(&mut self, packet: &Packet) -> bool {
        let opens = matches!(&packet.transport, Transport::Tcp(tcp)
            if tcp.flags & (TcpFlags::SYN | TcpFlags::ACK) == TcpFlags::SYN);
        let is_watched = opens || packet.frame <= OPENING_FRAMES || !self.translated.is_empty();
        is_watched && self.compare(packet, opens)
    }

    fn compare(&mut self, packet: &Packet, opens: bool) -> bool {
        let mark = match &packet.transport {
            Transport::Tcp(tcp) => FixedState::default().hash_one((tcp.seq, tcp.ack)),
            Transport::Udp(udp) => FixedState::default().hash_one(udp.head()),
            Transport::Icmp(_) | Transport::Quic(_) => return false,
        };
        let ends = conversation(packet);
        if opens {
            self.translated.remove(&ends);
        }
        if !self.translated.contains(&ends) {
            self.recent.resize(REMEMBERED, Packet::default());
            let earlier = &mut self.recent[mark as usize % REMEMBERED];
            if !is_translation(earlier, packet) {
                *earlier = *packet;
                return false;
            }
            if self.translated.len() == MOST_CONVERSATIONS {
                self.translated.clear();
            }
            self.translated.insert(ends);
        }
        self.count(packet);
        true
    }

    fn count(&mut self, copy: &Packet) {
        self.counts.duplicate_packets += 1;
        if let Transport::Tcp(_) = copy.transport {
            self.counts.tcp_packets += 1;
            self.counts.tcp_payload_bytes += u64::from(copy.payload_bytes);
        } else {
            self.counts.udp_packets += 1;
        }
    }
}

fn conversation(packet: &Packet) -> (Endpoint, Endpoint) {
    (packet.src.min(packet.dst), packet.src.max(packet.dst))
}

fn is_translation(original: &Packet, copy: &Packet) -> bool {
    let is_alike = match (&original.transport, &copy.transport) {
        // A NAT may also clamp the MSS.
        (Transport::Tcp(one), Transport::Tcp(other)) => {
            (one.seq, one.ack, one.flags, one.timestamps)
                == (other.seq, other.ack, other.flags, other.timestamps)
        }
        // A relay passes a datagram on unchanged too, but between two other ends.
        (one, other) => one == other && (original.src == copy.src || original.dst == copy.dst),
    };
    is_alike
        && original.ttl.checked_sub(1) == Some(copy.ttl)
        && (original.ip_id, original.payload_bytes) == (copy.ip_id, copy.payload_bytes)
        && (copy.time_ns - original.time_ns).abs() <= LONGEST_WAIT_NS
        && conversation(original) != conversation(copy)
}
