//! The event loop, which carries packets between senders, links and receivers.

use std::sync::atomic::{AtomicBool, Ordering};

use crate::agenda::{Agenda, MAX_TIMERS};
use crate::congestion::Groups;
use crate::network::Link;
use crate::outcome::{FlowOutcome, LinkOutcome, Outcome, Sample};
use crate::packet::{Cause, Kind, Packet};
use crate::random::Random;
use crate::record::Observer;
use crate::source::OnOff;
use crate::split::Splitter;
use crate::tcp::Connection;
use crate::time::{self, NEVER, Nanos};
use crate::validate::InvalidWiring;
use crate::wiring::Wiring;

pub const MAX_LINKS: usize = MAX_TIMERS / 2 - 2;
pub const MAX_FLOWS: usize = MAX_TIMERS / 2;

/// What a timer of the agenda stands for. Timers are numbered in this order.
#[derive(Clone, Copy)]
enum Timer {
    WarmupEnd,
    Sample,
    Link(usize),
    Connection(usize),
    Cross(usize),
}

pub struct Simulation<'a, O> {
    wiring: &'a Wiring,
    observer: &'a mut O,
    now: Nanos,
    agenda: Agenda,
    timers: Vec<Timer>,
    links: Vec<Link<'a>>,
    /// The router at the far end of each link.
    splitters: Vec<Option<Splitter<'a>>>,
    connections: Vec<Connection>,
    sources: Vec<OnOff<'a>>,
    /// The captured, finite flows that have not finished.
    unfinished: usize,
}

impl<'a, O: Observer> Simulation<'a, O> {
    pub fn new(wiring: &'a Wiring, observer: &'a mut O) -> Result<Self, InvalidWiring> {
        wiring.validate()?;
        let mut random = Random::new(wiring.seed);
        let [mut for_links, mut for_flows, mut for_sources] = [(); 3].map(|()| random.fork());
        let links: Vec<_> =
            wiring.links.iter().map(|link| Link::new(link, for_links.fork())).collect();
        let splitters = (wiring.links.iter().map(|link| link.split.as_ref()))
            .map(|split| split.map(|it| Splitter::new(it, wiring, random.fork())).transpose())
            .collect::<Result<_, _>>()?;
        let mut groups = Groups::default();
        let connections = (wiring.flows.iter().enumerate())
            .map(|(index, flow)| Connection::new(index, flow, for_flows.fork(), &mut groups))
            .collect::<Result<Vec<_>, _>>()?;
        let sources: Vec<_> =
            wiring.sources.iter().map(|source| OnOff::new(source, for_sources.fork())).collect();
        let timers: Vec<_> = [Timer::WarmupEnd, Timer::Sample]
            .into_iter()
            .chain((0..links.len()).map(Timer::Link))
            .chain((0..connections.len()).map(Timer::Connection))
            .chain((0..sources.len()).map(Timer::Cross))
            .collect();
        let agenda = Agenda::new(timers.len());
        Ok(Self {
            wiring,
            observer,
            now: 0,
            agenda,
            timers,
            links,
            splitters,
            connections,
            sources,
            unfinished: wiring.flows.iter().filter(|flow| flow.is_work()).count(),
        })
    }

    pub fn run(mut self, stop: &AtomicBool) -> Outcome {
        self.set(Timer::WarmupEnd, time::from_s(self.wiring.warmup_s));
        for index in 0..self.connections.len() {
            self.set(Timer::Connection(index), self.connections[index].deadline());
        }
        for index in 0..self.sources.len() {
            self.set(Timer::Cross(index), self.sources[index].next_at);
        }
        let end = time::from_s(self.wiring.duration_s);
        while let (deadline, timer) = self.agenda.earliest()
            && deadline <= end
            && (self.unfinished > 0 || !self.wiring.ends_with_work)
            && !stop.load(Ordering::Relaxed)
        {
            self.now = deadline.max(self.now);
            self.fire(self.timers[timer]);
        }
        Outcome {
            flows: self.connections.into_iter().map(|connection| connection.outcome).collect(),
            links: self.links.into_iter().map(|link| link.outcome).collect(),
        }
    }

    fn set(&mut self, timer: Timer, deadline: Nanos) {
        self.agenda.set(self.number(timer), deadline);
    }

    fn number(&self, timer: Timer) -> usize {
        match timer {
            Timer::WarmupEnd => 0,
            Timer::Sample => 1,
            Timer::Link(index) => 2 + index,
            Timer::Connection(index) => 2 + self.links.len() + index,
            Timer::Cross(index) => 2 + self.links.len() + self.connections.len() + index,
        }
    }

    fn fire(&mut self, timer: Timer) {
        match timer {
            Timer::WarmupEnd => self.end_warmup(),
            Timer::Sample => self.sample(),
            Timer::Link(index) => {
                let arrived = self.links[index].deliver(self.now);
                self.serve(index);
                if let Some(packet) = arrived {
                    self.leave(index, packet);
                }
            }
            Timer::Connection(index) => {
                self.set(timer, NEVER);
                let reply = self.connections[index].on_timer(self.now);
                self.flush(index, reply);
            }
            Timer::Cross(index) => {
                let packet = self.sources[index].emit(index);
                self.set(timer, self.sources[index].next_at);
                self.forward(packet);
            }
        }
    }

    /// A packet has crossed a link, and meets the router there if there is one.
    fn leave(&mut self, link: usize, packet: Packet) {
        let Some(splitter) = &mut self.splitters[link] else { return self.forward(packet) };
        let chosen = splitter.choose(self.now, &packet, &self.links);
        if splitter.is_switch(&packet, chosen) {
            self.connections[packet.flow as usize].outcome.path_switches += 1;
        }
        self.enter(chosen, packet);
    }

    /// Hands a packet to the next link of its route, or at the end of it to its host.
    fn forward(&mut self, mut packet: Packet) {
        let Some(&link) = self.route(&packet).get(usize::from(packet.hop)) else {
            return self.arrive(&packet);
        };
        packet.hop += 1;
        self.enter(link, packet);
    }

    fn enter(&mut self, link: usize, packet: Packet) {
        match self.links[link].accept(self.now, packet) {
            Ok(()) => self.serve(link),
            Err(cause) => self.lose(&packet, cause),
        }
    }

    fn route(&self, packet: &Packet) -> &'a [usize] {
        let index = packet.flow as usize;
        match packet.kind {
            Kind::Syn | Kind::Data => &self.wiring.flows[index].forward,
            Kind::SynAck | Kind::Ack => &self.wiring.flows[index].reverse,
            Kind::Datagram => &self.wiring.sources[index].forward,
        }
    }

    fn serve(&mut self, link: usize) {
        while let Some(dropped) = self.links[link].serve(self.now) {
            self.lose(&dropped, Cause::Congestion);
        }
        self.set(Timer::Link(link), self.links[link].deadline());
    }

    fn arrive(&mut self, packet: &Packet) {
        if packet.kind != Kind::Datagram {
            let index = packet.flow as usize;
            self.observer.arrived(self.now, packet);
            let was_running = self.connections[index].outcome.finished_s.is_none();
            let reply = self.connections[index].on_packet(self.now, packet);
            self.flush(index, reply);
            if was_running && self.connections[index].outcome.finished_s.is_some() {
                self.on_finished(index);
            }
        }
    }

    fn on_finished(&mut self, index: usize) {
        let flows = &self.wiring.flows;
        self.unfinished -= usize::from(flows[index].is_work());
        for (next, flow) in flows.iter().enumerate().filter(|(_, flow)| flow.after == Some(index)) {
            let start = self.now + time::from_s(flow.start_s);
            self.connections[next].start_at(start);
            self.set(Timer::Connection(next), start);
        }
    }

    fn lose(&mut self, packet: &Packet, cause: Cause) {
        if packet.kind == Kind::Data {
            self.observer.lost(packet, cause);
            self.connections[packet.flow as usize].count_loss(packet, cause);
        }
    }

    /// Sends the receiver's reply, if any, and whatever the sender may send now.
    fn flush(&mut self, index: usize, mut reply: Option<Packet>) {
        while let Some(packet) = reply.take().or_else(|| self.connections[index].poll(self.now)) {
            self.observer.sent(self.now, &packet);
            self.forward(packet);
        }
        // Nearly every packet puts a timeout off. Waking early now and then costs less.
        let (timer, deadline) = (Timer::Connection(index), self.connections[index].deadline());
        if deadline < self.agenda.deadline(self.number(timer)) {
            self.set(timer, deadline);
        }
    }

    fn end_warmup(&mut self) {
        for connection in &mut self.connections {
            let finished_s = connection.outcome.finished_s;
            connection.outcome = FlowOutcome { finished_s, ..FlowOutcome::default() };
        }
        self.links.iter_mut().for_each(|link| link.outcome = LinkOutcome::default());
        self.set(Timer::WarmupEnd, NEVER);
        if let Some(step_s) = self.wiring.sample_s {
            self.set(Timer::Sample, self.now + time::from_s(step_s));
        }
    }

    fn sample(&mut self) {
        let flows = self.connections.iter_mut().zip(&self.wiring.flows);
        for (connection, _) in flows.filter(|(_, flow)| flow.captured || !flow.is_finite()) {
            let cwnd_segments = connection.cwnd_segments();
            let FlowOutcome { delivered_bytes, arrived_segments, queued_ms, .. } =
                connection.outcome;
            let sample = Sample { delivered_bytes, arrived_segments, queued_ms, cwnd_segments };
            connection.outcome.timeline.push(sample);
        }
        self.set(Timer::Sample, self.now + self.wiring.sample_s.map_or(NEVER, time::from_s));
    }
}
