"""Everything that the delays and losses say about two flows."""

from dataclasses import dataclass, replace

from pathlens.detect.changes import Phase, phases
from pathlens.detect.curve import Curve
from pathlens.detect.odds import MAX_POINTS, Odds, compare
from pathlens.detect.same_instant import match
from pathlens.detect.same_link import are_fair_queued

#: A second look at a pair must find a log Bayes factor this large: about 3,000 to 1.
SECOND_LOOK_COINCIDENCE = 8.0


@dataclass(frozen=True)
class Relation:
    a: Curve
    b: Curve
    #: Over the whole capture; None without a queue, or with too few points at the same time.
    odds: Odds | None
    #: Empty unless the relation changed.
    phases: list[Phase]
    #: For one token bucket. Set where their losses decide, because no queue does.
    bucket_log_odds: float | None = None

    @property
    def has_bottleneck(self) -> bool:
        return self.a.has_bottleneck or self.b.has_bottleneck or bool(self.bucket_log_odds)

    @property
    def changes(self) -> bool:
        """Whether there is more to its phases than a bottleneck that comes and goes."""
        return len({each.answer for each in self.phases} - {None}) > 1

    def log_odds(self, at_s: float | None) -> float:
        """For one bottleneck at this time or, given None, throughout."""
        if self.bucket_log_odds:
            return self.bucket_log_odds
        odds = [each.odds for each in self.phases] or [self.odds]
        if at_s is not None and self.phases:
            odds = [odds[sum(each.from_s <= at_s for each in self.phases[1:])]]
        return min((each.log_odds for each in odds if each), default=0)


def relate(a: Curve, b: Curve, bucket_log_odds: float | None) -> Relation:
    if bucket_log_odds:
        return Relation(a, b, None, [], bucket_log_odds)
    odds = compare(a, b)
    if odds is None or a.opposes(b):
        return Relation(a, b, odds, [])
    if not odds.is_one_queue and (a.flow.routes or b.flow.routes):
        # A step that both flows take is no reason to part them, whichever was found to be a route.
        measured = compare(a.as_measured, b.as_measured)
        if measured and measured.is_one_queue:
            a, b, odds = a.as_measured, b.as_measured, measured
    if odds.is_apart and are_fair_queued(a, b):
        # Fair queues swell together whenever the flows' share falls, and then pass for one.
        return Relation(a, b, odds, [])
    if odds.is_apart and odds.partial_if_not < 0.5 and _leave_one_queue_together(a, b):
        odds = replace(odds, partial_if_not=1 - odds.partial_if_not)
    return Relation(a, b, odds, phases(a, b, odds))


def _leave_one_queue_together(a: Curve, b: Curve) -> bool:
    """If the common queue comes after the private one, the flows line up by time of arrival."""
    found = match(a.by_arrival, b.by_arrival, MAX_POINTS)
    return found is not None and found.coincidence > SECOND_LOOK_COINCIDENCE
