//! A congestion control that is written in Python: an instance of `pathlens.Controller`.
//!
//! The instance holds the window that it wants. Unless it has full control, the sender treats that
//! as Linux treats `cong_avoid` and `ssthresh`: it reaches a reduced window by PRR, slow-starts
//! back to it after a timeout or a pause, and allows no growth meanwhile or with room to spare.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use pathlens_sim::congestion::{Ack, Controller, Nanos, Phase, Signal, Window};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyString;

use crate::sim::invalid;

/// The pacer's clock would overflow at a much lower rate.
const LEAST_PACING_MBPS: f64 = 0.001;
/// More than any receive window holds.
const MOST_SEGMENTS: f64 = 1e9;

/// Ends the runs at the first exception of any controller, and keeps it.
#[derive(Default)]
pub struct Failure {
    pub stop: AtomicBool,
    pub error: OnceLock<PyErr>,
}

/// What `on_ack` is told. `pathlens.Controller` describes the fields.
#[pyclass(frozen, get_all, name = "Ack", module = "pathlens._core")]
pub struct AckEvent {
    time_s: f64,
    segments: u32,
    lost_segments: u32,
    in_flight_segments: u32,
    rtt_ms: Option<f64>,
    smoothed_rtt_ms: f64,
    min_rtt_ms: f64,
    delivery_mbps: Option<f64>,
    is_marked: bool,
    is_recovering: bool,
}

/// What `on_loss` is told.
#[pyclass(frozen, get_all, name = "Loss", module = "pathlens._core")]
pub struct LossEvent {
    time_s: f64,
    cause: &'static str,
}

pub struct Scripted {
    instance: Py<PyAny>,
    failure: Arc<Failure>,
    mbps_per_segment_per_s: f64,
    has_full_control: bool,
    window_segments: f64,
    pacing_mbps: Option<f64>,
    min_rtt: Nanos,
}

impl Scripted {
    pub fn new(instance: Py<PyAny>, failure: Arc<Failure>) -> Self {
        let mut scripted = Self {
            instance,
            failure,
            mbps_per_segment_per_s: 0.0,
            has_full_control: false,
            window_segments: 1.0,
            pacing_mbps: None,
            min_rtt: Nanos::MAX,
        };
        scripted.attempt(|this, instance| {
            this.has_full_control = instance.getattr("has_full_control")?.is_truthy()?;
            this.mbps_per_segment_per_s =
                8e-6 * instance.getattr("packet_bytes")?.extract::<f64>()?;
            this.read(instance)
        });
        scripted
    }

    fn attempt(&mut self, step: impl FnOnce(&mut Self, &Bound<PyAny>) -> PyResult<()>) {
        if self.failure.error.get().is_none()
            && let Err(error) = Python::attach(|py| step(self, &self.instance.bind(py).clone()))
        {
            self.failure.error.get_or_init(|| error);
            self.failure.stop.store(true, Ordering::Relaxed);
        }
    }

    fn read(&mut self, instance: &Bound<PyAny>) -> PyResult<()> {
        let py = instance.py();
        let window = intern!(py, "window_segments");
        self.window_segments = number(instance, window, 0.0)?.clamp(1.0, MOST_SEGMENTS);
        let pacing = intern!(py, "pacing_mbps");
        let paces = !instance.getattr(pacing)?.is_none();
        self.pacing_mbps =
            paces.then(|| number(instance, pacing, LEAST_PACING_MBPS)).transpose()?;
        Ok(())
    }

    fn write(&mut self, instance: &Bound<PyAny>, segments: f64) -> PyResult<()> {
        self.window_segments = segments;
        instance.setattr(intern!(instance.py(), "window_segments"), segments)
    }
}

fn number(instance: &Bound<PyAny>, name: &Bound<PyString>, least: f64) -> PyResult<f64> {
    let value = instance.getattr(name)?;
    match value.extract() {
        Ok(number) if number >= least => Ok(number),
        _ => Err(invalid(format!(
            "{} set {name} to {value:?}; it must be a number of at least {least}",
            instance.get_type().name()?
        ))),
    }
}

impl Controller for Scripted {
    fn on_connected(&mut self, _now: Nanos, rtt: Nanos, window: &mut Window) {
        (self.min_rtt, window.cwnd) = (rtt, self.window_segments);
    }

    fn on_ack(&mut self, window: &mut Window, ack: &Ack) {
        self.min_rtt = self.min_rtt.min(ack.rtt.unwrap_or(Nanos::MAX));
        let is_reducing = matches!(ack.phase, Phase::Cwr | Phase::Recovery);
        let event = AckEvent {
            time_s: ack.now as f64 / 1e9,
            segments: ack.delivered,
            lost_segments: ack.lost,
            in_flight_segments: ack.in_flight,
            rtt_ms: ack.rtt.map(|rtt| rtt as f64 / 1e6),
            smoothed_rtt_ms: ack.smoothed_rtt as f64 / 1e6,
            min_rtt_ms: self.min_rtt as f64 / 1e6,
            delivery_mbps: ack.rate.map(|rate| rate.segments_per_s * self.mbps_per_segment_per_s),
            is_marked: ack.echoes_mark,
            is_recovering: ack.phase != Phase::Open,
        };
        self.attempt(|this, instance| {
            let mut most = MOST_SEGMENTS;
            if !this.has_full_control {
                // Only an undone reduction raises the sender's window, beyond the least target.
                if !is_reducing && window.cwnd > this.window_segments.max(Window::MIN_SSTHRESH) {
                    this.write(instance, window.cwnd)?;
                }
                if ack.growth == 0 || window.cwnd < this.window_segments.floor() {
                    most = this.window_segments;
                }
            }
            let grown = window.cwnd + f64::from(ack.growth);
            instance.call_method1(intern!(instance.py(), "on_ack"), (event,))?;
            this.read(instance)?;
            if this.window_segments > most {
                this.write(instance, most)?;
            }
            if this.has_full_control || most == MOST_SEGMENTS {
                window.cwnd = this.window_segments;
            } else if !is_reducing {
                window.cwnd = this.window_segments.min(grown);
            }
            Ok(())
        });
    }

    fn on_congestion(&mut self, _window: &Window) -> f64 {
        self.window_segments
    }

    fn on_signal(&mut self, window: &Window, now: Nanos, signal: Signal) -> f64 {
        let cause = match signal {
            Signal::Loss => "loss",
            Signal::Mark => "mark",
            Signal::Timeout => "timeout",
        };
        self.attempt(|this, instance| {
            if !this.has_full_control {
                // Linux forfeits the credit towards the next whole segment.
                this.write(instance, this.window_segments.floor())?;
            }
            instance.call_method1("on_loss", (LossEvent { time_s: now as f64 / 1e9, cause },))?;
            this.read(instance)
        });
        self.on_congestion(window)
    }

    fn uses_prr(&self) -> bool {
        !self.has_full_control
    }

    fn pacing_rate(&self) -> Option<f64> {
        self.pacing_mbps.map(|mbps| mbps / self.mbps_per_segment_per_s)
    }
}
