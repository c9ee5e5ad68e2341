//! Congestion controls. To add one, write its module and give it a row in [`CONTROLLERS`].

mod bbr;
mod cubic;
mod dctcp;
mod lia;
mod macroflow;
mod pert;
mod reno;
mod same_instant;
mod trend_line;
mod vegas;
mod window;

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

pub use window::Window;

use crate::packet::Seq;
use crate::random::Random;
pub use crate::tcp::{Phase, RateSample};
pub use crate::time::Nanos;
use crate::validate::{InvalidWiring, require};
use crate::wiring::Flow;

type Built = Result<Box<dyn Controller>, InvalidWiring>;
type Constructor = fn(&mut Setup) -> Built;

const CONTROLLERS: &[(&str, Constructor)] = &[
    ("reno", reno::build),
    ("cubic", cubic::build),
    ("bbr", bbr::build),
    ("dctcp", dctcp::build),
    ("pert", pert::build_red),
    ("pert-pi", pert::build_pi),
    ("vegas", vegas::build),
    ("macroflow", macroflow::build),
    ("lia", lia::build),
    ("lia-tr", lia::build_by_trend_line),
    ("lia-si", lia::build_by_same_instant),
];

/// The hooks of Linux's `tcp_congestion_ops`. Windows count segments.
pub trait Controller {
    /// Sees every ACK, and may change the window (`pkts_acked`, `cong_avoid`, `cong_control`).
    fn on_ack(&mut self, window: &mut Window, ack: &Ack);

    /// A loss, a mark or a timeout has begun a reduction; returns its target (`ssthresh`).
    fn on_congestion(&mut self, window: &Window) -> f64;

    /// As `on_congestion`, for a controller that asks when and why.
    fn on_signal(&mut self, window: &Window, _now: Nanos, _signal: Signal) -> f64 {
        self.on_congestion(window)
    }

    /// Whether the receiver must echo just the marked segments (RFC 8257 section 3.2).
    fn needs_every_mark(&self) -> bool {
        false
    }

    /// Data leaves again after the flight was empty for `idle` (`CA_EVENT_TX_START`).
    fn on_restart(&mut self, _now: Nanos, _idle: Nanos) {}

    /// The handshake has finished, and took `rtt` (`init`).
    fn on_connected(&mut self, _now: Nanos, _rtt: Nanos, _window: &mut Window) {}

    /// A timeout has set the window to one segment (`set_state`).
    fn on_timeout(&mut self, _window: &mut Window) {}

    /// The last of the data has been acknowledged (`release`).
    fn on_finished(&mut self) {}

    /// Whether the sender steers the window during a reduction, or leaves that to `on_ack`.
    fn uses_prr(&self) -> bool {
        true
    }

    /// Segments per second, if it paces itself.
    fn pacing_rate(&self) -> Option<f64> {
        None
    }
}

/// Builds a controller that is none of [`CONTROLLERS`].
#[derive(Clone)]
pub struct Supplier(pub Arc<dyn Fn() -> Box<dyn Controller> + Send + Sync>);

impl fmt::Debug for Supplier {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Supplier")
    }
}

/// What begins a reduction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Signal {
    Loss,
    Mark,
    Timeout,
}

/// One ACK, after the sender has processed it.
pub struct Ack {
    pub now: Nanos,
    pub phase: Phase,
    /// The segments that count towards growth: none during a reduction or with room to spare.
    pub growth: u32,
    /// Segments newly acknowledged or SACKed.
    pub delivered: u32,
    /// Segments newly deemed lost.
    pub lost: u32,
    pub total_delivered: u32,
    pub in_flight: u32,
    pub prior_in_flight: u32,
    /// SND.UNA and SND.NXT.
    pub snd_una: Seq,
    pub next: Seq,
    /// The round trip of the newest segment that it covers, unless that was resent.
    pub rtt: Option<Nanos>,
    /// It is a plain ACK of a lone segment, so `rtt` may include the delayed-ACK timer.
    pub may_be_delayed: bool,
    pub echoes_mark: bool,
    pub smoothed_rtt: Nanos,
    pub rate: Option<RateSample>,
}

/// The state that coupled flows share, by the number of their group.
pub(crate) type Groups = BTreeMap<u64, Rc<dyn Any>>;

/// What a controller is built from.
pub(crate) struct Setup<'a> {
    pub flow: &'a Flow,
    pub random: Random,
    unread: BTreeMap<String, f64>,
    groups: &'a mut Groups,
}

impl Setup<'_> {
    /// One of the flow's `cc_options`, all of which are positive numbers.
    pub fn option(&mut self, name: &str, default: f64) -> Result<f64, InvalidWiring> {
        let value = self.unread.remove(name).unwrap_or(default);
        require(value > 0.0, &format!("{name} must be above 0")).map(|()| value)
    }

    /// The state that the flow has in common with those of the same `group` option.
    pub fn shared<T: Default + 'static>(&mut self) -> Result<Rc<RefCell<T>>, InvalidWiring> {
        let group = self.option("group", 1.0)? as u64;
        let state = self.groups.entry(group).or_insert_with(|| Rc::new(RefCell::new(T::default())));
        Rc::downcast(state.clone())
            .map_err(|_| InvalidWiring(format!("group {group} mixes congestion controls")))
    }
}

pub fn names() -> Vec<&'static str> {
    CONTROLLERS.iter().map(|(name, _)| *name).collect()
}

pub(crate) fn build(flow: &Flow, random: Random, groups: &mut Groups) -> Built {
    if let Some(Supplier(supply)) = &flow.supplier {
        return Ok(supply());
    }
    let Some((name, construct)) = CONTROLLERS.iter().find(|(name, _)| *name == flow.cc) else {
        let known = names().join(", ");
        return Err(InvalidWiring(format!("no congestion control {:?}; use {known}", flow.cc)));
    };
    let mut setup = Setup { flow, random, unread: flow.cc_options.clone(), groups };
    let controller = construct(&mut setup)?;
    match setup.unread.keys().next() {
        Some(option) => Err(InvalidWiring(format!("{name} has no option {option:?}"))),
        None => Ok(controller),
    }
}
