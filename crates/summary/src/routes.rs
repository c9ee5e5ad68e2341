//! Route changes: lasting steps of the delay floor.
//!
//! A standing queue also keeps the delay up, so a level counts as a floor only on evidence that
//! the queue was empty there. Each route's extra delay is then taken out of what the flow met.

use std::ops::Range;

use pathlens_track::{MICROSECOND, MILLISECOND, SECOND};

use crate::evidence::FlowEvidence;
use crate::quantile;
use crate::round::{Round, rate};

/// A route must last this many rounds, and longer than rivals keep a short buffer full.
const LEAST_ROUNDS: usize = 16;
const LEAST_LENGTH_NS: i64 = SECOND;
/// The lowest delays of a stretch that are tried as its floor. The rest of a ramp lies above.
const MOST_CANDIDATES: usize = 16;
/// An empty path repeats its delay within this, or within this part of the round trip.
const TOUCH_NS: f64 = 250.0 * MICROSECOND as f64;
const TOUCH_RTTS: f64 = 0.005;
/// The least step: in time, in round trips, and in the time of a packet, since an ACK may answer
/// the first or the second of a pair. These and the shares below were set on testbed runs.
const STEP_NS: f64 = 2.0 * MILLISECOND as f64;
const STEP_RTTS: f64 = 0.04;
const STEP_PACKETS: f64 = 1.25;
/// A sawtooth's troughs are level too, but take less of the time than this.
const LEAST_TOUCHING_SHARE: f64 = 0.25;
/// A flow that gets this part of its trains' rate has the link to itself.
const ALONE_RATE_SHARE: f64 = 0.85;

/// A stretch of a flow's time with one delay floor. It lasts until the next begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Route {
    pub start_ns: i64,
    /// Under a queue a change is hidden, and may have come this much sooner or later.
    pub within_ns: i64,
    /// Its floor, above that of the flow's shortest route.
    pub extra_ns: i64,
}

/// Finds the flow's routes, unless they are known, and counts each delay from its own route's floor.
pub fn level(evidence: &mut FlowEvidence) {
    if evidence.totals.routes.is_empty() {
        evidence.totals.routes = Envelope::of(evidence).map(|it| it.routes()).unwrap_or_default();
    }
    let FlowEvidence { totals, seen, .. } = evidence;
    if totals.routes.is_empty() {
        return;
    }
    let extra_ns = |time_ns: i64| {
        let begun = totals.routes.partition_point(|route| route.start_ns <= time_ns);
        totals.routes[begun.saturating_sub(1)].extra_ns
    };
    let mut byte_ns = 0.0;
    for round in seen.rounds.iter_mut() {
        round.lower_delays(extra_ns(round.start_ns));
        byte_ns += extra_ns(round.start_ns) as f64 * round.passed_bytes as f64;
    }
    for loss in seen.losses.iter_mut() {
        for delay_ns in
            [&mut loss.before_ns, &mut loss.after_ns, &mut loss.recent_ns, &mut loss.standing_ns]
        {
            *delay_ns = delay_ns.map(|ns| ns - extra_ns(loss.time_ns));
        }
    }
    for exposure in seen.exposures.iter_mut() {
        exposure.delay_ns -= extra_ns(exposure.time_ns);
        exposure.recent_ns -= extra_ns(exposure.time_ns);
        exposure.standing_ns -= extra_ns(exposure.time_ns);
    }
    totals.not_queueing_ns += (byte_ns / seen.passed_bytes.max(1) as f64) as i64;
}

/// The rounds that have a delay, and the scales on which their lowest delays are compared.
struct Envelope {
    rounds: Vec<Round>,
    least_ns: Vec<i64>,
    touch_ns: i64,
    step_ns: i64,
    /// In bytes per nanosecond. Datagrams keep their own pace, and do not show it.
    link_rate: Option<f64>,
    packet_bytes: f64,
}

impl Envelope {
    fn of(evidence: &FlowEvidence) -> Option<Self> {
        let FlowEvidence { flow, seen, .. } = evidence;
        if seen.rounds.len() < 2 * LEAST_ROUNDS {
            return None;
        }
        let timed = seen.rounds.iter().filter_map(|it| Some((*it, it.least_delay_ns?)));
        let (rounds, least_ns) = timed.unzip();
        let (rtt_ns, tick_ns) = (evidence.base_rtt_ns(), evidence.delay_resolution_ns());
        let link_rate = seen.trains.peak_rate().filter(|_| flow.shows_resends());
        let packet_ns = link_rate.map_or(0.0, |rate| evidence.packet_bytes() / rate);
        let steps_ns = [STEP_RTTS * rtt_ns, STEP_PACKETS * packet_ns, 2.0 * tick_ns];
        Some(Self {
            rounds,
            least_ns,
            touch_ns: TOUCH_NS.max(TOUCH_RTTS * rtt_ns).max(tick_ns / 2.0) as i64,
            step_ns: steps_ns.into_iter().fold(STEP_NS, f64::max) as i64,
            link_rate,
            packet_bytes: evidence.packet_bytes(),
        })
    }

    /// Empty if there is only one.
    fn routes(&self) -> Vec<Route> {
        let Some(&lowest_ns) = self.least_ns.iter().min() else { return Vec::new() };
        let mut visits = Vec::new();
        self.visit(0..self.rounds.len(), lowest_ns, &mut visits);
        let route = |rounds: Range<usize>, floor_ns: i64| {
            let [first_ns, last_ns] = [rounds.start, rounds.end].map(|it| self.rounds[it].start_ns);
            Route {
                start_ns: self.rounds[rounds.start.midpoint(rounds.end)].start_ns,
                within_ns: (last_ns - first_ns) / 2,
                extra_ns: floor_ns - lowest_ns,
            }
        };
        let mut routes = vec![route(0..0, visits[0].1)];
        for (&(left, old_ns), &(reached, new_ns)) in visits.iter().zip(&visits[1..]) {
            if (new_ns - old_ns).abs() >= self.step_ns {
                let earliest = self.around(reached, left + 1..reached + 1, new_ns).start;
                let latest = self.around(left, left..reached, old_ns).end;
                routes.push(route(earliest.min(latest)..latest, new_ns));
            }
        }
        // A level that comes and goes by so little is a pattern of the ACKs.
        let flickers = routes.len() > 2 && routes.iter().all(|it| it.extra_ns < 2 * self.step_ns);
        if routes.len() > 1 && !flickers { routes } else { Vec::new() }
    }

    /// Lists the rounds that come near `floor_ns`, and between them those of any higher floor.
    fn visit(&self, stretch: Range<usize>, floor_ns: i64, visits: &mut Vec<(usize, i64)>) {
        let mut from = stretch.start;
        let near = stretch.clone().filter(|&it| self.least_ns[it] < floor_ns + self.step_ns);
        for round in near.chain([stretch.end]) {
            if let Some((held, higher_ns)) = self.higher_floor(from..round) {
                self.visit(held, higher_ns, visits);
            }
            visits.extend((round < stretch.end).then_some((round, floor_ns)));
            from = round + 1;
        }
    }

    /// A floor that holds in `gap`, and where.
    fn higher_floor(&self, gap: Range<usize>) -> Option<(Range<usize>, i64)> {
        if gap.len() < LEAST_ROUNDS {
            return None;
        }
        let mut by_delay: Vec<usize> = gap.clone().collect();
        by_delay.sort_by_key(|&round| self.least_ns[round]);
        let idle = by_delay.iter().filter(|&&it| self.is_half_idle(it)).take(MOST_CANDIDATES);
        by_delay.iter().take(MOST_CANDIDATES).chain(idle).find_map(|&round| {
            let level_ns = self.least_ns[round];
            let held = self.around(round, gap.clone(), level_ns);
            let length_ns = self.rounds[held.end - 1].end_ns() - self.rounds[held.start].start_ns;
            if held.len() < LEAST_ROUNDS || length_ns < LEAST_LENGTH_NS {
                None
            } else if held.len() >= gap.len() / 2 && self.is_floor(&held, level_ns) {
                Some((held, level_ns))
            } else {
                Some((self.drained(held, level_ns)?, level_ns))
            }
        })
    }

    /// The rounds next to `round`, among `bounds`, that do not go under `level_ns`.
    fn around(&self, round: usize, bounds: Range<usize>, level_ns: i64) -> Range<usize> {
        let is_under = |&it: &usize| self.least_ns[it] < level_ns - self.touch_ns;
        let start = (bounds.start..round).rfind(is_under).map_or(bounds.start, |it| it + 1);
        start..(round..bounds.end).find(is_under).unwrap_or(bounds.end)
    }

    fn is_floor(&self, held: &Range<usize>, level_ns: i64) -> bool {
        let touches: Vec<usize> =
            held.clone().filter(|&it| self.least_ns[it] <= level_ns + self.touch_ns).collect();
        let share = touches.len() as f64 / held.len() as f64;
        let is_common = touches.len() >= LEAST_ROUNDS / 2 && share >= LEAST_TOUCHING_SHARE;
        (is_common && self.ignores_load(&touches))
            || (share >= 0.5 && self.is_sudden(held, &touches))
    }

    /// The flow's own flight varied by enough to show in any queue, and the delay stayed.
    fn ignores_load(&self, touches: &[usize]) -> bool {
        let flights = touches.iter().map(|&it| f64::from(self.rounds[it].flight_at_least_bytes));
        let [low, high] = [0.125, 0.875].map(|it| quantile(flights.clone(), it).unwrap_or(0.0));
        self.link_rate.is_some_and(|rate| {
            high - low > (2.0 * self.packet_bytes).max(4.0 * self.touch_ns as f64 * rate)
        })
    }

    /// A flow too light to queue stepped to or from the level at once. Queues fill and drain.
    fn is_sudden(&self, held: &Range<usize>, touches: &[usize]) -> bool {
        let own_rate = rate(&self.rounds[held.clone()]);
        let is_entered = held.start == 0 || touches[0] <= held.start + 1;
        let is_left = held.end == self.rounds.len() || touches[touches.len() - 1] + 2 >= held.end;
        let lossy = touches.iter().filter(|&&it| self.rounds[it].is_signalled()).count();
        self.link_rate.is_none_or(|rate| 2.0 * own_rate < rate)
            && (is_entered && is_left)
            && (lossy as f64) < LEAST_TOUCHING_SHARE * touches.len() as f64
    }

    /// Where the level holds, if a flow that had the link to itself met it twice with that link
    /// half idle, as BBR does to measure the path.
    fn drained(&self, held: Range<usize>, level_ns: i64) -> Option<Range<usize>> {
        let is_near = |&it: &usize| self.least_ns[it] < level_ns + self.step_ns / 2;
        let mut idle = held.clone().filter(is_near).filter(|&it| self.is_half_idle(it));
        let (first, last) = (idle.next()?, idle.next_back()?);
        // The odd earlier round near the level may be a trough of the queue on another route.
        let near = (held.start..first).filter(is_near).count();
        let is_common = near as f64 >= LEAST_TOUCHING_SHARE * (first - held.start) as f64;
        let is_alone = rate(&self.rounds[held.clone()]) >= ALONE_RATE_SHARE * self.link_rate?;
        is_alone.then_some(if is_common { held } else { first..last + 1 })
    }

    fn is_half_idle(&self, round: usize) -> bool {
        self.link_rate.is_some_and(|link_rate| 2.0 * rate([&self.rounds[round]]) < link_rate)
    }
}
