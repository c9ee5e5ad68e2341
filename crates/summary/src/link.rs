//! What the flows that share a queue got through it together.
//!
//! A flow that a loss or a window holds back gains nothing from its removal while its siblings
//! keep their link full. So whether the link was full is asked of their sum.

use crate::evidence::FlowEvidence;
use crate::round::Round;

/// The links that siblings are sorted into. Two hosts seldom have more paths.
const MOST_LINKS: usize = 8;

/// The bytes that had passed at each of some times, between which the rate is even.
#[derive(Debug, Default)]
pub struct Link {
    times_ns: Vec<i64>,
    passed_bytes: Vec<f64>,
}

impl Link {
    fn of<'a>(rounds: impl Iterator<Item = &'a Round>) -> Self {
        let mut changes: Vec<(i64, f64)> = Vec::new();
        for round in rounds.filter(|round| round.active_ns() > 0) {
            let rate = round.passed_bytes as f64 / round.active_ns() as f64;
            changes.extend([(round.start_ns, rate), (round.start_ns + round.active_ns(), -rate)]);
        }
        changes.sort_unstable_by_key(|&(time_ns, _)| time_ns);
        let (mut link, mut rate, mut bytes) = (Self::default(), 0.0, 0.0);
        for (time_ns, change) in changes {
            bytes += rate * (time_ns - link.times_ns.last().unwrap_or(&time_ns)) as f64;
            link.times_ns.push(time_ns);
            link.passed_bytes.push(bytes);
            rate += change;
        }
        link
    }

    fn passed_at(&self, time_ns: i64) -> f64 {
        let next = self.times_ns.partition_point(|&corner_ns| corner_ns <= time_ns);
        let Some(last) = next.checked_sub(1) else { return 0.0 };
        let Some(&next_ns) = self.times_ns.get(next) else { return self.passed_bytes[last] };
        let part = (time_ns - self.times_ns[last]) as f64 / (next_ns - self.times_ns[last]) as f64;
        self.passed_bytes[last] + part * (self.passed_bytes[next] - self.passed_bytes[last])
    }

    /// In IP bytes per nanosecond.
    pub fn rate(&self, start_ns: i64, end_ns: i64) -> f64 {
        (self.passed_at(end_ns) - self.passed_at(start_ns)) / (end_ns - start_ns).max(1) as f64
    }
}

/// The links that several of these flows share, and for each flow the index of its own, if any.
pub fn shared_links(flows: &[FlowEvidence]) -> (Vec<Link>, Vec<Option<usize>>) {
    let mut groups: Vec<Vec<usize>> = Vec::new();
    let mut by_size: Vec<usize> = (0..flows.len()).collect();
    by_size.sort_by_key(|&index| std::cmp::Reverse(flows[index].seen.passed_bytes));
    for index in by_size {
        let is_beside = |group: &&mut Vec<usize>| share_a_queue(&flows[index], &flows[group[0]]);
        if let Some(group) = groups.iter_mut().find(is_beside) {
            group.push(index);
        } else if groups.len() < MOST_LINKS {
            groups.push(vec![index]);
        }
    }
    let (mut links, mut owners) = (Vec::new(), vec![None; flows.len()]);
    for group in groups.iter().filter(|group| group.len() > 1) {
        group.iter().for_each(|&index| owners[index] = Some(links.len()));
        links.push(Link::of(group.iter().flat_map(|&index| flows[index].seen.rounds.iter())));
    }
    (links, owners)
}

/// Flows between two hosts share a queue unless their delays part them: by more than half of the
/// queue that they typically meet, where they meet one.
fn share_a_queue(own: &FlowEvidence, other: &FlowEvidence) -> bool {
    let (Some(own_floor_ns), Some(other_floor_ns)) =
        (own.usable_floor_ns(), other.usable_floor_ns())
    else {
        return true;
    };
    let queues_ns = || {
        let pairs = delays_side_by_side(&own.seen.rounds, &other.seen.rounds);
        pairs.map(|(own_ns, other_ns)| (own_ns - own_floor_ns, other_ns - other_floor_ns))
    };
    let (gap_ns, level_ns) =
        queues_ns().fold((0.0, 0.0), |(gap_ns, level_ns), (own_ns, other_ns)| {
            (gap_ns + (own_ns - other_ns).abs(), level_ns + own_ns.max(other_ns))
        });
    2.0 * gap_ns <= level_ns
}

/// The mean delays of each of a flow's rounds, and of the other flow's round at that time.
pub fn delays_side_by_side<'a>(
    own: &'a [Round],
    other: &'a [Round],
) -> impl Iterator<Item = (f64, f64)> + 'a {
    own.iter().filter_map(|round| {
        let middle_ns = round.start_ns + round.length_ns / 2;
        let found = other.get(other.partition_point(|beside| beside.end_ns() <= middle_ns))?;
        round.mean_delay_ns().zip(found.mean_delay_ns()).filter(|_| found.start_ns <= middle_ns)
    })
}
