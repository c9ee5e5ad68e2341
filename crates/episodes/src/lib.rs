//! The two ways in which losses are grouped. The analyser and the simulator both count with these,
//! so that a replay can be held against its capture.

/// Losses less than a round trip apart form one loss episode, however long the chain grows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Episodes {
    pub count: u64,
    latest_loss_ns: Option<i64>,
}

impl Episodes {
    /// Takes the time at which a lost segment was sent. Returns whether it begins an episode.
    pub fn add(&mut self, sent_ns: i64, rtt_ns: i64) -> bool {
        let begins = self.latest_loss_ns.is_none_or(|latest_ns| sent_ns - latest_ns > rtt_ns);
        self.latest_loss_ns = Some(sent_ns);
        self.count += u64::from(begins);
        begins
    }
}

/// Losses within a round trip of the first form one loss event (RFC 5348, section 5.2). A sender
/// reduces its window once for each.
#[derive(Clone, Copy, Debug, Default)]
pub struct LossEvents {
    pub count: u64,
    end_ns: Option<i64>,
}

impl LossEvents {
    /// Takes the time at which a lost segment was sent. Returns whether it begins an event.
    pub fn add(&mut self, sent_ns: i64, rtt_ns: i64) -> bool {
        let begins = self.end_ns.is_none_or(|end_ns| sent_ns > end_ns);
        if begins {
            self.end_ns = Some(sent_ns.saturating_add(rtt_ns));
            self.count += 1;
        }
        begins
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_loss_is_one_episode_of_many_events() {
        let (mut episodes, mut events) = (Episodes::default(), LossEvents::default());
        for sent_ns in [0, 60, 120, 180, 240, 1000] {
            episodes.add(sent_ns, 100);
            events.add(sent_ns, 100);
        }
        assert_eq!((episodes.count, events.count), (2, 4));
    }
}
