"""The bottleneck's buffer and queue discipline, from the delay at which it drops packets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import numpy as np

from pathlens.features.series import Flags, Floats, FlowSeries
from pathlens.replay.simulation.path import Discipline

#: A clock must step this many times within a delay to measure it.
MIN_TICKS = 20
#: A drop at this share of the highest delay or more is an overflow. Among systemic losses, a few
#: can fall there by chance, so it takes this many, and half of those there, to show the buffer.
NEAR_PEAK = 0.8
MIN_OVERFLOWS = 5
#: A queue that drops this many is often full, and delays above this quantile are stalls elsewhere.
MANY_DROPS = 20
PEAK_QUANTILE = 0.99
#: A buffer is outgrown if as many segments waited this many times longer than when it is full.
OUTGROWN = 1.4
#: The share of the losses, or of the drops, that decides what kind they are.
MOSTLY = 0.75
#: RED drops between a sixth and a half of its buffer, the later the heavier its load.
RED_BUFFER_OVER_DROPS = (3.0, 5.0)


@dataclass(frozen=True)
class Queue:
    """One hypothesis of the evidence."""

    aqm: Discipline
    #: The wait in a full buffer.
    buffer_ms: float
    #: The buffer was never seen to overflow, so `buffer_ms` is only the most that it held.
    is_lower_bound: bool
    #: The losses that looked systemic are its doing too.
    causes_all_loss: bool = False
    #: It would not drop as early as was seen, or let segments wait as long.
    is_doubtful: bool = False


def plausible_queues(
    flows: Sequence[tuple[FlowSeries, Flags]], aqm: Discipline | None
) -> list[Queue]:
    """The hypotheses that fit, likeliest first, or the one with `aqm` if that is known.

    With each flow come its losses to congestion.
    """
    delays_ms, losses_ms, is_drop = _delays_ms(flows)
    drops_ms = losses_ms[is_drop]
    is_congested = len(drops_ms) >= MOSTLY * len(losses_ms)
    peak_ms = float(delays_ms.max(initial=0))
    if is_congested and len(drops_ms) >= MANY_DROPS:
        peak_ms = float(np.quantile(delays_ms, PEAK_QUANTILE))
    overflows_ms = drops_ms[drops_ms >= NEAR_PEAK * peak_ms]
    tail = Queue("droptail", peak_ms, is_lower_bound=True)
    near_peak = np.count_nonzero(losses_ms >= NEAR_PEAK * peak_ms)
    if len(overflows_ms) >= (1 if is_congested else max(MIN_OVERFLOWS, near_peak / 2)):
        tail = Queue("droptail", float(np.quantile(overflows_ms, 0.75)), is_lower_bound=False)
    held_ms = float(np.sort(delays_ms)[-MANY_DROPS]) if len(delays_ms) > MANY_DROPS else peak_ms
    early = len(drops_ms) - len(overflows_ms)
    drops_early = early >= MIN_OVERFLOWS and len(overflows_ms) < MOSTLY * len(drops_ms)
    tail = replace(tail, is_doubtful=drops_early or held_ms > OUTGROWN * tail.buffer_ms)
    usual_ms = float(np.median(drops_ms if drops_early else delays_ms)) if len(delays_ms) else 0.0
    hypotheses = [
        tail,
        *(Queue("red", max(held_ms, it * usual_ms), False) for it in RED_BUFFER_OVER_DROPS),
        *(Queue(name, held_ms, is_lower_bound=True) for name in ("codel", "fq-codel", "pie")),
    ]
    if aqm is None and any(series.ce_marked.any() for series, _ in flows):
        return hypotheses[1:]
    if aqm is None and not tail.is_doubtful:
        aqm = "droptail"
    return [hypothesis for hypothesis in hypotheses if aqm in (None, hypothesis.aqm)]


def queues_behind_all_loss(flows: Sequence[FlowSeries], aqm: Discipline | None) -> list[Queue]:
    """An AQM drops while the queue is still short, and a link whose rate varies overflows at any
    delay. Either can pass for systemic loss."""
    every_loss = [(series, series.lost) for series in flows]
    names = [name for name in get_args(Discipline) if aqm in (None, name)]
    return [replace(plausible_queues(every_loss, name)[0], causes_all_loss=True) for name in names]


def _delays_ms(flows: Sequence[tuple[FlowSeries, Flags]]) -> tuple[Floats, Floats, Flags]:
    """Every sample of the queue, the last one before each loss, and which losses were drops."""
    samples, at_losses, drops = [np.empty(0)], [np.empty(0)], [np.empty(0, dtype=bool)]
    for series, is_drop in flows:
        delay_ms = _delay_ms(series)
        known = np.flatnonzero(np.isfinite(delay_ms))
        if len(known) >= 3:
            samples.append(_held(delay_ms[known]))
            nearest = np.searchsorted(known, np.flatnonzero(series.lost)) - 1
            at_losses.append(samples[-1][nearest.clip(0)])
            drops.append(is_drop[series.lost])
    return np.concatenate(samples), np.concatenate(at_losses), np.concatenate(drops)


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
