"""One verdict for a pair of flows, with its evidence in a sentence."""

from dataclasses import replace
from math import inf, log

from pathlens.detect.changes import Phase
from pathlens.detect.cost import false_sharing_cost, uncoupling_gain
from pathlens.detect.curve import Curve
from pathlens.detect.odds import Odds, logistic
from pathlens.detect.relation import Relation
from pathlens.detect.results import DelaySource, Kind, Outcome, Pair, Stretch
from pathlens.detect.same_instant import Match
from pathlens.detect.same_link import are_fair_queued, leave_by_one_link
from pathlens.detect.settings import Settings

SAME_INSTANT = "same-instant"
WEAKEST_SOURCE_FIRST: tuple[DelaySource, ...] = ("rtt", "timestamps", "both-ends")
#: Swings whose logarithms differ by less than this may be in either order by chance.
CLOSE_SWINGS = 0.3
NO_BOTTLENECK = "Neither flow meets a standing queue; capture while the path is under load."
UNKNOWN_POLICER = "A policer holds one back, but their losses do not show whether it is common."
NO_QUEUE_THEN = "Neither flow meets a bottleneck."
NO_OVERLAP = "They have too few delay samples at the same time; capture for longer while both send."
MAY_BE_FAIR = " The capture cannot tell separate links from one link with fair queueing."
RTT_ALONE = " This rests on RTTs, which include any queue on the ACK path."


def judge(relation: Relation, settings: Settings) -> Pair:
    a, b, odds = relation.a, relation.b, relation.odds
    if relation.bucket_log_odds:
        return _policed(a, b, relation.bucket_log_odds, settings)
    if odds is None:
        return replace(_steady(a, b, None, settings), tests={SAME_INSTANT: Outcome("inconclusive")})
    stretches = tuple(_stretch(each, settings) for each in relation.phases)
    preface = ""
    if relation.phases:
        # One window must suit the flows throughout, so they are judged where they share least.
        least = min(relation.phases, key=lambda each: each.odds.log_odds if each.odds else inf)
        a, b, odds = least.a, least.b, least.odds or odds
        preface = f"From {least.from_s:.1f} to {least.until_s:.1f} s: "
    pair = _steady(a, b, odds, settings)
    sources = a.flow.delay_source, b.flow.delay_source
    source = next((each for each in WEAKEST_SOURCE_FIRST if each in sources), None)
    return replace(
        _with_costs(pair, a, b),
        stretches=stretches,
        evidence=preface + pair.evidence + (RTT_ALONE if source == "rtt" else ""),
        delay_source=source,
        rtt_ratio=_rtt_ratio(a, b, odds),
        tests={SAME_INSTANT: _outcome(odds)},
    )


def _steady(a: Curve, b: Curve, odds: Odds | None, settings: Settings) -> Pair:
    if odds is None:
        reason = NO_BOTTLENECK
        if a.has_queue or b.has_queue:
            reason = NO_OVERLAP
        elif a.has_bottleneck or b.has_bottleneck:
            reason = UNKNOWN_POLICER
        return Pair((a.flow.id, b.flow.id), "inconclusive", reason)
    if odds.is_apart:
        return _different_queues(a, b, odds)
    return _one_queue_or_unknown(a, b, odds, settings)


def _policed(a: Curve, b: Curve, log_odds: float, settings: Settings) -> Pair:
    ids, ratio = (a.flow.id, b.flow.id), _rtt_ratio(a, b, None)
    tests = {SAME_INSTANT: Outcome("inconclusive", note="a policer has no queue")}
    pair = Pair(ids, "shared", "", None, logistic(abs(log_odds)), rtt_ratio=ratio, tests=tests)
    if log_odds < 0:
        evidence = "A policer each: a flow's own bytes explain its losses, and the other's do not."
        pair = replace(pair, verdict="false-shared", kind="disjoint", evidence=evidence)
    elif ratio and ratio > settings.rtt_ratio:
        evidence = f"One policer, but one round trip is {ratio:.3g} times the other."
        pair = replace(pair, verdict="false-shared", kind="rtt-mismatch", evidence=evidence)
    else:
        evidence = (
            "One policer: each loses packets when their bytes together have drained a bucket."
        )
        pair = replace(pair, evidence=evidence)
    return _with_costs(pair, a, b)


def _with_costs(pair: Pair, a: Curve, b: Curve) -> Pair:
    are_apart = pair.kind in ("disjoint", "separate-queues")
    return replace(
        pair,
        cost=false_sharing_cost(a.flow, b.flow, pair.kind) if pair.kind else None,
        uncoupling=uncoupling_gain(a.flow, b.flow) if are_apart else None,
    )


def _outcome(odds: Odds) -> Outcome:
    """The same-instant test's own answer, which is about queues and not about round trips."""
    found = odds.match
    statistics: dict[str, float | None] = {
        "instants": found.points,
        "lag_ms": 1e3 * found.lag_s,
        "difference_ms": found.difference_ms,
        "shuffled_ms": found.shuffled_ms,
        "expected_ms": found.expected_ms,
        "p_one_queue": odds.one_queue,
        "p_partial": (1 - odds.one_queue) * odds.partial_if_not,
    }
    if odds.is_one_queue:
        return Outcome("shared", statistics=statistics)
    return Outcome("false-shared" if odds.is_apart else "inconclusive", statistics=statistics)


def _one_queue_or_unknown(a: Curve, b: Curve, odds: Odds, settings: Settings) -> Pair:
    ids, ratio = (a.flow.id, b.flow.id), _rtt_ratio(a, b, odds)
    found = _differences(odds.match)
    if ratio and ratio > settings.rtt_ratio:
        queue = f"One queue ({found})" if odds.is_one_queue else "They may be in one queue"
        evidence = f"{queue}, but one round trip is {ratio:.3g} times the other."
        # In one queue or not, they are falsely shared.
        return Pair(ids, "false-shared", evidence, "rtt-mismatch", odds.ceiling)
    if odds.is_one_queue:
        caveat = "" if ratio else "; their RTTs are not known"
        return Pair(ids, "shared", f"One queue: {found}{caveat}.", confidence=odds.one_queue)
    evidence = f"{odds.match.points} instants are too few or too noisy ({found})"
    return Pair(ids, "inconclusive", f"{evidence}; capture for longer.")


def _different_queues(a: Curve, b: Curve, odds: Odds) -> Pair:
    ids, confidence = (a.flow.id, b.flow.id), 1 - odds.one_queue
    is_fair = are_fair_queued(a, b)
    if a.opposes(b):
        evidence = "They run in opposite directions."
        return Pair(ids, "false-shared", evidence, "disjoint", confidence, fair_queued=False)
    if a.has_queue and b.has_queue and odds.partial_if_not > 0.5 and not is_fair:
        extra = ids[_second_has_the_extra_queue(odds.match)]
        evidence = (
            f"Their delays jump together, but flow {extra} passes a second queue: at the same"
            f" instant they differ by {odds.match.difference_ms:.2g} ms, where one queue would"
            f" leave {odds.match.expected_ms:.2g} ms."
        )
        return Pair(ids, "false-shared", evidence, "partial", confidence, extra)
    kind, cause = _kind_when_apart(a, b, is_fair)
    evidence = f"{cause}: {_differences(odds.match)}."
    if kind == "disjoint" and is_fair is None:
        evidence += MAY_BE_FAIR
    return Pair(ids, "false-shared", evidence, kind, confidence, fair_queued=is_fair)


def _second_has_the_extra_queue(found: Match) -> bool:
    """Another queue widens a flow's swings. It adds delay too, which decides the close calls."""
    more_delay = max(-1, min(1, found.offset_ms / found.difference_ms))
    return log(found.swings_ms[1] / found.swings_ms[0]) + CLOSE_SWINGS * more_delay > 0


def _stretch(phase: Phase, settings: Settings) -> Stretch:
    pair = _steady(phase.a, phase.b, phase.odds, settings)
    evidence = pair.evidence if phase.odds else NO_QUEUE_THEN
    return Stretch(phase.from_s, phase.until_s, pair.verdict, pair.kind, pair.confidence, evidence)


def _kind_when_apart(a: Curve, b: Curve, is_fair: bool | None) -> tuple[Kind, str]:
    """How flows with no queue in common are kept apart, and the words for it."""
    if is_fair:
        return "separate-queues", "One link serves them equally, from a queue each (fair queueing)"
    if leave_by_one_link(a, b):
        return "separate-queues", "Their packets take turns on one link, from separate queues"
    marks = a.flow.dscp, b.flow.dscp
    has_same_hosts = (a.flow.src, a.flow.dst) == (b.flow.src, b.flow.dst)
    if has_same_hosts and None not in marks and marks[0] != marks[1]:
        return "separate-queues", f"DSCPs {marks[0]} and {marks[1]} are queued separately"
    if a.has_queue and b.has_queue:
        return "disjoint", "No queue in common"
    queued, free = (it.flow.id for it in ((a, b) if a.has_queue else (b, a)))
    return "disjoint", f"Flow {queued} waits in a queue that flow {free} does not meet"


def _differences(found: Match) -> str:
    return (
        f"delays at the same instant differ by {found.difference_ms:.2g} ms,"
        f" against {found.shuffled_ms:.2g} ms by chance"
    )


def _rtt_ratio(a: Curve, b: Curve, odds: Odds | None) -> float | None:
    """In one queue, the round trips at the same instant differ by just what the paths do.

    That holds even for a flow that never saw the queue empty, whose base RTT is too high. But
    a second queue adds to the difference too, so in doubt the smaller ratio counts.
    """
    a_ms, b_ms = a.flow.base_rtt_ms, b.flow.base_rtt_ms
    if not (a_ms and b_ms):
        return None
    of_bases = max(a_ms / b_ms, b_ms / a_ms)
    if not odds or odds.is_apart or not (a.rest_of_rtt_ms and b.rest_of_rtt_ms):
        return of_bases
    longer_by_ms = b.rest_of_rtt_ms - a.rest_of_rtt_ms + odds.match.offset_ms
    shorter_ms = min(a_ms - max(-longer_by_ms, 0), b_ms - max(longer_by_ms, 0))
    at_once = 1 + abs(longer_by_ms) / shorter_ms if shorter_ms > 0 else of_bases
    return at_once if odds.is_one_queue else min(at_once, of_bases)
