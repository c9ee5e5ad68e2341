//! Which losses a queue caused.
//!
//! Systemic loss strikes at any queueing delay, so its victims met the same delays as all other
//! segments. A queue drops when it is long. Each way of doing so is a [`Discipline`], which
//! reads the queue by its own [`Gauge`]. A flow's losses are a mixture of one of them with systemic
//! loss. Every discipline and every mixture is weighed by Bayes' rule, and each loss gets the
//! average of what they say of it.
//!
//! Priors and weights, here and in [`Discipline`], were set on testbed and simulator runs.

use pathlens_track::MILLISECOND;

use crate::discipline::{Discipline, Kind};
use crate::evidence::FlowEvidence;
use crate::gauge::{Gauge, Readings};
use crate::observations::Loss;

/// The systemic shares of loss events that are tried with each discipline.
const SHARES: [f64; 12] = [0.0, 0.03, 0.08, 0.15, 0.25, 0.35, 0.45, 0.55, 0.7, 0.85, 0.95, 1.0];
/// The prior probability that no queue drops anything, on the scale of [`Discipline::priors`].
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
/// The weight of such an overflow, by the tail that fits it best, whatever drops later.
const OPENING_OVERFLOW: f64 = 0.1;
/// A managed queue may be overrun for this share of the segments.
const OVERRUN_SHARE: f64 = 0.25;
/// Otherwise two of its drops are seldom this close. Each such gap that an event has beyond its
/// wider ones counts against it by these odds, down to the least.
const CLOSE_PACKETS: f64 = 6.0;
const CLOSE_ODDS: f64 = 0.3;
const LEAST_SPACING_ODDS: f64 = 0.1;
/// PIE takes about this long to unwind a high probability of dropping (RFC 8033 section 4.2).
const AFTERMATH_NS: i64 = 1500 * MILLISECOND;
/// A discipline with less of the posterior than this is not worth applying.
const NEGLIGIBLE: f64 = 1e-3;

/// Cuts a value for each loss into events.
fn events<'a>(sizes: &'a [usize], mut rest: &'a [f64]) -> impl Iterator<Item = &'a [f64]> {
    sizes.iter().filter_map(move |&size| rest.split_off(..size))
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
    fn new(
        discipline: Discipline,
        delays: &Readings,
        event_sizes: &[usize],
        spacings: &[Spacing],
    ) -> Self {
        let spread = delays.everywhere_ns.chunks(delays.everywhere_ns.len().div_ceil(QUANTILES));
        let hazards =
            spread.map(|alike| alike.len() as f64 * discipline.hazard(alike[alike.len() / 2]));
        let mean_hazard = hazards.sum::<f64>() / delays.everywhere_ns.len() as f64;
        let stray = discipline.kind.stray_share();
        let scale = (1.0 - stray) / mean_hazard.max(LEAST_MEAN_HAZARD);
        let ratio = |&queue_ns: &f64| scale * discipline.hazard(queue_ns) + stray;
        let loss_ratios: Vec<f64> = delays.at_losses_ns.iter().map(ratio).collect();
        let events = events(event_sizes, &loss_ratios);
        let is_managed = matches!(discipline.kind, Kind::Codel | Kind::Red);
        let ratios = events.zip(spacings).map(|(ratios, &spacing)| {
            let Ratio { own, shared } = Ratio::of(ratios, discipline.kind);
            match spacing {
                _ if !is_managed => Ratio { own, shared },
                Spacing::Odds(odds) => Ratio { own: odds * own, shared: odds * shared },
                Spacing::Aftermath => Ratio { own: own.max(1.0), shared: shared.max(1.0) },
            }
        });
        let ratios = ratios.collect();
        Self { discipline, ratios, weights: [0.0; SHARES.len()] }
    }

    /// The first event ends slow start, which overflows a queue even on a lossy path.
    fn systemic_prior(&self, event: usize, share: f64) -> f64 {
        let may_overshoot = event == 0 && self.discipline.kind == Kind::DropTail;
        if may_overshoot { share.min(0.5) } else { share }
    }

    fn log_weight(&self, share: f64, rivals: usize) -> f64 {
        let (alone, mixed) = self.discipline.priors();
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
    fn vote(&self, event_sizes: &[usize], congestion: &mut [f64]) {
        let mut congestion = congestion.iter_mut();
        for (event, &size) in event_sizes.iter().enumerate() {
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

/// How a managed queue, which spreads its drops, would have come to a loss event.
#[derive(Clone, Copy)]
enum Spacing {
    /// How much less likely it is to drop segments so close together, as bursts of loss do.
    Odds(f64),
    /// Once slow start has overrun it, it goes on dropping hard, even when it has drained.
    Aftermath,
}

fn spacings(evidence: &FlowEvidence, delays: &Readings) -> Vec<Spacing> {
    let overrun_ns = delays.exceeded_by(OVERRUN_SHARE);
    let (close_bytes, queue_ns) = (CLOSE_PACKETS * evidence.packet_bytes(), evidence.queue_ns());
    let mut wound_up_until_ns = i64::MIN;
    let spacing = |(place, event): (usize, &[Loss])| {
        let gaps = event.windows(2).map(|pair| pair[1].passed_bytes - pair[0].passed_bytes);
        let close = gaps.filter(|&bytes| (bytes as f64) < close_bytes).count();
        let odds = CLOSE_ODDS.powi((2 * close).saturating_sub(event.len()) as i32);
        let is_overrun = event.iter().any(|loss| queue_ns(loss) > Some(overrun_ns));
        let is_aftermath = event[0].time_ns < wound_up_until_ns;
        if is_overrun && place < OPENING_EVENTS && odds < LEAST_SPACING_ODDS {
            wound_up_until_ns = event[event.len() - 1].time_ns + AFTERMATH_NS;
        }
        match (is_aftermath, is_overrun) {
            (true, _) => Spacing::Aftermath,
            (_, true) => Spacing::Odds(1.0),
            _ => Spacing::Odds(odds.max(LEAST_SPACING_ODDS)),
        }
    };
    evidence.seen.loss_events().enumerate().map(spacing).collect()
}

/// Slow start can overrun any way of dropping, and reach a tail that no later loss does.
fn allow_for_overflow(hypotheses: &mut [Hypothesis]) {
    for event in 0..OPENING_EVENTS.min(hypotheses[0].ratios.len()) {
        let tails = hypotheses.iter().filter(|it| it.discipline.kind == Kind::DropTail);
        let overflow = OPENING_OVERFLOW * tails.map(|it| it.ratios[event].own).fold(0.0, f64::max);
        for hypothesis in &mut *hypotheses {
            hypothesis.ratios[event].own = hypothesis.ratios[event].own.max(overflow);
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
                Kind::DropTail | Kind::Shallow | Kind::Surging => {
                    posterior.drop_tail += probability
                }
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
    let event_sizes: Vec<usize> = evidence.seen.loss_events().map(<[_]>::len).collect();
    let delays = Readings::of(evidence, Gauge::Delay)?;
    let (spacings, mut hypotheses) = (spacings(evidence, &delays), Vec::new());
    for gauge in Gauge::ALL {
        let readings = match gauge {
            Gauge::Delay => &delays,
            _ => &Readings::of(evidence, gauge)?,
        };
        let disciplines = Discipline::candidates(evidence, gauge, readings).into_iter();
        hypotheses
            .extend(disciplines.map(|it| Hypothesis::new(it, readings, &event_sizes, &spacings)));
    }
    let (mut congestion, rivals) = (vec![0.0; evidence.seen.losses.len()], hypotheses.len());
    if hypotheses.is_empty() {
        return Some((congestion, QueuePosterior::default()));
    }
    allow_for_overflow(&mut hypotheses);
    for hypothesis in &mut hypotheses {
        hypothesis.weights = SHARES.map(|share| hypothesis.log_weight(share, rivals));
    }
    let best = hypotheses.iter().flat_map(|it| it.weights).fold(f64::MIN, f64::max);
    for hypothesis in &mut hypotheses {
        hypothesis.weights = hypothesis.weights.map(|log_weight| (log_weight - best).exp());
    }
    hypotheses.retain(|it| it.weights.iter().sum::<f64>() > NEGLIGIBLE);
    let total: f64 = hypotheses.iter().flat_map(|it| it.weights).sum();
    hypotheses.iter().for_each(|hypothesis| hypothesis.vote(&event_sizes, &mut congestion));
    let congestion = congestion.into_iter().map(|sum| (sum / total).min(1.0));
    Some((congestion.collect(), QueuePosterior::of(&hypotheses, total)))
}
