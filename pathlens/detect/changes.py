"""When the relation of two flows changed, as with a new route or a bottleneck that moves.

How well the two delays agree is measured in short blocks, and cut where its level shifts. Each
stretch is then compared as a whole capture would be, and neighbours with one answer are joined.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby, pairwise

import numpy as np

from pathlens.detect.curve import Curve
from pathlens.detect.odds import MAX_LOG_ODDS, Odds, compare
from pathlens.detect.same_instant import local_agreement
from pathlens.features.series import Floats

#: At two points a round trip. Longer blocks keep the search within `MOST_BLOCKS`.
BLOCK_POINTS, MOST_BLOCKS = 20, 600
#: Under 50 round trips seldom hold a whole cycle of the queue.
LEAST_BLOCKS = 5
SAME_CHANGE_RTTS = 40
#: What a cut must gain in squared standard errors, for each nat of the number of blocks.
CUT_PENALTY = 7.0
#: A block's measures vary by at least this much, however steady they seem.
LEAST_DEVIATION = 0.15
#: Of the usual range of a flow's delay. Its own bursts queue that much at any link.
MINOR_QUEUE_SHARE = 0.2
#: Losses vouch for a shallower queue, unless this share of them has another cause.
STRAY_LOSS_SHARE = 0.25
#: A stretch is picked for looking unlike the rest. So it borrows this share of the whole capture's
#: log odds for one queue. Odds against say nothing of a stretch: any mixture has them.
BORROWED_SHARE = 0.35
#: In one queue, two flows' delays keep one offset. In simulated and testbed runs it moves by up to
#: 1.1 times their typical difference, and by 2.6 times or more when one meets a second queue.
STEADY_SHIFT = 1.4
#: The log odds that each further such step takes away. Beyond the most, the ripples must agree too,
#: since an unnoticed change of route also moves the offset.
LOG_ODDS_PER_SHIFT, MOST_SHIFT_LOG_ODDS = 2.5, 3.5


@dataclass(frozen=True)
class Phase:
    """A stretch in which two flows stayed in one relation."""

    from_s: float
    until_s: float
    #: The two flows' curves, away from the changes.
    a: Curve
    b: Curve
    #: None where neither met a queue.
    odds: Odds | None

    @property
    def answer(self) -> tuple[bool, bool] | None:
        return (self.odds.is_one_queue, self.odds.is_apart) if self.odds else None


def phases(a: Curve, b: Curve, whole: Odds) -> list[Phase]:
    """Empty unless the pair's relation changed. `whole` compares them from start to end."""
    first_s, last_s = max(a.time_s[0], b.time_s[0]), min(a.time_s[-1], b.time_s[-1])
    both = [each.coarse.between(first_s, last_s) for each in (a, b)]
    sparse, dense = sorted(both, key=lambda curve: len(curve.time_s))
    points = max(BLOCK_POINTS, len(sparse.time_s) // MOST_BLOCKS)
    blocks = len(sparse.time_s) // points
    if blocks < 2 * LEAST_BLOCKS:
        return []
    starts_s = sparse.time_s[::points]
    time_s = sparse.time_s[: blocks * points].reshape(blocks, points)
    is_idle = np.all([np.interp(time_s, it.time_s, it.delay_ms) < _minor_ms(it) for it in both], 0)
    cuts = _level_shifts(np.c_[local_agreement(dense, sparse, points), is_idle.mean(axis=1)])
    if not cuts:
        return []

    @cache
    def alone(first: int, end: int) -> Phase:
        # The change lies somewhere in a block beside the cut.
        from_s, inner_from_s = starts_s[[first, first + 1]] if first else (first_s, first_s)
        until_s, inner_until_s = starts_s[[end, end - 1]] if end < blocks else (last_s, last_s)
        within = a.between(inner_from_s, inner_until_s), b.between(inner_from_s, inner_until_s)
        odds = None if all(map(_is_negligible, within, (a, b))) else compare(*within)
        return Phase(float(from_s), float(until_s), *within, odds)

    pieces = list(pairwise([0, *cuts, blocks]))
    judged = filter(None, (alone(*span).odds for span in pieces))
    surest = max(judged, key=lambda odds: odds.log_odds, default=whole)

    def phase(first: int, end: int) -> Phase:
        own = alone(first, end)
        return replace(own, odds=own.odds and _in_context(own.odds, whole, surest))

    found = {span: phase(*span) for span in pieces}
    while True:
        runs = [list(run) for _, run in groupby(found.items(), lambda item: item[1].answer)]
        if len(runs) in (1, len(found)):
            return list(found.values()) if len(runs) > 1 else []
        spans = ((run[0][0][0], run[-1][0][1]) for run in runs)
        found = {span: found.get(span) or phase(*span) for span in spans}


def common_changes_s(of_pairs: Sequence[Sequence[Phase]]) -> list[float]:
    """The times of change among many pairs, each of which times one event a little differently."""
    later = sorted((each for pair in of_pairs for each in pair[1:]), key=lambda each: each.from_s)
    events: list[list[float]] = []
    for phase in later:
        if not events or phase.from_s - events[-1][0] > SAME_CHANGE_RTTS * phase.a.rtt_s:
            events.append([])
        events[-1].append(phase.from_s)
    return [float(np.median(times_s)) for times_s in events]


def _in_context(odds: Odds, whole: Odds, surest: Odds) -> Odds:
    """A stretch's odds, given the whole capture's and those of the stretch most like one queue."""
    if surest.is_one_queue:
        noise_ms = max(odds.match.expected_ms, surest.match.difference_ms)
        shift = abs(odds.match.offset_ms - surest.match.offset_ms) / noise_ms
        if shift > STEADY_SHIFT:
            against = min(LOG_ODDS_PER_SHIFT * (shift - STEADY_SHIFT), MOST_SHIFT_LOG_ODDS)
            return replace(odds, log_odds=max(odds.log_odds - against, -MAX_LOG_ODDS))
    if odds.is_one_queue:
        return odds
    odds = replace(odds, log_odds=odds.log_odds + BORROWED_SHARE * max(whole.log_odds, 0))
    return whole if whole.is_one_queue and not odds.is_apart else odds


def _is_negligible(part: Curve, whole: Curve) -> bool:
    """Whether a flow met no queue here that is a bottleneck beside the one it met elsewhere."""
    is_vouched_for = len(part.signals_s) and (part.flow.systemic_share or 0) < STRAY_LOSS_SHARE
    if is_vouched_for or not len(part.delay_ms):
        return False
    return bool(np.quantile(part.coarse.delay_ms, 0.9) < _minor_ms(whole.coarse))


def _minor_ms(curve: Curve) -> float:
    low_ms, high_ms = np.quantile(curve.delay_ms, [0.1, 0.9])
    return float(low_ms + MINOR_QUEUE_SHARE * (high_ms - low_ms))


def _level_shifts(rows: Floats) -> list[int]:
    """The rows at which the columns' means change: optimal partitioning (Jackson et al., 2005)."""
    deviations = np.sqrt(np.mean(np.diff(rows, axis=0) ** 2, axis=0) / 2)
    sums = np.vstack([0 * rows[0], rows / deviations.clip(min=LEAST_DEVIATION)]).cumsum(axis=0)
    penalty = CUT_PENALTY * np.log(len(rows))
    gains, previous = np.full(len(sums), -np.inf), np.zeros(len(sums), np.int64)
    gains[0] = 0.0
    for end in range(LEAST_BLOCKS, len(sums)):
        firsts = np.arange(end - LEAST_BLOCKS + 1)
        totals = gains[firsts] + ((sums[end] - sums[firsts]) ** 2).sum(axis=1) / (end - firsts)
        previous[end], gains[end] = totals.argmax(), totals.max() - penalty
    cuts = [len(rows)]
    while previous[cuts[0]]:
        cuts.insert(0, int(previous[cuts[0]]))
    return cuts[:-1]
