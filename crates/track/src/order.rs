//! Puts packets back in time order. Multi-queue cards and taps write each direction in batches.

use pathlens_capture::{Packet, Transport};

use crate::MILLISECOND;
use crate::clock::is_after;

/// Further back than this, the clock was stepped, and the file's order is the better guide.
const MAX_SHIFT_NS: i64 = 100 * MILLISECOND;
/// The furthest a packet is moved. It is also how many are held back for stragglers to pass.
const MAX_SHIFT_PACKETS: usize = 512;
/// Enough for runs of each of a few hundred flows, and small enough to stay in the CPU's cache.
const BATCH_PACKETS: usize = 1 << 14;

#[derive(Debug, Default)]
pub struct TimeOrder {
    pending: Vec<Packet>,
    /// Packets stamped earlier than one before them in the file.
    pub misordered: u64,
}

impl TimeOrder {
    #[inline]
    pub fn push(&mut self, packet: Packet) {
        match self.pending.last() {
            Some(last) if packet.time_ns < last.time_ns => self.insert(packet),
            _ => self.pending.push(packet),
        }
    }

    fn insert(&mut self, mut packet: Packet) {
        self.misordered += 1;
        let mut place = self.pending.len();
        for earlier in self.pending.iter().rev().take(MAX_SHIFT_PACKETS) {
            if !(1..=MAX_SHIFT_NS).contains(&(earlier.time_ns - packet.time_ns)) {
                break;
            }
            if continues(earlier, &packet) {
                packet.time_ns = earlier.time_ns;
                break;
            }
            place -= 1;
        }
        self.pending.insert(place, packet);
    }

    #[inline]
    pub fn has_batch(&self) -> bool {
        self.pending.len() >= BATCH_PACKETS
    }

    /// Hands over the packets whose place is final.
    pub fn take_batch<T>(&mut self, take: impl FnOnce(&[Packet]) -> T) -> T {
        let ready = self.pending.len().saturating_sub(MAX_SHIFT_PACKETS);
        let taken = take(&self.pending[..ready]);
        self.pending.drain(..ready);
        taken
    }

    pub fn take_rest(&mut self) -> Vec<Packet> {
        std::mem::take(&mut self.pending)
    }
}

/// Whether the file's order agrees with the stream's, so that swapping would invent reordering.
fn continues(earlier: &Packet, later: &Packet) -> bool {
    (earlier.src, earlier.dst) == (later.src, later.dst)
        && match (&earlier.transport, &later.transport) {
            (Transport::Tcp(earlier), Transport::Tcp(later)) => !is_after(earlier.seq, later.seq),
            _ => true,
        }
}
