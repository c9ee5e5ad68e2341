//! The part of a flow's mean delay that is no queue's: a link's jitter, and the bias of ACKs.

use pathlens_track::{MILLISECOND, Vantage};

use crate::evidence::FlowEvidence;
use crate::round::{Round, rate};
use crate::{QueuePosterior, quantile};

/// Under this part of the link's rate, an evenly sent flow builds no queue. Over it, the flow has
/// no rival to speak of. These figures were set on testbed runs.
const LIGHT_RATE_SHARE: f64 = 0.75;
const LEAST_LIGHT_ROUNDS: usize = 4;
/// A few light rounds catch the edge of a queue, so one under the median is taken.
const TYPICAL_QUANTILE: f64 = 0.4;
/// Of jitter, this quantile of the rounds is within this factor of the typical one.
const HIGH_QUANTILE: f64 = 0.8;
const STEADY_FACTOR: f64 = 2.0;
/// Hosts vary by this much themselves.
const LEAST_JITTER_NS: f64 = MILLISECOND as f64;
/// The mean wait, in packets, for the flow's own uneven pace, and for the bursts of light rivals.
const OWN_PACKETS: f64 = 0.3;
const RIVALS_PACKETS: f64 = 3.0;
/// A buffer that overflows within this many times the jitter is itself what comes and goes.
const SHALLOW_JITTERS: f64 = 4.0;

/// Takes both out of the flow's queueing delay. Only the sender's own times show its bursts.
pub fn discount(evidence: &mut FlowEvidence, queue: Option<QueuePosterior>) {
    let FlowEvidence { flow, seen, .. } = &*evidence;
    let is_at_sender = matches!(flow.vantage, Some(Vantage::Sender | Vantage::Both));
    let link_rate = seen.trains.peak_rate().filter(|_| flow.shows_resends());
    let Some(link_rate) = link_rate.filter(|_| is_at_sender) else { return };
    let full_ns = queue.filter(|it| it.drop_tail > 0.5).and_then(|it| it.full_ns);
    let jitter_ns = link_jitter_ns(evidence, link_rate)
        .filter(|&ns| full_ns.is_none_or(|full_ns| full_ns > SHALLOW_JITTERS * ns));
    let bias_ns = ack_bias_ns(evidence, link_rate);
    let totals = &mut evidence.totals;
    totals.not_queueing_ns += bias_ns as i64;
    totals.link_jitter_ns = jitter_ns.zip(totals.queue_delay_ns()).map(|it| it.1.min(it.0 as i64));
    totals.not_queueing_ns += totals.link_jitter_ns.unwrap_or(0);
}

/// An ACK times the last segment that it covers, which queued behind the rest of its burst.
fn ack_bias_ns(evidence: &FlowEvidence, link_rate: f64) -> f64 {
    let seen = &evidence.seen;
    let spread_ns = |it: &Round| Some(it.mean_delay_ns()? - it.least_delay_ns? as f64);
    let spreads = seen.rounds.iter().filter_map(|it| Some(spread_ns(it)? * it.passed_bytes as f64));
    let bias_ns = seen.bursts.behind_bytes as f64 / link_rate / evidence.totals.segments as f64;
    bias_ns.min(spreads.sum::<f64>() / seen.passed_bytes.max(1) as f64)
}

/// The mean delay above the floor in rounds that left the link idle, less the flow's own bursts.
fn link_jitter_ns(evidence: &FlowEvidence, link_rate: f64) -> Option<f64> {
    let (rounds, floor_ns) = (&evidence.seen.rounds, evidence.usable_floor_ns()?);
    let is_light = |round: &&Round| {
        let bytes = round.passed_bytes as f64;
        bytes < LIGHT_RATE_SHARE * link_rate * round.length_ns as f64
            && bytes < link_rate * (round.length_ns - round.longest_pause_ns) as f64
    };
    let passing_ns = |round: &Round| {
        let excess_ns = round.mean_delay_ns()? - floor_ns;
        (2.0 * (round.least_delay_ns? as f64 - floor_ns) < excess_ns).then_some(excess_ns)
    };
    // A queue that drains also leaves a light round whose delay comes and goes.
    let drains = |pair: &&[Round]| {
        let stood_ns = pair[0].least_delay_ns.map_or(0.0, |ns| ns as f64 - floor_ns);
        passing_ns(&pair[1]).is_some_and(|excess_ns| stood_ns > excess_ns)
    };
    let idle = rounds.windows(2).filter(|it| !drains(it)).map(|it| &it[1]).filter(is_light);
    let beyond_own_ns = |it: &Round| Some(passing_ns(it)? - it.mean_ahead_bytes() / link_rate);
    let light: Vec<f64> = idle.clone().filter_map(beyond_own_ns).collect();
    let excess_ns = quantile(light.iter().copied(), TYPICAL_QUANTILE)?;
    let packet_ns = evidence.packet_bytes() / link_rate;
    let is_plain = light.len() >= LEAST_LIGHT_ROUNDS
        && 2 * light.len() > idle.count()
        && excess_ns > LEAST_JITTER_NS.max(packet_ns);
    let fills_link = |rounds: &[Round]| rate(rounds) > LIGHT_RATE_SHARE * link_rate;
    // A link jitters alike in every round, while rivals' queues vary widely.
    let is_not_rivals = quantile(light.iter().copied(), HIGH_QUANTILE)? < STEADY_FACTOR * excess_ns
        && (rounds.windows(4).any(fills_link) || excess_ns > RIVALS_PACKETS * packet_ns);
    let is_jitter = is_plain && (fills_link(rounds) || is_not_rivals);
    is_jitter.then_some(excess_ns - OWN_PACKETS * packet_ns)
}

/// Segments that were sent at one instant, and so queued behind each other.
#[derive(Clone, Copy, Debug, Default)]
pub struct Bursts {
    /// Of the latest burst, so far.
    pub sent_bytes: u64,
    /// Summed over the segments without a delay: what followed each in its burst, up to one with.
    behind_bytes: u64,
    untimed: u64,
    pending_bytes: u64,
}

impl Bursts {
    #[inline]
    pub fn end(&mut self) {
        *self = Self { behind_bytes: self.behind_bytes, ..Self::default() };
    }

    #[inline]
    pub fn add(&mut self, bytes: u64, is_timed: bool) {
        self.sent_bytes += bytes;
        self.pending_bytes += self.untimed * bytes;
        self.untimed += 1;
        if is_timed {
            self.behind_bytes += std::mem::take(&mut self.pending_bytes);
            self.untimed = 0;
        }
    }
}
