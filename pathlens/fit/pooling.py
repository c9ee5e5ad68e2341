"""Which flows took one path, and so belong in one model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pathlens.features import Flow, Traffic
from pathlens.fit import packets
from pathlens.fit.checks import evidence
from pathlens.fit.options import FitOptions
from pathlens.fit.results import RANGE_QUANTILES

#: In one capture, flows between two hosts took different paths if their base round trips differ by
#: this factor, and by more than jitter explains.
_OTHER_PATH_RATIO, _JITTER_MS = 1.5, 5.0
#: Between captures the route has had time to change, so they must agree more closely.
_OTHER_ROUTE_RATIO, _ROUTE_JITTER_MS = 1.2, 1.0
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
    flows: list[Flow]

    @cached_property
    def span_s(self) -> Range:
        return min(it.start_s for it in self.flows), max(map(_end_s, self.flows))

    @cached_property
    def base_rtt_ms(self) -> float:
        return packets.base_rtt_ms(self.flows) or 0.0

    @cached_property
    def loss_ranges(self) -> tuple[Range, Range]:
        """Of the loss rate, and of the rate just after a loss, which is high in bursts."""
        from scipy.special import betaincinv

        read = packets.read(self.traffic, self.flows, self.options)
        if not len(read.lost):
            return (0.0, 1.0), (0.0, 1.0)
        again = read.lost[1:][read.lost[:-1]]
        # Jeffreys' interval.
        low, high = betaincinv(again.sum() + 0.5, (~again).sum() + 0.5, np.array(RANGE_QUANTILES))
        rate = evidence.rate_range(read.time_s[read.lost], len(read.lost), read.round_trip_s)
        return rate, (low if again.any() else 0.0, high)

    def is_like(self, other: "_Visit") -> bool:
        shorter_ms, longer_ms = sorted((self.base_rtt_ms, other.base_rtt_ms))
        if longer_ms > max(_OTHER_ROUTE_RATIO * shorter_ms, shorter_ms + _ROUTE_JITTER_MS):
            return False
        # Simultaneous captures are copies of one traffic, or runs whose clocks started alike.
        if max(self.span_s[0], other.span_s[0]) < min(self.span_s[1], other.span_s[1]):
            return False
        ranges = zip(self.loss_ranges, other.loss_ranges, strict=True)
        return not any(exceeds(a, b) or exceeds(b, a) for a, b in ranges)


def exceeds(rate: Range, other: Range) -> bool:
    """Whether one loss rate is surely far above another."""
    return rate[0] > _UNLIKE_RATES * other[1]


def find_paths(
    traffic: Traffic, capture_of: Mapping[int, int], options: FitOptions
) -> tuple[list[list[Flow]], int]:
    """The paths worth fitting, with the most data first, and how many others there are."""
    captures = defaultdict(list)
    for flow in traffic.leading_flows:
        captures[capture_of[flow.id]].append(flow)
    worthy: list[list[Flow]] = []
    others = 0
    for flows in captures.values():
        paths = sorted(_by_hosts_and_round_trip(flows), key=_data_bytes, reverse=True)
        major = [path for path in paths if not _is_minor(path, paths[0])]
        worthy += major[: options.effort.most_paths]
        others += len(paths) - len(major[: options.effort.most_paths])
    worthy.sort(key=_data_bytes, reverse=True)
    most = options.effort.most_pooled
    visits = [_Visit(traffic, options, flows) for flows in worthy[:most]]
    return sorted(_pooled(visits), key=_data_bytes, reverse=True), others + len(worthy[most:])


def _pooled(visits: Sequence[_Visit]) -> list[list[Flow]]:
    """A visit joins a pool only if it is like every member, so that no chain links unlike ones."""
    between: dict[tuple[str, str], list[list[_Visit]]] = defaultdict(list)
    for visit in visits:
        pools = between[visit.flows[0].src, visit.flows[0].dst]
        if pool := next((pool for pool in pools if all(map(visit.is_like, pool))), None):
            pool.append(visit)
        else:
            pools.append([visit])
    pools = [pool for pools in between.values() for pool in pools]
    return [[flow for visit in pool for flow in visit.flows] for pool in pools]


def _by_hosts_and_round_trip(flows: Sequence[Flow]) -> Iterator[list[Flow]]:
    between: dict[tuple[str, str], list[list[Flow]]] = defaultdict(list)
    # Flows whose round trip is unknown come last, and join the longest path.
    for flow in sorted(flows, key=lambda flow: flow.base_rtt_ms or np.inf):
        paths = between[flow.src, flow.dst]
        if paths and _takes(flow, paths[-1]):
            paths[-1].append(flow)
        else:
            paths.append([flow])
    return (path for paths in between.values() for path in paths)


def _takes(flow: Flow, path: Sequence[Flow]) -> bool:
    """The path's first flow has its shortest round trip."""
    rtt_ms, least_ms = flow.base_rtt_ms or 0.0, path[0].base_rtt_ms or 0.0
    if rtt_ms <= max(_OTHER_PATH_RATIO * least_ms, least_ms + _JITTER_MS):
        return True
    # A flow that starts behind another's queue takes that for part of the path.
    beside = (it for it in path if it.start_s <= flow.start_s <= _end_s(it))
    return any(rtt_ms <= least_ms + 2 * (it.queue_delay_ms or 0.0) + _JITTER_MS for it in beside)


def _is_minor(path: Sequence[Flow], largest: Sequence[Flow]) -> bool:
    lost = sum(flow.lost_segments or 0 for flow in path)
    is_small = _data_bytes(path) < _MINOR_SHARE * _data_bytes(largest)
    return is_small and lost < evidence.LEAST_CLUSTERS


def _data_bytes(flows: Sequence[Flow]) -> int:
    return sum(flow.data_bytes for flow in flows)


def _end_s(flow: Flow) -> float:
    return flow.start_s + flow.duration_s
