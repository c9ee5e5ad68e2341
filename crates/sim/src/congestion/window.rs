//! The congestion window, and the ways of moving it that controllers share.

use crate::wiring::Flow;

#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub cwnd: f64,
    pub ssthresh: f64,
    /// Segments acknowledged towards the next increase (Linux's `snd_cwnd_cnt`).
    credit: f64,
    initial: f64,
    keeps_fractions: bool,
    /// How many real segments each one stands for.
    pub scale: f64,
}

impl Window {
    /// RFC 5681 section 3.1, equation 4.
    pub const MIN_SSTHRESH: f64 = 2.0;

    pub fn new(flow: &Flow) -> Self {
        let initial = (f64::from(flow.stack.initial_window) / flow.scale).ceil();
        Self {
            cwnd: initial,
            initial,
            ssthresh: f64::INFINITY,
            credit: 0.0,
            keeps_fractions: flow.stack.byte_window,
            scale: flow.scale,
        }
    }

    pub fn in_slow_start(&self) -> bool {
        self.cwnd < self.ssthresh
    }

    /// Grows by one for each of `segments` up to ssthresh, and returns those left over.
    pub fn slow_start(&mut self, segments: u32) -> f64 {
        let used = f64::from(segments).min(self.ssthresh - self.cwnd).max(0.0);
        self.cwnd += used;
        f64::from(segments) - used
    }

    /// Grows by one segment for every `per_increase` acknowledged (`tcp_cong_avoid_ai`).
    pub fn increase(&mut self, acknowledged: f64, per_increase: f64) {
        // Credit saved up at a slower pace buys one segment, not a burst of them.
        if self.credit >= per_increase {
            (self.cwnd, self.credit) = (self.cwnd + 1.0, 0.0);
        }
        self.credit += acknowledged;
        if self.credit >= per_increase {
            let steps = (self.credit / per_increase).floor();
            self.cwnd += steps;
            self.credit -= steps * per_increase;
        }
    }

    /// Sets the target of a reduction. Linux rounds it down and forfeits the credit.
    pub fn set_ssthresh(&mut self, target: f64) {
        self.ssthresh = target.max(Self::MIN_SSTHRESH);
        if !self.keeps_fractions {
            (self.ssthresh, self.credit) = (self.ssthresh.floor(), 0.0);
        }
    }

    /// Keeps a share of the window, at once. No recovery begins, so the credit stays.
    pub fn cut(&mut self, kept: f64) {
        let credit = self.credit;
        self.set_ssthresh(kept * self.cwnd);
        (self.cwnd, self.credit) = (self.ssthresh, credit);
    }

    /// After idling, towards the initial window. ssthresh remembers most of what it was.
    pub fn decay(&mut self, halvings: u64) {
        self.ssthresh = self.ssthresh.max((0.75 * self.cwnd).floor());
        let halved = (self.cwnd / 2f64.powf(halvings as f64)).floor();
        self.cwnd = halved.max(self.initial.min(self.cwnd));
    }

    /// The loss window, after a timeout.
    pub fn restart(&mut self) {
        self.cwnd = 1.0;
    }
}
