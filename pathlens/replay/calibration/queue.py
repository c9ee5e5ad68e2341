"""The bottleneck's buffer and queue discipline, from the delay at which it drops packets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathlens.features.series import Flags, Floats, FlowSeries
from pathlens.replay.scenario import Aqm

#: A clock must step this many times within a delay to measure it.
MIN_TICKS = 20
#: A drop at this share of the highest delay or more is an overflow. Among systemic losses, a few
#: can fall there by chance, so it takes this many to show the buffer.
NEAR_PEAK = 0.8
MIN_OVERFLOWS = 5
#: A queue that drops this many is often full, and delays above this quantile are stalls elsewhere.
MANY_DROPS = 20
PEAK_QUANTILE = 0.99
#: The share of the losses, or of the drops, that decides what kind they are.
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
    delays_ms, drops_ms = _delays_ms(flows)
    lost = sum(int(series.lost.sum()) for series, _ in flows)
    is_congested = len(drops_ms) >= MOSTLY * lost
    peak_ms = float(delays_ms.max(initial=0))
    if is_congested and len(drops_ms) >= MANY_DROPS:
        peak_ms = float(np.quantile(delays_ms, PEAK_QUANTILE))
    overflows_ms = drops_ms[drops_ms >= NEAR_PEAK * peak_ms]
    tail = Queue("droptail", peak_ms, is_lower_bound=True)
    if len(overflows_ms) >= (1 if is_congested else MIN_OVERFLOWS):
        tail = Queue("droptail", float(np.quantile(overflows_ms, 0.75)), is_lower_bound=False)
    early = len(drops_ms) - len(overflows_ms)
    drops_early = early >= MIN_OVERFLOWS and len(overflows_ms) < MOSTLY * len(drops_ms)
    red_ms = RED_BUFFER_OVER_DROPS * float(np.median(drops_ms)) if drops_early else 0.0
    readings = [
        tail,
        Queue("red", max(peak_ms, red_ms), not drops_early),
        replace(tail, aqm="codel"),
    ]
    if aqm is None and not drops_early:
        aqm = "droptail"
    return [reading for reading in readings if aqm in (None, reading.aqm)]


def _delays_ms(flows: Sequence[tuple[FlowSeries, Flags]]) -> tuple[Floats, Floats]:
    """Every sample of the queue, and the last one before each drop."""
    samples, at_drops = [np.empty(0)], [np.empty(0)]
    for series, is_drop in flows:
        delay_ms = _delay_ms(series)
        known = np.flatnonzero(np.isfinite(delay_ms))
        if len(known) >= 3:
            samples.append(_held(delay_ms[known]))
            nearest = np.searchsorted(known, np.flatnonzero(is_drop)) - 1
            at_drops.append(samples[-1][nearest.clip(0)])
    return np.concatenate(samples), np.concatenate(at_drops)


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
