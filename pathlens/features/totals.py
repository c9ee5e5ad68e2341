"""The figures of several flows together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pathlens.features.series import Floats
from pathlens.store import Flow

_COUNTS = (
    *("data_segments", "lost_segments", "loss_episodes"),
    *("retransmitted_segments", "spurious_retransmissions", "reordered_segments"),
    "ce_marked_segments",
)
#: The fields of `Flow` that totals rest on.
FIELDS = ("start_s", "duration_s", "data_bytes", "base_rtt_ms", "queue_delay_ms", *_COUNTS)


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
    ce_marked_segments: int | None
    #: The lowest of the flows'.
    base_rtt_ms: float | None
    #: The mean, with each flow weighted by its data.
    queue_delay_ms: float | None
    #: It takes the segments, so only `Traffic.totals` gives it.
    queue_delay_p95_ms: float | None


def add_up(flows: Sequence[Flow]) -> Totals:
    return add_up_columns(
        {name: np.array([getattr(it, name) for it in flows], float) for name in FIELDS}
    )


def add_up_columns(flows: Mapping[str, Floats]) -> Totals:
    """Each of `FIELDS` has an element for each flow. Unknown is NaN."""
    known = {name: ~np.isnan(column) for name, column in flows.items()}
    counts = {name: int(np.nansum(flows[name])) if known[name].any() else None for name in _COUNTS}
    data_bytes = int(flows["data_bytes"].sum())
    duration_s = _open_time_s(flows["start_s"], flows["duration_s"])
    judged = int(np.nansum(flows["data_segments"][known["lost_segments"]]))
    rtts_ms = flows["base_rtt_ms"][flows["base_rtt_ms"] > 0]
    timed = known["queue_delay_ms"]
    delays_ms, weights = flows["queue_delay_ms"][timed], flows["data_bytes"][timed].clip(min=1)
    return Totals(
        flow_count=len(flows["data_bytes"]),
        data_bytes=data_bytes,
        duration_s=duration_s,
        goodput_mbps=data_bytes * 8e-6 / duration_s if data_bytes and duration_s else None,
        loss_rate=(counts["lost_segments"] or 0) / judged if judged else None,
        base_rtt_ms=float(rtts_ms.min()) if rtts_ms.size else None,
        queue_delay_ms=float(np.average(delays_ms, weights=weights)) if timed.any() else None,
        queue_delay_p95_ms=None,
        **counts,
    )


def _open_time_s(starts_s: Floats, durations_s: Floats) -> float:
    if not starts_s.size:
        return 0.0
    order = np.argsort(starts_s)
    starts_s, reached_s = starts_s[order], np.maximum.accumulate((starts_s + durations_s)[order])
    return float(reached_s[-1] - starts_s[0] - (starts_s[1:] - reached_s[:-1]).clip(min=0).sum())
