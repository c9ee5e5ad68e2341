//! One reduction of the window: its pace (PRR, RFC 6937) and whether it can be taken back.

use crate::congestion::Window;
use crate::packet::Seq;
use crate::time::Nanos;

/// Linux's `ca_state`, with Disorder counted as Open.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Open,
    /// Reducing for an ECN mark.
    Cwr,
    /// Fast recovery.
    Recovery,
    /// After a timeout.
    Loss,
}

#[derive(Default)]
pub struct Reduction {
    /// It ends when this has been acknowledged.
    pub until: Seq,
    prior_cwnd: f64,
    delivered: u32,
    sent: u32,
}

impl Reduction {
    pub fn new(until: Seq, prior_cwnd: f64) -> Self {
        Self { until, prior_cwnd, delivered: 0, sent: 0 }
    }

    pub fn on_sent(&mut self) {
        self.sent += 1;
    }

    /// Sets the window so that sending stays in proportion to delivery. `is_safe` tells that
    /// the ACK advanced and showed no new loss, which earns one segment more.
    pub fn pace(&mut self, window: &mut Window, in_flight: u32, delivered: u32, is_safe: bool) {
        self.delivered += delivered;
        let (total, sent) = (f64::from(self.delivered), f64::from(self.sent));
        let room = window.ssthresh - f64::from(in_flight);
        let allowed = if room < 0.0 {
            (total * window.ssthresh / self.prior_cwnd).ceil() - sent
        } else {
            room.min((total - sent).max(delivered.into()) + f64::from(is_safe))
        };
        // The fast retransmission always goes.
        window.cwnd = f64::from(in_flight) + allowed.max(f64::from(self.sent == 0));
    }
}

/// What is needed to take a spurious reduction back (Eifel, RFC 3522; DSACK, RFC 3708).
pub struct Undo {
    pub window: Window,
    first_resent_at: Option<Nanos>,
    /// Retransmissions that no DSACK has shown to be spurious.
    unexplained: u32,
}

impl Undo {
    pub fn new(window: Window) -> Self {
        Self { window, first_resent_at: None, unexplained: 0 }
    }

    pub fn on_resent(&mut self, now: Nanos) {
        self.first_resent_at.get_or_insert(now);
        self.unexplained += 1;
    }

    /// Returns whether every retransmission has now been reported as a duplicate.
    pub fn on_dsack(&mut self) -> bool {
        self.unexplained = self.unexplained.saturating_sub(1);
        self.first_resent_at.is_some() && self.unexplained == 0
    }

    /// Whether an ACK that advances and echoes `echo` answers an original transmission.
    pub fn answers_original(&self, echo: Nanos) -> bool {
        self.first_resent_at.is_none_or(|resent_at| echo < resent_at)
    }
}
