//! The event queue: a fixed set of timers, of which the earliest fires next.
//!
//! Packets in flight wait in their link's own FIFO, so the queue stays as small as the topology
//! however large the windows grow. It is a tournament tree over keys that pack a deadline above a
//! timer's number: moving a timer costs a few integer minima, and ties break the same way each run.

use crate::time::{NEVER, Nanos};

const TIMER_BITS: u32 = 18;
pub const MAX_TIMERS: usize = 1 << TIMER_BITS;

pub struct Agenda {
    /// Node `i` holds the smaller of nodes `2i` and `2i + 1`; the second half are the leaves.
    tree: Vec<u64>,
}

impl Agenda {
    pub fn new(timers: usize) -> Self {
        Self { tree: vec![u64::MAX; 2 * timers.next_power_of_two()] }
    }

    /// Moves a timer to `deadline`; [`NEVER`] stops it.
    pub fn set(&mut self, timer: usize, deadline: Nanos) {
        let mut node = self.tree.len() / 2 + timer;
        let mut key = deadline.min(NEVER) << TIMER_BITS | timer as u64;
        if self.tree[node] == key {
            return;
        }
        while node > 1 {
            self.tree[node] = key;
            key = key.min(self.tree[node ^ 1]);
            node /= 2;
        }
        self.tree[1] = key;
    }

    pub fn deadline(&self, timer: usize) -> Nanos {
        self.tree[self.tree.len() / 2 + timer] >> TIMER_BITS
    }

    /// The earliest deadline and its timer, which stays set until it is moved.
    pub fn earliest(&self) -> (Nanos, usize) {
        let key = self.tree[1];
        (key >> TIMER_BITS, key as usize % MAX_TIMERS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_a_linear_scan() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut agenda, mut deadlines) = (Agenda::new(11), [NEVER; 11]);
        for _ in 0..1000 {
            let timer = rng.usize(..11);
            deadlines[timer] = rng.u64(..50);
            agenda.set(timer, deadlines[timer]);
            assert_eq!(Some(agenda.earliest()), deadlines.into_iter().zip(0..).min());
        }
    }
}
