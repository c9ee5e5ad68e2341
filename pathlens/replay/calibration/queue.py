"""The bottleneck's buffer and queue discipline, from the delay at which it drops packets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathlens.features.series import Flags, Floats, FlowSeries
from pathlens.replay.scenario import Aqm

#: A clock must step this many times within a delay to measure it.
MIN_TICKS = 20
#: A full drop-tail queue shows in this many losses at this share of the highest delay or more.
MIN_OVERFLOWS = 2
NEAR_PEAK = 0.8
#: With this share of the drops at a full queue, nothing drops early.
MOSTLY = 0.75
#: RED drops between a sixth and a half of its buffer, so the buffer is about three times that.
RED_BUFFER_OVER_DROPS = 3.0


@dataclass(frozen=True)
class Queue:
    """One reading of the evidence."""

    aqm: Aqm
    #: The wait in a full buffer.
    buffer_ms: float
    #: The buffer was never seen to overflow, so `buffer_ms` is only the most that it held.
    is_lower_bound: bool


def plausible_queues(flows: Sequence[tuple[FlowSeries, Flags]], aqm: Aqm | None) -> list[Queue]:
    """The readings that fit, likeliest first, or the one with `aqm` if that is known.

    With each flow come its losses to congestion.
    """
    peak_ms, at_drops = 0.0, [np.empty(0)]
    for series, is_drop in flows:
        delay_ms = _delay_ms(series)
        known = np.flatnonzero(np.isfinite(delay_ms))
        if len(known) >= 3:
            held_ms = _held(delay_ms[known])
            peak_ms = max(peak_ms, float(held_ms.max()))
            nearest = np.searchsorted(known, np.flatnonzero(is_drop)) - 1
            at_drops.append(held_ms[nearest.clip(0, len(known) - 1)])
    drops_ms = np.concatenate(at_drops)
    overflows_ms = drops_ms[drops_ms >= NEAR_PEAK * peak_ms]
    tail = Queue("droptail", peak_ms, is_lower_bound=True)
    if len(overflows_ms) >= MIN_OVERFLOWS:
        tail = Queue("droptail", float(np.quantile(overflows_ms, 0.75)), is_lower_bound=False)
    has_drops = len(drops_ms) >= MIN_OVERFLOWS
    red_ms = RED_BUFFER_OVER_DROPS * float(np.median(drops_ms)) if has_drops else 0.0
    readings = [tail, Queue("red", max(peak_ms, red_ms), not has_drops), replace(tail, aqm="codel")]
    if aqm is None and len(overflows_ms) >= MOSTLY * len(drops_ms):
        aqm = "droptail"
    return [reading for reading in readings if aqm in (None, reading.aqm)]


def _delay_ms(series: FlowSeries) -> Floats:
    """Forward delay, or round trips where its clock is too coarse for so short a queue."""
    forward_ms, flow = series.queue_delay_ms, series.flow
    is_coarse = np.nanmax(forward_ms, initial=0) < MIN_TICKS * (flow.delay_resolution_ms or 0)
    if is_coarse and flow.vantage == "sender" and flow.rtt_min_ms is not None:
        return series.rtt_ms - flow.rtt_min_ms
    return forward_ms


def _held(delay_ms: Floats) -> Floats:
    """The median of each sample and its neighbours, which a single late ACK cannot raise."""
    padded = np.pad(delay_ms, 1, mode="reflect")
    before, after = padded[:-2], padded[2:]
    return np.clip(delay_ms, np.minimum(before, after), np.maximum(before, after))
