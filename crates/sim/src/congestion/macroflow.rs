//! Akella's macroflow: flows of one `group` share a single Reno window, and send at equal rates.
//!
//! The Congestion Manager (RFC 3124) hands out packets in turn. Here each flow holds a part of the
//! window in proportion to its round trip, and at least one segment, which gives the same rates.
//!
//! Option `split_s`: when the flow leaves, to go on as plain Reno from the window that it has.

use std::cell::RefCell;
use std::rc::Rc;

use super::reno::Reno;
use super::{Ack, Built, Controller, Setup, Window};
use crate::tcp::Phase;
use crate::time::{self, Nanos};

#[derive(Default)]
struct Macroflow {
    /// It outlives the flows, so that a later one starts where they left off.
    window: Option<Window>,
    /// The sum over the flows that are sending.
    total_rtt: Nanos,
    /// Losses within a round trip are one event, whichever flows they strike.
    reduced_until: Nanos,
}

struct Member {
    group: Rc<RefCell<Macroflow>>,
    /// What it has added to `total_rtt`: 0 before it joins and after it leaves.
    rtt: Nanos,
    now: Nanos,
    split_at: Nanos,
}

pub fn build(setup: &mut Setup) -> Built {
    let split_at = time::from_s(setup.option("split_s", f64::INFINITY)?);
    Ok(Box::new(Member { group: setup.shared()?, rtt: 0, now: 0, split_at }))
}

impl Member {
    fn set_rtt(&mut self, rtt: Nanos) {
        let total_rtt = &mut self.group.borrow_mut().total_rtt;
        *total_rtt = *total_rtt - self.rtt + rtt;
        self.rtt = rtt;
    }

    /// Changes the shared window, and returns this flow's part of it.
    fn part_after(&self, own: &Window, change: impl FnOnce(&mut Window)) -> f64 {
        let group = &mut *self.group.borrow_mut();
        let shared = group.window.get_or_insert(*own);
        change(shared);
        (shared.cwnd * self.rtt as f64 / group.total_rtt as f64).round().max(1.0)
    }
}

impl Controller for Member {
    fn on_connected(&mut self, now: Nanos, rtt: Nanos, window: &mut Window) {
        if now < self.split_at {
            self.set_rtt(rtt);
            window.cwnd = self.part_after(window, |_| {});
        }
    }

    fn on_ack(&mut self, window: &mut Window, ack: &Ack) {
        self.now = ack.now;
        if self.rtt > 0 && ack.now >= self.split_at {
            self.on_finished();
            window.set_ssthresh(window.ssthresh.min(window.cwnd));
        }
        if self.rtt == 0 {
            return { Reno::STANDARD }.on_ack(window, ack);
        }
        self.set_rtt(ack.smoothed_rtt);
        let part = self.part_after(window, |shared| { Reno::STANDARD }.on_ack(shared, ack));
        if matches!(ack.phase, Phase::Open | Phase::Loss) {
            (window.cwnd, window.ssthresh) = (part, part);
        }
    }

    fn on_congestion(&mut self, window: &Window) -> f64 {
        if self.rtt == 0 {
            return window.cwnd / 2.0;
        }
        let is_new_event = self.now >= self.group.borrow().reduced_until;
        if is_new_event {
            self.group.borrow_mut().reduced_until = self.now + self.rtt;
        }
        self.part_after(window, |shared| {
            if is_new_event {
                shared.set_ssthresh(shared.cwnd / 2.0);
                shared.cwnd = shared.ssthresh;
            }
        })
    }

    fn on_timeout(&mut self, window: &mut Window) {
        if self.rtt > 0 {
            self.part_after(window, Window::restart);
        }
    }

    fn on_finished(&mut self) {
        self.set_rtt(0);
    }
}
