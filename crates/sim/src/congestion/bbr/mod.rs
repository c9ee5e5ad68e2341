//! BBR version 1 (draft-cardwell-iccrg-bbr-congestion-control-00), with Linux's additions:
//! headroom for offloaded bursts and bunched ACKs, and the detection of policers.

mod model;
mod policing;

use model::Model;

use super::{Ack, Built, Controller, Setup, Window};
use crate::random::Random;
use crate::tcp::{Phase, burst_segments};
use crate::time::{self, MILLISECOND, NEVER, Nanos};

/// 2/ln 2, which doubles the rate in each round trip.
const STARTUP_GAIN: f64 = 2.885;
const CWND_GAIN: f64 = 2.0;
const CYCLE_GAINS: [f64; 8] = [1.25, 0.75, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0];
/// Pacing stays just under the estimate, so that a queue drains.
const PACING_SHARE: f64 = 0.99;
const MIN_CWND: f64 = 4.0;
const PROBE_RTT_TIME: Nanos = 200 * MILLISECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    Startup,
    Drain,
    ProbeBandwidth {
        step: usize,
        since: Nanos,
    },
    /// `floor` is when the flight fell to its minimum, and the total delivered then.
    ProbeRtt {
        floor: Option<(Nanos, u32)>,
    },
}

struct Bbr {
    model: Model,
    mode: Mode,
    mss_bytes: u32,
    initial_cwnd: f64,
    pacing_rate: f64,
    /// The window to go back to after a recovery or ProbeRTT.
    prior_cwnd: f64,
    last_phase: Phase,
    /// In the first round of a recovery it sends one segment for each one delivered.
    conserving: bool,
    random: Random,
}

pub fn build(setup: &mut Setup) -> Built {
    Ok(Box::new(Bbr {
        model: Model::default(),
        mode: Mode::Startup,
        mss_bytes: setup.flow.mss_bytes,
        initial_cwnd: setup.flow.stack.initial_window.into(),
        pacing_rate: 0.0,
        prior_cwnd: 0.0,
        last_phase: Phase::Open,
        conserving: false,
        random: setup.random.fork(),
    }))
}

impl Bbr {
    /// The gains of the pacing rate and of the window.
    fn gains(&self) -> (f64, f64) {
        match self.mode {
            Mode::Startup => (STARTUP_GAIN, STARTUP_GAIN),
            Mode::Drain => (1.0 / STARTUP_GAIN, STARTUP_GAIN),
            Mode::ProbeBandwidth { .. } if self.model.is_policed() => (1.0, CWND_GAIN),
            Mode::ProbeBandwidth { step, .. } => (CYCLE_GAINS[step], CWND_GAIN),
            Mode::ProbeRtt { .. } => (1.0, 1.0),
        }
    }

    /// Adds what the hosts' bursts and delayed ACKs hold (`bbr_quantization_budget`).
    fn with_headroom(&self, segments: f64) -> f64 {
        let bursts = 3 * burst_segments(self.pacing_rate, self.mss_bytes, NEVER);
        let probing = matches!(self.mode, Mode::ProbeBandwidth { step: 0, .. });
        // Rounds up without `ceil`, a library call on baseline x86-64.
        let whole = segments as u32 + u32::from(f64::from(segments as u32) < segments);
        f64::from((whole + bursts).next_multiple_of(2) + 2 * u32::from(probing))
    }

    fn flight_for(&self, gain: f64) -> f64 {
        self.with_headroom(gain * self.model.bdp_segments())
    }

    fn probe_bandwidth(&mut self, now: Nanos) -> Mode {
        // Any step but the draining one.
        let step = (2 + (self.random.uniform() * 7.0) as usize) % CYCLE_GAINS.len();
        Mode::ProbeBandwidth { step, since: now }
    }

    fn is_step_over(&self, since: Nanos, ack: &Ack) -> bool {
        let (gain, flight) = (self.gains().0, f64::from(ack.prior_in_flight));
        let has_run = ack.now - since > self.model.min_rtt;
        if gain > 1.0 {
            has_run && (ack.lost > 0 || flight >= self.flight_for(gain))
        } else {
            has_run || (gain < 1.0 && flight <= self.flight_for(1.0))
        }
    }

    fn advance(&mut self, window: &mut Window, ack: &Ack) {
        let flight = f64::from(ack.in_flight);
        self.mode = match self.mode {
            Mode::Startup if self.model.is_pipe_full() => Mode::Drain,
            Mode::Drain if flight <= self.flight_for(1.0) => self.probe_bandwidth(ack.now),
            Mode::ProbeBandwidth { step, since } if self.is_step_over(since, ack) => {
                Mode::ProbeBandwidth { step: (step + 1) % CYCLE_GAINS.len(), since: ack.now }
            }
            Mode::ProbeRtt { floor: None } if flight <= MIN_CWND => {
                Mode::ProbeRtt { floor: Some((ack.now, ack.total_delivered)) }
            }
            Mode::ProbeRtt { floor: Some((since, delivered)) }
                if ack.now > since + PROBE_RTT_TIME
                    && ack.rate.is_some_and(|rate| rate.prior_delivered >= delivered) =>
            {
                self.model.min_rtt_at = ack.now;
                window.cwnd = window.cwnd.max(self.prior_cwnd);
                if self.model.is_pipe_full() {
                    self.probe_bandwidth(ack.now)
                } else {
                    Mode::Startup
                }
            }
            mode => mode,
        };
    }

    fn save_cwnd(&mut self, window: &Window) {
        let is_lowered = matches!(self.last_phase, Phase::Recovery | Phase::Loss)
            || matches!(self.mode, Mode::ProbeRtt { .. });
        self.prior_cwnd = if is_lowered { self.prior_cwnd.max(window.cwnd) } else { window.cwnd };
    }

    fn follow_recovery(&mut self, window: &mut Window, ack: &Ack) {
        let is_recovering = |phase| matches!(phase, Phase::Recovery | Phase::Loss);
        window.cwnd = (window.cwnd - f64::from(ack.lost)).max(1.0);
        if ack.phase == Phase::Recovery && self.last_phase != Phase::Recovery {
            self.conserving = true;
            self.model.restart_round(ack);
            window.cwnd = f64::from(ack.in_flight + ack.delivered);
        } else if is_recovering(self.last_phase) && !is_recovering(ack.phase) {
            self.conserving = false;
            window.cwnd = window.cwnd.max(self.prior_cwnd);
        }
        self.last_phase = ack.phase;
    }

    fn set_cwnd(&mut self, window: &mut Window, ack: &Ack) {
        self.follow_recovery(window, ack);
        let grown = window.cwnd + f64::from(ack.delivered);
        let target = self.with_headroom(
            self.gains().1 * self.model.bdp_segments() + self.model.bunched_segments(),
        );
        window.cwnd = if self.conserving {
            window.cwnd.max(f64::from(ack.in_flight + ack.delivered))
        } else if self.model.is_pipe_full() {
            grown.min(target).max(MIN_CWND)
        } else if window.cwnd < target || f64::from(ack.total_delivered) < self.initial_cwnd {
            grown.max(MIN_CWND)
        } else {
            window.cwnd
        };
    }
}

impl Controller for Bbr {
    fn on_connected(&mut self, now: Nanos, rtt: Nanos, window: &mut Window) {
        (self.model.min_rtt, self.model.min_rtt_at) = (rtt, now);
        self.pacing_rate = STARTUP_GAIN * PACING_SHARE * window.cwnd / time::to_s(rtt);
    }

    fn on_ack(&mut self, window: &mut Window, ack: &Ack) {
        let in_probe_rtt = matches!(self.mode, Mode::ProbeRtt { .. });
        let starts_round = self.model.update(ack, window.cwnd, in_probe_rtt);
        self.conserving &= !starts_round;
        self.advance(window, ack);
        if self.model.update_min_rtt(ack) && !in_probe_rtt {
            self.save_cwnd(window);
            self.mode = Mode::ProbeRtt { floor: None };
        }
        let rate = self.gains().0 * PACING_SHARE * self.model.bandwidth();
        if rate > self.pacing_rate || (self.model.is_pipe_full() && rate > 0.0) {
            self.pacing_rate = rate;
        }
        if ack.delivered > 0 {
            self.set_cwnd(window, ack);
        }
        if matches!(self.mode, Mode::ProbeRtt { .. }) {
            window.cwnd = window.cwnd.min(MIN_CWND);
        }
    }

    fn on_congestion(&mut self, window: &Window) -> f64 {
        self.save_cwnd(window);
        window.ssthresh
    }

    fn on_timeout(&mut self, _window: &mut Window) {
        self.last_phase = Phase::Loss;
        self.model.forget_growth();
    }

    fn uses_prr(&self) -> bool {
        false
    }

    fn pacing_rate(&self) -> Option<f64> {
        Some(self.pacing_rate)
    }
}
