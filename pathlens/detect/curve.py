"""A flow's queueing delay over time, cleaned and thinned for comparison."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pathlens.detect.results import DelaySource
from pathlens.features import Flow
from pathlens.features.series import Flags, Floats, FlowSeries

#: Fewer points than this have no shape to compare.
MIN_POINTS = 6
#: Samples are averaged in bins of this share of a round trip, which is finer than any sender's
#: reaction, and of at least one clock tick.
BINS_PER_RTT = 24
#: Stands in for the round trip of one-way streams. It only sets time scales.
TYPICAL_RTT_MS = 60.0
#: The step of a capture's own clock, where nothing coarser is involved.
CAPTURE_TICK_MS = 0.001
#: A queue lower than this many ticks of the peer's clock is better seen in the RTT.
LEGIBLE_TICKS = 4
#: RFC 8382 section 5.1: differences under 1% of the delay's range carry no information.
NEGLIGIBLE_SHARE = 0.01
#: Half of the shortest delayed-ACK timer in common use (Linux, 40 ms).
DELAYED_ACK_MS = 20.0
#: A standing queue is at least this many clock ticks, and this share of the round trip.
STANDING_TICKS = 2
STANDING_SHARE_OF_RTT = 0.01
#: Jitter forgets its value from one round trip to the next; a queue does not.
MIN_QUEUE_MEMORY = 0.3


@dataclass(frozen=True, eq=False)
class Curve:
    """Queueing delay against the time of sending, give or take a constant."""

    flow: Flow
    source: DelaySource
    time_s: Floats
    delay_ms: Floats
    #: Each point is the mean of the samples in a bin this wide.
    bin_s: float
    tick_ms: float
    rtt_s: float
    #: The whole path's round trip when `delay_ms` is zero.
    floor_rtt_ms: float | None

    @cached_property
    def grain_ms(self) -> float:
        """The smallest difference in delay that means anything."""
        return max(self.tick_ms / 2, NEGLIGIBLE_SHARE * _range_ms(self.delay_ms))

    @cached_property
    def has_queue(self) -> bool:
        """Whether a queue stands for whole round trips, which a flow's own bursts do not."""
        if len(self.time_s) < MIN_POINTS:
            return False
        rounds = np.floor(self.time_s / self.rtt_s)
        lowest_ms = np.minimum.reduceat(self.delay_ms, np.unique(rounds, return_index=True)[1])
        needed_ms = max(STANDING_TICKS * self.tick_ms, STANDING_SHARE_OF_RTT * self.rtt_s * 1e3)
        if np.quantile(lowest_ms, 0.9) <= needed_ms:
            return False
        return _is_told_of_congestion(self.flow) or _memory(lowest_ms) > MIN_QUEUE_MEMORY

    def between(self, from_s: float, until_s: float) -> "Curve":
        part = slice(self.time_s.searchsorted(from_s), self.time_s.searchsorted(until_s, "right"))
        return replace(self, time_s=self.time_s[part], delay_ms=self.delay_ms[part])

    @cached_property
    def coarse(self) -> "Curve":
        """Two points a round trip, in which jitter and the flow's own bursts average out."""
        return self.rebinned(self.time_s, max(self.bin_s, self.rtt_s / 2))

    @cached_property
    def by_arrival(self) -> "Curve":
        """The same delays against the time of leaving the last queue."""
        return self.rebinned(self.time_s + self.delay_ms / 1e3, self.bin_s)

    def rebinned(self, time_s: Floats, bin_s: float) -> "Curve":
        _, bins, counts = np.unique(time_s // bin_s, return_inverse=True, return_counts=True)
        return replace(
            self,
            bin_s=bin_s,
            time_s=np.bincount(bins, time_s) / counts,
            delay_ms=np.bincount(bins, self.delay_ms) / counts,
        )


def delay_curve(series: FlowSeries) -> Curve | None:
    """None when the flow has too few delay samples."""
    flow = series.flow
    source, delay_ms, tick_ms = _best_delays(series)
    is_usable = ~np.isnan(delay_ms)
    if source is None or is_usable.sum() < MIN_POINTS:
        return None
    if flow.protocol == "tcp" and flow.vantage != "receiver" and source != "both-ends":
        is_usable[is_usable] = ~_waited_for_ack_timer(series, delay_ms)
    time_s, delay_ms = series.time_s[is_usable], delay_ms[is_usable]
    if flow.vantage == "receiver":
        time_s = time_s - delay_ms / 1e3
    floor_rtt_ms = flow.base_rtt_ms
    floors_ms = series.rtt_ms[is_usable] - delay_ms
    if flow.vantage in ("sender", "both") and not np.isnan(floors_ms).all():
        floor_rtt_ms = float(np.nanquantile(floors_ms, 0.1))
    rtt_s = (flow.base_rtt_ms or TYPICAL_RTT_MS) / 1e3
    raw = Curve(flow, source, time_s, delay_ms, 0, tick_ms, rtt_s, floor_rtt_ms)
    curve = raw.rebinned(time_s, max(tick_ms / 1e3, rtt_s / BINS_PER_RTT))
    return curve if len(curve.time_s) >= MIN_POINTS else None


def _best_delays(series: FlowSeries) -> tuple[DelaySource | None, Floats, float]:
    flow = series.flow
    tick_ms = max(flow.delay_resolution_ms or 0, CAPTURE_TICK_MS)
    rtts_ms = series.rtt_ms[~np.isnan(series.rtt_ms)]
    is_coarse = flow.delay_source == "timestamps" and flow.vantage == "sender"
    if is_coarse and len(rtts_ms) and _range_ms(rtts_ms) < LEGIBLE_TICKS * tick_ms:
        return "rtt", series.rtt_ms - rtts_ms.min(), CAPTURE_TICK_MS
    return flow.delay_source, series.queue_delay_ms, tick_ms


def _waited_for_ack_timer(series: FlowSeries, delay_ms: Floats) -> Flags:
    """For each sample: it towers over its neighbours, and no segment followed to prompt an ACK."""
    rows = np.flatnonzero(~np.isnan(delay_ms))
    padded_ms = np.pad(delay_ms[rows], 1, mode="reflect")
    towers = padded_ms[1:-1] - (padded_ms[:-2] + padded_ms[2:]) / 2 > DELAYED_ACK_MS
    delivered_s = np.r_[series.time_s[~series.lost], np.inf]
    next_s = delivered_s[np.cumsum(~series.lost)[rows]]
    return np.asarray(towers & (next_s - series.time_s[rows] > DELAYED_ACK_MS / 1e3), np.bool_)


def _is_told_of_congestion(flow: Flow) -> bool:
    congestion_losses = (flow.lost_segments or 0) * (1 - (flow.systemic_share or 0))
    return congestion_losses + (flow.ce_marked_segments or 0) >= 1


def _memory(values: Floats) -> float:
    """The correlation of each value's rank with the next one's."""
    ranks = np.argsort(np.argsort(values, kind="stable")) - (len(values) - 1) / 2
    return float(ranks[1:] @ ranks[:-1] / max(ranks @ ranks, 1))


def _range_ms(delay_ms: Floats) -> float:
    return float(np.ptp(np.quantile(delay_ms, [0.1, 0.9])))
