//! Packets on their way along a link.

use std::collections::VecDeque;

use crate::packet::Packet;
use crate::random::Random;
use crate::time::{self, NEVER, Nanos};
use crate::wiring::{self, Jitter, Reordering, Steps};

pub struct Wire<'a> {
    /// In order of arrival at the far end.
    in_flight: VecDeque<(Nanos, Packet)>,
    delay: Nanos,
    extra_delay_ms: Option<&'a Steps>,
    jitter: Option<Jitter>,
    reordering: Option<Reordering>,
    random: Random,
    drawn_jitter: Nanos,
    redraw_at: Nanos,
    last_arrival: Nanos,
}

impl<'a> Wire<'a> {
    pub fn new(link: &'a wiring::Link, random: Random) -> Self {
        Self {
            in_flight: VecDeque::new(),
            delay: time::from_ms(link.delay_ms),
            extra_delay_ms: link.extra_delay_ms.as_ref(),
            jitter: link.jitter,
            reordering: link.reordering,
            random,
            drawn_jitter: 0,
            redraw_at: 0,
            last_arrival: 0,
        }
    }

    /// Takes a packet whose first bit leaves `now` and whose last leaves `serialisation` later.
    pub fn carry(&mut self, now: Nanos, serialisation: Nanos, packet: Packet) {
        let extra = self.extra_delay_ms.map_or(0, |steps| time::from_ms(steps.at(time::to_s(now))));
        let first_bit = (now + self.delay + extra + self.jitter(now)).max(self.last_arrival);
        self.last_arrival = first_bit + serialisation;
        let arrival = self.last_arrival + self.hold();
        if self.in_flight.back().is_none_or(|(last, _)| *last <= arrival) {
            self.in_flight.push_back((arrival, packet));
        } else {
            let place = self.in_flight.partition_point(|(other, _)| *other <= arrival);
            self.in_flight.insert(place, (arrival, packet));
        }
    }

    pub fn next_arrival(&self) -> Nanos {
        self.in_flight.front().map_or(NEVER, |(arrival, _)| *arrival)
    }

    pub fn pop(&mut self) -> Option<Packet> {
        self.in_flight.pop_front().map(|(_, packet)| packet)
    }

    fn jitter(&mut self, now: Nanos) -> Nanos {
        if let Some(jitter) = self.jitter
            && now >= self.redraw_at
        {
            self.drawn_jitter = time::from_ms(if jitter.long_tailed {
                self.random.exponential(jitter.mean_ms)
            } else {
                2.0 * jitter.mean_ms * self.random.uniform()
            });
            self.redraw_at = now + time::from_ms(jitter.hold_ms);
        }
        self.drawn_jitter
    }

    fn hold(&mut self) -> Nanos {
        match self.reordering {
            Some(held) if self.random.chance(held.probability) => time::from_ms(held.delay_ms),
            _ => 0,
        }
    }
}
