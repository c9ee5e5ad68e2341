"""A transfer's bottlenecks, from the groups that `detect` found among its streams."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from pathlens.detect import Sharing
from pathlens.features import Flow, add_up
from pathlens.path.model import PathModel, Topology
from pathlens.replay.calibration.assumptions import Assumptions
from pathlens.replay.calibration.measurement import ETHERNET_MSS_BYTES, MIN_SEGMENTS, Measurement
from pathlens.replay.calibration.streams import Observed

MAX_BOTTLENECKS = 8
SAME_LINK = 0.1
_Grouping = frozenset[frozenset[int]]


def group_by_bottleneck(
    flows: Sequence[Flow], sharing: Sharing | None, given: Assumptions
) -> tuple[list[list[Flow]], frozenset[int]]:
    """The groups, and the places of those that cross the first one's bottleneck too.

    A flow that is in no group large enough to calibrate joins the first.
    """
    describes_one = given.capacity_mbps or given.buffer_packets or given.competing_flows is not None
    if sharing is None or describes_one:
        return [list(flows)], frozenset()
    groups = [[flow for flow in flows if flow.id in ids] for ids in _usual_groups(flows, sharing)]
    groups = [
        it for it in groups if it and add_up(it).data_bytes >= MIN_SEGMENTS * ETHERNET_MSS_BYTES
    ]
    groups = sorted(groups, key=lambda it: -add_up(it).data_bytes)[:MAX_BOTTLENECKS]
    if len(groups) < 2:
        return [list(flows)], frozenset()
    partial = [pair for pair in sharing.pairs if pair.kind == "partial"]

    def is_behind(group: list[Flow], common: list[Flow]) -> bool:
        ids, common_ids = ({flow.id for flow in each} for each in (group, common))
        return group is not common and any(
            pair.extra_queue_flow in ids and common_ids.intersection(pair.flows) for pair in partial
        )

    first = max(groups, key=lambda common: sum(is_behind(group, common) for group in groups))
    others = [group for group in groups if group is not first]
    behind = frozenset(place for place, it in enumerate(others, 1) if is_behind(it, first))
    elsewhere = {flow.id for group in others for flow in group}
    return [[flow for flow in flows if flow.id not in elsewhere], *others], behind


def are_one_link(groups: Sequence[Measurement]) -> bool:
    """Each shows the same rate, and together they fill it: the flows were split by chance."""
    rates_mbps = [measured.path.max_goodput_mbps for measured in groups]
    goodput_mbps = sum(measured.observed.goodput_mbps for measured in groups)
    return all(abs(goodput_mbps / mbps - 1) < SAME_LINK for mbps in rates_mbps)


def _groupings_s(flows: Sequence[Flow], sharing: Sharing) -> dict[_Grouping, float]:
    """For how long the flows were grouped in each way. Empty unless some flows' groups changed."""
    ids = frozenset(flow.id for flow in flows)
    seconds: dict[_Grouping, float] = defaultdict(float)
    for period in sharing.timeline:
        grouping = frozenset(filter(None, (ids.intersection(it.flows) for it in period.groups)))
        seconds[grouping] += period.until_s - period.from_s
    return seconds


def _usual_groups(flows: Sequence[Flow], sharing: Sharing) -> list[frozenset[int]]:
    """A replay has one topology, so it takes that which held for longest."""
    if seconds := _groupings_s(flows, sharing):
        return sorted(max(seconds, key=seconds.__getitem__), key=min)
    return [frozenset(group.flows) for group in sharing.groups]


def regrouped(flows: Sequence[Flow], sharing: Sharing | None) -> bool:
    return sharing is not None and len(_groupings_s(flows, sharing)) > 1


def join(
    paths: Sequence[PathModel], behind_first: frozenset[int], seen: Sequence[Observed]
) -> Topology:
    """Each was calibrated alone, so what they have in common has been counted twice.

    The first took the streams behind it for unseen traffic, and they took its queue for their own.
    """
    first, *others = paths
    for place in behind_first:
        path, mbps = paths[place], seen[place].goodput_mbps
        as_flows = mbps / seen[0].goodput_mbps * first.most_streams_at_once
        first = replace(
            first,
            competing_flows=max(0, first.competing_flows - math.ceil(as_flows)),
            background_mbps=max(0.0, first.background_mbps - mbps),
        )
        common_packets = (seen[0].queue_delay_ms or 0.0) / 1e3 * path.packets_per_s
        own_packets = max(path.buffer_packets - common_packets, path.buffer_packets / 4, 1)
        others[place - 1] = replace(
            path, buffer_packets=round(own_packets), loss=None if first.loss else path.loss
        )
    return Topology((first, *others), behind_first)
