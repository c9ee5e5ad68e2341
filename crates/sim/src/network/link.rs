//! One direction of a link: loss, a policer, queues, a transmitter and a wire.

use super::loss::{Chain, TokenBucket};
use super::queue::{Departure, Queue};
use super::wire::Wire;
use crate::outcome::LinkOutcome;
use crate::packet::{Cause, Packet};
use crate::random::Random;
use crate::scenario;
use crate::time::{self, Nanos};

pub struct Link<'a> {
    loss: Option<Chain<'a>>,
    policer: Option<TokenBucket>,
    queues: Vec<Queue>,
    waiting_packets: usize,
    virtual_time: f64,
    ns_per_byte: Option<f64>,
    busy_until: Nanos,
    wire: Wire,
    pub outcome: LinkOutcome,
}

impl<'a> Link<'a> {
    pub fn new(spec: &'a scenario::Link, mut random: Random) -> Self {
        let loss_random = random.fork();
        Self {
            loss: spec.loss.as_ref().map(|chain| Chain::new(chain, loss_random)),
            policer: spec.policer.map(TokenBucket::new),
            wire: Wire::new(spec, random.fork()),
            queues: (spec.class_weights.iter())
                .map(|&weight| Queue::new(spec, weight, random.fork()))
                .collect(),
            waiting_packets: 0,
            virtual_time: 0.0,
            ns_per_byte: spec.rate_mbps.map(|mbps| 8e3 / mbps),
            busy_until: 0,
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
        if self.ns_per_byte.is_none() {
            self.transmit(now, packet);
            return Ok(());
        }
        let class = self.class_of(&packet);
        let queue = &mut self.queues[class];
        if queue.is_empty() {
            queue.virtual_start = queue.virtual_start.max(self.virtual_time);
        }
        if !queue.push(now, packet) {
            self.outcome.dropped_packets += 1;
            return Err(Cause::Congestion);
        }
        self.waiting_packets += 1;
        Ok(())
    }

    pub fn has_room(&self, packet: &Packet) -> bool {
        !self.queues[self.class_of(packet)].is_full()
    }

    fn class_of(&self, packet: &Packet) -> usize {
        usize::from(packet.class).min(self.queues.len() - 1)
    }

    /// Starts the next transmission if the transmitter is free. If the AQM drops that packet
    /// instead, it is returned, and the caller should ask again.
    pub fn serve(&mut self, now: Nanos) -> Option<Packet> {
        if self.waiting_packets == 0 || self.busy_until > now {
            return None;
        }
        let queue = (self.queues.iter_mut())
            .filter(|queue| !queue.is_empty())
            .min_by(|a, b| a.virtual_start.total_cmp(&b.virtual_start))?;
        let Departure { mut packet, wait, dropped } = queue.pop(now)?;
        self.waiting_packets -= 1;
        if dropped {
            self.outcome.dropped_packets += 1;
            return Some(packet);
        }
        self.virtual_time = queue.virtual_start;
        queue.virtual_start += f64::from(packet.size_bytes) / queue.weight;
        packet.queued += wait;
        self.outcome.queued_ms += time::to_ms(wait);
        self.transmit(now, packet);
        None
    }

    fn transmit(&mut self, now: Nanos, packet: Packet) {
        let serialisation =
            self.ns_per_byte.map_or(0, |ns| time::from_ns(ns * f64::from(packet.size_bytes)));
        self.busy_until = now + serialisation;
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
        if self.waiting_packets > 0 { arrival.min(self.busy_until) } else { arrival }
    }
}
