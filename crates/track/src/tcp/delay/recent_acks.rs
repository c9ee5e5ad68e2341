//! The ACKs of the last round trip, for a sender whose data echoes no timestamps.

use std::collections::VecDeque;

use super::AckView;
use crate::MICROSECOND;

/// ACKs closer together than this are kept as one, and this many of those are kept.
const GRAIN_NS: i64 = 250 * MICROSECOND;
const MAX_ACKS: usize = 2048;

#[derive(Debug, Default)]
pub struct RecentAcks(VecDeque<(i64, Option<AckView>)>);

impl RecentAcks {
    #[inline]
    pub fn add(&mut self, time_ns: i64, view: Option<AckView>) {
        match self.0.back_mut() {
            Some(latest) if time_ns - latest.0 < GRAIN_NS => latest.1 = view,
            _ => self.0.push_back((time_ns, view)),
        }
        if self.0.len() > MAX_ACKS {
            self.0.pop_front();
        }
    }

    /// The latest at `time_ns`. Earlier times cannot be asked about afterwards.
    #[inline]
    pub fn view_at(&mut self, time_ns: i64) -> Option<AckView> {
        while self.0.get(1).is_some_and(|next| next.0 <= time_ns) {
            self.0.pop_front();
        }
        self.0.front().filter(|ack| ack.0 <= time_ns)?.1
    }

    pub fn shrink(&mut self) {
        self.0.drain(..self.0.len().saturating_sub(1));
        self.0.shrink_to_fit();
    }
}
