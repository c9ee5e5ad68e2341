//! Packets that were captured twice: by a mirror port, on two interfaces, or in merged files.

use std::array::from_fn;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use pathlens_capture::{Packet, Tcp, TcpFlags};

use crate::MILLISECOND;

/// Copies trail each other by a switch's queue, which holds few packets of one flow.
const REMEMBERED: usize = 8;
/// A stack never reuses an IP id this soon for the same segment; the shortest RTO is twice as long.
pub const WINDOW_WITH_IP_ID_NS: i64 = 100 * MILLISECOND;
/// Without an id a resend can look the same, but it needs a round trip. This is the cap when
/// half of that is longer, or unknown.
const WINDOW_WITHOUT_IP_ID_NS: i64 = MILLISECOND;

/// The latest packets of one direction.
#[derive(Clone, Debug, Default)]
pub struct RecentPackets {
    digests: [u64; REMEMBERED],
    /// The low bits of each, newest first, which one vector instruction compares.
    tags: [u16; REMEMBERED],
    times_ns: [i64; REMEMBERED],
    next: usize,
}

impl RecentPackets {
    #[inline]
    pub fn is_copy(
        &mut self,
        packet: &Packet,
        tcp: &Tcp,
        rtt_ns: impl Fn() -> Option<i64>,
    ) -> bool {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        let (tsval, tsecr) = tcp.timestamps.unwrap_or_default();
        let ip_id = packet.ip_id.unwrap_or(0);
        let (sack_left, sack_right) = tcp.sacks().first().copied().unwrap_or_default();
        let digest = FixedState::default().hash_one((
            pair(tcp.seq, tcp.ack),
            pair(tsval, tsecr),
            pair(sack_left, sack_right),
            pair(
                u32::from(ip_id) << 16 | u32::from(tcp.window),
                packet.payload_bytes << 9 | u32::from(tcp.flags.bits()),
            ),
        ));
        if self.tags.iter().fold(false, |found, &tag| found | (tag == digest as u16)) {
            let window_ns = match (ip_id, rtt_ns()) {
                // A closed port answers every segment with the same reset.
                (0, _) if tcp.flags.contains(TcpFlags::RST) => return false,
                (0, Some(rtt_ns)) => WINDOW_WITHOUT_IP_ID_NS.min(rtt_ns / 2),
                (0, None) => WINDOW_WITHOUT_IP_ID_NS,
                _ => WINDOW_WITH_IP_ID_NS,
            };
            let mut recent = self.digests.iter().zip(self.times_ns);
            if recent
                .any(|(&seen, at_ns)| seen == digest && (packet.time_ns - at_ns).abs() <= window_ns)
            {
                return true;
            }
        }
        let place = self.next % REMEMBERED;
        self.digests[place] = digest;
        // Stored whole: the next packet's load would stall behind a narrower store.
        self.tags = from_fn(|age| age.checked_sub(1).map_or(digest as u16, |it| self.tags[it]));
        (self.times_ns[place], self.next) = (packet.time_ns, place + 1);
        false
    }
}
