"""From traffic to pairs, groups and a timeline."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import combinations, groupby, pairwise

from pathlens.detect.changes import common_changes_s
from pathlens.detect.curve import Curve, delay_curve
from pathlens.detect.groups import Grouping, place_by_likeness
from pathlens.detect.published import PUBLISHED_TESTS
from pathlens.detect.relation import Relation, relate
from pathlens.detect.results import Group, Overlay, Pair, Period, Sharing, Undecided
from pathlens.detect.same_bucket import compare_losses
from pathlens.detect.selection import select
from pathlens.detect.settings import Settings
from pathlens.detect.verdict import judge
from pathlens.errors import UsageError
from pathlens.features import Flow, Traffic
from pathlens.features.series import FlowSeries
from pathlens.machine import cores

#: By the two flows' ids, the lower first.
Relations = dict[tuple[int, int], Relation]

#: RFC 6928.
FIRST_WINDOW_BYTES = 14_600
#: A flow with this share of another's data can load that one's queue.
NEIGHBOUR_SHARE = 0.1

NO_DELAYS = "too few delay samples; capture for longer, with packets in both directions"
NO_DATA = "too little data to meet a bottleneck"
NO_QUEUE = "meets no standing queue"
NO_KEYS = "QUIC without keys shows too few delays; give its key log with --keylog"
UNTESTED_NEIGHBOUR = "ran beside a flow that could not be tested, and may share with it"
NO_MATCH = "too little evidence to join a group or to stand apart; capture for longer"


def detect(
    traffic: Traffic, settings: Settings | None = None, tests: Iterable[str] | None = None
) -> Sharing:
    """Decide which flows share a bottleneck.

    `tests` names the published tests to report beside each verdict; the default is all of them.
    """
    settings, names = settings or Settings(), known_tests(tests)
    if traffic.flow_count < 2:
        return Sharing(tuple(traffic.flows))
    series, left_out = select(traffic, settings)
    sharing = examine(series, settings, names)
    return replace(sharing, left_out=(*left_out, *sharing.left_out), origin_ns=traffic.origin_ns)


def examine(series: Sequence[FlowSeries], settings: Settings, tests: Sequence[str]) -> Sharing:
    """As `detect`, for two or more flows that have been read already, the largest first."""
    curves = [curve for curve in map(delay_curve, series) if curve]
    paired, others = curves[: settings.pairs_among], curves[settings.pairs_among :]
    unqueued = {it.flow.id for it in paired if not it.has_queue or it.flow.limit == "policer"}
    buckets = compare_losses([each for each in series if each.flow.id in unqueued])
    by_id = {curve.flow.id: curve for curve in paired}
    ids = list(combinations(sorted(by_id), 2))
    with ThreadPoolExecutor(cores()) as threads:
        related = threads.map(lambda it: relate(by_id[it[0]], by_id[it[1]], buckets.get(it)), ids)
        relations = dict(zip(ids, related, strict=True))
    grouping = _group(paired, relations)
    place_by_likeness(grouping, paired + [curve for curve in others if curve.has_queue])
    unsure = _beside_untested(series, curves)
    groups = _known(grouping, unsure)
    return Sharing(
        flows=tuple(each.flow for each in series),
        pairs=tuple(_pairs(series, relations, settings, tests)),
        groups=groups,
        undecided=tuple(_undecided(series, curves, groups, unsure)),
        timeline=tuple(_timeline(paired, relations, unsure)),
        left_out=tuple(_passed_over(len(curves), len(paired))),
        overlays=tuple(_overlay(curve, grouping, relations) for curve in paired),
    )


def known_tests(tests: Iterable[str] | None) -> list[str]:
    wanted = set(PUBLISHED_TESTS if tests is None else tests)
    if unknown := sorted(wanted - PUBLISHED_TESTS.keys()):
        raise UsageError(f"No test is called {unknown[0]!r}. Use {', '.join(PUBLISHED_TESTS)}.")
    return [name for name in PUBLISHED_TESTS if name in wanted]


def _passed_over(examined: int, paired: int) -> Iterator[str]:
    if examined > paired:
        yield (
            f"Pairs are given for the largest {paired} flows, and {examined - paired:,} more were"
            " only grouped; `pathlens detect --pairs-among N` gives more."
        )


def _pairs(
    series: Sequence[FlowSeries], relations: Relations, settings: Settings, names: Sequence[str]
) -> Iterator[Pair]:
    if relations:
        pairs = [judge(relation, settings) for relation in relations.values()]
    else:
        ids = _key(series[0].flow.id, series[1].flow.id)
        is_sealed = any(_is_sealed(each.flow) for each in series[:2])
        why = NO_KEYS if is_sealed else f"At least one of them has {NO_DELAYS}"
        pairs = [Pair(ids, "inconclusive", f"{why}.")]
    by_id = {each.flow.id: each for each in series}
    paired = [by_id[flow] for flow in sorted({flow for pair in pairs for flow in pair.flows})]
    outcomes = {name: PUBLISHED_TESTS[name](paired, settings) for name in names}
    for pair in pairs:
        span_s = _overlap_s(*(by_id[flow] for flow in pair.flows))
        tests = {name: next(outcomes[name]) for name in names}
        yield replace(pair, span_s=span_s, tests=pair.tests | tests)


def _overlap_s(a: FlowSeries, b: FlowSeries) -> tuple[float, float] | None:
    if not (len(a.time_s) and len(b.time_s)):
        return None
    from_s, until_s = max(a.time_s[0], b.time_s[0]), min(a.time_s[-1], b.time_s[-1])
    return (float(from_s), float(until_s)) if from_s < until_s else None


def _group(curves: Sequence[Curve], relations: Relations, at_s: float | None = None) -> Grouping:
    grouping = Grouping()
    for curve in curves:
        earlier = {other: relations[_key(other, curve.flow.id)] for other in grouping.group_of}
        votes = {
            other: each.log_odds(at_s) for other, each in earlier.items() if each.has_bottleneck
        }
        grouping.place(curve, votes)
    return grouping


def _is_sealed(flow: Flow) -> bool:
    return flow.protocol == "quic" and not flow.shows_resends


def _beside_untested(series: Sequence[FlowSeries], curves: Sequence[Curve]) -> set[int]:
    """The flows that ran at once with a sizeable one that has no delays, and not against it."""
    tested = {curve.flow.id for curve in curves}
    sizeable = (each.flow for each in series if each.flow.data_bytes >= FIRST_WINDOW_BYTES)
    untested = [flow for flow in sizeable if flow.id not in tested]

    def is_beside(flow: Flow, other: Flow) -> bool:
        return (
            other.data_bytes >= NEIGHBOUR_SHARE * flow.data_bytes
            and (other.src, other.dst) != (flow.dst, flow.src)
            and -other.duration_s < other.start_s - flow.start_s < flow.duration_s
        )

    return {
        curve.flow.id for curve in curves if any(is_beside(curve.flow, other) for other in untested)
    }


def _known(grouping: Grouping, unsure: set[int]) -> tuple[Group, ...]:
    """A flow has its own bottleneck only if all its neighbours were tested."""
    groups = grouping.groups()
    return tuple(group for group in groups if len(group.flows) > 1 or group.flows[0] not in unsure)


def _undecided(
    series: Sequence[FlowSeries], curves: Sequence[Curve], groups: Sequence[Group], unsure: set[int]
) -> Iterator[Undecided]:
    grouped = {flow for group in groups for flow in group.flows}
    reasons = {each.flow.id: NO_KEYS for each in series if _is_sealed(each.flow)}
    for curve in curves:
        queued = UNTESTED_NEIGHBOUR if curve.flow.id in unsure else NO_MATCH
        reasons[curve.flow.id] = queued if curve.has_bottleneck else NO_QUEUE
    for flow in sorted((each.flow for each in series), key=lambda flow: flow.id):
        if flow.id not in grouped:
            is_slight = 0 < flow.data_bytes < FIRST_WINDOW_BYTES
            yield Undecided(flow.id, reasons.get(flow.id, NO_DATA if is_slight else NO_DELAYS))


def _timeline(curves: Sequence[Curve], relations: Relations, unsure: set[int]) -> list[Period]:
    """Empty unless the groups changed."""
    if not any(each.changes for each in relations.values()):
        return []
    changes_s = common_changes_s([each.phases for each in relations.values()])
    from_s, until_s = min(it.time_s[0] for it in curves), max(it.time_s[-1] for it in curves)

    def groups_in(span_s: tuple[float, float]) -> tuple[Group, ...]:
        return _known(_group(curves, relations, sum(span_s) / 2), unsure)

    periods = []
    for groups, alike in groupby(pairwise([float(from_s), *changes_s, float(until_s)]), groups_in):
        spans_s = list(alike)
        periods.append(Period(spans_s[0][0], spans_s[-1][1], groups))
    return periods if len(periods) > 1 else []


def _overlay(curve: Curve, grouping: Grouping, relations: Relations) -> Overlay:
    flow = curve.flow.id
    first = grouping.group_of[flow]
    odds = None if first == flow else relations[_key(first, flow)].odds
    if odds is None:
        return Overlay(flow, curve.time_s, curve.delay_ms)
    sign = 1 if first < flow else -1
    lag_s, offset_ms = sign * odds.match.lag_s, sign * odds.match.offset_ms
    return Overlay(flow, curve.time_s - lag_s, curve.delay_ms - offset_ms)


def _key(a: int, b: int) -> tuple[int, int]:
    return min(a, b), max(a, b)
