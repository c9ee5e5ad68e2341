"""Akella's out-of-order test (section 4.1.3), which can refute sharing but never confirm it.

Packets of two flows that take one path arrive in the order in which they were sent. A capture at
the sender learns the order of arrival from the order of the ACKs.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from pathlens.detect.published.sequential import (
    MIN_SAMPLES,
    Samples,
    concurrent,
    normal_quantile,
    settled,
)
from pathlens.detect.results import Outcome
from pathlens.detect.settings import Settings
from pathlens.features.series import Floats, FlowSeries, Integers

#: The paper's figures: reordering by more than three packets, on ten occasions.
ORDINARY_REORDERING_PACKETS = 3
OCCASIONS = 10


def run(flows: Sequence[FlowSeries], settings: Settings) -> Iterator[Outcome]:
    timed = [(each.flow, _prompt_rtts_s(each)) for each in flows]
    for (a, rtts_a), (b, rtts_b) in combinations(timed, 2):
        if not {a.vantage, b.vantage} <= {"sender", "both"}:
            yield Outcome("inconclusive", note="needs a capture at the sender")
        elif a.dst == b.dst:
            yield _by_order(*concurrent(rtts_a, rtts_b))
        else:
            yield _by_rtt(*concurrent(rtts_a, rtts_b), settings)


def _prompt_rtts_s(flow: FlowSeries) -> Samples:
    """An ACK that waited for its timer gives no queueing delay, and would look overtaken."""
    rtts_s = np.where(np.isnan(flow.queue_delay_ms), np.nan, flow.rtt_ms / 1e3)
    return Samples.known(flow.time_s, rtts_s)


def _by_order(a: Samples, b: Samples) -> Outcome:
    times_s = np.sort(np.r_[_overtaken_at_s(a, b), _overtaken_at_s(b, a)])
    statistics: dict[str, float | None] = {"occasions": len(times_s)}
    if len(times_s) < OCCASIONS:
        return Outcome("inconclusive", statistics=statistics, note="no consistent reordering")
    return Outcome("false-shared", float(times_s[OCCASIONS - 1]), statistics)


def _overtaken_at_s(slow: Samples, fast: Samples) -> Floats:
    """When each occasion came to light. Packets that were sent back to back make one."""
    acked_s = slow.time_s + slow.value
    sent_before = np.searchsorted(fast.time_s, slow.time_s, side="right")
    acked_before = np.searchsorted(np.sort(fast.time_s + fast.value), acked_s)
    overtaken = np.flatnonzero(acked_before - sent_before > ORDINARY_REORDERING_PACKETS)
    _, first_of_each = np.unique(sent_before[overtaken], return_index=True)
    return acked_s[overtaken[first_of_each]]


def _by_rtt(a: Samples, b: Samples, settings: Settings) -> Outcome:
    """The paper names this fall-back without defining it. Here: mean RTTs surely far apart."""
    if min(len(a.time_s), len(b.time_s)) < MIN_SAMPLES:
        return Outcome("inconclusive", note="different destinations, and too few RTT samples")
    time_s = np.sort(np.r_[a.time_s, b.time_s])
    time_s = time_s[time_s >= max(a.time_s[MIN_SAMPLES - 1], b.time_s[MIN_SAMPLES - 1])]
    (low_a, high_a), (low_b, high_b) = (
        _mean_interval(flow.value, flow.time_s.searchsorted(time_s, "right"), settings)
        for flow in (a, b)
    )
    is_apart = (low_a > settings.rtt_ratio * high_b) | (low_b > settings.rtt_ratio * high_a)
    means_ms = sorted(1e3 * float(flow.value.mean()) for flow in (a, b))
    return settled(
        time_s,
        -is_apart.astype(np.int64),
        {"shorter_rtt_ms": means_ms[0], "longer_rtt_ms": means_ms[1]},
        "different destinations with similar RTTs",
    )


def _mean_interval(values: Floats, counts: Integers, settings: Settings) -> tuple[Floats, Floats]:
    """The interval for the mean of the first so many values."""
    mean = np.cumsum(values)[counts - 1] / counts
    variance = np.maximum(np.cumsum(values**2)[counts - 1] / counts - mean**2, 0)
    margin = normal_quantile(settings.interval_level) * np.sqrt(variance / (counts - 1))
    return mean - margin, mean + margin
