"""Everything that the delays say about two flows."""

from dataclasses import dataclass, replace

from pathlens.detect.curve import Curve
from pathlens.detect.odds import MAX_POINTS, Odds, compare
from pathlens.detect.same_instant import match
from pathlens.detect.timeline import Phase, phases
from pathlens.features.series import Floats

#: A second look at a pair must find a log Bayes factor this large: about 3,000 to 1.
SECOND_LOOK_COINCIDENCE = 8.0
#: Flows that match this well over the whole capture were not apart for long.
STEADY_PROBABILITY = 0.9


@dataclass(frozen=True)
class Relation:
    a: Curve
    b: Curve
    #: Over the whole capture; None without a queue, or with too few points at the same time.
    odds: Odds | None
    #: Empty unless the relation changed.
    phases: list[Phase]

    @property
    def has_queue(self) -> bool:
        return self.a.has_queue or self.b.has_queue

    def log_odds(self, at_s: float | None) -> float:
        """For one queue at this time or, given None, throughout."""
        if self.phases:
            now = [
                each for each in self.phases if at_s is None or each.from_s <= at_s < each.until_s
            ]
            return min(each.odds.log_odds for each in now)
        return self.odds.log_odds if self.odds else 0


def relate(a: Curve, b: Curve, window_edges_s: Floats | None) -> Relation:
    """Without windows, no change over time is sought."""
    odds = compare(a, b)
    if odds is None or a.opposes(b):
        return Relation(a, b, odds, [])
    if odds.is_apart and odds.partial_if_not < 0.5 and _leave_one_queue_together(a, b):
        odds = replace(odds, partial_if_not=1 - odds.partial_if_not)
    if window_edges_s is None or odds.one_queue > STEADY_PROBABILITY:
        return Relation(a, b, odds, [])
    return Relation(a, b, odds, phases(a, b, window_edges_s))


def _leave_one_queue_together(a: Curve, b: Curve) -> bool:
    """If the common queue comes after the private one, the flows line up by time of arrival."""
    found = match(a.by_arrival, b.by_arrival, MAX_POINTS)
    return found is not None and found.coincidence > SECOND_LOOK_COINCIDENCE
