"""The bottleneck's buffer, from the delay at which it drops packets, under each discipline."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathlens.features.series import Flags, Floats, FlowSeries
from pathlens.path.model import Discipline

#: A clock must step this many times within a delay to measure it.
MIN_TICKS = 20
#: A drop at this share of the highest delay or more is an overflow. Among systemic losses, a few
#: can fall there by chance, so it takes this many, and half of those there, to show the buffer.
NEAR_PEAK = 0.8
MIN_OVERFLOWS = 5
#: A queue that drops this many is often full, and delays above this quantile are stalls elsewhere.
MANY_DROPS = 20
PEAK_QUANTILE = 0.99
#: A buffer is outgrown if as many segments waited this many times longer than when it drops,
#: which on a steady link makes drop-tail this many times less likely.
OUTGROWN = 1.4
OUTGROWN_ODDS = 50
#: The share of the losses that decides what kind they are.
MOSTLY = 0.75
#: RED drops between a sixth and a half of its buffer, the later the heavier its load.
RED_BUFFER_OVER_DROPS = (3.0, 5.0)
#: RED is rarer than the others, and unlike them has a threshold that is fitted to the drops.
RED_ODDS = 0.2
#: No discipline is held less likely than this, since a replay can show more than the drops alone.
LEAST_PROBABILITY = 0.02


@dataclass(frozen=True)
class Queue:
    """One hypothesis about the queue."""

    aqm: Discipline
    #: The wait in a full buffer.
    buffer_ms: float
    #: The buffer was never seen to overflow, so `buffer_ms` is only the most that it held.
    is_lower_bound: bool
    #: Of its kind, before any replay.
    probability: float
    #: The losses that looked systemic are its doing too.
    causes_all_loss: bool = False


def queues(
    flows: Sequence[tuple[FlowSeries, Flags]], early_probability: float, is_steady: bool
) -> list[Queue]:
    """One or two of each discipline. With each flow come its losses to congestion.

    `early_probability` is the summary's, that the queue drops before it is full. Which AQM does so
    is left to the replay.
    """
    delays_ms, losses_ms, is_drop = _delays_ms(flows)
    drops_ms = losses_ms[is_drop]
    is_congested = len(drops_ms) >= MOSTLY * len(losses_ms)
    peak_ms = held_ms = float(delays_ms.max(initial=0))
    if len(delays_ms) > MANY_DROPS:
        held_ms = float(np.sort(delays_ms)[-MANY_DROPS])
    if is_congested and len(drops_ms) >= MANY_DROPS:
        peak_ms = float(np.quantile(delays_ms, PEAK_QUANTILE))
    late, early = (max(it, LEAST_PROBABILITY) for it in (1 - early_probability, early_probability))

    overflows_ms = drops_ms[drops_ms >= NEAR_PEAK * peak_ms]
    near_peak = np.count_nonzero(losses_ms >= NEAR_PEAK * peak_ms)
    tail = Queue("droptail", peak_ms, True, late)
    if len(overflows_ms) >= (1 if is_congested else max(MIN_OVERFLOWS, near_peak / 2)):
        tail = Queue("droptail", float(np.quantile(overflows_ms, 0.75)), False, late)
    if is_steady and held_ms > OUTGROWN * tail.buffer_ms:
        tail = replace(tail, probability=late / OUTGROWN_ODDS)
    usual_ms = float(np.median(drops_ms if len(drops_ms) else np.append(delays_ms, 0)))
    return [
        tail,
        *(
            Queue("red", max(held_ms, it * usual_ms), False, early * RED_ODDS)
            for it in RED_BUFFER_OVER_DROPS
        ),
        *(Queue(name, held_ms, True, early) for name in ("codel", "fq-codel", "pie")),
    ]


def queues_behind_all_loss(flows: Sequence[FlowSeries], is_steady: bool) -> list[Queue]:
    """An AQM drops while the queue is still short, and a link whose rate varies overflows at any
    delay. Either can pass for systemic loss."""
    every_loss = queues([(series, series.lost) for series in flows], 0.5, is_steady)
    return [replace(it, probability=it.probability / 4, causes_all_loss=True) for it in every_loss]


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
