//! The ways in which a queue's readiness to drop can depend on its delay.

use pathlens_track::MILLISECOND;

use crate::evidence::FlowEvidence;
use crate::gauge::{Gauge, Readings};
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
/// The queue that CoDel and PIE let stand: PIE's target is 15 ms (RFC 8033). RED's thresholds are
/// usually set within this part of the round trip. A longer usual queue speaks against them.
const MANAGED_NS: f64 = 20.0 * MILLISECOND as f64;
const RED_RTTS: f64 = 0.5;
/// The shares of segments that meet more of a surge than that at which drops peak, and begin.
const SURGE_PEAK: f64 = 0.05;
const SURGE_STARTS: [f64; 2] = [0.3, 0.7];
/// Spraying over two paths reorders up to half of the segments, and one path seldom a few percent.
const SPRAYED_SHARE: f64 = 0.1;
/// The odds that a link's rate varies.
const VARYING_RATE_ODDS: f64 = 0.1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Drops only when full.
    DropTail,
    /// The same, with no more delay than a sender's own bursts make on any path.
    Shallow,
    /// The same, on a link whose rate varies and which others share.
    Surging,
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
            Self::Surging | Self::Codel | Self::Red => 0.05,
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
    /// How usual such a queue is, among those of its kind.
    odds: f64,
}

impl Discipline {
    /// From 0 to 1.
    #[inline]
    pub fn hazard(self, queue_ns: f64) -> f64 {
        let room = (self.full_ns - queue_ns).max(0.0) / self.width_ns;
        match self.kind {
            Kind::Surging | Kind::Codel | Kind::Red => (1.0 - room).max(0.0),
            _ if queue_ns > OVERFULL * self.full_ns + self.width_ns => 0.0,
            _ => 1.0 / (1.0 + room.powi(8)),
        }
    }

    /// The prior probability that it causes all of a flow's losses, and that it causes some.
    pub fn priors(self) -> (f64, f64) {
        let (alone, mixed) = match self.kind {
            Kind::DropTail => (0.05, 0.03),
            Kind::Surging => (0.1, 0.06),
            Kind::Shallow => (0.002, 0.0),
            Kind::Codel | Kind::Red => (0.06, 0.002),
        };
        (self.odds * alone, self.odds * mixed)
    }

    /// Those that decide by this gauge, at the heights that its readings allow.
    pub fn candidates(evidence: &FlowEvidence, gauge: Gauge, readings: &Readings) -> Vec<Self> {
        match gauge {
            Gauge::Delay | Gauge::Backlog => Self::tails(evidence, gauge, readings),
            Gauge::Surge => Self::surges(evidence, readings),
            // A queue that marks this flow's packets does not drop them early.
            _ if evidence.totals.ce_marked > 0 => Vec::new(),
            Gauge::Standing => Self::ramps(evidence, Kind::Codel, readings),
            Gauge::Average => Self::ramps(evidence, Kind::Red, readings),
        }
    }

    fn tails(evidence: &FlowEvidence, gauge: Gauge, readings: &Readings) -> Vec<Self> {
        let (noise_ns, deep_ns) = (evidence.delay_resolution_ns().max(1.0), deep_ns(evidence));
        let odds = if gauge == Gauge::Backlog { VARYING_RATE_ODDS } else { 1.0 };
        let tails = |kind, full_ns: f64| {
            let width_ns = move |width: f64| (width * full_ns).max(noise_ns / 2.0);
            TAIL_WIDTHS.map(|width| Self { kind, full_ns, width_ns: width_ns(width), odds })
        };
        let (highest_ns, high_ns) = (readings.exceeded_by(RARE), readings.exceeded_by(UNCOMMON));
        let mut found = Vec::new();
        if highest_ns >= deep_ns {
            found.extend(tails(Kind::DropTail, highest_ns));
        } else if gauge == Gauge::Delay
            && wait_before_events_ns(evidence) >= Some(SHALLOW_LAST_WAIT * highest_ns)
        {
            found.extend(tails(Kind::Shallow, highest_ns));
        }
        // A long flow that filled its queue once did so too briefly for any share to show it.
        let peak_ns = readings.at_losses_ns.iter().copied().fold(0.0, f64::max);
        if peak_ns >= deep_ns.max(OVERFULL * highest_ns) {
            found.extend(tails(Kind::DropTail, peak_ns));
        }
        if high_ns >= deep_ns {
            found.extend(tails(Kind::DropTail, high_ns));
        }
        found
    }

    /// Only a queue that usually stands can be filled by rivals. Packets that overtake each other
    /// take paths of unequal delay, whose swings would pass for surges.
    fn surges(evidence: &FlowEvidence, readings: &Readings) -> Vec<Self> {
        let totals = &evidence.totals;
        let is_sprayed = totals.reordered as f64 > SPRAYED_SHARE * totals.segments as f64;
        if is_sprayed || readings.exceeded_by(0.5) < 2.0 * deep_ns(evidence) {
            return Vec::new();
        }
        let full_ns = readings.exceeded_by(SURGE_PEAK);
        let surge = |share| {
            let width_ns = (full_ns - readings.exceeded_by(share)).max(1.0);
            Self { kind: Kind::Surging, full_ns, width_ns, odds: 1.0 }
        };
        SURGE_STARTS.map(surge).into()
    }

    /// Up to the usual reading, and to a high one. None drops at what a sender's own bursts make.
    fn ramps(evidence: &FlowEvidence, kind: Kind, readings: &Readings) -> Vec<Self> {
        let (start_ns, high_ns) = (deep_ns(evidence) / 3.0, readings.exceeded_by(UNCOMMON));
        if high_ns <= 2.0 * start_ns {
            return Vec::new();
        }
        let usual_ns = readings.exceeded_by(0.5).max(deep_ns(evidence));
        let held_ns = match kind {
            Kind::Red => MANAGED_NS.max(RED_RTTS * evidence.base_rtt_ns()),
            _ => MANAGED_NS,
        };
        let odds = (held_ns / usual_ns).min(1.0).powi(3);
        let ramp = |full_ns| Self { kind, full_ns, width_ns: full_ns - start_ns, odds };
        vec![ramp(usual_ns), ramp(high_ns)]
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
