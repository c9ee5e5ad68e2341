//! The buffer of one traffic class or flow.

use std::collections::VecDeque;

use super::aqm::{Codel, Pie, Red};
use crate::packet::Packet;
use crate::random::Random;
use crate::time::Nanos;
use crate::wiring::{self, Aqm};

enum Discipline {
    DropTail,
    Red(Red),
    Codel(Codel),
    Pie(Pie),
}

pub struct Queue {
    waiting: VecDeque<(Nanos, Packet)>,
    limit_packets: usize,
    discipline: Discipline,
    marks: bool,
    mark_packets: usize,
    pub weight: f64,
    /// The virtual time at which its next packet starts (start-time fair queueing).
    pub virtual_start: f64,
}

/// A packet that has left a queue.
pub struct Departure {
    pub packet: Packet,
    pub wait: Nanos,
    pub dropped: bool,
}

impl Queue {
    pub fn new(link: &wiring::Link, weight: f64, random: Random) -> Self {
        let discipline = match link.aqm {
            Aqm::DropTail => Discipline::DropTail,
            Aqm::Red => Discipline::Red(Red::new(link.buffer_packets, random)),
            Aqm::Codel => Discipline::Codel(Codel::default()),
            Aqm::Pie => Discipline::Pie(Pie::new(random)),
        };
        Self {
            waiting: VecDeque::new(),
            limit_packets: link.buffer_packets,
            discipline,
            marks: link.ecn,
            mark_packets: link.mark_packets.unwrap_or(usize::MAX),
            weight,
            virtual_start: 0.0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    /// Drops the oldest packet to make room for another queue's, unless that would empty it.
    pub fn give_up_oldest(&mut self) -> Option<Packet> {
        let has_more = self.waiting.len() > 1;
        let oldest = self.waiting.pop_front_if(|(_, packet)| has_more && !packet.is_handshake());
        oldest.map(|(_, packet)| packet)
    }

    pub fn is_full(&self) -> bool {
        self.waiting.len() >= self.limit_packets
    }

    /// Returns whether the packet was let in.
    pub fn push(&mut self, now: Nanos, mut packet: Packet) -> bool {
        let signalled = match &mut self.discipline {
            Discipline::Red(red) => red.signals(self.waiting.len()),
            Discipline::Pie(pie) => pie.signals(now, self.waiting.len()),
            _ => false,
        };
        let may_mark = !matches!(&self.discipline, Discipline::Pie(pie) if !pie.may_mark());
        let refused = self.is_full() || (signalled && !(may_mark && self.mark(&mut packet)));
        packet.ce_marked |= packet.ecn_capable && self.waiting.len() >= self.mark_packets;
        let admitted = !refused || packet.is_handshake();
        if admitted {
            self.waiting.push_back((now, packet));
        }
        admitted
    }

    /// `left` packets stay at the link, in all its queues.
    pub fn pop(&mut self, now: Nanos, left: usize) -> Option<Departure> {
        let (arrived_at, mut packet) = self.waiting.pop_front()?;
        let wait = now - arrived_at;
        let signalled = match &mut self.discipline {
            Discipline::Codel(codel) => codel.signals(now, wait, left),
            Discipline::Pie(pie) => {
                pie.on_departure(now, wait, left);
                false
            }
            _ => false,
        };
        let dropped = signalled && !self.mark(&mut packet) && !packet.is_handshake();
        Some(Departure { packet, wait, dropped })
    }

    /// Sets CE if both the queue and the packet allow it.
    fn mark(&self, packet: &mut Packet) -> bool {
        let allowed = self.marks && packet.ecn_capable;
        packet.ce_marked |= allowed;
        allowed
    }
}
