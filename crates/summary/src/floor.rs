//! The one place where a delay floor is moved: for a queue that the flow never saw empty.
//!
//! A flow counts queueing from its own lowest delay. If it starts behind others, that delay holds a
//! standing queue. A sibling shows it: one that saw lower delays, and yet had the same handshake
//! or meets the same delay as this flow at every moment, is on the same path.
//! So does the flow's own handshake, if the queue built up after it.

use pathlens_track::DelaySource;

use crate::evidence::FlowEvidence;
use crate::link::delays_side_by_side;
use crate::median;
use crate::round::Round;

/// The siblings with the lowest delays that are tried. Two hosts seldom have more paths.
const MOST_REFERENCES: usize = 8;
/// Fewer rounds than this can agree by chance.
const LEAST_ROUNDS: usize = 8;
/// Two flows' delays must differ by less than this part of the queue in question...
const GAP_OF_STANDING_QUEUE: f64 = 0.25;
/// ...and of how much they vary, or a steady queue would pass for a longer path beside it.
const GAP_OF_VARIATION: f64 = 0.5;

/// Round trips without a queue differ by less than this on one path.
const SAME_RTT_SHARE: f64 = 0.05;
/// A standing queue under this share of the round trip may be a path that is a little longer.
const PLAIN_QUEUE_SHARE: f64 = 3.0 * SAME_RTT_SHARE;
/// A queue rises and falls: on average, by at least this part of what never drains. A steady
/// excess over the handshake is more likely a proxy that answered the SYN.
const VARIATION_OF_STANDING_QUEUE: f64 = 0.5;

/// Delays and round trips are sampled at different segments, so their means differ somewhat.
const SAMPLING_MARGIN: f64 = 3.0;

/// Lowers each flow's delay floor to that of its path, or withholds it.
pub fn lower_floors(flows: &mut [FlowEvidence]) {
    for evidence in flows.iter_mut().filter(|it| outruns_round_trips(it)) {
        (evidence.totals.delay_floor_ns, evidence.flow.timestamps_bad) = (None, true);
    }
    share_floors(flows);
    for evidence in flows {
        evidence.totals.delay_floor_ns =
            floor_by_handshake_ns(evidence).or(evidence.totals.delay_floor_ns);
    }
}

/// Forward queueing is part of the round trip. If timestamps show more, their clock is at fault.
fn outruns_round_trips(evidence: &FlowEvidence) -> bool {
    let FlowEvidence { flow, totals, .. } = evidence;
    let means = totals.queue_delay_ns().zip(totals.rtt_mean_ns());
    flow.delay_source == Some(DelaySource::Timestamps)
        && means.is_some_and(|(queue_ns, rtt_ns)| {
            let excess_ns = rtt_ns as f64 - evidence.base_rtt_ns() + evidence.delay_resolution_ns();
            queue_ns as f64
                > SAMPLING_MARGIN * excess_ns + PLAIN_QUEUE_SHARE * evidence.base_rtt_ns()
        })
}

fn floor_by_handshake_ns(evidence: &FlowEvidence) -> Option<i64> {
    let FlowEvidence { flow, totals, .. } = evidence;
    // Only with ACKs is the floor a round trip, like the handshake.
    let floor_ns = totals.delay_floor_ns.filter(|_| flow.acks_seen)?;
    // A full segment takes longer than a SYN to cross a link, but no link is slower than the flow.
    let segment_ns = (totals.end_ns - totals.start_ns) / totals.segments.max(1) as i64;
    let empty_ns = flow.handshake_rtt_ns?.saturating_add(segment_ns);
    let standing_ns = (floor_ns - empty_ns) as f64;
    (standing_ns > PLAIN_QUEUE_SHARE * empty_ns as f64
        && totals.queue_delay_ns()? as f64 > VARIATION_OF_STANDING_QUEUE * standing_ns)
        .then_some(empty_ns)
}

fn share_floors(flows: &mut [FlowEvidence]) {
    // Without ACKs, a flow's delays are counted from an origin of its own.
    let comparable = |index: usize| {
        flows[index].totals.delay_floor_ns.filter(|_| flows[index].flow.acks_seen).zip(Some(index))
    };
    let mut by_floor: Vec<(i64, usize)> = (0..flows.len()).filter_map(comparable).collect();
    by_floor.sort_unstable();
    for (rank, &(own_ns, own)) in by_floor.iter().enumerate() {
        let mut references = by_floor[..rank.min(MOST_REFERENCES)].iter();
        let on_same_path = |&&(floor_ns, other): &&(i64, usize)| {
            let (own, other) = (&flows[own], &flows[other]);
            let is_plain = (own_ns - floor_ns) as f64 > PLAIN_QUEUE_SHARE * floor_ns as f64;
            (is_plain && shook_hands_alike(own, other))
                || agree(&own.seen.rounds, &other.seen.rounds, own_ns - floor_ns)
        };
        if let Some(&(floor_ns, _)) = references.find(on_same_path) {
            flows[own].totals.delay_floor_ns = Some(floor_ns);
        }
    }
}

/// Whether both handshakes took about as long, and both floors are round trips.
fn shook_hands_alike(own: &FlowEvidence, other: &FlowEvidence) -> bool {
    let is_near = |a: Option<i64>, b: Option<i64>| {
        a.zip(b).is_some_and(|(a, b)| (a - b).abs() as f64 <= SAME_RTT_SHARE * a.min(b) as f64)
    };
    is_near(own.flow.handshake_rtt_ns, other.flow.handshake_rtt_ns)
        && [own, other].iter().all(|it| is_near(it.totals.delay_floor_ns, it.totals.rtt_min_ns))
}

fn agree(own: &[Round], other: &[Round], standing_ns: i64) -> bool {
    let pairs: Vec<(f64, f64)> = delays_side_by_side(own, other).collect();
    let typical = |value: &dyn Fn(f64, f64) -> f64| {
        median(pairs.iter().map(|&(own_ns, other_ns)| value(own_ns, other_ns))).unwrap_or(0.0)
    };
    let (gap_ns, level_ns) = (typical(&|own, other| (own - other).abs()), typical(&|own, _| own));
    pairs.len() >= LEAST_ROUNDS
        && gap_ns < GAP_OF_STANDING_QUEUE * standing_ns as f64
        && gap_ns < GAP_OF_VARIATION * typical(&|own, _| (own - level_ns).abs())
}
