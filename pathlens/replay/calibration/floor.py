"""Counting delay from the path's empty queue, which not every flow gets to see.

A flow measures queueing from its own lowest delay. If it starts behind others, that holds a
standing queue which its handshake, or a sibling that started earlier, shows up.
"""

from dataclasses import replace

import numpy as np

from pathlens.features import Flow
from pathlens.replay.calibration.evidence import Evidence

#: Base round trips within this factor belong to one path, whatever the queue.
SAME_PATH = 1.1


def from_empty_queue(evidence: Evidence, packet_ms: float) -> Evidence:
    """`packet_ms` is a full packet's time at the bottleneck, which a handshake does not take."""
    flows, standing_ms = [], {}
    for flow, base_ms in zip(evidence.flows, _path_rtts_ms(evidence), strict=True):
        standing_ms[flow.id] = lift_ms = _standing_ms(flow, base_ms, packet_ms)
        delay_ms = None if flow.queue_delay_ms is None else flow.queue_delay_ms + lift_ms
        flows.append(replace(flow, base_rtt_ms=base_ms, queue_delay_ms=delay_ms))
    excerpts = [
        [replace(s, queue_delay_ms=s.queue_delay_ms + standing_ms[s.flow.id]) for s in excerpt]
        for excerpt in evidence.excerpts
    ]
    return replace(evidence, flows=flows, excerpts=excerpts)


def _path_rtts_ms(evidence: Evidence) -> list[float | None]:
    """Each flow's base round trip: the lowest of all, if queueing can explain the difference."""
    first = min(evidence.flows, key=lambda flow: flow.base_rtt_ms or np.inf)
    base_ms = first.base_rtt_ms or 0.0
    peaks_ms = [
        np.nanmax(s.queue_delay_ms, initial=0) for s in evidence.series if s.flow.id == first.id
    ]
    highest_ms = max(SAME_PATH * base_ms, base_ms + max(peaks_ms, default=0))
    return [
        base_ms if flow.base_rtt_ms and flow.base_rtt_ms <= highest_ms else flow.base_rtt_ms
        for flow in evidence.flows
    ]


def _standing_ms(flow: Flow, path_rtt_ms: float | None, packet_ms: float) -> float:
    if not path_rtt_ms or not flow.base_rtt_ms:
        return 0.0
    lowest_ms = flow.base_rtt_ms
    if flow.vantage in ("sender", "both") and flow.rtt_min_ms:
        lowest_ms = max(lowest_ms, flow.rtt_min_ms - packet_ms)
    return lowest_ms - path_rtt_ms
