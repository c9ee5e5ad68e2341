//! A router that spreads packets over parallel links (Ji, HPL-2003-98).
//! To add a method, write its module and give it a row in [`METHODS`].

mod buckets;
mod dials;
mod load;
mod per_packet;

use load::Policy;

use crate::network::Link;
use crate::packet::{Kind, Packet};
use crate::random::Random;
use crate::time::Nanos;
use crate::validate::InvalidWiring;
use crate::wiring::{Split, Wiring};

/// Ji hashes a flow's addresses and ports to 16 bits.
const HASH_UNITS: u32 = 1 << 16;

type Constructor = fn(&Split, Policy, Random) -> Box<dyn Method>;

const METHODS: &[(&str, Constructor)] = &[
    ("dch", dials::build),
    ("dch-pr", dials::build_rotating),
    ("bbh", buckets::build),
    ("nh", per_packet::build_no_hash),
    ("round-robin", per_packet::build_round_robin),
    ("spray", per_packet::build_spray),
    ("static", buckets::build_static),
];

/// Links are numbered by their place in the [`Split`].
trait Method {
    fn choose(&mut self, now: Nanos, hash: u32, size_bytes: u32) -> usize;

    /// Whether a packet that finds its link's queue full tries the others (section 3.4).
    fn redirects(&self) -> bool {
        true
    }
}

pub struct Splitter<'a> {
    links: &'a [usize],
    method: Box<dyn Method>,
    best_first: Vec<usize>,
    /// Of each connection and each source of datagrams, in turn.
    hashes: Vec<u32>,
    /// The link that each flow's latest segment took.
    latest: Vec<Option<usize>>,
}

impl<'a> Splitter<'a> {
    pub fn new(
        split: &'a Split,
        wiring: &Wiring,
        mut random: Random,
    ) -> Result<Self, InvalidWiring> {
        let Some((_, construct)) = METHODS.iter().find(|(name, _)| *name == split.method) else {
            let known = METHODS.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
            return Err(InvalidWiring(format!("no split {:?}; use {known}", split.method)));
        };
        let policy = Policy::new(split, &wiring.links);
        let (addresses, mut dice) =
            (2 * wiring.flows.len().max(wiring.sources.len()), random.fork());
        let hashes = (0..addresses).map(|_| dice.bits() as u32 % HASH_UNITS).collect();
        Ok(Self {
            links: &split.links,
            best_first: policy.best_first.iter().map(|&place| split.links[place]).collect(),
            hashes,
            method: construct(split, policy, random),
            latest: vec![None; wiring.flows.len()],
        })
    }

    /// The wiring's link that the packet takes.
    pub fn choose(&mut self, now: Nanos, packet: &Packet, links: &[Link]) -> usize {
        let hash =
            self.hashes[2 * packet.flow as usize + usize::from(packet.kind == Kind::Datagram)];
        let chosen = self.links[self.method.choose(now, hash, packet.size_bytes)];
        let has_room = |link: &usize| links[*link].has_room(packet);
        if has_room(&chosen) || !self.method.redirects() {
            return chosen;
        }
        self.best_first.iter().copied().find(has_room).unwrap_or(chosen)
    }

    /// Notes the link that a packet took, and tells whether its flow has just changed path.
    pub fn is_switch(&mut self, packet: &Packet, link: usize) -> bool {
        packet.kind == Kind::Data
            && self.latest[packet.flow as usize].replace(link).is_some_and(|last| last != link)
    }
}
