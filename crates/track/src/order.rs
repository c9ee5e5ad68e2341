//! Puts packets back in time order. Multi-queue cards and taps write each direction in batches.

use pathlens_capture::{Packet, Transport};

use crate::MILLISECOND;
use crate::clock::is_after;
use crate::clock_steps::{WITNESS_PACKETS, step_between};
use crate::prefetch::prefetch;

/// Further back than this, the file's order is the better guide.
const MAX_SHIFT_NS: i64 = 100 * MILLISECOND;
/// The furthest a packet is moved. It is also how many are held back for stragglers to pass.
const MAX_SHIFT_PACKETS: usize = 512;
/// Enough for long runs of each of a few hundred flows, which pay for fetching their state.
const BATCH_PACKETS: usize = 1 << 16;
/// Decoding this many packets outlasts a cache miss.
const PREFETCH_AHEAD_PACKETS: usize = 12;

#[derive(Debug, Default)]
pub struct TimeOrder {
    /// Only the first `count` are packets. The rest is storage to decode into.
    slots: Vec<Packet>,
    count: usize,
    /// How many of them are in order.
    sorted: usize,
    /// Packets stamped earlier than one before them in the file.
    pub misordered: u64,
    pub clock_steps: u64,
    /// The sum of those steps, which is taken from the time of each later packet.
    pub stepped_ns: i64,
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
        prefetch(self.slots.get(self.count + PREFETCH_AHEAD_PACKETS));
        &mut self.slots[self.count]
    }

    #[inline]
    pub fn keep(&mut self) {
        let packet = &mut self.slots[self.count];
        packet.time_ns = packet.time_ns.saturating_sub(self.stepped_ns);
        self.count += 1;
        if self.count - self.sorted > WITNESS_PACKETS {
            self.place_next();
        }
    }

    #[inline]
    fn place_next(&mut self) {
        let (before, after) = self.slots[..self.count].split_at_mut(self.sorted);
        self.sorted += 1;
        let Some(last) = before.last() else { return };
        if let Some(step_ns) = step_between(before, after) {
            after.iter_mut().for_each(|it| it.time_ns = it.time_ns.saturating_sub(step_ns));
            self.stepped_ns = self.stepped_ns.saturating_add(step_ns);
            self.clock_steps += 1;
        }
        if after[0].time_ns < last.time_ns {
            self.move_back();
        }
    }

    fn move_back(&mut self) {
        let Some((packet, before)) = self.slots[..self.sorted].split_last_mut() else { return };
        self.misordered += u64::from(!matches!(packet.transport, Transport::Quic(_)));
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
        self.slots[place..self.sorted].rotate_right(1);
    }

    #[inline]
    pub fn has_batch(&self) -> bool {
        self.count >= BATCH_PACKETS
    }

    /// Hands over the packets whose place is final, and carries on in `storage`.
    pub fn take_batch(&mut self, mut storage: Vec<Packet>) -> Vec<Packet> {
        let ready = self.sorted.saturating_sub(MAX_SHIFT_PACKETS);
        storage.resize(self.count, Packet::default());
        storage[..self.count - ready].copy_from_slice(&self.slots[ready..self.count]);
        (self.count, self.sorted) = (self.count - ready, self.sorted - ready);
        self.slots.truncate(ready);
        std::mem::replace(&mut self.slots, storage)
    }

    pub fn take_rest(&mut self) -> Vec<Packet> {
        while self.sorted < self.count {
            self.place_next();
        }
        self.slots.truncate(self.count);
        (self.count, self.sorted) = (0, 0);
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
