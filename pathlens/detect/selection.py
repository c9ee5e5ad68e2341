"""The flows, and the stretch of the capture, that fit the budget."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pathlens.detect.settings import Settings
from pathlens.features import Flow, Traffic
from pathlens.features.series import FlowSeries

#: The stretch is chosen among this many equal parts of the capture.
PARTS = 4096


class Selection(NamedTuple):
    #: Largest first.
    series: list[FlowSeries]
    left_out: list[str]


def select(traffic: Traffic, settings: Settings) -> Selection:
    flows = traffic.largest(settings.max_flows)
    left_out = []
    if traffic.flow_count > len(flows):
        left_out.append(
            f"Only the largest {len(flows):,} of {traffic.flow_count:,} flows were examined;"
            " `pathlens detect --max-flows N` takes more."
        )
    if sum(flow.data_segments or 0 for flow in flows) > settings.max_segments:
        from_s, until_s = _busiest_stretch_s(flows, settings.max_segments)
        traffic = traffic.between(from_s, until_s)
        left_out.append(
            f"Only the stretch from {from_s:.4g} to {until_s:.4g} s was examined, about"
            f" {settings.max_segments:,} segments; --from and --until choose another."
        )
    return Selection(traffic.series_of(flows), left_out)


def _busiest_stretch_s(flows: Sequence[Flow], max_segments: int) -> tuple[float, float]:
    """It is centred where most flows are sending, and supposes that each sends evenly."""
    starts_s = np.array([flow.start_s for flow in flows])
    ends_s = starts_s + [flow.duration_s for flow in flows]
    edges_s = np.linspace(starts_s.min(), ends_s.max(), PARTS + 1)
    senders, segments = np.zeros(PARTS), np.zeros(PARTS)
    for flow, start_s, end_s in zip(flows, starts_s, ends_s, strict=True):
        first = int(edges_s[1:-1].searchsorted(start_s, "right"))
        end = int(edges_s[1:-1].searchsorted(end_s, "right")) + 1
        senders[first:end] += 1
        segments[first:end] += (flow.data_segments or 0) / (end - first)
    busiest = np.flatnonzero(senders == senders.max())
    nearest = np.argsort(np.abs(np.arange(PARTS) - busiest[len(busiest) // 2]), kind="stable")
    parts = nearest[: max(1, np.cumsum(segments[nearest]).searchsorted(max_segments))]
    return float(edges_s[parts.min()]), float(edges_s[parts.max() + 1])
