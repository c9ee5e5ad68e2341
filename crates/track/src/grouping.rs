//! Gathers each association's packets within a batch. A busy capture changes association at nearly
//! every packet, and tracking it in that order is spent waiting for memory.

use std::hash::{BuildHasher, Hash, Hasher};
use std::mem::replace;
use std::ops::Range;

use foldhash::HashMap;
use foldhash::quality::FixedState;
use pathlens_capture::{Endpoint, Packet, Transport};

use crate::prefetch::prefetch;

/// Grouping this many packets outlasts a cache miss.
const PREFETCH_AHEAD_PACKETS: usize = 24;

/// A packet's endpoints and protocol.
#[derive(Clone, Copy, Debug, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    addresses: [u128; 2],
    ports: [u16; 2],
    is_tcp: bool,
}

impl Key {
    /// The same for an association's packets, whichever way they go.
    pub fn of(packet: &Packet) -> Self {
        if side(packet) == 0 { Self::directed(packet) } else { Self::directed(packet).reversed() }
    }

    #[inline]
    fn directed(packet: &Packet) -> Self {
        let ends = [&packet.src, &packet.dst];
        Self {
            addresses: ends.map(|end| u128::from_ne_bytes(end.address.0)),
            ports: ends.map(|end| end.port),
            is_tcp: !matches!(packet.transport, Transport::Udp(_) | Transport::Quic(_)),
        }
    }

    fn reversed(mut self) -> Self {
        self.addresses.reverse();
        self.ports.reverse();
        self
    }
}

/// In words: a vector load of a key that was just put together would stall.
impl PartialEq for Key {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        let [one, two] = [0, 1].map(|end| self.addresses[end] ^ other.addresses[end]);
        let differing = (one | two) as u64 | ((one | two) >> 64) as u64;
        differing == 0 && (self.ports, self.is_tcp) == (other.ports, other.is_tcp)
    }
}

impl Hash for Key {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.addresses.iter().for_each(|&address| hasher.write_u128(address));
        hasher.write_u32(u32::from(self.ports[0]) << 16 | u32::from(self.ports[1]));
    }
}

/// Which of its association's two endpoints sent a packet. Any fixed order of them will do.
#[inline]
pub(crate) fn side(packet: &Packet) -> usize {
    let rank = |end: &Endpoint| (end.port, u128::from_ne_bytes(end.address.0));
    usize::from(rank(&packet.dst) < rank(&packet.src))
}

/// One association's packets within a batch.
#[derive(Clone, Debug)]
pub(crate) struct Run {
    /// Runs are numbered in the order of their first packets.
    pub number: u32,
    /// The same for every run of the association.
    pub digest: u32,
    pub has_mptcp_token: bool,
    /// Its part of the batch's order.
    places: Range<u32>,
}

/// Packets, and their order by association. The storage is kept for the next batch.
#[derive(Debug, Default)]
pub struct Batch {
    pub(crate) packets: Vec<Packet>,
    pub(crate) runs: Vec<Run>,
    order: Vec<u32>,
    /// By direction, because ordering a packet's endpoints costs more than a second entry.
    numbers: HashMap<Key, u32>,
    number_of_packet: Vec<u32>,
}

impl Batch {
    pub fn of(packets: Vec<Packet>) -> Self {
        let mut batch = Self::default();
        batch.replace(packets);
        batch
    }

    /// Where a run's packets lie.
    pub(crate) fn indexes(&self, run: &Run) -> &[u32] {
        &self.order[run.places.start as usize..run.places.end as usize]
    }

    /// Takes packets in time order, groups them by a counting sort, and returns those that it held.
    pub fn replace(&mut self, packets: Vec<Packet>) -> Vec<Packet> {
        let runs = &mut self.runs;
        runs.clear();
        self.numbers.clear();
        self.number_of_packet.clear();
        self.number_of_packet.extend(packets.iter().enumerate().map(|(index, packet)| {
            prefetch(packets.get(index + PREFETCH_AHEAD_PACKETS));
            let key = Key::directed(packet);
            let number = self.numbers.get(&key).copied().unwrap_or_else(|| {
                let number = runs.len() as u32;
                self.numbers.extend([(key, number), (key.reversed(), number)]);
                let digest = FixedState::default().hash_one(Key::of(packet)) as u32;
                runs.push(Run { number, digest, has_mptcp_token: false, places: 0..0 });
                number
            });
            let run = &mut runs[number as usize];
            run.places.end += 1;
            run.has_mptcp_token |=
                matches!(&packet.transport, Transport::Tcp(tcp) if tcp.mptcp.is_some());
            number
        }));
        runs.iter_mut().fold(0, |start, run| start + replace(&mut run.places, start..start).end);
        self.order.resize(packets.len(), 0);
        for (index, &number) in (0..).zip(&self.number_of_packet) {
            let places = &mut runs[number as usize].places;
            self.order[places.end as usize] = index;
            places.end += 1;
        }
        replace(&mut self.packets, packets)
    }
}
