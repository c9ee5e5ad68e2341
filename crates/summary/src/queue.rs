//! Which losses a queue caused.
//!
//! Systemic loss strikes at any queueing delay, so its victims met the same delays as all other
//! segments. A queue drops when it is long. Each way of doing so is a [`Discipline`], and a flow's
//! losses are a mixture of one of them with systemic loss. Every discipline and every mixture is
//! weighed by Bayes' rule, and each loss gets the average of what they say of it.
//!
//! Priors and weights, here and in [`Kind`], were set on testbed and simulator runs.

use crate::discipline::{Discipline, Kind};
use crate::evidence::FlowEvidence;

/// The systemic shares of loss events that are tried with each discipline.
const SHARES: [f64; 12] = [0.0, 0.03, 0.08, 0.15, 0.25, 0.35, 0.45, 0.55, 0.7, 0.85, 0.95, 1.0];
/// The prior probability that no queue drops anything, on the scale of [`Kind::priors`].
const NO_QUEUE_PRIOR: f64 = 0.1;
/// Any loss ends a sender's rise, and so lies near a peak. However rare that peak, it counts as
/// though this share of the segments had met it.
const LEAST_MEAN_HAZARD: f64 = 0.025;
/// The mean hazard of all segments is taken over this many of their delays.
const QUANTILES: usize = 128;
/// The losses of one event met one queue, so they count as at most this many witnesses.
const MOST_WITNESSES: f64 = 3.0;
/// Slow start's overshoot falls within this many events. A systemic loss can come first.
const OPENING_EVENTS: usize = 3;
/// The weight of an overflow, by the tail that fits it best, at a queue that drops early.
const EARLY_OVERFLOW: f64 = 0.01;
/// A discipline with less of the posterior than this is not worth applying.
const NEGLIGIBLE: f64 = 1e-3;

/// The queueing delays that a flow met.
struct Delays {
    /// Of a sample of all segments, in rising order.
    everywhere_ns: Vec<f64>,
    /// Of each loss.
    at_losses_ns: Vec<f64>,
    event_sizes: Vec<usize>,
}

impl Delays {
    /// `with_memory`, each is the higher of its own and the mean of the round before.
    fn of(evidence: &FlowEvidence, with_memory: bool) -> Option<Self> {
        let (floor_ns, seen) = (evidence.usable_floor_ns()?, &evidence.seen);
        let queue_ns = |delay_ns: Option<i64>, recent_ns: Option<i64>| {
            Some(delay_ns.max(recent_ns.filter(|_| with_memory))? as f64 - floor_ns)
        };
        let everywhere =
            seen.exposures.iter().map(|it| queue_ns(Some(it.delay_ns), Some(it.recent_ns)));
        let at_losses = seen.losses.iter().map(|it| queue_ns(it.delay_ns(), it.recent_ns));
        let mut everywhere_ns: Vec<f64> = everywhere.flatten().collect();
        everywhere_ns.sort_unstable_by(f64::total_cmp);
        Some(Self {
            everywhere_ns,
            at_losses_ns: at_losses.collect::<Option<_>>()?,
            event_sizes: seen.loss_events().map(<[_]>::len).collect(),
        })
    }

    fn exceeded_by(&self, share: f64) -> f64 {
        let above = (share * self.everywhere_ns.len() as f64) as usize;
        self.everywhere_ns.iter().nth_back(above).copied().unwrap_or(0.0)
    }

    /// Cuts a value for each loss into events.
    fn events<'a>(&'a self, mut rest: &'a [f64]) -> impl Iterator<Item = &'a [f64]> {
        self.event_sizes.iter().filter_map(move |&size| rest.split_off(..size))
    }
}

/// How much likelier a loss event's delays are if the queue caused it.
#[derive(Clone, Copy)]
struct Ratio {
    /// With its losses as several witnesses, for the event's own cause.
    own: f64,
    /// With them as one at most, for the flow's mixture, or bursts would outvote single losses.
    shared: f64,
}

impl Ratio {
    /// All the victims of an overflow met a full buffer, so one that did not speaks against it.
    /// A burst of systemic loss that strikes a filling queue has victims at every height.
    fn of(loss_ratios: &[f64], kind: Kind) -> Self {
        let count = loss_ratios.len() as f64;
        let mean = loss_ratios.iter().sum::<f64>() / count;
        if kind != Kind::DropTail || count == 1.0 {
            return Self { own: mean, shared: mean };
        }
        let log_mean = log_product(loss_ratios, |ratio| ratio) / count;
        let own = (log_mean * count.sqrt().min(MOST_WITNESSES)).exp();
        Self { own, shared: own.clamp(log_mean.exp().min(mean), mean) }
    }
}

/// One discipline, held against a flow's losses.
struct Hypothesis {
    discipline: Discipline,
    /// For each event.
    ratios: Vec<Ratio>,
    /// For each of `SHARES`: first the logarithm of its weight, then its posterior probability.
    weights: [f64; SHARES.len()],
}

impl Hypothesis {
    fn new(discipline: Discipline, delays: &Delays) -> Self {
        let spread = delays.everywhere_ns.chunks(delays.everywhere_ns.len().div_ceil(QUANTILES));
        let hazards =
            spread.map(|alike| alike.len() as f64 * discipline.hazard(alike[alike.len() / 2]));
        let mean_hazard = hazards.sum::<f64>() / delays.everywhere_ns.len() as f64;
        let stray = discipline.kind.stray_share();
        let scale = (1.0 - stray) / mean_hazard.max(LEAST_MEAN_HAZARD);
        let ratio = |&queue_ns: &f64| scale * discipline.hazard(queue_ns) + stray;
        let loss_ratios: Vec<f64> = delays.at_losses_ns.iter().map(ratio).collect();
        let events = delays.events(&loss_ratios);
        let ratios = events.map(|ratios| Ratio::of(ratios, discipline.kind)).collect();
        Self { discipline, ratios, weights: [0.0; SHARES.len()] }
    }

    /// The first event ends slow start, which overflows a queue even on a lossy path.
    fn systemic_prior(&self, event: usize, share: f64) -> f64 {
        let may_overshoot = event == 0 && self.discipline.kind == Kind::DropTail;
        if may_overshoot { share.min(0.5) } else { share }
    }

    fn log_weight(&self, share: f64, rivals: usize) -> f64 {
        let (alone, mixed) = self.discipline.kind.priors();
        let prior = match share {
            0.0 => alone,
            1.0 => NO_QUEUE_PRIOR / rivals as f64,
            _ => mixed / (SHARES.len() - 2) as f64,
        };
        let mix = |share: f64, ratio: f64| share + (1.0 - share) * ratio;
        let (opening, rest) = self.ratios.split_at(self.ratios.len().min(OPENING_EVENTS));
        let opening = opening.iter().enumerate();
        let opening = opening.map(|(event, it)| mix(self.systemic_prior(event, share), it.own));
        (prior * opening.product::<f64>()).ln() + log_product(rest, |it| mix(share, it.shared))
    }

    /// Adds this hypothesis's part of each loss's probability of congestion.
    fn vote(&self, delays: &Delays, congestion: &mut [f64]) {
        let mut congestion = congestion.iter_mut();
        for (event, &size) in delays.event_sizes.iter().enumerate() {
            let ratio = self.ratios[event].own;
            let of_event = |(&share, weight): (&f64, &f64)| {
                let share = self.systemic_prior(event, share);
                weight * (1.0 - share) * ratio / (share + (1.0 - share) * ratio)
            };
            let probability: f64 = SHARES.iter().zip(&self.weights).map(of_event).sum();
            congestion.by_ref().take(size).for_each(|sum| *sum += probability);
        }
    }
}

/// A queue that drops early has a tail too, and slow start can reach it.
fn allow_for_overflow(hypotheses: &mut [Hypothesis]) {
    let (tails, early): (Vec<_>, Vec<_>) =
        hypotheses.iter_mut().partition(|it| it.discipline.kind == Kind::DropTail);
    for hypothesis in early {
        for (event, ratio) in hypothesis.ratios.iter_mut().enumerate().take(OPENING_EVENTS) {
            let overflows = tails.iter().map(|tail| EARLY_OVERFLOW * tail.ratios[event].own);
            ratio.own = overflows.fold(ratio.own, f64::max);
        }
    }
}

/// One logarithm serves many factors, none of which is beyond 1e±10.
fn log_product<T: Copy>(values: &[T], factor: impl Fn(T) -> f64) -> f64 {
    let product = |chunk: &[T]| chunk.iter().map(|&value| factor(value)).product::<f64>();
    values.chunks(24).map(|chunk| product(chunk).ln()).sum()
}

/// The posterior over the ways in which a queue dropped a flow's segments. What the three
/// probabilities leave of 1 is that no queue did.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct QueuePosterior {
    pub drop_tail: f64,
    pub codel: f64,
    pub red: f64,
    /// The mean delay at which such a queue is full.
    pub full_ns: Option<f64>,
}

impl QueuePosterior {
    fn of(hypotheses: &[Hypothesis], total: f64) -> Self {
        let (mut posterior, mut full_ns) = (Self::default(), 0.0);
        for Hypothesis { discipline, weights, .. } in hypotheses {
            let [dropping @ .., _all_systemic] = weights;
            let probability = dropping.iter().sum::<f64>() / total;
            full_ns += probability * discipline.full_ns;
            match discipline.kind {
                Kind::DropTail | Kind::Shallow => posterior.drop_tail += probability,
                Kind::Codel => posterior.codel += probability,
                Kind::Red => posterior.red += probability,
            }
        }
        let any = posterior.drop_tail + posterior.codel + posterior.red;
        Self { full_ns: (any > NEGLIGIBLE).then(|| full_ns / any), ..posterior }
    }
}

/// For each loss, the probability that a queue dropped it; and what kind of queue. `None` without
/// delays to judge by.
pub fn judge(evidence: &FlowEvidence) -> Option<(Vec<f64>, QueuePosterior)> {
    if evidence.seen.losses.is_empty() {
        return Some(Default::default());
    }
    let delays = Delays::of(evidence, false)?;
    let disciplines = Discipline::candidates(evidence, |share| delays.exceeded_by(share));
    let mut congestion = vec![0.0; delays.at_losses_ns.len()];
    if disciplines.is_empty() {
        return Some((congestion, QueuePosterior::default()));
    }
    let has_red = disciplines.iter().any(|it| it.kind == Kind::Red);
    let averaged = if has_red { Delays::of(evidence, true) } else { None };
    let weigh = |&discipline: &Discipline| {
        let own = averaged.as_ref().filter(|_| discipline.kind == Kind::Red);
        Hypothesis::new(discipline, own.unwrap_or(&delays))
    };
    let mut hypotheses: Vec<_> = disciplines.iter().map(weigh).collect();
    allow_for_overflow(&mut hypotheses);
    for hypothesis in &mut hypotheses {
        hypothesis.weights = SHARES.map(|share| hypothesis.log_weight(share, disciplines.len()));
    }
    let best = hypotheses.iter().flat_map(|it| it.weights).fold(f64::MIN, f64::max);
    for hypothesis in &mut hypotheses {
        hypothesis.weights = hypothesis.weights.map(|log_weight| (log_weight - best).exp());
    }
    hypotheses.retain(|it| it.weights.iter().sum::<f64>() > NEGLIGIBLE);
    let total: f64 = hypotheses.iter().flat_map(|it| it.weights).sum();
    hypotheses.iter().for_each(|hypothesis| hypothesis.vote(&delays, &mut congestion));
    let congestion = congestion.into_iter().map(|sum| (sum / total).min(1.0));
    Some((congestion.collect(), QueuePosterior::of(&hypotheses, total)))
}
