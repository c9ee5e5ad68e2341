//! Which losses a queue caused.
//!
//! Systemic loss strikes at any queueing delay, so its victims met the same delays as all other
//! segments. A queue drops when it is long. Each way of doing so is a [`Discipline`], and a flow's
//! losses are a mixture of one of them with systemic loss. Every discipline and every mixture is
//! weighed by Bayes' rule, and each loss gets the average of what they say of it.

use pathlens_track::MILLISECOND;

use crate::case::Case;

/// The systemic shares of loss episodes that are tried. Most paths have one cause only.
const SHARES: [f64; 12] = [0.0, 0.03, 0.08, 0.15, 0.25, 0.35, 0.45, 0.55, 0.7, 0.85, 0.95, 1.0];
const SHARE_PRIORS: [f64; 12] =
    [0.45, 0.03, 0.03, 0.03, 0.03, 0.03, 0.03, 0.03, 0.03, 0.03, 0.03, 0.25];
/// The share of segments whose delay may lie above a full buffer's: stalls and delayed ACKs.
const OUTLIER_SHARES: [f64; 2] = [0.002, 0.02];
/// How far under a full buffer's delay a neighbour of its victim may be, as parts of that delay.
const TAIL_WIDTHS: [f64; 4] = [0.015, 0.04, 0.1, 0.25];
/// Where early dropping begins, as parts of the highest delay.
const RAMP_STARTS: [f64; 2] = [0.2, 0.5];
/// CoDel's target (RFC 8289), and the most that it lets a responsive flow's queue exceed it by.
const CODEL_TARGET_NS: f64 = 5.0 * MILLISECOND as f64;
const CODEL_TYPICAL_MOST_NS: f64 = 6.0 * CODEL_TARGET_NS;
/// A buffer is shallow under this part of the round trip, and under CoDel's target.
const SHALLOW_RTTS: f64 = 0.1;
/// A sender's own bursts make delays as small as a shallow buffer's on any path.
const SHALLOW_PRIOR: f64 = 0.01;
/// How readily any discipline drops at a short queue, because delay samples can mislead.
const STRAY_HAZARD: f64 = 0.002;
/// The losses of one episode met one queue, so they count as at most this many witnesses.
const MOST_WITNESSES: f64 = 3.0;
/// A discipline with less of the posterior than this is not worth applying.
const NEGLIGIBLE: f64 = 1e-3;

/// How a queue's readiness to drop depends on its delay.
#[derive(Clone, Copy, Debug)]
enum Discipline {
    DropTail { full_ns: f64, width_ns: f64 },
    Red { start_ns: f64, full_ns: f64 },
    Codel,
}

impl Discipline {
    /// From 0 to 1.
    #[inline]
    fn hazard(self, queue_ns: f64) -> f64 {
        match self {
            Self::DropTail { full_ns, width_ns } => {
                1.0 / (1.0 + ((full_ns - queue_ns).max(0.0) / width_ns).powi(4))
            }
            Self::Red { start_ns, full_ns } => {
                ((queue_ns - start_ns) / (full_ns - start_ns)).clamp(0.0, 1.0)
            }
            Self::Codel => (2.0 * queue_ns / CODEL_TARGET_NS - 1.0).clamp(0.0, 1.0),
        }
    }
}

/// The queueing delays that a flow met.
struct Delays {
    /// Of a sample of all segments, in rising order.
    everywhere_ns: Vec<f64>,
    /// Of each loss.
    at_losses_ns: Vec<f64>,
    episode_sizes: Vec<usize>,
}

impl Delays {
    fn of(case: &Case) -> Option<Self> {
        let (floor_ns, evidence) = (case.delay_floor_ns()?, &case.evidence);
        let mut exposures: Vec<i64> = evidence.exposures.iter().map(|it| it.0).collect();
        exposures.sort_unstable();
        let at_losses = evidence.losses.iter().map(|loss| case.queue_ns(loss));
        Some(Self {
            everywhere_ns: exposures.into_iter().map(|ns| ns as f64 - floor_ns).collect(),
            at_losses_ns: at_losses.collect::<Option<_>>()?,
            episode_sizes: evidence.episodes().map(<[_]>::len).collect(),
        })
    }

    fn exceeded_by(&self, share: f64) -> f64 {
        let above = (share * self.everywhere_ns.len() as f64) as usize;
        self.everywhere_ns.iter().nth_back(above).copied().unwrap_or(0.0)
    }

    fn episodes(&self) -> impl Iterator<Item = &[f64]> {
        let mut rest = &self.at_losses_ns[..];
        self.episode_sizes.iter().filter_map(move |&size| rest.split_off(..size))
    }

    /// The disciplines that these delays allow, each with its prior weight.
    fn disciplines(&self, case: &Case) -> Vec<(Discipline, f64)> {
        let noise_ns = case.delay_resolution_ns().max(1.0);
        let deep_ns = (SHALLOW_RTTS * case.base_rtt_ns()).min(CODEL_TARGET_NS).max(2.0 * noise_ns);
        let mut found = Vec::new();
        for full_ns in OUTLIER_SHARES.map(|share| self.exceeded_by(share)) {
            let prior = if full_ns >= deep_ns { 1.0 } else { SHALLOW_PRIOR };
            found.extend(TAIL_WIDTHS.map(|width| {
                let width_ns = (width * full_ns).max(noise_ns / 2.0);
                (Discipline::DropTail { full_ns, width_ns }, prior / 8.0)
            }));
        }
        // A queue that marks this flow's packets does not drop them early.
        let (full_ns, typical_ns) = (self.exceeded_by(OUTLIER_SHARES[1]), self.exceeded_by(0.5));
        if case.totals.ce_marked == 0 && full_ns >= deep_ns {
            let ramp = |start| (Discipline::Red { start_ns: start * full_ns, full_ns }, 0.15);
            found.extend(RAMP_STARTS.map(ramp));
            if full_ns > CODEL_TARGET_NS && typical_ns < CODEL_TYPICAL_MOST_NS {
                found.push((Discipline::Codel, 0.3));
            }
        }
        found
    }
}

/// One discipline, held against a flow's losses.
struct Hypothesis {
    discipline: Discipline,
    prior: f64,
    mean_hazard: f64,
    /// For each episode: how much likelier its delays are if the queue caused it.
    ratios: Vec<f64>,
    /// For each of `SHARES`: first the logarithm of its weight, then its posterior probability.
    weights: [f64; SHARES.len()],
}

impl Hypothesis {
    fn new(discipline: Discipline, prior: f64, delays: &Delays) -> Self {
        let all = &delays.everywhere_ns;
        // The extra segment at full hazard allows for a peak that the sample missed.
        let hazards = 1.0 + all.iter().map(|&ns| discipline.hazard(ns)).sum::<f64>();
        let mean_hazard = hazards / (1 + all.len()) as f64;
        let mut this =
            Self { discipline, prior, mean_hazard, ratios: Vec::new(), weights: SHARE_PRIORS };
        this.ratios = delays.episodes().map(|episode| this.episode_ratio(episode)).collect();
        this.weights = std::array::from_fn(|index| this.log_weight(index));
        this
    }

    #[inline]
    fn ratio(&self, queue_ns: f64) -> f64 {
        (1.0 - STRAY_HAZARD) * self.discipline.hazard(queue_ns) / self.mean_hazard + STRAY_HAZARD
    }

    fn episode_ratio(&self, queues_ns: &[f64]) -> f64 {
        if let [queue_ns] = queues_ns {
            return self.ratio(*queue_ns);
        }
        let count = queues_ns.len() as f64;
        let log_ratio = log_product(queues_ns, |ns| self.ratio(ns)) / count;
        (log_ratio * count.sqrt().min(MOST_WITNESSES)).exp()
    }

    /// The first episode ends slow start, which overflows a queue even on a lossy path.
    fn systemic_prior(&self, episode: usize, share: f64) -> f64 {
        if episode == 0 && self.prior > SHALLOW_PRIOR { share.min(0.5) } else { share }
    }

    fn log_weight(&self, index: usize) -> f64 {
        let share = SHARES[index];
        let mixed = |share: f64, ratio: f64| share + (1.0 - share) * ratio;
        let first = mixed(self.systemic_prior(0, share), self.ratios[0]);
        // That there is no queue to overflow needs no deep buffer.
        let prior = if share == 1.0 { self.prior.max(1.0 / 8.0) } else { self.prior };
        (prior * SHARE_PRIORS[index] * first).ln()
            + log_product(&self.ratios[1..], |ratio| mixed(share, ratio))
    }

    /// Adds this hypothesis's part of each loss's probability of congestion.
    fn vote(&self, delays: &Delays, congestion: &mut [f64]) {
        let mut congestion = congestion.iter_mut();
        for (episode, (queues_ns, ratio)) in delays.episodes().zip(&self.ratios).enumerate() {
            let of_episode = |(&share, weight): (&f64, &f64)| {
                let share = self.systemic_prior(episode, share);
                weight * (1.0 - share) * ratio / (share + (1.0 - share) * ratio)
            };
            let probability: f64 = SHARES.iter().zip(&self.weights).map(of_episode).sum();
            congestion.by_ref().take(queues_ns.len()).for_each(|sum| *sum += probability);
        }
    }
}

/// One logarithm serves many factors, none of which is beyond 1e±10.
fn log_product(values: &[f64], factor: impl Fn(f64) -> f64) -> f64 {
    let product = |chunk: &[f64]| chunk.iter().map(|&value| factor(value)).product::<f64>();
    values.chunks(24).map(|chunk| product(chunk).ln()).sum()
}

/// For each loss, the probability that a queue dropped it. `None` without delays to judge by.
pub fn congestion_probabilities(case: &Case) -> Option<Vec<f64>> {
    if case.evidence.losses.is_empty() {
        return Some(Vec::new());
    }
    let delays = Delays::of(case)?;
    let disciplines = delays.disciplines(case).into_iter();
    let mut hypotheses: Vec<_> = disciplines
        .map(|(discipline, prior)| Hypothesis::new(discipline, prior, &delays))
        .collect();
    let best = hypotheses.iter().flat_map(|it| it.weights).fold(f64::MIN, f64::max);
    for hypothesis in &mut hypotheses {
        hypothesis.weights = hypothesis.weights.map(|log_weight| (log_weight - best).exp());
    }
    hypotheses.retain(|it| it.weights.iter().sum::<f64>() > NEGLIGIBLE);
    let total: f64 = hypotheses.iter().flat_map(|it| it.weights).sum();
    let mut congestion = vec![0.0; delays.at_losses_ns.len()];
    hypotheses.iter().for_each(|hypothesis| hypothesis.vote(&delays, &mut congestion));
    Some(congestion.into_iter().map(|sum| (sum / total).min(1.0)).collect())
}
