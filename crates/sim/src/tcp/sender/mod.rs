//! The sending end. `acks` handles what comes back, and `transmit` decides what leaves.

mod acks;
mod duplicate_acks;
mod transmit;

use super::application::Application;
use super::delivery::Delivery;
use super::loss_detection::LossDetector;
use super::pacer::Pacer;
use super::recovery::{Phase, Reduction, Undo};
use super::rtt::RttEstimator;
use super::scoreboard::Scoreboard;
use crate::congestion::{Controller, Signal, Window};
use crate::outcome::FlowOutcome;
use crate::packet::{HEADER_BYTES, Packet, Seq};
use crate::time::{self, MILLISECOND, NEVER, Nanos};
use crate::wiring::{Flow, Recovery, Stack};

/// The largest window that TCP can offer (RFC 7323 section 2.3).
pub const MAX_WINDOW_BYTES: u64 = 1 << 30;
/// What Linux adds to a probe timeout, and adds instead when a lone segment may be ACKed late.
const PROBE_MARGIN: Nanos = 2 * MILLISECOND;
const LONE_PROBE_MARGIN: Nanos = 200 * MILLISECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Handshake {
    NotStarted,
    SynSent,
    Done,
}

/// The tail-loss probe (RFC 8985 section 7).
#[derive(Clone, Copy, PartialEq, Eq)]
enum Probe {
    Idle,
    Due,
    /// Unanswered until `until` is acknowledged.
    Sent {
        until: Seq,
        resent: bool,
    },
}

pub struct Sender {
    stack: Stack,
    mss_bytes: u32,
    receive_window: u32,
    /// The fields that every packet shares, and the latest IP id and echo.
    template: Packet,
    handshake: Handshake,
    application: Application,
    controller: Box<dyn Controller>,
    window: Window,
    board: Scoreboard,
    detector: LossDetector,
    rtt: RttEstimator,
    delivery: Delivery,
    pacer: Pacer,
    /// The cap on the pacing rate, in segments.
    most_per_s: f64,
    phase: Phase,
    reduction: Reduction,
    undo: Option<Undo>,
    probe: Probe,
    /// New segments still to leave in the current burst, and whether the last carries PSH.
    burst_left: u32,
    burst_pushes: bool,
    /// The window counts as full until this has been acknowledged.
    full_until: Seq,
    /// The most segments outstanding in the window of data that ends at `peak_until`.
    peak_outstanding: u32,
    peak_until: Seq,
    timeout_at: Nanos,
    probe_at: Nanos,
    /// When the start time, the pacer or the application next lets it send.
    wake_at: Nanos,
}

impl Sender {
    pub fn new(
        flow: &Flow,
        template: Packet,
        application: Application,
        controller: Box<dyn Controller>,
    ) -> Self {
        let window_bytes = flow.window_bytes.map_or(MAX_WINDOW_BYTES, |w| w.min(MAX_WINDOW_BYTES));
        let size_bytes = flow.mss_bytes + HEADER_BYTES;
        Self {
            stack: flow.stack,
            mss_bytes: flow.mss_bytes,
            receive_window: window_bytes as u32 / flow.mss_bytes,
            template: Packet { size_bytes, ..template },
            handshake: Handshake::NotStarted,
            application,
            controller,
            window: Window::new(flow),
            board: Scoreboard::default(),
            detector: LossDetector::new(flow.stack.recovery),
            rtt: RttEstimator::new(time::from_ms(flow.stack.min_rto_ms)),
            delivery: Delivery::default(),
            pacer: Pacer::default(),
            most_per_s: flow.pacing_mbps.unwrap_or(f64::INFINITY) / 8e-6 / f64::from(size_bytes),
            phase: Phase::Open,
            reduction: Reduction::default(),
            undo: None,
            probe: Probe::Idle,
            burst_left: 0,
            burst_pushes: false,
            full_until: 0,
            peak_outstanding: 0,
            peak_until: 0,
            timeout_at: NEVER,
            probe_at: NEVER,
            wake_at: if flow.after.is_some() { NEVER } else { time::from_s(flow.start_s) },
        }
    }

    pub fn start_at(&mut self, at: Nanos) {
        self.wake_at = at;
    }

    pub fn cwnd_segments(&self) -> f64 {
        self.window.cwnd
    }

    pub fn smoothed_rtt(&self) -> Nanos {
        self.rtt.smoothed
    }

    pub fn deadline(&self) -> Nanos {
        self.wake_at.min(self.timeout_at).min(self.probe_at).min(self.detector.deadline)
    }

    pub fn on_timer(&mut self, now: Nanos, outcome: &mut FlowOutcome) {
        if self.detector.deadline <= now {
            let was_recovering = self.is_recovering();
            self.find_losses(now, outcome);
            if self.is_recovering() && !was_recovering && self.controller.uses_prr() {
                self.reduction.pace(&mut self.window, self.board.in_flight(), 1, false);
            }
        } else if self.probe_at <= now {
            (self.probe, self.probe_at) = (Probe::Due, NEVER);
            self.timeout_at = now + self.rtt.timeout();
        } else if self.timeout_at <= now {
            outcome.timeouts += 1;
            self.on_timeout(now);
        }
    }

    fn has_rack(&self) -> bool {
        self.stack.recovery == Recovery::Rack
    }

    fn is_recovering(&self) -> bool {
        matches!(self.phase, Phase::Recovery | Phase::Loss)
    }

    /// RFC 6298 section 5 and RFC 5681 section 3.1.
    fn on_timeout(&mut self, now: Nanos) {
        if self.phase == Phase::Open {
            self.undo = self.has_rack().then(|| Undo::new(self.window));
        }
        // Linux lowers ssthresh once for a window of data; older stacks for each new timeout.
        let is_news = match self.phase {
            Phase::Open => true,
            Phase::Loss => self.rtt.backoffs == 0,
            Phase::Cwr | Phase::Recovery => !self.has_rack(),
        };
        if is_news {
            self.lower_ssthresh(now, Signal::Timeout);
        }
        self.window.restart();
        self.controller.on_timeout(&mut self.window);
        self.resend_all();
        (self.probe, self.probe_at, self.detector.deadline) = (Probe::Idle, NEVER, NEVER);
        self.rtt.backoffs += 1;
        self.timeout_at = now + self.rtt.timeout();
    }

    fn resend_all(&mut self) {
        for seq in self.board.snd_una..self.board.next() {
            self.board.mark_lost(seq);
        }
        self.board.set_duplicates(0);
        self.phase = Phase::Loss;
        self.reduction = Reduction::new(self.board.next(), self.window.cwnd);
    }

    fn lower_ssthresh(&mut self, now: Nanos, signal: Signal) {
        let target = self.controller.on_signal(&self.window, now, signal);
        self.window.set_ssthresh(target);
    }

    fn begin_reduction(
        &mut self,
        now: Nanos,
        phase: Phase,
        signal: Signal,
        outcome: &mut FlowOutcome,
    ) {
        if self.phase == Phase::Open {
            outcome.recoveries += 1;
            let can_undo = phase == Phase::Recovery && self.has_rack();
            self.undo = can_undo.then(|| Undo::new(self.window));
            self.reduction = Reduction::new(0, self.window.cwnd);
            self.lower_ssthresh(now, signal);
            self.template.ecn_signal = self.stack.ecn;
        }
        self.reduction.until = self.board.next();
        self.phase = phase;
        (self.probe, self.probe_at) = (Probe::Idle, NEVER);
    }

    /// Returns how many segments were newly deemed lost.
    fn find_losses(&mut self, now: Nanos, outcome: &mut FlowOutcome) -> u32 {
        self.retransmit_fast(now, outcome);
        let recovering = self.is_recovering();
        let lost = self.detector.detect(now, &mut self.board, &self.rtt, recovering);
        if self.board.lost > 0 && !recovering {
            self.begin_reduction(now, Phase::Recovery, Signal::Loss, outcome);
        }
        lost
    }

    fn arm_probe(&mut self, now: Nanos) {
        let applies = self.has_rack()
            && self.probe == Probe::Idle
            && !self.is_recovering()
            && self.board.sacked == 0;
        self.probe_at = match self.board.outstanding() {
            outstanding @ 1.. if applies => {
                let margin = if outstanding == 1 { LONE_PROBE_MARGIN } else { PROBE_MARGIN };
                (now + 2 * self.rtt.smoothed + margin).min(self.timeout_at)
            }
            _ => NEVER,
        };
    }
}
