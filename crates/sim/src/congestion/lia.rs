//! MPTCP's linked increases (RFC 6356) for the subflows of one `group`.
//!
//! `lia` always couples them. `lia-tr` is Zhang's switch: they run as separate Reno flows, and are
//! coupled for 100 s whenever the trend lines of two of them say that they share a bottleneck.
//! `lia-si` decides as often by the same-instant test, and couples only those that share one.

use std::cell::RefCell;
use std::rc::Rc;

use super::same_instant::Delays;
use super::trend_line::{Rise, TrendLine};
use super::{Ack, Built, Controller, Setup, Window};
use crate::tcp::Phase;
use crate::time::{self, Nanos, SECOND};

/// Zhang, sections 4.3 and 5.2.
const DECIDE_EVERY: Nanos = 5 * SECOND;
const COUPLED_FOR: Nanos = 100 * SECOND;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Test {
    TrendLine,
    SameInstant,
}

#[derive(Default)]
struct Subflow {
    /// 0 while it is not sending.
    cwnd: f64,
    rtt_s: f64,
    /// The first of the subflows that it is coupled with, which may be itself.
    leader: usize,
    trend: TrendLine,
    delays: Delays,
}

#[derive(Default)]
struct Session {
    subflows: Vec<Subflow>,
    coupled_until: Nanos,
    decided_at: Nanos,
}

impl Session {
    /// The window total over alpha: segments to acknowledge for an increase of one (equation 1).
    fn per_increase(&self, leader: usize) -> f64 {
        let sending = || {
            self.subflows.iter().filter(|subflow| subflow.cwnd > 0.0 && subflow.leader == leader)
        };
        let rate: f64 = sending().map(|subflow| subflow.cwnd / subflow.rtt_s).sum();
        let best =
            sending().map(|subflow| subflow.cwnd / subflow.rtt_s.powi(2)).fold(0.0, f64::max);
        rate * rate / best
    }

    fn decide_by_trend_line(&mut self, now: Nanos) {
        let rises: Vec<Rise> =
            self.subflows.iter_mut().filter_map(|subflow| subflow.trend.take_longest()).collect();
        if rises.iter().enumerate().any(|(i, a)| rises[..i].iter().any(|b| a.matches(b))) {
            self.coupled_until = now + COUPLED_FOR;
        }
        for (index, subflow) in self.subflows.iter_mut().enumerate() {
            subflow.leader = if now < self.coupled_until { 0 } else { index };
        }
    }

    fn decide_by_same_instant(&mut self) {
        for index in 0..self.subflows.len() {
            let (earlier, own) = (&self.subflows[..index], &self.subflows[index]);
            let mut leaders = earlier.iter().enumerate().filter(|(at, other)| other.leader == *at);
            let found = leaders.find(|(_, leader)| leader.delays.matches(&own.delays));
            self.subflows[index].leader = found.map_or(index, |(at, _)| at);
        }
        self.subflows.iter_mut().for_each(|subflow| subflow.delays.clear());
    }
}

struct Lia {
    session: Rc<RefCell<Session>>,
    index: usize,
    test: Option<Test>,
}

pub fn build(setup: &mut Setup) -> Built {
    join(setup, None)
}

pub fn build_by_trend_line(setup: &mut Setup) -> Built {
    join(setup, Some(Test::TrendLine))
}

pub fn build_by_same_instant(setup: &mut Setup) -> Built {
    join(setup, Some(Test::SameInstant))
}

fn join(setup: &mut Setup, test: Option<Test>) -> Built {
    let session = setup.shared::<Session>()?;
    let index = session.borrow().subflows.len();
    let leader = if test.is_some() { index } else { 0 };
    session.borrow_mut().subflows.push(Subflow { leader, ..Subflow::default() });
    Ok(Box::new(Lia { session, index, test }))
}

impl Controller for Lia {
    fn on_ack(&mut self, window: &mut Window, ack: &Ack) {
        let session = &mut *self.session.borrow_mut();
        let own = &mut session.subflows[self.index];
        // Section 3: during fast recovery, a subflow counts with the window it is heading for.
        own.cwnd = if ack.phase == Phase::Recovery { window.ssthresh } else { window.cwnd };
        own.rtt_s = time::to_s(ack.smoothed_rtt);
        if let Some((test, rtt)) = self.test.zip(ack.rtt) {
            match test {
                // Zhang, section 5: the test is fed the smoothed RTT, at each ACK.
                Test::TrendLine => own.trend.add(time::to_s(ack.now), own.rtt_s),
                Test::SameInstant if ack.may_be_delayed => {}
                Test::SameInstant => own.delays.add(time::to_s(ack.now), time::to_s(rtt)),
            }
            if ack.now >= session.decided_at + DECIDE_EVERY {
                session.decided_at = ack.now;
                match test {
                    Test::TrendLine => session.decide_by_trend_line(ack.now),
                    Test::SameInstant => session.decide_by_same_instant(),
                }
            }
        }
        let left = window.slow_start(ack.growth);
        if left > 0.0 {
            // Alone, a subflow is Reno.
            let per_increase = session.per_increase(session.subflows[self.index].leader);
            window.increase(left, per_increase.max(window.cwnd) * window.scale);
        }
    }

    fn on_congestion(&mut self, window: &Window) -> f64 {
        window.cwnd / 2.0
    }

    fn on_finished(&mut self) {
        self.session.borrow_mut().subflows[self.index].cwnd = 0.0;
    }
}
