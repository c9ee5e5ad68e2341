//! One direction of a link: loss, a policer, queues, a transmitter and a wire.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::loss::{Chain, TokenBucket};
use super::queue::{Departure, Queue};
use super::transmitter::Transmitter;
use super::wire::Wire;
use crate::outcome::LinkOutcome;
use crate::packet::{Cause, Kind, Packet};
use crate::random::Random;
use crate::time::{self, Nanos};
use crate::wiring;

pub struct Link<'a> {
    spec: &'a wiring::Link,
    loss: Option<Chain<'a>>,
    policer: Option<TokenBucket>,
    queues: Vec<Queue>,
    /// Those that hold packets, by their virtual start. A float above 0 sorts as its bits do.
    backlogged: BinaryHeap<Reverse<(u64, usize)>>,
    waiting_packets: usize,
    virtual_time: f64,
    transmitter: Option<Transmitter<'a>>,
    wire: Wire<'a>,
    random: Random,
    pub outcome: LinkOutcome,
}

impl<'a> Link<'a> {
    pub fn new(spec: &'a wiring::Link, mut random: Random) -> Self {
        let loss_random = random.fork();
        Self {
            spec,
            loss: spec.loss.as_ref().map(|chain| Chain::new(chain, loss_random)),
            policer: spec.policer.map(TokenBucket::new),
            wire: Wire::new(spec, random.fork()),
            queues: (spec.class_weights.iter())
                .map(|&weight| Queue::new(spec, weight, random.fork()))
                .collect(),
            waiting_packets: 0,
            virtual_time: 0.0,
            backlogged: BinaryHeap::new(),
            transmitter: spec.rate_mbps.map(|mbps| Transmitter::new(spec, mbps, random.fork())),
            random,
            outcome: LinkOutcome::default(),
        }
    }

    /// Takes a packet in, or says why not. Handshakes are never dropped.
    pub fn accept(&mut self, now: Nanos, packet: Packet) -> Result<(), Cause> {
        if !packet.is_handshake() {
            if self.loss.as_mut().is_some_and(|chain| chain.drops(now)) {
                return Err(Cause::Systemic);
            }
            if self.policer.as_mut().is_some_and(|bucket| bucket.drops(now, packet.size_bytes)) {
                return Err(Cause::Policer);
            }
        }
        if self.transmitter.is_none() {
            self.transmit(now, packet);
            return Ok(());
        }
        let index = self.queue_of(&packet);
        while self.queues.len() <= index {
            self.queues.push(Queue::new(self.spec, 1.0, self.random.fork()));
        }
        let queue = &mut self.queues[index];
        let was_empty = queue.is_empty();
        if !queue.push(now, packet) {
            self.outcome.dropped_packets += 1;
            return Err(Cause::Congestion);
        }
        if was_empty {
            // A flow that has had less than its share goes first (RFC 8290 section 4.2).
            let is_sparse = self.spec.per_flow && queue.virtual_start <= self.virtual_time;
            queue.virtual_start = queue.virtual_start.max(self.virtual_time);
            let turn = if is_sparse { 0 } else { queue.virtual_start.to_bits() };
            self.backlogged.push(Reverse((turn, index)));
        }
        self.waiting_packets += 1;
        Ok(())
    }

    pub fn has_room(&self, packet: &Packet) -> bool {
        self.queues.get(self.queue_of(packet)).is_none_or(|queue| !queue.is_full())
    }

    fn queue_of(&self, packet: &Packet) -> usize {
        if self.spec.per_flow {
            // Flows and sources are numbered apart.
            2 * packet.flow as usize + usize::from(packet.kind == Kind::Datagram)
        } else {
            usize::from(packet.class).min(self.queues.len() - 1)
        }
    }

    /// Starts the next transmission if the transmitter is free. If the AQM drops that packet
    /// instead, it is returned, and the caller should ask again.
    pub fn serve(&mut self, now: Nanos) -> Option<Packet> {
        if self.spec.per_flow
            && self.waiting_packets > self.spec.buffer_packets
            && let Some(dropped) = self.drop_from_longest()
        {
            return Some(dropped);
        }
        let transmitter = self.transmitter.as_mut()?;
        if self.waiting_packets == 0 || !transmitter.is_ready(now, self.waiting_packets) {
            return None;
        }
        let Reverse((_, index)) = self.backlogged.pop()?;
        let queue = &mut self.queues[index];
        self.waiting_packets -= 1;
        let Departure { mut packet, wait, dropped } = queue.pop(now, self.waiting_packets)?;
        if !dropped {
            self.virtual_time = self.virtual_time.max(queue.virtual_start);
            queue.virtual_start += f64::from(packet.size_bytes) / queue.weight;
        }
        if !queue.is_empty() {
            self.backlogged.push(Reverse((queue.virtual_start.to_bits(), index)));
        }
        if dropped {
            self.outcome.dropped_packets += 1;
            return Some(packet);
        }
        packet.queued += wait;
        self.outcome.queued_ms += time::to_ms(wait);
        self.transmit(now, packet);
        None
    }

    /// Flows' queues share one limit, and the longest pays for exceeding it (RFC 8290 section 4.1).
    fn drop_from_longest(&mut self) -> Option<Packet> {
        let backlogged = self.backlogged.iter().map(|&Reverse((_, index))| index);
        let longest = backlogged.max_by_key(|&index| self.queues[index].len())?;
        let dropped = self.queues[longest].give_up_oldest()?;
        self.waiting_packets -= 1;
        self.outcome.dropped_packets += 1;
        Some(dropped)
    }

    fn transmit(&mut self, now: Nanos, packet: Packet) {
        let serialisation =
            self.transmitter.as_mut().map_or(0, |it| it.send(now, packet.size_bytes));
        self.outcome.sent_packets += 1;
        self.outcome.sent_bytes += u64::from(packet.size_bytes);
        self.wire.carry(now, serialisation, packet);
    }

    /// The packet that reaches the far end `now`, if one does.
    pub fn deliver(&mut self, now: Nanos) -> Option<Packet> {
        if self.wire.next_arrival() <= now { self.wire.pop() } else { None }
    }

    /// When it next has a packet to serve or to deliver.
    pub fn deadline(&self) -> Nanos {
        let arrival = self.wire.next_arrival();
        match &self.transmitter {
            Some(transmitter) if self.waiting_packets > 0 => arrival.min(transmitter.deadline()),
            _ => arrival,
        }
    }
}
