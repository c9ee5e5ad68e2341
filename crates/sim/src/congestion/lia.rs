//! MPTCP's linked increases (RFC 6356) for the subflows of one `group`.
//!
//! `lia` always couples them. `lia-tr` is Zhang's switch: they run as separate Reno flows, and are
//! coupled for 100 s whenever the trend lines of two of them say that they share a bottleneck.

use std::cell::RefCell;
use std::rc::Rc;

use super::reno::Reno;
use super::trend_line::{Rise, TrendLine};
use super::{Ack, Built, Controller, Setup, Window};
use crate::tcp::Phase;
use crate::time::{self, NEVER, Nanos, SECOND};

/// Zhang, sections 4.3 and 5.2.
const DECIDE_EVERY: Nanos = 5 * SECOND;
const COUPLED_FOR: Nanos = 100 * SECOND;

#[derive(Default)]
struct Subflow {
    /// 0 while it is not sending.
    cwnd: f64,
    rtt_s: f64,
    trend: TrendLine,
}

#[derive(Default)]
struct Session {
    subflows: Vec<Subflow>,
    coupled_until: Nanos,
    decided_at: Nanos,
}

impl Session {
    /// The window total over alpha: segments to acknowledge for an increase of one (equation 1).
    fn per_increase(&self) -> f64 {
        let sending = || self.subflows.iter().filter(|subflow| subflow.cwnd > 0.0);
        let rate: f64 = sending().map(|subflow| subflow.cwnd / subflow.rtt_s).sum();
        let best =
            sending().map(|subflow| subflow.cwnd / subflow.rtt_s.powi(2)).fold(0.0, f64::max);
        rate * rate / best
    }

    fn decide(&mut self, now: Nanos) {
        self.decided_at = now;
        let rises: Vec<Rise> =
            self.subflows.iter_mut().filter_map(|subflow| subflow.trend.take_longest()).collect();
        if rises.iter().enumerate().any(|(i, a)| rises[..i].iter().any(|b| a.matches(b))) {
            self.coupled_until = now + COUPLED_FOR;
        }
    }
}

struct Lia {
    session: Rc<RefCell<Session>>,
    index: usize,
    switches: bool,
}

pub fn build(setup: &mut Setup) -> Built {
    join(setup, false)
}

pub fn build_switching(setup: &mut Setup) -> Built {
    join(setup, true)
}

fn join(setup: &mut Setup, switches: bool) -> Built {
    let session = setup.shared::<Session>()?;
    let index = session.borrow().subflows.len();
    session.borrow_mut().subflows.push(Subflow::default());
    session.borrow_mut().coupled_until = if switches { 0 } else { NEVER };
    Ok(Box::new(Lia { session, index, switches }))
}

impl Controller for Lia {
    fn on_ack(&mut self, window: &mut Window, ack: &Ack) {
        let session = &mut *self.session.borrow_mut();
        let own = &mut session.subflows[self.index];
        // Section 3: during fast recovery, a subflow counts with the window it is heading for.
        own.cwnd = if ack.phase == Phase::Recovery { window.ssthresh } else { window.cwnd };
        own.rtt_s = time::to_s(ack.smoothed_rtt);
        if self.switches && ack.rtt.is_some() {
            // Zhang, section 5: the test is fed the smoothed RTT, at each ACK.
            own.trend.add(time::to_s(ack.now), own.rtt_s);
            if ack.now >= session.decided_at + DECIDE_EVERY {
                session.decide(ack.now);
            }
        }
        if ack.now >= session.coupled_until {
            return { Reno::STANDARD }.on_ack(window, ack);
        }
        let left = window.slow_start(ack.growth);
        if left > 0.0 {
            window.increase(left, session.per_increase().max(window.cwnd) * window.scale);
        }
    }

    fn on_congestion(&mut self, window: &Window) -> f64 {
        window.cwnd / 2.0
    }

    fn on_finished(&mut self) {
        self.session.borrow_mut().subflows[self.index].cwnd = 0.0;
    }
}
