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
    /// Only the first `count` are packets. The rest is storage to decode into.
    slots: Vec<Packet>,
    count: usize,
    /// Packets stamped earlier than one before them in the file.
    pub misordered: u64,
}

impl TimeOrder {
    pub fn push(&mut self, packet: Packet) {
        *self.slot() = packet;
        self.keep();
    }

    /// The place of the next packet, which counts only after [`Self::keep`].
    #[inline]
    pub fn slot(&mut self) -> &mut Packet {
        if self.count == self.slots.len() {
            self.slots.resize((2 * self.count).max(1), Packet::default());
        }
        &mut self.slots[self.count]
    }

    #[inline]
    pub fn keep(&mut self) {
        self.count += 1;
        if let [.., last, new] = &self.slots[..self.count]
            && new.time_ns < last.time_ns
        {
            self.move_back();
        }
    }

    fn move_back(&mut self) {
        self.misordered += 1;
        let Some((packet, before)) = self.slots[..self.count].split_last_mut() else { return };
        let mut place = before.len();
        for earlier in before.iter().rev().take(MAX_SHIFT_PACKETS) {
            if !(1..=MAX_SHIFT_NS).contains(&(earlier.time_ns - packet.time_ns)) {
                break;
            }
            if continues(earlier, packet) {
                packet.time_ns = earlier.time_ns;
                break;
            }
            place -= 1;
        }
        self.slots[place..self.count].rotate_right(1);
    }

    #[inline]
    pub fn has_batch(&self) -> bool {
        self.count >= BATCH_PACKETS
    }

    /// Hands over the packets whose place is final.
    pub fn take_batch<T>(&mut self, take: impl FnOnce(&[Packet]) -> T) -> T {
        let ready = self.count.saturating_sub(MAX_SHIFT_PACKETS);
        let taken = take(&self.slots[..ready]);
        self.slots.copy_within(ready..self.count, 0);
        self.count -= ready;
        taken
    }

    pub fn take_rest(&mut self) -> Vec<Packet> {
        self.slots.truncate(std::mem::take(&mut self.count));
        std::mem::take(&mut self.slots)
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
