"""Who shares a bottleneck: the matrix of pairs, and the diagram of the path."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pathlens.analysis.results import Analysis
from pathlens.detect import Pair, Sharing, Stretch
from pathlens.features import Flow
from pathlens.features.totals import add_up
from pathlens.replay import PathEstimates
from pathlens.wording import number, rate

MOST_BOTTLENECKS = 6

#: A pair's kind or verdict, in a few words, and what those mean.
RELATIONS = {
    "shared": ("shared", "both wait in one queue, or pass one policer"),
    "rtt-mismatch": (
        "one queue, unequal RTT",
        "their round trips differ too much for one congestion window",
    ),
    "partial": ("partly shared", "one of them passes a second queue too"),
    "separate-queues": ("separate queues", "they take turns on a link, or are routed apart"),
    "disjoint": ("disjoint", "each has a bottleneck of its own"),
    "changes": ("changes", "their relation is not the same throughout"),
    "inconclusive": ("not decidable", "the capture holds too little evidence"),
}


class Bottleneck(NamedTuple):
    flows: Sequence[int]
    facts: list[str]
    #: Its flows cross another bottleneck too.
    is_second: bool


class Path(NamedTuple):
    senders: list[str]
    bottlenecks: list[Bottleneck]
    receivers: list[str]


def relation(it: Pair | Stretch) -> str:
    """A key of `RELATIONS`."""
    if (
        isinstance(it, Pair)
        and len({relation(each) for each in it.stretches} - {"inconclusive"}) > 1
    ):
        return "changes"
    return it.kind or it.verdict


def relations(sharing: Sharing) -> set[str]:
    stretches = (it for pair in sharing.pairs for it in pair.stretches)
    return {*map(relation, sharing.pairs), *map(relation, stretches)}


def first_groups(sharing: Sharing) -> list[Sequence[int]]:
    """As the summary names them: those of the first period, if they changed."""
    return [it.flows for it in (sharing.timeline[0] if sharing.timeline else sharing).groups]


def matrix(sharing: Sharing) -> dict[int, dict[int, Pair | None]]:
    """By the ids of a row's and a column's flow. The flows of a group are side by side."""
    pairs = {frozenset(pair.flows): pair for pair in sharing.pairs}
    place = {flow: index for index, group in enumerate(sharing.groups) for flow in group.flows}
    flows = sorted(frozenset[int]().union(*pairs), key=lambda it: (place.get(it, math.inf), it))
    return {row: {other: pairs.get(frozenset((row, other))) for other in flows} for row in flows}


def path(analysis: Analysis) -> Path:
    """The groups that `detect` found, or else the replayed path, with what the replay knows."""
    whatif = analysis.whatif
    replayed = [] if whatif.withheld else list(filter(None, [whatif.path, *whatif.other_paths]))
    groups = first_groups(analysis.sharing)
    groups = groups[:MOST_BOTTLENECKS] if analysis.has_groups else [it.flows for it in replayed]
    known = {it.id: it for it in (*analysis.flows, *analysis.sharing.flows, *whatif.flows)}
    second = {*whatif.behind_first, *(pair.extra_queue_flow for pair in analysis.sharing.pairs)}
    bottlenecks = []
    for ids in groups:
        estimates = next((it for it in replayed if set(ids) <= set(it.flows)), None)
        is_own = estimates and sum(set(it) <= set(estimates.flows) for it in groups) == 1
        facts = _facts([known[it] for it in ids], estimates if is_own else None)
        bottlenecks.append(Bottleneck(ids, list(facts), second.issuperset(ids)))
    flows = [known[it] for ids in groups for it in ids]
    senders, receivers = (
        [*dict.fromkeys(getattr(it, end) for it in flows)] for end in ("src", "dst")
    )
    return Path(senders, bottlenecks, receivers)


def _facts(flows: Sequence[Flow], estimates: PathEstimates | None) -> Iterator[str]:
    if policed_mbps := max(flow.policer_mbps or 0 for flow in flows):
        yield f"a policer of about {rate(policed_mbps)}"
    elif estimates and estimates.capacity_at_least_mbps:
        yield f"a link of at least {rate(estimates.capacity_at_least_mbps)}"
    elif estimates and estimates.capacity_mbps.source != "assumed":
        yield f"a link of about {rate(estimates.capacity_mbps.value)}"
    totals = add_up(flows)
    parts = [f"{rate(totals.goodput_mbps)} passed"] if totals.goodput_mbps else []
    if totals.queue_delay_ms and not policed_mbps:
        parts.append(f"+{number(totals.queue_delay_ms, 2)} ms")
    yield ", ".join(parts)
