//! How long a queue was, by each of the measures on which queues decide to drop.

use pathlens_track::Vantage;

use crate::evidence::FlowEvidence;
use crate::observations::Moment;
use crate::ranks::{median, sorted};

/// The weight of each round in the queue's recent level. This and the next were set on simulations.
const LEVEL_GAIN: f64 = 0.3;
/// This part of the usual queue is added to that level, so that an empty one makes no surge.
const LEVEL_FLOOR: f64 = 0.3;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gauge {
    /// A buffer is full at one delay if its link's rate is steady.
    Delay,
    /// If the rate varies, it is full at one backlog. The flow's own bytes in it stand for all.
    Backlog,
    /// The least delay of late, which neither a burst nor a wait for the link's turn raises.
    Standing,
    /// The higher of the delay and its mean over the round before, less what does not stand.
    Average,
    /// Among rivals on a varying link, nothing shows the backlog. But it overflows when the rate falls
    /// or the senders grow, so the delay is set against that of the last few round trips.
    Surge,
}

impl Gauge {
    pub const ALL: [Self; 5] =
        [Self::Delay, Self::Backlog, Self::Standing, Self::Average, Self::Surge];
}

/// A flow's queue by one gauge, as a delay above its floor.
pub struct Readings {
    /// Of a sample of all segments, in rising order.
    pub everywhere_ns: Vec<f64>,
    pub at_losses_ns: Vec<f64>,
}

impl Readings {
    /// `None` without delays to judge by.
    pub fn of(evidence: &FlowEvidence, gauge: Gauge) -> Option<Self> {
        let (floor_ns, seen) = (evidence.usable_floor_ns()?, &evidence.seen);
        let (departures, backlogs_ns) =
            (gauge == Gauge::Backlog).then(|| Departures::of(evidence, floor_ns)).unzip();
        let passing = seen.exposures.iter().map(|it| (it.delay_ns - it.standing_ns) as f64);
        let passing_ns = if gauge == Gauge::Average { median(passing).unwrap_or(0.0) } else { 0.0 };
        let levels = (gauge == Gauge::Surge).then(|| Levels::of(evidence, floor_ns));
        let read = |moment: &Moment| match (&departures, gauge) {
            (Some(departures), _) => departures.ns_per_byte * departures.backlog_bytes(moment),
            (_, Gauge::Standing) => moment.standing_ns as f64 - floor_ns,
            (_, Gauge::Average) => {
                moment.delay_ns.max(moment.recent_ns) as f64 - floor_ns - passing_ns
            }
            _ => {
                let factor = levels.as_ref().map_or(1.0, |levels| levels.factor(moment.time_ns));
                factor * (moment.delay_ns as f64 - floor_ns)
            }
        };
        let everywhere_ns =
            sorted(backlogs_ns.unwrap_or_else(|| seen.exposures.iter().map(read).collect()));
        let at_losses = seen.losses.iter().map(|loss| Some(read(&loss.moment()?)));
        Some(Self { everywhere_ns, at_losses_ns: at_losses.collect::<Option<_>>()? })
    }

    pub fn exceeded_by(&self, share: f64) -> f64 {
        let above = (share * self.everywhere_ns.len() as f64) as usize;
        self.everywhere_ns.iter().nth_back(above).copied().unwrap_or(0.0)
    }
}

/// A moving average of the queue, at the end of each round.
struct Levels {
    usual_ns: f64,
    curve: Vec<(i64, f64)>,
}

impl Levels {
    fn of(evidence: &FlowEvidence, floor_ns: f64) -> Self {
        let rounds = evidence.seen.rounds.iter();
        let queues =
            rounds.filter_map(|round| Some((round.end_ns(), round.mean_delay_ns()? - floor_ns)));
        let usual_ns = median(queues.clone().map(|(_, queue_ns)| queue_ns)).unwrap_or(0.0).max(1.0);
        let smooth = |level_ns: &mut f64, (end_ns, queue_ns): (i64, f64)| {
            *level_ns += LEVEL_GAIN * (queue_ns - *level_ns);
            Some((end_ns, *level_ns))
        };
        Self { usual_ns, curve: queues.scan(usual_ns, smooth).collect() }
    }

    /// What brings the queue of the rounds before this time to the usual one.
    fn factor(&self, time_ns: i64) -> f64 {
        let ended = self.curve.partition_point(|&(end_ns, _)| end_ns <= time_ns);
        let level_ns = ended.checked_sub(1).map_or(self.usual_ns, |last| self.curve[last].1);
        (1.0 + LEVEL_FLOOR) * self.usual_ns / (level_ns + LEVEL_FLOOR * self.usual_ns)
    }
}

/// The bytes of a flow that had left its queue, over time.
struct Departures {
    floor_ns: f64,
    /// 1 if the capture's times are those of entering the queue, and 0 if of leaving it.
    waits_ahead: f64,
    /// Times and bytes, both rising.
    curve: Vec<(f64, f64)>,
    /// The mean time in which the link passed one of the flow's bytes.
    ns_per_byte: f64,
}

impl Departures {
    /// Also the backlog that each exposure met, as a delay.
    fn of(evidence: &FlowEvidence, floor_ns: f64) -> (Self, Vec<f64>) {
        let is_before = matches!(evidence.flow.vantage, Some(Vantage::Sender | Vantage::Both));
        let waits_ahead = f64::from(is_before);
        let mut departures = Self { floor_ns, waits_ahead, curve: Vec::new(), ns_per_byte: 1.0 };
        let mut left_ns = f64::MIN;
        for moment in evidence.seen.exposures.iter() {
            left_ns = left_ns.max(departures.stay_ns(moment).1);
            departures.curve.push((left_ns, moment.passed_bytes as f64));
        }
        let moments = evidence.seen.exposures.iter();
        let waited_ns: f64 = moments.clone().map(|moment| moment.delay_ns as f64 - floor_ns).sum();
        let backlogs_bytes: Vec<f64> = moments.map(|it| departures.backlog_bytes(it)).collect();
        let ns_per_byte = waited_ns / backlogs_bytes.iter().sum::<f64>().max(1.0);
        let backlogs_ns = backlogs_bytes.into_iter().map(|bytes| ns_per_byte * bytes).collect();
        (Self { ns_per_byte, ..departures }, backlogs_ns)
    }

    /// When a segment entered the queue, and when it left.
    fn stay_ns(&self, moment: &Moment) -> (f64, f64) {
        let waited_ns = moment.delay_ns as f64 - self.floor_ns;
        let left_ns = moment.time_ns as f64 + self.waits_ahead * waited_ns;
        (left_ns - waited_ns, left_ns)
    }

    /// What left while a segment waited was ahead of it.
    fn backlog_bytes(&self, moment: &Moment) -> f64 {
        let (entered_ns, left_ns) = self.stay_ns(moment);
        self.bytes_at(left_ns) - self.bytes_at(entered_ns)
    }

    fn bytes_at(&self, time_ns: f64) -> f64 {
        let next = self.curve.partition_point(|&(left_ns, _)| left_ns <= time_ns);
        let before = next.checked_sub(1).map(|index| self.curve[index]);
        match (before, self.curve.get(next)) {
            (Some((from_ns, from_bytes)), Some(&(until_ns, until_bytes))) => {
                from_bytes + (until_bytes - from_bytes) * (time_ns - from_ns) / (until_ns - from_ns)
            }
            (before, after) => before.or(after.copied()).map_or(0.0, |(_, bytes)| bytes),
        }
    }
}
