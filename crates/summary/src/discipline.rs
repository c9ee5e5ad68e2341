//! The ways in which a queue's readiness to drop can depend on its delay.

use pathlens_track::MILLISECOND;

use crate::evidence::FlowEvidence;
use crate::median;

/// The shares of segments whose delay may lie above a full buffer's: stalls and delayed ACKs.
const RARE: f64 = 0.004;
const UNCOMMON: f64 = 0.02;
/// How far under a full buffer's delay a neighbour of its victim may be, as parts of that delay.
const TAIL_WIDTHS: [f64; 4] = [0.02, 0.05, 0.12, 0.25];
/// No victim of a full buffer meets more than this many times its delay.
const OVERFULL: f64 = 1.4;
/// The last segment into a shallow buffer waits at least this part of the highest delay.
const SHALLOW_LAST_WAIT: f64 = 0.6;
/// CoDel's target (RFC 8289).
const CODEL_TARGET_NS: f64 = 5.0 * MILLISECOND as f64;
/// A queue is shallow under this part of the round trip, and under CoDel's target.
const SHALLOW_RTTS: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Drops only when full.
    DropTail,
    /// The same, with no more delay than a sender's own bursts make on any path.
    Shallow,
    /// Drops early, once the queue has stood above a target for a while.
    Codel,
    /// Drops early, by the queue's average, and so for a round trip after it has drained too.
    Red,
}

impl Kind {
    /// The share of its drops that come at any delay, by design or because samples mislead.
    pub fn stray_share(self) -> f64 {
        match self {
            Self::DropTail | Self::Shallow => 0.01,
            Self::Codel | Self::Red => 0.05,
        }
    }

    /// The prior probability that it causes all of a flow's losses, and that it causes some.
    pub fn priors(self) -> (f64, f64) {
        match self {
            Self::DropTail => (0.05, 0.03),
            Self::Shallow => (0.002, 0.0),
            Self::Codel | Self::Red => (0.03, 0.002),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Discipline {
    pub kind: Kind,
    /// The delay from which it drops most readily.
    pub full_ns: f64,
    /// How far below that it begins to.
    width_ns: f64,
}

impl Discipline {
    /// From 0 to 1.
    #[inline]
    pub fn hazard(self, queue_ns: f64) -> f64 {
        let room = (self.full_ns - queue_ns).max(0.0) / self.width_ns;
        match self.kind {
            Kind::Codel | Kind::Red => (1.0 - room).max(0.0),
            _ if queue_ns > OVERFULL * self.full_ns + self.width_ns => 0.0,
            _ => 1.0 / (1.0 + room.powi(8)),
        }
    }

    /// Those that a flow's delays allow. `exceeded_by` gives the delay above a share of segments.
    pub fn candidates(evidence: &FlowEvidence, exceeded_by: impl Fn(f64) -> f64) -> Vec<Self> {
        let noise_ns = evidence.delay_resolution_ns().max(1.0);
        let tails = |kind, full_ns: f64| {
            let width_ns = move |width: f64| (width * full_ns).max(noise_ns / 2.0);
            TAIL_WIDTHS.map(|width| Self { kind, full_ns, width_ns: width_ns(width) })
        };
        let (highest_ns, high_ns) = (exceeded_by(RARE), exceeded_by(UNCOMMON));
        let mut found = Vec::new();
        if highest_ns >= deep_ns(evidence) {
            found.extend(tails(Kind::DropTail, highest_ns));
        } else if wait_before_events_ns(evidence) >= Some(SHALLOW_LAST_WAIT * highest_ns) {
            found.extend(tails(Kind::Shallow, highest_ns));
        }
        // A long flow that filled its queue once did so too briefly for any share to show it.
        let at_losses = evidence.seen.losses.iter().filter_map(evidence.queue_ns());
        let peak_ns = at_losses.fold(0.0, f64::max);
        if peak_ns >= deep_ns(evidence).max(OVERFULL * highest_ns) {
            found.extend(tails(Kind::DropTail, peak_ns));
        }
        if high_ns >= deep_ns(evidence) {
            found.extend(tails(Kind::DropTail, high_ns));
        }
        // A queue that marks this flow's packets does not drop them early.
        if evidence.totals.ce_marked == 0 {
            found.extend(Self::early(deep_ns(evidence), exceeded_by(0.5), high_ns));
        }
        found
    }

    /// None drops at delays that a sender's own bursts make.
    fn early(deep_ns: f64, usual_ns: f64, high_ns: f64) -> impl Iterator<Item = Self> {
        let (least_ns, usual_ns) = (deep_ns / 3.0, usual_ns.max(deep_ns));
        let ramps = [
            (Kind::Codel, least_ns, deep_ns),
            (Kind::Codel, 2.0 * least_ns, deep_ns),
            (Kind::Codel, least_ns, usual_ns),
            (Kind::Codel, least_ns, high_ns),
            (Kind::Red, least_ns, usual_ns),
            (Kind::Red, least_ns, high_ns),
            (Kind::Red, least_ns.max(high_ns / 2.0), high_ns),
        ];
        let ramp = |(kind, start_ns, full_ns)| Self { kind, full_ns, width_ns: full_ns - start_ns };
        ramps.map(ramp).into_iter().filter(move |_| high_ns > 2.0 * least_ns)
    }
}

/// Samples after a loss will not do for a shallow queue: Linux holds SACKs for up to 1 ms.
fn wait_before_events_ns(evidence: &FlowEvidence) -> Option<f64> {
    let delays_ns = evidence.seen.loss_events().filter_map(|event| event[0].before_ns);
    Some(median(delays_ns.map(|ns| ns as f64))? - evidence.usable_floor_ns()?)
}

/// The least delay that a queue must reach to be plain to see.
pub fn deep_ns(evidence: &FlowEvidence) -> f64 {
    (SHALLOW_RTTS * evidence.base_rtt_ns())
        .min(CODEL_TARGET_NS)
        .max(2.0 * evidence.delay_resolution_ns())
}
