//! Gathers each association's packets within a batch. A busy capture changes association at nearly
//! every packet, and tracking it in that order is spent waiting for memory.

use std::hash::{Hash, Hasher};

use foldhash::HashMap;
use pathlens_capture::{Endpoint, Packet, Transport};

/// A packet's endpoints and protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
            is_tcp: !matches!(packet.transport, Transport::Udp(_)),
        }
    }

    fn reversed(mut self) -> Self {
        self.addresses.reverse();
        self.ports.reverse();
        self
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

/// Packets by association, in the order in which the associations first appear.
#[derive(Debug, Default)]
pub struct Batch {
    packets: Vec<Packet>,
    /// Where each association's packets end.
    ends: Vec<u32>,
}

impl Batch {
    pub fn of(packets: &[Packet]) -> Self {
        Grouper::default().group(packets, Self::default())
    }

    pub(crate) fn len(&self) -> usize {
        self.packets.len()
    }

    pub(crate) fn associations(&self) -> impl Iterator<Item = &[Packet]> {
        let starts = [0].into_iter().chain(self.ends.iter().copied());
        starts.zip(&self.ends).map(|(start, &end)| &self.packets[start as usize..end as usize])
    }
}

/// A counting sort, with scratch space that is kept between batches.
#[derive(Debug, Default)]
pub struct Grouper {
    /// By direction, because ordering a packet's endpoints costs more than a second entry.
    numbers: HashMap<Key, u32>,
    number_of_packet: Vec<u32>,
    order: Vec<u32>,
}

impl Grouper {
    /// The storage of `batch` is reused.
    pub fn group(&mut self, packets: &[Packet], mut batch: Batch) -> Batch {
        let places = &mut batch.ends;
        places.clear();
        self.numbers.clear();
        self.number_of_packet.clear();
        self.number_of_packet.extend(packets.iter().map(|packet| {
            let key = Key::directed(packet);
            let number = self.numbers.get(&key).copied().unwrap_or_else(|| {
                let number = places.len() as u32;
                self.numbers.extend([(key, number), (key.reversed(), number)]);
                places.push(0);
                number
            });
            places[number as usize] += 1;
            number
        }));
        places.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        self.order.resize(packets.len(), 0);
        for (index, &number) in (0..).zip(&self.number_of_packet) {
            let place = &mut places[number as usize];
            self.order[*place as usize] = index;
            *place += 1;
        }
        batch.packets.clear();
        batch.packets.extend(self.order.iter().map(|&index| packets[index as usize]));
        batch
    }
}
