"""Sorting many flows into bottleneck groups without testing every pair."""

from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from pathlens.detect.curve import Curve
from pathlens.detect.odds import DECISIVE_LOG_ODDS, compare
from pathlens.detect.results import Group
from pathlens.features.series import Floats

#: A flow is tested against one member of each of this many groups: those that look most like it.
CANDIDATE_GROUPS = 3
CANDIDATE_POINTS = 480
#: Likeness is judged on a grid of one column a round trip, and no more columns than this.
MAX_COLUMNS = 4096
#: The search ends at a match of 20 to 1.
SURE_LOG_ODDS = 3.0


class Grouping:
    """Flows arrive one by one, and each joins the group that its comparisons favour."""

    def __init__(self) -> None:
        #: Each group is known by the id of its first flow.
        self.group_of: dict[int, int] = {}
        self._doubtful: set[int] = set()

    def place(self, curve: Curve, log_odds: dict[int, float]) -> None:
        """`log_odds` are for one queue with some of the flows placed before."""
        flow = curve.flow.id
        votes: dict[int, float] = {}
        for other, value in log_odds.items():
            votes[self.group_of[other]] = votes.get(self.group_of[other], 0) + value
        best = max(votes, key=votes.__getitem__, default=flow)
        self.group_of[flow] = best if votes.get(best, 0) >= DECISIVE_LOG_ODDS else flow
        # A flow that could not be told from an earlier one may be linked to it through this one.
        sizes = Counter(self.group_of.values())
        for other, value in votes.items():
            if value >= DECISIVE_LOG_ODDS and sizes[other] == 1 and other in self._doubtful:
                self.group_of[other] = self.group_of[flow]
        if not curve.has_bottleneck:
            self._doubtful.add(flow)
        elif votes and votes[best] > -DECISIVE_LOG_ODDS:
            self._doubtful |= {flow, best}

    def groups(self) -> tuple[Group, ...]:
        """Largest first. A flow is a group by itself only if it is known to belong to no other."""
        members: dict[int, list[int]] = {}
        for flow, group in self.group_of.items():
            members.setdefault(group, []).append(flow)
        known = [
            each for each in members.values() if len(each) > 1 or each[0] not in self._doubtful
        ]
        return tuple(Group(tuple(sorted(each))) for each in sorted(known, key=len, reverse=True))


def place_by_likeness(grouping: Grouping, curves: Sequence[Curve]) -> None:
    """Place those of `curves` that are not placed yet. The placed ones come first."""
    placed = len(grouping.group_of)
    if placed == len(curves):
        return
    shapes = _shapes(curves)
    likeness = shapes[placed:] @ shapes.T
    for row, curve in enumerate(curves[placed:], placed):
        log_odds = {}
        for other in _candidates(grouping, curves, likeness[row - placed, :row]):
            odds = compare(other, curve, CANDIDATE_POINTS)
            log_odds[other.flow.id] = odds.log_odds if odds else 0
            if log_odds[other.flow.id] >= SURE_LOG_ODDS:
                break
        grouping.place(curve, log_odds)


def _candidates(grouping: Grouping, curves: Sequence[Curve], likeness: Floats) -> Iterator[Curve]:
    tried: set[int] = set()
    for row in np.argsort(-likeness, kind="stable"):
        group = grouping.group_of[curves[row].flow.id]
        if group not in tried:
            tried.add(group)
            yield curves[row]
        if len(tried) == CANDIDATE_GROUPS:
            return


def _shapes(curves: Sequence[Curve]) -> Floats:
    """A unit vector for each flow: its delay less its mean on a common grid, 0 while it is off."""
    from_s = min(curve.time_s[0] for curve in curves)
    until_s = max(curve.time_s[-1] for curve in curves)
    columns = (until_s - from_s) / np.median([curve.rtt_s for curve in curves])
    grid_s = np.linspace(from_s, until_s, int(np.clip(columns, 2, MAX_COLUMNS)))
    shapes = np.zeros((len(curves), len(grid_s)))
    for shape, curve in zip(shapes, curves, strict=True):
        smooth = curve.coarse
        shape += np.interp(grid_s, smooth.time_s, smooth.delay_ms - smooth.delay_ms.mean(), 0, 0)
        shape /= np.linalg.norm(shape) or 1
    return shapes
