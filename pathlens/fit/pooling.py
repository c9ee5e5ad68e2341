"""Which flows belong in one model: those of one path and experiment that met like losses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, compress
from typing import NamedTuple

import numpy as np

from pathlens.errors import UsageError
from pathlens.features import Flow, Traffic
from pathlens.features.series import Flags, Floats
from pathlens.fit import packets
from pathlens.fit.checks import evidence
from pathlens.fit.checks.homogeneity import UNLIKE_RATES, second_kind
from pathlens.fit.options import FitOptions
from pathlens.ingest.streams import end_s
from pathlens.store import queries

#: Of the data on its capture's largest path. Less is most often a request or a control connection.
_MINOR_SHARE = 0.01

Range = tuple[float, float]
#: The labels that keep captures apart, as pairs of a key and its value.
Experiment = tuple[tuple[str, str], ...]


class _Losses(NamedTuple):
    packets: int
    #: Those that the next packet shared, which are many in bursts.
    repeated: int
    cluster_sizes: Floats


@dataclass
class _Visit:
    """The flows of one capture on one path."""

    traffic: Traffic
    options: FitOptions
    experiment: Experiment
    path_id: int
    flows: list[Flow]

    @cached_property
    def span_s(self) -> Range:
        return min(it.start_s for it in self.flows), max(map(end_s, self.flows))

    @cached_property
    def losses(self) -> _Losses:
        read = packets.read(self.traffic, self.flows, self.options)
        times_s = read.sent.time_of(read.lost) if read.sent.packets else np.zeros(0)
        repeated = int(np.isin(read.lost + 1, read.lost).sum())
        sizes = evidence.cluster_sizes(times_s, read.round_trip_s)
        return _Losses(read.sent.packets, repeated, sizes)

    def parts(self) -> list["_Visit"]:
        """Flows that lose far more than others between the same hosts take another route."""
        if not self._may_differ():
            return [self]
        read = packets.read(self.traffic, self.flows, self.options)
        ranges = {} if read.until_s else flow_ranges(read)
        parts, rest = [], self.flows
        while known := [ranges[it.id] for it in rest if it.id in ranges]:
            least = min(known, key=lambda it: it[1])
            lossy = [
                it
                for it in rest
                if it.id in ranges
                and exceeds(ranges[it.id], least)
                # Among many short flows, one burst can make any of them look so.
                and len(evidence.cluster_sizes(read.loss_times_s[it.id], read.round_trip_s))
                >= evidence.LEAST_CLUSTERS
            ]
            if not lossy:
                break
            parts.append([it for it in rest if it not in lossy])
            rest = lossy
        return [replace(self, flows=flows) for flows in (*parts, rest)]

    def _may_differ(self) -> bool:
        """By the totals alone, which spare most paths a second reading."""
        counts = [
            (modelled_losses(it, self.options), it.data_segments)
            for it in self.flows
            if it.data_segments
        ]
        rates = [lost / sent for lost, sent in counts if lost >= evidence.LEAST_CLUSTERS]
        return any(
            max(rates, default=0) > UNLIKE_RATES * (lost + 1) / sent for lost, sent in counts
        )

    def overlaps(self, other: "_Visit") -> bool:
        return max(self.span_s[0], other.span_s[0]) < min(self.span_s[1], other.span_s[1])


def exceeds(rate: Range, other: Range) -> bool:
    """Whether one loss rate is surely far above another."""
    return rate[0] > UNLIKE_RATES * other[1]


def modelled_losses(flow: Flow, options: FitOptions) -> float:
    """About how many, by its totals."""
    share = (flow.systemic_share or 0.0) if options.losses == "systemic" else 1.0
    return (flow.lost_segments or 0) * share


def flow_ranges(read: packets.Packets) -> dict[int, Range]:
    """Of each flow's rate of the modelled losses, by id."""
    return {
        it.id: evidence.rate_range(read.loss_times_s[it.id], it.data_segments, read.round_trip_s)
        for it in read.flows
        if it.data_segments and it.id in read.loss_times_s
    }


def find_paths(traffic: Traffic, options: FitOptions) -> tuple[list[list[Flow]], int]:
    """The paths worth fitting, with the most data first, and how many others there are."""
    by_id = {flow.id: flow for flow in traffic.leading_flows}
    captures, experiments = defaultdict(list), _experiments(traffic, options)
    for set_id, path_id, ids in queries.visits(traffic.store, [*by_id]):
        flows = [by_id[id] for id in ids]
        captures[set_id].append(_Visit(traffic, options, experiments[set_id], path_id, flows))
    if options.pool:
        pools: defaultdict[Experiment, list[Flow]] = defaultdict(list)
        for visit in chain.from_iterable(captures.values()):
            pools[visit.experiment] += visit.flows
        return sorted(pools.values(), key=_data_bytes, reverse=True), 0
    worthy: list[_Visit] = []
    for visits in captures.values():
        visits.sort(key=lambda visit: -_data_bytes(visit.flows))
        largest_bytes = _data_bytes(visits[0].flows)
        major = [visit for visit in visits if not _is_minor(visit.flows, largest_bytes)]
        worthy += major[: options.effort.most_paths]
    worthy.sort(key=lambda visit: -_data_bytes(visit.flows))
    del worthy[options.effort.most_pooled :]
    others = sum(map(len, captures.values())) - len(worthy)
    parts = [part for visit in worthy for part in visit.parts()]
    return sorted(_pooled(parts), key=_data_bytes, reverse=True), others


def _experiments(traffic: Traffic, options: FitOptions) -> dict[int, Experiment]:
    """By capture set. Every label counts, unless the user has named some or pooled everything."""
    labels = {set_id: it.labels for set_id, it in queries.capture_sets(traffic.store).items()}
    keys = {key for own in labels.values() for key in own}
    if unknown := sorted({*options.by} - keys):
        raise UsageError(
            "No capture has the label $key. `pathlens ingest --label` gives one.", key=unknown[0]
        )
    if options.by or options.pool:
        keys = {*options.by}
    return {
        set_id: tuple(label for label in own.items() if label[0] in keys)
        for set_id, own in labels.items()
    }


def _pooled(visits: Sequence[_Visit]) -> list[list[Flow]]:
    """Simultaneous visits stay apart: they are copies of one traffic, or their clocks are alike."""
    on_path: dict[tuple[Experiment, int], list[list[_Visit]]] = defaultdict(list)
    for visit in visits:
        pools = on_path[visit.experiment, visit.path_id]
        if pool := next((pool for pool in pools if not any(map(visit.overlaps, pool))), None):
            pool.append(visit)
        else:
            pools.append([visit])
    kinds = (kind for pools in on_path.values() for pool in pools for kind in _kinds(pool))
    return [[flow for visit in kind for flow in visit.flows] for kind in kinds]


def _kinds(pool: list[_Visit]) -> list[list[_Visit]]:
    """The pool, halved until each part is of one kind. Like parts are put back together."""
    is_second = _second_kind(pool)
    if is_second is None:
        return [pool]
    kinds = _kinds(list(compress(pool, ~is_second)))
    for part in _kinds(list(compress(pool, is_second))):
        if alike := next((kind for kind in kinds if _second_kind(kind + part) is None), None):
            alike += part
        else:
            kinds.append(part)
    return kinds


def _second_kind(pool: Sequence[_Visit]) -> Flags | None:
    """By their loss rates, and by how often they lose twice in a row."""
    if len(pool) < 2 or not any(flow.lost_segments for visit in pool for flow in visit.flows):
        return None
    packets, repeated, sizes = zip(*(visit.losses for visit in pool), strict=True)
    lost, all_sizes = np.array([own.sum() for own in sizes]), np.concatenate(sizes)
    if not lost.any():
        return None
    # Losses come in clusters, so this many of them vary as much as one event would.
    weight = all_sizes @ all_sizes / all_sizes.sum()
    # Bursts come with time, and a sender that met one lasts longer and meets more.
    by_chance = lost.sum() ** 2 / sum(packets)
    is_bursty = sum(repeated) > max(UNLIKE_RATES * by_chance, evidence.LEAST_CLUSTERS)
    exposed = [np.ptp(visit.span_s) for visit in pool] if is_bursty else packets
    return second_kind(np.column_stack([lost / weight, repeated]), np.column_stack([exposed, lost]))


def _is_minor(path: Sequence[Flow], largest_bytes: int) -> bool:
    lost = sum(flow.lost_segments or 0 for flow in path)
    is_small = _data_bytes(path) < _MINOR_SHARE * largest_bytes
    return is_small and lost < evidence.LEAST_CLUSTERS


def _data_bytes(flows: Sequence[Flow]) -> int:
    return sum(flow.data_bytes for flow in flows)
