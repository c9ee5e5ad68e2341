//! When the peer's packets passed the capture point, to tell what a sender could have known.

use std::collections::VecDeque;

/// Runs lie a thirty-second of a round trip apart or more, and only the last round trip matters.
const MAX_RUNS: usize = 40;

/// Packets that followed each other closely.
#[derive(Clone, Copy, Debug)]
struct Run {
    first_ns: i64,
    last_ns: i64,
}

#[derive(Debug, Default)]
pub struct FeedbackTimes {
    /// Oldest first.
    earlier: VecDeque<Run>,
    /// Beside the sender, no other matters.
    latest: Option<Run>,
}

impl FeedbackTimes {
    /// Packets less than `slack_ns` apart form one run.
    #[inline]
    pub fn add(&mut self, time_ns: i64, slack_ns: i64) {
        match &mut self.latest {
            Some(run) if time_ns - run.last_ns <= slack_ns => run.last_ns = time_ns,
            latest => {
                if let Some(ended) = latest.replace(Run { first_ns: time_ns, last_ns: time_ns }) {
                    if self.earlier.len() == MAX_RUNS - 1 {
                        self.earlier.pop_front();
                    }
                    self.earlier.push_back(ended);
                }
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.latest.is_none()
    }

    /// The first time after `time_ns` at which one may have passed.
    pub fn first_after(&self, time_ns: i64) -> Option<i64> {
        let mut runs = self.earlier.iter().chain(&self.latest);
        runs.find(|run| run.last_ns > time_ns).map(|run| time_ns.max(run.first_ns))
    }

    /// How long none had passed at `time_ns`. Earlier times cannot be asked about afterwards.
    #[inline]
    pub fn silence_ns(&mut self, time_ns: i64) -> Option<i64> {
        let has_begun = |run: &Run| run.first_ns <= time_ns;
        let run = if self.latest.as_ref().is_some_and(has_begun) {
            self.earlier.clear();
            self.latest
        } else {
            while self.earlier.get(1).is_some_and(has_begun) {
                self.earlier.pop_front();
            }
            self.earlier.front().copied().filter(has_begun)
        };
        run.map(|run| (time_ns - run.last_ns).max(0))
    }
}
