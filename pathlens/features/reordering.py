"""Reordering as RFC 4737 and RFC 5236 measure it, and the signature of per-packet spraying."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from pathlens.features.series import Flags, Floats, FlowSeries, Integers
from pathlens.features.traffic import Traffic
from pathlens.store import Flow

#: RFC 5236's threshold DT: a segment displaced further is left out of the density.
MAX_DISPLACEMENT = 64
#: Of a longer flow, the start is measured. It bounds memory, and the ratios have settled by then.
MAX_SEGMENTS = 2_000_000

#: Spraying reorders at least this many segments, and puts at least this share on each path.
#: Link-layer retries and other stragglers hold back a few percent.
MIN_SPRAYED_SEGMENTS = 20
MIN_PATH_SHARE = 0.1
#: Paths give a few distinct delays, where jitter gives a spread. With bins of an eighth of the
#: gap, three peaks of three bins hold 56% of an even spread.
BINS_PER_GAP = 8
MAX_PATHS = 3
MIN_SHARE_IN_PEAKS = 0.75


@dataclass(frozen=True)
class Spraying:
    """Packets of one flow take paths of unequal delay."""

    delay_gap_ms: float
    #: The share of segments that take a slower path.
    slow_share: float
    #: The share of segments that take another path than the one before: Ji's oscillation ratio.
    switch_share: float
    switches_per_s: float | None


@dataclass(frozen=True)
class Reordering:
    flow: int
    #: At the sender, the order of arrival is inferred from the order of ACKs.
    basis: Literal["measured", "inferred"]
    #: Of the first transmissions that arrived, the share that a later one had overtaken.
    ratio: float
    #: How many arrivals too late a reordered segment came, and how long.
    extent_median: float | None
    extent_max: int | None
    late_time_median_ms: float | None
    late_time_max_ms: float | None
    #: The share of segments at each displacement. Positive is late.
    density: dict[int, float]
    spraying: Spraying | None
    #: One element for each reordered segment.
    time_s: Floats
    extent: Integers
    late_time_ms: Floats


def reordering(traffic: Traffic, flow: Flow) -> Reordering | None:
    """None where the capture does not show the order of arrival."""
    if flow.reordered_segments is None or not flow.data_segments:
        return None
    if flow.data_segments > MAX_SEGMENTS:
        span_s = flow.duration_s * MAX_SEGMENTS / flow.data_segments
        traffic = traffic.between(None, flow.start_s + span_s)
    series = traffic.series(flow)
    arrival_s = _arrival_times_s(series)
    arrived = np.flatnonzero(~np.isnan(arrival_s))
    if not arrived.size:
        return None
    # Within one tick of the clock, a segment marked as reordered came last.
    arrived = arrived[np.lexsort((series.reordered[arrived], arrival_s[arrived]))]
    offset, time_s = series.offset[arrived], arrival_s[arrived]
    overtaker = np.searchsorted(np.maximum.accumulate(offset), offset, side="right")
    late = np.flatnonzero(overtaker < np.arange(offset.size))
    extent = late - overtaker[late]
    late_time_ms = 1e3 * (time_s[late] - time_s[overtaker[late]])
    originals = ~series.resent & ~series.lost
    return Reordering(
        flow=flow.id,
        basis="inferred" if flow.vantage == "sender" else "measured",
        ratio=float(series.reordered[originals].mean()),
        extent_median=float(np.median(extent)) if late.size else None,
        extent_max=int(extent.max()) if late.size else None,
        late_time_median_ms=float(np.median(late_time_ms)) if late.size else None,
        late_time_max_ms=float(late_time_ms.max()) if late.size else None,
        density=_density(offset),
        spraying=_spraying(series, arrived, late, late_time_ms),
        time_s=series.time_s[arrived[late]],
        extent=extent,
        late_time_ms=late_time_ms,
    )


def _arrival_times_s(series: FlowSeries) -> Floats:
    """When each first transmission arrived, but for a constant. NaN for the other rows."""
    counts = ~series.resent & ~series.lost
    if series.flow.vantage not in ("sender", "both"):
        return np.where(counts & (series.frame > 0), series.time_s, np.nan)
    delay_ms = series.queue_delay_ms if series.flow.vantage == "both" else series.rtt_ms
    arrival_s = np.where(counts, series.time_s + delay_ms / 1e3, np.nan)
    # A segment without a sample of its own came with the next that was in order.
    in_order = counts & ~series.reordered
    arrival_s[in_order] = np.fmin.accumulate(arrival_s[in_order][::-1])[::-1]
    return arrival_s


def _density(offset: Integers) -> dict[int, float]:
    """Ranking the arrivals skips lost segments, as RFC 5236's receive index does."""
    displacement = np.argsort(offset, kind="stable") - np.arange(offset.size)
    within = displacement[np.abs(displacement) <= MAX_DISPLACEMENT]
    values, counts = np.unique(within, return_counts=True)
    return dict(zip(values.tolist(), (counts / max(within.size, 1)).tolist(), strict=True))


def _spraying(
    series: FlowSeries, arrived: Integers, late: Integers, late_time_ms: Floats
) -> Spraying | None:
    if late.size < MIN_SPRAYED_SEGMENTS:
        return None
    is_late = np.zeros(arrived.size, dtype=bool)
    is_late[late] = True
    send_order = np.argsort(series.offset[arrived], kind="stable")
    is_late = is_late[send_order]
    excess_ms = _excess_delay_ms(series.queue_delay_ms[arrived][send_order], is_late)
    if np.isnan(excess_ms[is_late]).all():
        excess_ms = np.zeros(arrived.size)
        excess_ms[late] = late_time_ms
        excess_ms = excess_ms[send_order]
    gap_ms = float(np.nanmedian(excess_ms[is_late]))
    slow = is_late | (excess_ms > gap_ms / 2)
    bin_ms = max(gap_ms / BINS_PER_GAP, series.flow.delay_resolution_ms or 0)
    if gap_ms <= 0 or not MIN_PATH_SHARE <= slow.mean() <= 1 - MIN_PATH_SHARE:
        return None
    if _share_in_peaks(excess_ms[is_late & ~np.isnan(excess_ms)] / bin_ms) < MIN_SHARE_IN_PEAKS:
        return None
    switches = int(np.count_nonzero(slow[1:] != slow[:-1]))
    span_s = float(np.ptp(series.time_s[arrived]))
    return Spraying(
        delay_gap_ms=gap_ms,
        slow_share=float(slow.mean()),
        switch_share=switches / (slow.size - 1),
        switches_per_s=switches / span_s if span_s else None,
    )


def _excess_delay_ms(delay_ms: Floats, is_late: Flags) -> Floats:
    """Each delay above its nearest in-order neighbours', which met much the same queue."""
    anchors = np.flatnonzero(~is_late & ~np.isnan(delay_ms))
    if not anchors.size:
        return np.full(delay_ms.size, np.nan)
    positions = np.arange(delay_ms.size)
    before = anchors[np.maximum(np.searchsorted(anchors, positions, side="left") - 1, 0)]
    after = anchors[np.minimum(np.searchsorted(anchors, positions, side="right"), anchors.size - 1)]
    return delay_ms - (delay_ms[before] + delay_ms[after]) / 2


def _share_in_peaks(bins: Floats) -> float:
    rest = np.sort(np.rint(bins))
    for _ in range(MAX_PATHS):
        if rest.size:
            nearby = np.searchsorted(rest, rest + 1, side="right") - np.searchsorted(rest, rest - 1)
            rest = rest[np.abs(rest - rest[nearby.argmax()]) > 1]
    return 1 - rest.size / bins.size
