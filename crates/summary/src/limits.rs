//! What held a flow back, round by round.
//!
//! A sender waits for its application, for the receiver's window or for its own congestion window.
//! The first two show in the pauses between segments. The congestion window is as small as the
//! latest loss or mark left it, for as long as it keeps growing.

use pathlens_track::{Marks, Protocol, SECOND};

use crate::case::Case;
use crate::causes::{Blame, Causes};
use crate::evidence::Round;
use crate::median;

/// A mean queue of this part of the base round trip shows a full link. HyStart uses an eighth.
const QUEUE_RTTS: f64 = 0.08;
/// BBR fills the queue once in this many rounds.
const PROBE_ROUNDS: usize = 8;
/// A flow has its link's rate if it is within this part of its own best.
const FULL_RATE_SHARE: f64 = 0.85;
/// Rounds from a loss until the flight shows the reduced window.
const RECOVERY_ROUNDS: usize = 3;
/// Reno with delayed ACKs gains two segments in four round trips.
const STALL_RTTS: f64 = 10.0;
/// CUBIC stays within two segments of its old window for `2 (2 / 0.4)^(1/3)` s (RFC 9438)...
const CUBIC_PLATEAU_NS: f64 = 3.5 * SECOND as f64;
/// ...or until Reno's growth overtakes it, after this many round trips for each segment.
const CUBIC_PLATEAU_RTTS_PER_SEGMENT: f64 = 0.6;
/// A flight this many times what Reno or CUBIC could keep at its loss rate ignores loss.
const UNRESPONSIVE_FACTOR: f64 = 2.0;
/// Datagrams keep their pace, so loss holds them back only where it takes this share.
const DATAGRAM_LOSS_SHARE: f64 = 0.02;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Limit {
    Application,
    ReceiveWindow,
    Congestion,
    SystemicLoss,
    Policer,
    SlowStart,
}

impl Limit {
    /// Each limit with its name, in the order of their numbers.
    pub const ALL: [(Self, &str); 6] = [
        (Self::Application, "application"),
        (Self::ReceiveWindow, "receive-window"),
        (Self::Congestion, "congestion"),
        (Self::SystemicLoss, "systemic-loss"),
        (Self::Policer, "policer"),
        (Self::SlowStart, "slow-start"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    fn likeliest(causes: &Causes) -> Self {
        if causes.policer > causes.congestion.max(causes.systemic) {
            Self::Policer
        } else if causes.systemic > causes.congestion {
            Self::SystemicLoss
        } else {
            Self::Congestion
        }
    }
}

/// A stretch of time under one limit, which is `None` where the capture does not show it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub start_ns: i64,
    pub end_ns: i64,
    pub limit: Option<Limit>,
}

/// A round, with what is known of it beyond its own segments.
struct Moment<'a> {
    round: &'a Round,
    /// What last set the congestion window.
    signal: Option<Limit>,
    /// Whether it held a loss or a mark.
    is_signalled: bool,
    /// Whether it lies in a long stretch during which the flight did not grow.
    is_stalled: bool,
    /// Its mean queueing delay, in base round trips.
    queue_rtts: Option<f64>,
}

impl Moment<'_> {
    fn is_queued(&self) -> bool {
        self.queue_rtts >= Some(QUEUE_RTTS)
    }
}

fn moments<'a>(case: &'a Case, blame: &Blame) -> Vec<Moment<'a>> {
    let mut losses = case.evidence.losses.iter().zip(&blame.causes).peekable();
    let mut signal = Some(Limit::SlowStart);
    let queue_rtts = |round: &Round| {
        let queue_ns = round.mean_delay_ns()? - case.delay_floor_ns?;
        Some((queue_ns - case.delay_resolution_ns()) / case.base_rtt_ns())
    };
    let moments = case.evidence.rounds.iter().map(|round| {
        let mut sum: Option<Causes> = None;
        while let Some((_, causes)) = losses.next_if(|(loss, _)| loss.time_ns < round.end_ns()) {
            let sum = sum.get_or_insert_default();
            sum.congestion += causes.congestion;
            sum.systemic += causes.systemic;
            sum.policer += causes.policer;
        }
        if round.marks.contains(Marks::CE_MARKED) {
            signal = Some(Limit::Congestion);
        } else if let Some(sum) = sum {
            signal = blame.is_informed.then(|| Limit::likeliest(&sum));
        }
        let is_signalled = round.marks.intersects(Marks::LOST | Marks::CE_MARKED);
        let moment = Moment {
            round,
            signal,
            is_signalled,
            is_stalled: false,
            queue_rtts: queue_rtts(round),
        };
        // After an idle timeout's time, a sender starts again from its first window (RFC 5681).
        if round.starved_ns > SECOND && case.flow.protocol == Protocol::Tcp {
            signal = Some(Limit::SlowStart);
        }
        moment
    });
    moments.collect()
}

/// Marks the stretches in which the flight set no record for longer than any window would take.
fn mark_stalls(case: &Case, moments: &mut [Moment]) {
    let mss_bytes = u32::from(case.flow.mss_bytes).max(1);
    let rtt_ns = case.totals.rtt_mean_ns().map_or(case.base_rtt_ns(), |ns| ns as f64);
    let mut start = 0;
    while let Some(first) = moments.get(start) {
        let record_bytes = first.round.peak_flight_bytes;
        let is_recovering = moments[start.saturating_sub(RECOVERY_ROUNDS - 1)..=start]
            .iter()
            .any(|it| it.is_signalled);
        let is_level = |it: &&Moment| {
            !is_recovering
                && !it.is_signalled
                && it.round.peak_flight_bytes <= record_bytes.saturating_add(mss_bytes)
                && it.round.starved_ns <= SECOND
        };
        let end = start + 1 + moments[start + 1..].iter().take_while(is_level).count();
        let plateau_rtts = CUBIC_PLATEAU_RTTS_PER_SEGMENT * f64::from(record_bytes / mss_bytes);
        let plateau_ns = match first.signal {
            Some(Limit::SlowStart) => 0.0,
            _ => CUBIC_PLATEAU_NS.min(plateau_rtts * rtt_ns),
        };
        let lasted_ns = (moments[end - 1].round.end_ns() - first.round.end_ns()) as f64;
        if lasted_ns > plateau_ns.max(STALL_RTTS * rtt_ns) {
            moments[start + 1..end].iter_mut().for_each(|moment| moment.is_stalled = true);
        }
        start = end;
    }
}

/// Whether the flight was far above the response functions of Reno and CUBIC (RFC 9438, 5.1).
fn ignores_loss(case: &Case) -> bool {
    let episodes = case.evidence.episodes().count();
    if episodes < PROBE_ROUNDS {
        return false;
    }
    let between = case.totals.segments as f64 / episodes as f64;
    let reno = 1.22 * between.sqrt();
    let cubic = 1.054 * (between * case.base_rtt_ns() / SECOND as f64).powf(0.75);
    let flights = case.evidence.rounds.iter().map(|round| f64::from(round.peak_flight_bytes));
    median(flights) > Some(UNRESPONSIVE_FACTOR * reno.max(cubic) * f64::from(case.flow.mss_bytes))
}

struct Judge<'a> {
    moments: Vec<Moment<'a>>,
    ignores_loss: bool,
    /// Bytes per nanosecond in the flow's best stretch.
    best_rate: f64,
}

impl<'a> Judge<'a> {
    fn new(case: &'a Case, mut moments: Vec<Moment<'a>>) -> Self {
        mark_stalls(case, &mut moments);
        let best_rate = moments.chunks_exact(2 * PROBE_ROUNDS).map(rate).fold(0.0, f64::max);
        Self { moments, ignores_loss: ignores_loss(case), best_rate }
    }

    fn limit(&self, index: usize) -> Option<Limit> {
        let (moment, now) = (&self.moments[index], &self.moments[index..=index]);
        let end = self.moments.len().min(index + PROBE_ROUNDS + 1);
        let nearby = &self.moments[index.saturating_sub(PROBE_ROUNDS)..end];
        // Now and then a bulk sender's window ends with a short segment too.
        if [now, nearby].iter().all(|moments| is_mostly(moments, |round| round.starved_ns)) {
            return Some(Limit::Application);
        }
        if is_mostly(now, |round| round.blocked_ns) {
            // A window that mostly waits in a queue is more than the link can use.
            let is_ample = moment.queue_rtts > Some(1.0);
            return Some(if is_ample { Limit::Congestion } else { Limit::ReceiveWindow });
        }
        match moment.signal? {
            Limit::Policer => Some(Limit::Policer),
            // With no ACKs in the capture, nothing shows whether the window grew.
            Limit::SlowStart if moment.round.peak_flight_bytes == 0 => None,
            signal if moment.round.peak_flight_bytes == 0 => Some(signal),
            _ if moment.is_stalled => Some(beyond_the_window(nearby)),
            Limit::SystemicLoss if self.ignores_loss => Some(beyond_the_window(nearby)),
            Limit::SystemicLoss if moment.is_queued() && self.fills_link(nearby) => {
                Some(Limit::Congestion)
            }
            Limit::SlowStart if moment.is_queued() && !self.is_doubling(index) => {
                Some(Limit::Congestion)
            }
            signal => Some(signal),
        }
    }

    fn fills_link(&self, nearby: &[Moment]) -> bool {
        nearby.iter().all(Moment::is_queued) && rate(nearby) >= FULL_RATE_SHARE * self.best_rate
    }

    /// Slow start's bursts queue up before the link is full. It is over when the rate stops rising.
    fn is_doubling(&self, index: usize) -> bool {
        let rate_of = |index: usize| rate(&self.moments[index..=index]);
        index < 2 || FULL_RATE_SHARE * rate_of(index) > rate_of(index - 2)
    }
}

/// A sender that its window does not hold paces itself to the link, or has no more to send.
/// A large write makes a queue too, but leaves most of its round silent.
fn beyond_the_window(nearby: &[Moment]) -> Limit {
    let is_bursty = is_mostly(nearby, |round| round.longest_pause_ns);
    let fills_link = !is_bursty && nearby.iter().any(Moment::is_queued);
    if fills_link { Limit::Congestion } else { Limit::Application }
}

fn is_mostly(moments: &[Moment], part_ns: impl Fn(&Round) -> i64) -> bool {
    let excess_ns = |it: &Moment| part_ns(it.round) - it.round.length_ns / 2;
    moments.iter().map(excess_ns).sum::<i64>() > 0
}

fn rate(moments: &[Moment]) -> f64 {
    let bytes: u64 = moments.iter().map(|moment| moment.round.passed_bytes).sum();
    let length_ns: i64 = moments.iter().map(|moment| moment.round.length_ns).sum();
    bytes as f64 / length_ns.max(1) as f64
}

fn datagram_limit(case: &Case, moment: &Moment) -> Option<Limit> {
    let is_lossy = case.totals.lost as f64 >= DATAGRAM_LOSS_SHARE * case.totals.segments as f64;
    match moment.signal {
        Some(Limit::SlowStart) => Some(Limit::Application),
        signal if is_lossy => signal,
        _ => Some(Limit::Application),
    }
}

/// The flow's whole time, in order. Nothing held back a flow that took a single round.
pub fn spans(case: &Case, blame: &Blame) -> Vec<Span> {
    let rounds = &case.evidence.rounds;
    let limits: Vec<Option<Limit>> = match case.flow.protocol {
        _ if rounds.len() < 2 => vec![None],
        Protocol::Quic => vec![None; rounds.len()],
        Protocol::Tcp => {
            let judge = Judge::new(case, moments(case, blame));
            (0..rounds.len()).map(|index| judge.limit(index)).collect()
        }
        _ => moments(case, blame).iter().map(|moment| datagram_limit(case, moment)).collect(),
    };
    let mut spans: Vec<Span> = Vec::new();
    for (round, limit) in rounds.iter().zip(limits).filter(|(round, _)| round.length_ns > 0) {
        match spans.last_mut() {
            Some(last) if last.limit == limit => last.end_ns = round.end_ns(),
            _ => spans.push(Span { start_ns: round.start_ns, end_ns: round.end_ns(), limit }),
        }
    }
    spans
}
