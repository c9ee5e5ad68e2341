//! What held a flow back, round by round.
//!
//! A sender waits for its application, for the receiver's window or for its own congestion window.
//! The first two show in the pauses between segments. The congestion window is as small as the
//! latest loss or mark left it, for as long as it keeps growing. But while the flow and its
//! siblings fill their link, no window matters, and the link is the limit.

use pathlens_track::{Cause, Marks, Protocol, SECOND};

use crate::attribution::{Attribution, Causes};
use crate::evidence::FlowEvidence;
use crate::link::Link;
use crate::median;
use crate::round::{self, Round};

/// A queue of this part of the base round trip shows a full link. HyStart uses an eighth.
const QUEUE_RTTS: f64 = 0.08;
/// BBR fills the queue once in this many rounds, so that many on each side are looked at too.
const PROBE_ROUNDS: usize = 8;
/// A link is full at this part of the best rate that it has shown.
const FULL_RATE_SHARE: f64 = 0.85;
/// Rounds from a loss until the flight shows the reduced window.
const RECOVERY_ROUNDS: usize = 3;
/// Reno with delayed ACKs gains two segments in four round trips.
const STALL_RTTS: f64 = 10.0;
/// CUBIC stays within two segments of its old window for `2 (2 / 0.4)^(1/3)` s (RFC 9438)...
const CUBIC_PLATEAU_NS: f64 = 3.5 * SECOND as f64;
/// ...or until Reno's growth overtakes it, after this many round trips for each segment.
const CUBIC_PLATEAU_RTTS_PER_SEGMENT: f64 = 0.6;
/// Datagrams keep their pace, so loss holds them back only where it takes this share.
const DATAGRAM_LOSS_SHARE: f64 = 0.02;
/// A capped flight leaves the link idle, until an ACK, for at least this part of the time.
const CAPPED_PAUSE_SHARE: f64 = 0.1;
/// Vegas keeps two to four packets queued. Hosts add as much delay as this by themselves.
const STANDING_PACKETS: f64 = 1.5;
const LEAST_STANDING_NS: f64 = 300_000.0;
/// A repair waits for RACK's reordering window too: a quarter of a round trip (RFC 8985).
const REORDERING_RTTS: f64 = 0.25;
/// Reno's sawtooth keeps three quarters of a link's rate, even with no buffer.
const SAWTOOTH_RATE_SHARE: f64 = 0.75 * FULL_RATE_SHARE;

/// A round, with what is known of it beyond its own segments.
struct RoundState<'a> {
    round: &'a Round,
    /// What last set the congestion window.
    signal: Cause,
    /// Whether it lies in a long stretch during which the flight did not grow.
    is_level: bool,
    /// Whether it lies in a long stretch during which a growing flight only lengthened the queue.
    is_saturated: bool,
    /// Its mean and its least queueing delay, in base round trips.
    queue_rtts: Option<f64>,
    least_queue_rtts: Option<f64>,
}

impl RoundState<'_> {
    fn is_queued(&self) -> bool {
        self.queue_rtts >= Some(QUEUE_RTTS)
    }

    /// Bursts and jitter make a queue too, but one that drains in between.
    fn has_standing_queue(&self) -> bool {
        self.least_queue_rtts >= Some(QUEUE_RTTS)
    }
}

fn likeliest(causes: &Causes) -> Cause {
    if causes.policer > causes.congestion.max(causes.systemic) {
        Cause::Policer
    } else if causes.systemic > causes.congestion {
        Cause::SystemicLoss
    } else {
        Cause::Congestion
    }
}

/// The cause of a flow's losses where it has no delays, as at a receiver without timestamps.
fn cause_by_repairs(evidence: &FlowEvidence) -> Cause {
    let seen = &evidence.seen;
    let rate = round::rate(seen.rounds.iter());
    let fills_link = seen.trains.peak_rate().is_some_and(|peak| rate >= SAWTOOTH_RATE_SHARE * peak);
    let queued_ns = (REORDERING_RTTS + QUEUE_RTTS) * evidence.base_rtt_ns();
    match evidence.queue_by_repairs_ns() {
        Some(queue_ns) if fills_link || queue_ns > queued_ns => Cause::Congestion,
        Some(_) => Cause::SystemicLoss,
        None => Cause::Unexplained,
    }
}

fn round_states<'a>(evidence: &'a FlowEvidence, attribution: &Attribution) -> Vec<RoundState<'a>> {
    let mut losses = evidence.seen.losses.iter().zip(&attribution.causes).peekable();
    let mut signal = Cause::SlowStart;
    let by_repairs = (!attribution.is_informed).then(|| cause_by_repairs(evidence));
    let (floor_ns, base_rtt_ns) = (evidence.usable_floor_ns(), evidence.base_rtt_ns());
    let queue_rtts = |delay_ns: Option<f64>| {
        Some((delay_ns? - floor_ns? - evidence.delay_resolution_ns()) / base_rtt_ns)
    };
    let states = evidence.seen.rounds.iter().map(|round| {
        let mut sum: Option<Causes> = None;
        while let Some((_, causes)) = losses.next_if(|(loss, _)| loss.time_ns < round.end_ns()) {
            let sum = sum.get_or_insert_default();
            sum.congestion += causes.congestion;
            sum.systemic += causes.systemic;
            sum.policer += causes.policer;
        }
        if round.marks.contains(Marks::CE_MARKED) {
            signal = Cause::Congestion;
        } else if let Some(sum) = sum {
            signal = by_repairs.unwrap_or_else(|| likeliest(&sum));
        }
        let state = RoundState {
            round,
            signal,
            is_level: false,
            is_saturated: false,
            queue_rtts: queue_rtts(round.mean_delay_ns()),
            least_queue_rtts: queue_rtts(round.least_delay_ns.map(|ns| ns as f64)),
        };
        if restarts(round) && evidence.flow.shows_resends() {
            signal = Cause::SlowStart;
        }
        state
    });
    states.collect()
}

/// After an idle timeout's time, a sender starts again from its first window (RFC 5681).
fn restarts(round: &Round) -> bool {
    round.app_limited_ns + round.between_turns_ns > SECOND
}

/// Marks the stretches in which the flight set no record for longer than any window would take.
fn mark_plateaus(evidence: &FlowEvidence, states: &mut [RoundState]) {
    let mss_bytes = u32::from(evidence.flow.mss_bytes).max(1);
    let rtt_ns = evidence.totals.rtt_mean_ns().map_or(evidence.base_rtt_ns(), |ns| ns as f64);
    let mut start = 0;
    while let Some(first) = states.get(start) {
        let record_bytes = first.round.peak_flight_bytes;
        let recent = &states[start.saturating_sub(RECOVERY_ROUNDS - 1)..=start];
        let is_recovering = recent.iter().any(|state| state.round.is_signalled());
        let is_level = |state: &&RoundState| {
            !is_recovering
                && !state.round.is_signalled()
                && state.round.peak_flight_bytes <= record_bytes.saturating_add(mss_bytes)
                && !restarts(state.round)
        };
        let end = start + 1 + states[start + 1..].iter().take_while(is_level).count();
        let plateau_rtts = CUBIC_PLATEAU_RTTS_PER_SEGMENT * f64::from(record_bytes / mss_bytes);
        let plateau_ns = match first.signal {
            Cause::SlowStart => 0.0,
            _ => CUBIC_PLATEAU_NS.min(plateau_rtts * rtt_ns),
        };
        if total_ns(&states[start + 1..end], Round::active_ns) > plateau_ns.max(STALL_RTTS * rtt_ns)
        {
            states[start + 1..end].iter_mut().for_each(|state| state.is_level = true);
        }
        start = end;
    }
}

/// Marks the stretches without loss in which a queue stood, and more flight bought no more rate.
/// A link's rate may vary, so its best does not show whether it is full now. This does.
fn mark_saturation(states: &mut [RoundState]) {
    let is_backlogged = |it: &RoundState| it.has_standing_queue() && !it.round.is_signalled();
    let flight = |states: &[RoundState]| {
        median(states.iter().map(|state| f64::from(state.round.peak_flight_bytes)))
    };
    let stretches = states.chunk_by_mut(|a, b| is_backlogged(a) && is_backlogged(b));
    for stretch in stretches.filter(|stretch| stretch.len() >= 2 * PROBE_ROUNDS) {
        let settled = &stretch[RECOVERY_ROUNDS..];
        let (earlier, later) = settled.split_at(settled.len() / 2);
        let is_saturated = flight(later) > flight(earlier) && rate(later) <= rate(earlier);
        stretch.iter_mut().for_each(|state| state.is_saturated = is_saturated);
    }
}

/// Whether the flight was twice what the response functions of Reno and CUBIC allow (RFC 9438).
fn ignores_loss(evidence: &FlowEvidence) -> bool {
    let events = evidence.seen.loss_events().count();
    if events < PROBE_ROUNDS {
        return false;
    }
    let between = evidence.totals.segments as f64 / events as f64;
    let reno = 1.22 * between.sqrt();
    let cubic = 1.054 * (between * evidence.base_rtt_ns() / SECOND as f64).powf(0.75);
    let flights = evidence.seen.rounds.iter().map(|round| f64::from(round.peak_flight_bytes));
    median(flights) > Some(2.0 * reno.max(cubic) * f64::from(evidence.flow.mss_bytes))
}

struct TcpRounds<'a> {
    states: Vec<RoundState<'a>>,
    link: Option<&'a Link>,
    ignores_loss: bool,
    /// Bytes per nanosecond in the link's best stretch, and in its fastest trains.
    best_rate: f64,
    peak_rate: f64,
    packet_bytes: f64,
    base_rtt_ns: f64,
}

impl<'a> TcpRounds<'a> {
    fn new(
        evidence: &'a FlowEvidence,
        mut states: Vec<RoundState<'a>>,
        link: Option<&'a Link>,
    ) -> Self {
        mark_plateaus(evidence, &mut states);
        mark_saturation(&mut states);
        let mut rounds = Self {
            best_rate: 0.0,
            peak_rate: evidence.seen.trains.peak_rate().unwrap_or(f64::INFINITY),
            packet_bytes: evidence.packet_bytes(),
            base_rtt_ns: evidence.base_rtt_ns(),
            ignores_loss: ignores_loss(evidence),
            states,
            link,
        };
        let stretches = rounds.states.chunks_exact(2 * PROBE_ROUNDS);
        rounds.best_rate = stretches.map(|states| rounds.link_rate(states)).fold(0.0, f64::max);
        rounds
    }

    /// What it and its siblings got through their link during these rounds.
    fn link_rate(&self, states: &[RoundState]) -> f64 {
        let (first, last) = (states[0].round, states[states.len() - 1].round);
        let together =
            self.link.map(|link| link.rate(first.start_ns, last.start_ns + last.active_ns()));
        rate(states).max(together.unwrap_or(0.0))
    }

    fn cause(&self, index: usize) -> Cause {
        let (state, now) = (&self.states[index], &self.states[index..=index]);
        let end = self.states.len().min(index + PROBE_ROUNDS + 1);
        let nearby = &self.states[index.saturating_sub(PROBE_ROUNDS)..end];
        // Now and then a bulk sender's window ends with a short segment too.
        if [now, nearby].iter().all(|states| is_mostly(states, |round| round.app_limited_ns)) {
            return Cause::Application;
        }
        if is_mostly(now, |round| round.reader_limited_ns) {
            return Cause::SlowReader;
        }
        if is_mostly(now, |round| round.rwnd_limited_ns) {
            // A window that mostly waits in a queue is more than the link can use.
            let is_ample = state.queue_rtts > Some(1.0) || self.fills_link(nearby, self.peak_rate);
            return if is_ample { Cause::Congestion } else { Cause::ReceiveWindow };
        }
        if state.signal == Cause::Policer {
            return Cause::Policer;
        }
        if keeps_draining(nearby) {
            return Cause::SendBuffer;
        }
        if self.is_one_burst(index) {
            return Cause::Congestion;
        }
        // With no ACKs in the capture, nothing shows whether the window grew.
        if state.round.peak_flight_bytes == 0 {
            return if state.signal == Cause::SlowStart {
                Cause::Unexplained
            } else {
                state.signal
            };
        }
        if state.is_level || (state.signal == Cause::SystemicLoss && self.ignores_loss) {
            return self.beyond_the_window(nearby);
        }
        let is_link_full = match state.signal {
            Cause::SystemicLoss => state.is_saturated || self.fills_link(now, self.best_rate),
            Cause::SlowStart => self.is_at_link_rate(index) && !self.is_doubling(index),
            _ => false,
        };
        if is_link_full { Cause::Congestion } else { state.signal }
    }

    /// A message that no window split takes as long as the link needs for it.
    fn is_one_burst(&self, index: usize) -> bool {
        let round = self.states[index].round;
        let begins_message = index == 0 || self.states[index - 1].round.ends_message;
        begins_message && round.ends_message && round.ack_limited_ns == 0 && !round.is_signalled()
    }

    fn is_at_link_rate(&self, index: usize) -> bool {
        let (state, now) = (&self.states[index], &self.states[index..=index]);
        match state.queue_rtts {
            Some(_) => state.has_standing_queue(),
            None => self.link_rate(now) >= FULL_RATE_SHARE * self.peak_rate,
        }
    }

    /// Whether a queue stood throughout, while the link carried nearly `full_rate`.
    fn fills_link(&self, states: &[RoundState], full_rate: f64) -> bool {
        states.iter().all(RoundState::has_standing_queue)
            && self.link_rate(states) >= FULL_RATE_SHARE * full_rate
    }

    /// Slow start's bursts queue up before the link is full. It is over when the rate stops rising.
    fn is_doubling(&self, index: usize) -> bool {
        let rate_of = |index: usize| self.link_rate(&self.states[index..=index]);
        index < 2 || FULL_RATE_SHARE * rate_of(index) > rate_of(index - 2)
    }

    /// A sender that its congestion window does not hold has run out of buffer, paces itself to
    /// the link, or has no more to send.
    fn beyond_the_window(&self, nearby: &[RoundState]) -> Cause {
        let standing = nearby.iter().filter(|state| state.has_standing_queue()).count();
        let is_near_peak = self.link_rate(nearby) >= FULL_RATE_SHARE * self.peak_rate;
        let is_steady = !is_mostly(nearby, |round| round.longest_pause_ns);
        if is_near_peak && self.keeps_packets_waiting(nearby) {
            Cause::Congestion
        } else if is_paused_for(nearby, |round| round.ack_limited_ns) && 2 * standing < nearby.len()
        {
            Cause::SendBuffer
        } else if is_steady && nearby.iter().any(RoundState::is_queued) {
            Cause::Congestion
        } else if is_steady || is_paused_for(nearby, |round| round.app_limited_ns) {
            Cause::Application
        } else {
            Cause::Unexplained
        }
    }

    /// Whether a few packets waited, or delays cannot show that they did not.
    fn keeps_packets_waiting(&self, nearby: &[RoundState]) -> bool {
        let least_ns = LEAST_STANDING_NS.max(STANDING_PACKETS * self.packet_bytes / rate(nearby));
        median(nearby.iter().filter_map(|state| state.queue_rtts))
            .is_none_or(|rtts| rtts * self.base_rtt_ns >= least_ns)
    }
}

/// Linux may wake a writer only once its small buffer is nearly empty. BBR drains its flight too,
/// but only once in ten seconds.
fn keeps_draining(nearby: &[RoundState]) -> bool {
    nearby.iter().filter(|state| state.round.sndbuf_limited_ns > 0).count() > 1
        && is_paused_for(nearby, |round| round.sndbuf_limited_ns)
}

/// Whether such pauses took a fair part of the time, and more than waiting for writes did.
fn is_paused_for(states: &[RoundState], part_ns: impl Fn(&Round) -> i64) -> bool {
    let least_ns = CAPPED_PAUSE_SHARE * total_ns(states, Round::active_ns);
    total_ns(states, part_ns)
        >= least_ns.max(total_ns(states, |round| round.app_limited_ns)).max(1.0)
}

fn total_ns(states: &[RoundState], part_ns: impl Fn(&Round) -> i64) -> f64 {
    states.iter().map(|state| part_ns(state.round)).sum::<i64>() as f64
}

fn is_mostly(states: &[RoundState], part_ns: impl Fn(&Round) -> i64) -> bool {
    2.0 * total_ns(states, part_ns) > total_ns(states, Round::active_ns)
}

fn rate(states: &[RoundState]) -> f64 {
    round::rate(states.iter().map(|state| state.round))
}

fn datagram_cause(evidence: &FlowEvidence, state: &RoundState) -> Cause {
    let is_lossy =
        evidence.totals.lost as f64 >= DATAGRAM_LOSS_SHARE * evidence.totals.segments as f64;
    if is_lossy && state.signal != Cause::SlowStart { state.signal } else { Cause::Application }
}

/// One for each of the flow's rounds.
pub fn causes(
    evidence: &FlowEvidence,
    attribution: &Attribution,
    link: Option<&Link>,
) -> Vec<Cause> {
    let rounds = evidence.seen.rounds.len();
    match evidence.flow.protocol {
        _ if evidence.flow.shows_resends() => {
            let tcp = TcpRounds::new(evidence, round_states(evidence, attribution), link);
            // A black hole's losses meet no queue either, and leave a window to regrow.
            let has_black_hole = evidence.flow.black_hole_passes_bytes.is_some();
            let cause = |index| match tcp.cause(index) {
                Cause::SystemicLoss if has_black_hole => Cause::MtuBlackHole,
                cause => cause,
            };
            (0..rounds).map(cause).collect()
        }
        Protocol::Rtp | Protocol::Iperf3 => round_states(evidence, attribution)
            .iter()
            .map(|state| datagram_cause(evidence, state))
            .collect(),
        // Whatever sets its rate is hidden inside it.
        _ => vec![Cause::Unexplained; rounds],
    }
}
