"""The figures of several flows together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from pathlens.features import Flow, Traffic

#: Enough for a 95th percentile that is good to a tenth of a percentile.
MOST_DELAY_SAMPLES = 200_000


@dataclass(frozen=True)
class Totals:
    """All measured. A count is None unless some flow knows it."""

    flow_count: int
    data_bytes: int = field(metadata={"zero_is_null": True})
    #: The time in which any of the flows was open.
    duration_s: float
    goodput_mbps: float | None
    data_segments: int | None
    lost_segments: int | None
    loss_episodes: int | None
    loss_rate: float | None
    retransmitted_segments: int | None
    spurious_retransmissions: int | None
    reordered_segments: int | None
    #: The lowest of the flows'.
    base_rtt_ms: float | None
    #: The mean, with each flow weighted by its data.
    queue_delay_ms: float | None
    queue_delay_p95_ms: float | None


def add_up(traffic: Traffic, flows: Sequence[Flow]) -> Totals:
    def total(name: str) -> int | None:
        known: list[int] = [count for flow in flows if (count := getattr(flow, name)) is not None]
        return sum(known) if known else None

    data_bytes, duration_s = sum(flow.data_bytes for flow in flows), _open_time_s(flows)
    segments, lost = total("data_segments"), total("lost_segments")
    judged = sum(flow.data_segments or 0 for flow in flows if flow.lost_segments is not None)
    delays = [
        (it.queue_delay_ms, it.data_bytes or 1) for it in flows if it.queue_delay_ms is not None
    ]
    weight = sum(size for _, size in delays)
    return Totals(
        flow_count=len(flows),
        data_bytes=data_bytes,
        duration_s=duration_s,
        goodput_mbps=data_bytes * 8e-6 / duration_s if data_bytes and duration_s else None,
        data_segments=segments,
        lost_segments=lost,
        loss_episodes=total("loss_episodes"),
        loss_rate=(lost or 0) / judged if judged else None,
        retransmitted_segments=total("retransmitted_segments"),
        spurious_retransmissions=total("spurious_retransmissions"),
        reordered_segments=total("reordered_segments"),
        base_rtt_ms=min((flow.base_rtt_ms for flow in flows if flow.base_rtt_ms), default=None),
        queue_delay_ms=sum(ms * size for ms, size in delays) / weight if weight else None,
        queue_delay_p95_ms=_delay_p95_ms(traffic, flows, segments or 1) if weight else None,
    )


def _open_time_s(flows: Sequence[Flow]) -> float:
    if not flows:
        return 0.0
    starts, ends = np.array(sorted((it.start_s, it.start_s + it.duration_s) for it in flows)).T
    reached = np.maximum.accumulate(ends)
    return float(reached[-1] - starts[0] - (starts[1:] - reached[:-1]).clip(min=0).sum())


def _delay_p95_ms(traffic: Traffic, flows: Sequence[Flow], segments: int) -> float | None:
    stride = math.ceil(segments / MOST_DELAY_SAMPLES)
    p95_ms: float | None = traffic.store.value(
        f"""SELECT quantile_cont(queue_delay_ns, 0.95) / 1e6 FROM segments
        WHERE hash(time_ns) % {stride} = 0 AND {traffic.condition(flows)}"""
    )
    return p95_ms
