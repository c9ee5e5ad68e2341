//! When the peer's packets passed the capture point, to tell what a sender could have known.

use std::collections::VecDeque;
use std::ops::RangeInclusive;

/// Runs lie a thirty-second of a round trip apart or more, and only the last round trip matters.
const MAX_RUNS: usize = 40;

/// Runs of packets, oldest first.
#[derive(Debug, Default)]
pub struct FeedbackTimes(VecDeque<RangeInclusive<i64>>);

impl FeedbackTimes {
    /// Packets less than `slack_ns` apart form one run.
    #[inline]
    pub fn add(&mut self, time_ns: i64, slack_ns: i64) {
        match self.0.back_mut() {
            Some(run) if time_ns - run.end() <= slack_ns => *run = *run.start()..=time_ns,
            _ => {
                if self.0.len() == MAX_RUNS {
                    self.0.pop_front();
                }
                self.0.push_back(time_ns..=time_ns);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first time after `time_ns` at which one may have passed.
    pub fn first_after(&self, time_ns: i64) -> Option<i64> {
        self.0.iter().find(|run| *run.end() > time_ns).map(|run| time_ns.max(*run.start()))
    }

    /// How long none had passed at `time_ns`. Earlier times cannot be asked about afterwards.
    #[inline]
    pub fn silence_ns(&mut self, time_ns: i64) -> Option<i64> {
        while self.0.get(1).is_some_and(|next| *next.start() <= time_ns) {
            self.0.pop_front();
        }
        self.0.front().filter(|run| *run.start() <= time_ns).map(|run| (time_ns - run.end()).max(0))
    }

    pub fn shrink(&mut self) {
        self.0 = VecDeque::new();
    }
}
