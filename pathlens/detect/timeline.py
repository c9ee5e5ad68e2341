"""Changes of sharing within a capture, such as a new route or a bottleneck that moves."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pathlens.detect.curve import Curve
from pathlens.detect.odds import MAX_POINTS, Odds, compare
from pathlens.features.series import Floats

MIN_WINDOWS, MAX_WINDOWS = 4, 10
#: A shorter window seldom holds a whole cycle of the queue.
MIN_WINDOW_RTTS = 50
WINDOW_POINTS = 360
#: The log odds against a change at any one boundary between windows: about 50 to 1.
CHANGE_PENALTY = 4.0


@dataclass(frozen=True)
class Phase:
    """A stretch in which two flows were, or were not, in one queue."""

    from_s: float
    until_s: float
    odds: Odds


def window_edges_s(curves: Sequence[Curve]) -> Floats:
    if not curves:
        return np.zeros(0)
    spans = np.array([(each.time_s[0], each.time_s[-1], each.rtt_s) for each in curves])
    from_s, until_s = spans[:, 0].min(), spans[:, 1].max()
    count = (until_s - from_s) // (MIN_WINDOW_RTTS * np.median(spans[:, 2]))
    return np.linspace(from_s, until_s, int(np.clip(count, 1, MAX_WINDOWS)) + 1)


def phases(a: Curve, b: Curve, edges_s: Floats) -> list[Phase]:
    """Empty unless the pair's relation changed."""
    if len(edges_s) <= MIN_WINDOWS:
        return []
    evidence = [_odds_within(a, b, window_s) for window_s in pairwise(edges_s)]
    states = _likeliest_states([odds.log_odds if odds else 0 for odds in evidence])
    changes = np.flatnonzero(np.diff(states)) + 1
    if not len(changes):
        return []
    found = []
    for first, end in pairwise([0, *changes, len(states)]):
        span_s = float(edges_s[first]), float(edges_s[end])
        odds = _odds_within(a, b, span_s, MAX_POINTS)
        # Each phase must stand as a whole, too.
        if odds is None or not (odds.is_one_queue if states[first] else odds.is_apart):
            return []
        found.append(Phase(*span_s, odds))
    return found


def _odds_within(
    a: Curve, b: Curve, span_s: tuple[float, float], max_points: int = WINDOW_POINTS
) -> Odds | None:
    return compare(a.between(*span_s), b.between(*span_s), max_points)


def _likeliest_states(log_odds: Sequence[float]) -> list[bool]:
    """Viterbi's algorithm for two states, carrying only the lead of one over the other."""
    leads = [log_odds[0]]
    for value in log_odds[1:]:
        leads.append(value + float(np.clip(leads[-1], -CHANGE_PENALTY, CHANGE_PENALTY)))
    states = [leads[-1] > 0]
    for lead in reversed(leads[:-1]):
        states.append(lead > 0 if abs(lead) > CHANGE_PENALTY else states[-1])
    return states[::-1]
