//! A TCP connection: a sender, a receiver, and the count of what passed between them.

mod application;
mod autotuning;
mod delivery;
mod loss_detection;
mod pacer;
mod receiver;
mod recovery;
mod rtt;
mod scoreboard;
mod sender;

use application::Application;
pub use delivery::RateSample;
pub use pacer::burst_segments;
use pathlens_episodes::{Episodes, LossEvents};
use receiver::Receiver;
pub use recovery::Phase;
pub use sender::MAX_WINDOW_BYTES;
use sender::Sender;

use crate::congestion::{self, Groups};
use crate::outcome::FlowOutcome;
use crate::packet::{Cause, Kind, Packet, Seq};
use crate::random::Random;
use crate::time::{self, Nanos};
use crate::validate::InvalidWiring;
use crate::wiring::Flow;

pub struct Connection {
    sender: Sender,
    receiver: Receiver,
    mss_bytes: u32,
    newest_arrival: Seq,
    episodes: Episodes,
    loss_events: LossEvents,
    /// False while nothing has happened that could let the sender send.
    sender_is_due: bool,
    pub outcome: FlowOutcome,
}

impl Connection {
    pub fn new(
        index: usize,
        flow: &Flow,
        mut random: Random,
        groups: &mut Groups,
    ) -> Result<Self, InvalidWiring> {
        let application = Application::new(flow, random.fork());
        let controller = congestion::build(flow, random, groups)
            .map_err(|error| InvalidWiring(format!("flow {index}: {error}")))?;
        let template =
            Packet { flow: index as u32, class: flow.traffic_class, ..Packet::default() };
        let receiver = Receiver::new(flow, template, controller.needs_every_mark());
        Ok(Self {
            sender: Sender::new(flow, template, application, controller),
            receiver,
            mss_bytes: flow.mss_bytes,
            newest_arrival: 0,
            episodes: Episodes::default(),
            loss_events: LossEvents::default(),
            sender_is_due: false,
            outcome: FlowOutcome::default(),
        })
    }

    /// Hands a packet to the end that it has reached, and returns the receiver's reply.
    pub fn on_packet(&mut self, now: Nanos, packet: &Packet) -> Option<Packet> {
        if packet.is_reply() {
            self.sender.on_reply(now, packet, &mut self.outcome);
            self.sender_is_due = true;
            return None;
        }
        if packet.kind == Kind::Data {
            let is_discarded = self.receiver.paws_discards(packet);
            self.count_arrival(packet, is_discarded);
            if is_discarded {
                return None;
            }
        }
        self.receiver.on_packet(now, packet)
    }

    /// Runs the timers that are due, and returns the receiver's delayed ACK.
    pub fn on_timer(&mut self, now: Nanos) -> Option<Packet> {
        if self.sender.deadline() <= now {
            self.sender.on_timer(now, &mut self.outcome);
            self.sender_is_due = true;
        }
        self.receiver.on_timer(now)
    }

    /// The next packet that the sender may send now.
    pub fn poll(&mut self, now: Nanos) -> Option<Packet> {
        let packet = if self.sender_is_due { self.sender.poll(now) } else { None };
        match &packet {
            Some(data) if data.kind == Kind::Data => {
                self.outcome.sent_segments += 1;
                self.outcome.retransmitted_segments += u64::from(data.resent);
            }
            Some(_) => {}
            None => self.sender_is_due = false,
        }
        packet
    }

    pub fn deadline(&self) -> Nanos {
        self.sender.deadline().min(self.receiver.deadline())
    }

    /// For a flow that has been waiting for another.
    pub fn start_at(&mut self, at: Nanos) {
        self.sender.start_at(at);
    }

    pub fn cwnd_segments(&self) -> f64 {
        self.sender.cwnd_segments()
    }

    pub fn count_loss(&mut self, packet: &Packet, cause: Cause) {
        *match cause {
            Cause::Congestion => &mut self.outcome.congestion_losses,
            Cause::Systemic => &mut self.outcome.systemic_losses,
            Cause::Policer => &mut self.outcome.policer_losses,
        } += 1;
        let (sent_ns, rtt_ns) = (packet.sent_at as i64, self.sender.smoothed_rtt() as i64);
        self.outcome.loss_episodes += u64::from(self.episodes.add(sent_ns, rtt_ns));
        self.outcome.loss_events += u64::from(self.loss_events.add(sent_ns, rtt_ns));
    }

    fn count_arrival(&mut self, packet: &Packet, is_discarded: bool) {
        let outcome = &mut self.outcome;
        outcome.arrived_segments += 1;
        outcome.ce_marked_segments += u64::from(packet.ce_marked);
        outcome.queued_ms += time::to_ms(packet.queued);
        if self.receiver.holds(packet.seq) {
            outcome.duplicate_segments += 1;
        } else if !is_discarded {
            outcome.delivered_bytes += u64::from(self.mss_bytes);
        }
        if !packet.resent {
            outcome.reordered_segments += u64::from(packet.seq < self.newest_arrival);
            self.newest_arrival = self.newest_arrival.max(packet.seq);
        }
    }
}
