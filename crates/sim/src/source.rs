//! On/off cross traffic.

use crate::packet::{Kind, Packet};
use crate::random::Random;
use crate::time::{self, NEVER, Nanos};
use crate::wiring::CrossTraffic;

pub struct OnOff<'a> {
    spec: &'a CrossTraffic,
    random: Random,
    spacing: Nanos,
    on_until: Nanos,
    pub next_at: Nanos,
}

impl<'a> OnOff<'a> {
    pub fn new(spec: &'a CrossTraffic, random: Random) -> Self {
        let spacing = time::from_s(f64::from(spec.packet_bytes) * 8e-6 / spec.rate_mbps).max(1);
        let mut source = Self { spec, random, spacing, on_until: NEVER, next_at: 0 };
        source.next_at = (source.random.uniform() * spacing as f64) as Nanos;
        if spec.mean_off_s > 0.0 {
            let starts_on =
                source.random.chance(spec.mean_on_s / (spec.mean_on_s + spec.mean_off_s));
            source.on_until = if starts_on { source.period(spec.mean_on_s) } else { 0 };
            source.skip_pauses();
        }
        source.next_at += time::from_s(spec.start_s);
        source.on_until = (source.on_until + time::from_s(spec.start_s)).min(NEVER);
        source
    }

    /// The datagram that is due at `next_at`.
    pub fn emit(&mut self, index: usize) -> Packet {
        let sent_at = self.next_at;
        self.next_at += self.spacing;
        self.skip_pauses();
        if self.spec.stop_s.is_some_and(|stop_s| time::to_s(self.next_at) > stop_s) {
            self.next_at = NEVER;
        }
        Packet {
            kind: Kind::Datagram,
            flow: index as u32,
            class: self.spec.traffic_class,
            size_bytes: self.spec.packet_bytes,
            sent_at,
            ..Packet::default()
        }
    }

    /// The spacing runs only while the source is on, which keeps its mean rate exact.
    fn skip_pauses(&mut self) {
        while self.next_at >= self.on_until && self.on_until < NEVER {
            let pause = self.period(self.spec.mean_off_s);
            self.next_at += pause;
            self.on_until += pause + self.period(self.spec.mean_on_s);
        }
    }

    fn period(&mut self, mean_s: f64) -> Nanos {
        time::from_s(match self.spec.pareto_shape {
            Some(shape) => self.random.pareto(mean_s, shape),
            None => self.random.exponential(mean_s),
        })
    }
}
