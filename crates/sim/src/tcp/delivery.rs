//! Delivery rate estimation (draft-cheng-iccrg-delivery-rate-estimation; Linux `tcp_rate.c`).

use crate::time::{self, Nanos};

/// The state of delivery when a segment was sent.
#[derive(Clone, Copy, Default)]
pub struct Stamp {
    delivered: u32,
    app_limited: bool,
    delivered_at: Nanos,
    /// When the segment that had last been delivered was sent.
    first_sent_at: Nanos,
}

#[derive(Clone, Copy, Debug)]
pub struct RateSample {
    pub segments_per_s: f64,
    /// The total delivered when the sampled segment was sent.
    pub prior_delivered: u32,
    pub app_limited: bool,
}

#[derive(Default)]
pub struct Delivery {
    pub delivered: u32,
    delivered_at: Nanos,
    first_sent_at: Nanos,
    /// Samples understate the path until this many segments have been delivered.
    app_limited_until: u32,
}

impl Delivery {
    pub fn stamp(&mut self, now: Nanos, is_idle: bool) -> Stamp {
        if is_idle {
            (self.delivered_at, self.first_sent_at) = (now, now);
        }
        Stamp {
            delivered: self.delivered,
            app_limited: self.delivered < self.app_limited_until,
            delivered_at: self.delivered_at,
            first_sent_at: self.first_sent_at,
        }
    }

    pub fn on_app_limited(&mut self, in_flight: u32) {
        self.app_limited_until = self.delivered + in_flight + 1;
    }

    /// Counts `segments` as delivered, of which the last to be sent left at `sent_at` with `stamp`.
    pub fn on_delivered(
        &mut self,
        now: Nanos,
        segments: u32,
        (sent_at, stamp): (Nanos, Stamp),
        min_rtt: Nanos,
    ) -> Option<RateSample> {
        self.delivered += segments;
        (self.delivered_at, self.first_sent_at) = (now, sent_at);
        // The longer of the two spans, so that compressed ACKs cannot overstate the rate.
        let interval = sent_at.saturating_sub(stamp.first_sent_at).max(now - stamp.delivered_at);
        (interval >= min_rtt).then(|| RateSample {
            segments_per_s: f64::from(self.delivered - stamp.delivered) / time::to_s(interval),
            prior_delivered: stamp.delivered,
            app_limited: stamp.app_limited,
        })
    }
}
