"""A flow's queueing delay over time, cleaned and thinned for comparison."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pathlens.features import Flow
from pathlens.features.series import Floats, FlowSeries, floor_ms

#: Fewer points than this have no shape to compare.
MIN_POINTS = 6
#: Samples are averaged in bins of this share of a round trip, which is finer than any sender's
#: reaction, and of at least one clock tick.
BINS_PER_RTT = 32
#: Stands in for the round trip of one-way streams. It only sets time scales.
TYPICAL_RTT_MS = 60.0
#: The step of a capture's own clock, where nothing coarser is involved.
CAPTURE_TICK_MS = 0.001
#: RFC 8382 section 5.1: differences under 1% of the delay's range carry no information.
NEGLIGIBLE_SHARE = 0.01
#: A standing queue is at least this many clock ticks, and this share of the round trip.
STANDING_TICKS = 2
STANDING_SHARE_OF_RTT = 0.01
#: Jitter cannot lift the lowest of several points by this share of the base round trip.
DENSE_POINTS_PER_RTT, DEEP_SHARE = 4, 0.5
#: A shallower queue with no loss or mark to vouch for it must remember its length from one round
#: trip to the next, by two standard errors more than the most that idle testbed paths show.
JITTER_MEMORY = 0.25


@dataclass(frozen=True, eq=False)
class Curve:
    """Queueing delay against the time of sending, give or take a constant."""

    flow: Flow
    time_s: Floats
    delay_ms: Floats
    #: When each sample reached the receiver, give or take a constant. These are never thinned.
    arrivals_s: Floats
    #: The bytes that got through up to each of those.
    passed_bytes: Floats
    #: When the flow was told of congestion, by a loss or a mark.
    signals_s: Floats
    #: Each point is the mean of the samples in a bin this wide.
    bin_s: float
    tick_ms: float
    base_rtt_s: float
    #: The usual round trip, queueing included, which sets the pace of the senders.
    rtt_s: float
    #: The measured round trip less `delay_ms`, so their sum is free of any choice of floor.
    rest_of_rtt_ms: float | None

    @cached_property
    def grain_ms(self) -> float:
        """The smallest difference in delay that means anything."""
        return max(self.tick_ms / 2, NEGLIGIBLE_SHARE * _range_ms(self.delay_ms))

    @property
    def least_queue_ms(self) -> float:
        return max(STANDING_TICKS * self.tick_ms, STANDING_SHARE_OF_RTT * self.rtt_s * 1e3)

    @cached_property
    def has_queue(self) -> bool:
        """Whether a queue stands for whole round trips, which a flow's own bursts do not."""
        if len(self.time_s) < MIN_POINTS:
            return False
        rounds = np.floor(self.time_s / self.rtt_s)
        lowest_ms = np.minimum.reduceat(self.delay_ms, np.unique(rounds, return_index=True)[1])
        needed_ms = self.least_queue_ms
        if len(self.signals_s):
            return bool(np.quantile(lowest_ms, 0.9) > needed_ms)
        is_dense = len(self.time_s) >= DENSE_POINTS_PER_RTT * len(lowest_ms)
        if is_dense and np.median(lowest_ms) > max(needed_ms, DEEP_SHARE * self.base_rtt_s * 1e3):
            return True
        needed_memory = JITTER_MEMORY + 2 / len(lowest_ms) ** 0.5
        return _range_ms(lowest_ms) > needed_ms and _memory(lowest_ms) > needed_memory

    @property
    def has_bottleneck(self) -> bool:
        return self.has_queue or self.flow.limit == "policer"

    def opposes(self, other: "Curve") -> bool:
        """Whether the flows run in opposite directions between two hosts."""
        ends = self.flow.src, self.flow.dst
        return ends[0] != ends[1] and ends == (other.flow.dst, other.flow.src)

    def between(self, from_s: float, until_s: float) -> "Curve":
        def within(time_s: Floats) -> slice:
            return slice(time_s.searchsorted(from_s), time_s.searchsorted(until_s, "right"))

        part, arrived = within(self.time_s), within(self.arrivals_s)
        return replace(
            self,
            time_s=self.time_s[part],
            delay_ms=self.delay_ms[part],
            arrivals_s=self.arrivals_s[arrived],
            passed_bytes=self.passed_bytes[arrived],
            signals_s=self.signals_s[within(self.signals_s)],
        )

    @cached_property
    def coarse(self) -> "Curve":
        """Two points a round trip, in which jitter and the flow's own bursts average out."""
        return self.rebinned(self.time_s, max(self.bin_s, self.rtt_s / 2))

    @cached_property
    def by_arrival(self) -> "Curve":
        """The same delays against the time of leaving the last queue."""
        return self.rebinned(self.time_s + self.delay_ms / 1e3, self.bin_s)

    @cached_property
    def as_measured(self) -> "Curve":
        """With the steps that were put down to changes of route left in."""
        return replace(self, delay_ms=self.delay_ms + floor_ms(self.flow, 0, self.time_s))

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
    is_usable = ~np.isnan(series.queue_delay_ms)
    if flow.queue_delay_ms is None or is_usable.sum() < MIN_POINTS:
        return None
    time_s, delay_ms = series.time_s[is_usable], series.queue_delay_ms[is_usable]
    if flow.vantage == "receiver":
        time_s = time_s - delay_ms / 1e3
    base_rtt_s = (flow.base_rtt_ms or TYPICAL_RTT_MS) / 1e3
    rtt_s = base_rtt_s + max(0, float(np.median(delay_ms))) / 1e3
    tick_ms = max(flow.delay_resolution_ms or 0, CAPTURE_TICK_MS)
    rests_ms = (series.rtt_ms - series.queue_delay_ms)[is_usable & ~np.isnan(series.rtt_ms)]
    raw = Curve(
        flow=flow,
        time_s=time_s,
        delay_ms=delay_ms,
        arrivals_s=np.sort(time_s + delay_ms / 1e3),
        passed_bytes=np.where(series.lost, 0.0, series.length_bytes).cumsum()[is_usable],
        signals_s=series.time_s[series.ce_marked | (series.lost & _has_congestion_losses(flow))],
        bin_s=0,
        tick_ms=tick_ms,
        base_rtt_s=base_rtt_s,
        rtt_s=rtt_s,
        # A low quantile, since ACKs are delayed too.
        rest_of_rtt_ms=float(np.quantile(rests_ms, 0.1)) if len(rests_ms) else flow.base_rtt_ms,
    )
    curve = raw.rebinned(time_s, max(tick_ms / 1e3, rtt_s / BINS_PER_RTT))
    return curve if len(curve.time_s) >= MIN_POINTS else None


def _has_congestion_losses(flow: Flow) -> bool:
    not_systemic = (flow.lost_segments or 0) * (1 - (flow.systemic_share or 0))
    return not_systemic >= 1 and flow.limit != "policer"


def _memory(values: Floats) -> float:
    """The correlation of each value's rank with the next one's.

    SciPy's `spearmanr` would add 0.6 s of imports to `detect` and `analyze`.
    """
    ranks = np.argsort(np.argsort(values, kind="stable")) - (len(values) - 1) / 2
    return float(ranks[1:] @ ranks[:-1] / max(ranks @ ranks, 1))


def _range_ms(delay_ms: Floats) -> float:
    return float(np.ptp(np.quantile(delay_ms, [0.1, 0.9])))
