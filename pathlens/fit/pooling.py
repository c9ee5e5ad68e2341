"""Which flows belong in one model: those of one path that met like losses."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pathlens.features import Flow, Traffic
from pathlens.fit import packets
from pathlens.fit.checks import evidence
from pathlens.fit.options import FitOptions
from pathlens.fit.results import RANGE_QUANTILES
from pathlens.ingest.streams import end_s
from pathlens.store import queries

#: Of the data on its capture's largest path. Less is most often a request or a control connection.
_MINOR_SHARE = 0.01
#: Losses are unlike if the ranges of their rates are apart by this factor.
_UNLIKE_RATES = 2.0

Range = tuple[float, float]


@dataclass
class _Visit:
    """The flows of one capture on one path."""

    traffic: Traffic
    options: FitOptions
    path_id: int
    flows: list[Flow]

    @cached_property
    def span_s(self) -> Range:
        return min(it.start_s for it in self.flows), max(map(end_s, self.flows))

    @cached_property
    def loss_ranges(self) -> tuple[Range, Range]:
        """Of the loss rate, and of the rate just after a loss, which is high in bursts."""
        from scipy.special import betaincinv

        read = packets.read(self.traffic, self.flows, self.options)
        if not read.sent.packets:
            return (0.0, 1.0), (0.0, 1.0)
        again = np.isin(read.lost[read.lost + 1 < read.sent.packets] + 1, read.lost)
        # Jeffreys' interval.
        low, high = betaincinv(again.sum() + 0.5, (~again).sum() + 0.5, np.array(RANGE_QUANTILES))
        rate = evidence.rate_range(
            read.sent.time_of(read.lost), read.sent.packets, read.round_trip_s
        )
        return rate, (low if again.any() else 0.0, high)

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
            max(rates, default=0) > _UNLIKE_RATES * (lost + 1) / sent for lost, sent in counts
        )

    def is_like(self, other: "_Visit") -> bool:
        # Simultaneous captures are copies of one traffic, or runs whose clocks started alike.
        if max(self.span_s[0], other.span_s[0]) < min(self.span_s[1], other.span_s[1]):
            return False
        own, others = self.loss_ranges, other.loss_ranges
        return not (any(map(exceeds, own, others)) or any(map(exceeds, others, own)))


def exceeds(rate: Range, other: Range) -> bool:
    """Whether one loss rate is surely far above another."""
    return rate[0] > _UNLIKE_RATES * other[1]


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
    captures = defaultdict(list)
    for set_id, path_id, ids in queries.visits(traffic.store, [*by_id]):
        captures[set_id].append(_Visit(traffic, options, path_id, [by_id[id] for id in ids]))
    worthy: list[_Visit] = []
    for visits in captures.values():
        visits.sort(key=lambda visit: -_data_bytes(visit.flows))
        major = [visit for visit in visits if not _is_minor(visit.flows, visits[0].flows)]
        worthy += major[: options.effort.most_paths]
    worthy.sort(key=lambda visit: -_data_bytes(visit.flows))
    del worthy[options.effort.most_pooled :]
    others = sum(map(len, captures.values())) - len(worthy)
    parts = [part for visit in worthy for part in visit.parts()]
    return sorted(_pooled(parts), key=_data_bytes, reverse=True), others


def _pooled(visits: Sequence[_Visit]) -> list[list[Flow]]:
    """A visit joins a pool only if it is like every member, so that no chain links unlike ones."""
    on_path: dict[int, list[list[_Visit]]] = defaultdict(list)
    for visit in visits:
        pools = on_path[visit.path_id]
        if pool := next((pool for pool in pools if all(map(visit.is_like, pool))), None):
            pool.append(visit)
        else:
            pools.append([visit])
    pools = [pool for pools in on_path.values() for pool in pools]
    return [[flow for visit in pool for flow in visit.flows] for pool in pools]


def _is_minor(path: Sequence[Flow], largest: Sequence[Flow]) -> bool:
    lost = sum(flow.lost_segments or 0 for flow in path)
    is_small = _data_bytes(path) < _MINOR_SHARE * _data_bytes(largest)
    return is_small and lost < evidence.LEAST_CLUSTERS


def _data_bytes(flows: Sequence[Flow]) -> int:
    return sum(flow.data_bytes for flow in flows)
