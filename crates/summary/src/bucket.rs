//! Finds the token bucket, if any, whose running dry explains the losses.
//!
//! Replayed at the right rate, the bytes that got through draw a bucket down to the same depth at
//! every loss, and never further. At any other rate, and for loss of any other kind, they do not.
//! A queue that the flows have to themselves is such a bucket too: its delay tells it apart.

use pathlens_track::SECOND;

use crate::curve::Curve;
use crate::evidence::FlowEvidence;
use crate::quantile;
use crate::rate::{best_rate, larger};

/// Jitter before the bucket lets a few packets seem to overdraw it.
const DEPTH_QUANTILE: f64 = 0.995;
/// How far from dry a bucket may seem at a loss, as parts of its depth. The best one is used.
const TOLERANCES: [f64; 5] = [0.0, 0.03, 0.08, 0.15, 0.3];
/// A packet is dropped with up to a packet of tokens left, and timing adds about as much.
const LEAST_TOLERANCE_PACKETS: f64 = 2.0;
/// No error of timing amounts to the tokens of a longer time. A rate that wanders fits any more.
const MOST_TOLERANCE_NS: f64 = SECOND as f64;
/// A shallower bucket cannot be told from the spacing of the packets.
const LEAST_DEPTH_PACKETS: f64 = 4.0;
/// Choosing a rate and a depth can line up this many events by chance.
const FREE_EVENTS: f64 = 2.0;
/// The bucket must explain this share of the other events.
const LEAST_EXPLAINED: f64 = 0.4;
/// Between its first drop and its last, a bucket must pass this many times its depth. Any one
/// peak in the sending rate fits a bucket that is deep enough.
const LEAST_TURNOVER: f64 = 1.5;
/// With this part of its depth in hand, a bucket surely had tokens to spare.
const SPARE_DEPTH: f64 = 0.6;
/// Less traffic than this meeting spare tokens says little about other loss.
const LEAST_SPARE_SHARE: f64 = 0.2;
/// A debt is pinned if this share of events finds it within this part of chance's wandering.
const PINNED_SHARE: f64 = 0.95;
const PINNED_WANDER: f64 = 0.2;
/// The log likelihood ratio against systemic loss that a bucket must reach.
const LEAST_EVIDENCE: f64 = 6.0;

#[derive(Clone, Debug)]
pub struct Bucket {
    pub bytes_per_ns: f64,
    pub depth_bytes: f64,
    /// For each loss of each flow in turn, the probability that the bucket dropped it.
    pub drop_probabilities: Vec<f64>,
}

/// A curve played through a bottomless bucket.
struct Replay<'a> {
    curve: &'a Curve,
    bytes_per_ns: f64,
    /// The tokens missing after each step.
    debts_bytes: Vec<f64>,
    deepest_bytes: f64,
}

/// How the losses and the traffic fall on either side of a tolerance.
struct Split {
    least_debt_bytes: f64,
    events: f64,
    /// The shares of the events, and of all bytes, that met a dry bucket.
    explained: f64,
    exposed: f64,
}

impl<'a> Replay<'a> {
    fn new(curve: &'a Curve, bytes_per_ns: f64) -> Self {
        let mut debt_bytes = 0.0;
        let debts = curve.steps.iter().map(|step| {
            debt_bytes = larger(debt_bytes + step.bytes - bytes_per_ns * step.elapsed_ns, 0.0);
            debt_bytes
        });
        let debts_bytes: Vec<f64> = debts.collect();
        let deepest_bytes =
            quantile(debts_bytes.iter().copied(), DEPTH_QUANTILE).map_or(1.0, |it| it.max(1.0));
        Self { curve, bytes_per_ns, debts_bytes, deepest_bytes }
    }

    fn bytes_between_drops(&self, split: &Split) -> f64 {
        let steps = self.curve.drops.iter().map(|drop| drop.step);
        let dry = steps.filter(|&step| self.debts_bytes[step] >= split.least_debt_bytes);
        self.curve.between(dry).bytes
    }

    /// Datagrams that never slow keep a bucket dry, so its victims are no different from the rest.
    /// But `n` losses at random would let the debt wander by about the root of `n` packets.
    fn pins_datagrams(&self, split: &Split, flows: &[FlowEvidence]) -> bool {
        let variance =
            |evidence: &FlowEvidence| evidence.totals.lost as f64 * evidence.packet_bytes().powi(2);
        let wander_bytes = flows.iter().map(variance).sum::<f64>().sqrt();
        flows.iter().all(|evidence| !evidence.flow.shows_resends())
            && split.explained >= PINNED_SHARE
            && self.deepest_bytes - split.least_debt_bytes <= PINNED_WANDER * wander_bytes
    }

    /// The events beyond the free ones, and the share of them that met such a debt.
    fn events_at(&self, least_debt_bytes: f64) -> (f64, f64) {
        let (mut events, mut explained) = (0.0, 0.0);
        for drop in &self.curve.drops {
            events += drop.weight;
            explained += drop.weight * f64::from(self.debts_bytes[drop.step] >= least_debt_bytes);
        }
        let events = events - FREE_EVENTS;
        (events, ((explained - FREE_EVENTS) / events).clamp(0.0, 1.0))
    }

    fn explains_enough(&self, tolerance_bytes: f64) -> bool {
        self.events_at(self.deepest_bytes - tolerance_bytes).1 > LEAST_EXPLAINED
    }

    fn split(&self, tolerance_bytes: f64) -> Split {
        let least_debt_bytes = self.deepest_bytes - tolerance_bytes;
        let (events, explained) = self.events_at(least_debt_bytes);
        let (mut bytes, mut exposed) = (0.0, 0.0);
        for (step, &debt_bytes) in self.curve.steps.iter().zip(&self.debts_bytes) {
            bytes += step.bytes;
            exposed += step.bytes * f64::from(debt_bytes >= least_debt_bytes);
        }
        Split { least_debt_bytes, events, explained, exposed: (exposed / bytes).max(0.01) }
    }
}

impl Split {
    fn evidence(&self) -> f64 {
        if self.explained <= self.exposed {
            return 0.0;
        }
        let term = |seen: f64, due: f64| if seen > 0.0 { seen * (seen / due).ln() } else { 0.0 };
        let divergence =
            term(self.explained, self.exposed) + term(1.0 - self.explained, 1.0 - self.exposed);
        self.events * divergence
    }

    /// The share of the events at a dry bucket that it caused. Those that met a bucket with
    /// tokens to `spare` show how many would have been lost anyway.
    fn dropped_share(&self, spare: &Self) -> f64 {
        let hazard = (1.0 - spare.explained) / (1.0 - spare.exposed).max(LEAST_SPARE_SHARE);
        (1.0 - hazard * self.exposed / self.explained).max(0.0)
    }
}

/// The bucket that these flows share.
pub fn find(flows: &[FlowEvidence]) -> Option<Bucket> {
    let events: usize = flows.iter().map(|evidence| evidence.seen.loss_events().count()).sum();
    if events as f64 <= FREE_EVENTS {
        return None;
    }
    let packet_bytes = flows.iter().map(FlowEvidence::packet_bytes).fold(0.0, f64::max);
    let curve = Curve::of(flows);
    let replay = Replay::new(&curve, best_rate(&curve)?);
    let splits: Vec<Split> = TOLERANCES
        .into_iter()
        .map(|part| (part * replay.deepest_bytes).min(MOST_TOLERANCE_NS * replay.bytes_per_ns))
        .map(|tolerance_bytes| tolerance_bytes.max(LEAST_TOLERANCE_PACKETS * packet_bytes))
        .filter(|&tolerance_bytes| replay.explains_enough(tolerance_bytes))
        .map(|tolerance_bytes| replay.split(tolerance_bytes))
        .collect();
    let clearest = splits.iter().max_by(|a, b| a.evidence().total_cmp(&b.evidence()));
    let split = clearest
        .filter(|split| split.evidence() >= LEAST_EVIDENCE)
        .or_else(|| splits.iter().find(|split| replay.pins_datagrams(split, flows)))?;
    if replay.deepest_bytes < LEAST_DEPTH_PACKETS * packet_bytes
        || replay.bytes_between_drops(split) < LEAST_TURNOVER * replay.deepest_bytes
    {
        return None;
    }
    let loose = replay.split(SPARE_DEPTH * replay.deepest_bytes);
    let drop_probability = |debt_bytes: f64| {
        let within = [split, &loose].into_iter().find(|it| debt_bytes >= it.least_debt_bytes);
        within.map_or(0.0, |it| it.dropped_share(&loose))
    };
    let debts = || curve.drops.iter().map(|drop| replay.debts_bytes[drop.step]);
    Some(Bucket {
        bytes_per_ns: replay.bytes_per_ns,
        depth_bytes: crate::median(debts().filter(|&debt| debt >= split.least_debt_bytes))?,
        drop_probabilities: debts().map(drop_probability).collect(),
    })
}
