"""Trend-line regression (Zhang, Lei, Zhang and Guan, section 4.3).

While a queue fills, every flow in it sees its delay rise with the same slope.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from pathlens.detect.published.sequential import Samples, settled
from pathlens.detect.results import Outcome
from pathlens.detect.settings import Settings
from pathlens.features.series import Floats, FlowSeries

#: The weight of the past in equation 16. This value is assumed; the others are the paper's.
SMOOTHING = 0.9
MERGE_GAP_S = 0.05
WINDOW_S = 5.0
MAX_SLOPE_ERROR = 0.2
MAX_SPAN_GAP_S = 1.0
POSITIVE_HOLDS_S = 100.0
#: After this many samples a weight has decayed below a billionth.
SMOOTHING_TAPS = 200


@dataclass(frozen=True)
class Rise:
    """A period in which the queue filled."""

    from_s: float
    until_s: float
    slope_ms_per_s: float

    def slope_error(self, other: "Rise") -> float:
        """Equation 18."""
        low, high = sorted((self.slope_ms_per_s, other.slope_ms_per_s))
        return (high - low) / high

    def matches(self, other: "Rise") -> bool:
        """Algorithm 3."""
        gap_s = max(self.from_s, other.from_s) - min(self.until_s, other.until_s)
        return self.slope_error(other) < MAX_SLOPE_ERROR and gap_s < MAX_SPAN_GAP_S


def run(flows: Sequence[FlowSeries], settings: Settings) -> Iterator[Outcome]:
    end_s = max((flow.time_s[-1] for flow in flows if len(flow.time_s)), default=0)
    for a, b in combinations([longest_rises(_delays(flow)) for flow in flows], 2):
        windows = sorted(a.keys() & b.keys())
        ends_s = WINDOW_S * (np.array(windows, np.float64) + 1)
        is_positive = np.array([a[window].matches(b[window]) for window in windows], np.bool_)
        last_positive_s = np.maximum.accumulate(np.where(is_positive, ends_s, -np.inf))
        yield settled(
            ends_s.clip(max=end_s),
            np.where(ends_s - last_positive_s <= POSITIVE_HOLDS_S, 1, -1),
            {"windows": len(windows), "positive_windows": int(is_positive.sum())},
            "no 5 s window in which both delays rose",
        )


def longest_rises(delays: Samples) -> dict[int, Rise]:
    """The most populous rise in each window that has one, by the window's number."""
    windows, starts = np.unique(delays.time_s // WINDOW_S, return_index=True)
    if not len(windows):
        return {}
    times_s = np.split(delays.time_s, starts[1:])
    smooth_ms = np.split(_smoothed(delays.value), starts[1:])
    rises = zip(windows, map(_longest_rise, times_s, smooth_ms), strict=True)
    return {int(window): rise for window, rise in rises if rise}


def _delays(flow: FlowSeries) -> Samples:
    """RTTs as their ACKs arrive. Away from the sender, forward delays take their place."""
    rtts = Samples.known(flow.time_s + flow.rtt_ms / 1e3, flow.rtt_ms)
    if flow.flow.vantage not in ("sender", "both") or not len(rtts.time_s):
        return Samples.known(flow.time_s, flow.queue_delay_ms)
    order = np.argsort(rtts.time_s, kind="stable")
    return Samples(rtts.time_s[order], rtts.value[order])


def _smoothed(delay_ms: Floats) -> Floats:
    weights = (1 - SMOOTHING) * SMOOTHING ** np.arange(SMOOTHING_TAPS)
    above_first_ms = np.convolve(delay_ms - delay_ms[0], weights)[: len(delay_ms)]
    return np.asarray(delay_ms[0] + above_first_ms, np.float64)


def _longest_rise(time_s: Floats, smooth_ms: Floats) -> Rise | None:
    """The max filter (algorithm 1), the group merge (algorithm 2) and equation 17."""
    edges = np.diff(np.r_[0, np.diff(smooth_ms) > 0, 0])
    firsts, lasts = np.flatnonzero(edges > 0), np.flatnonzero(edges < 0)
    if not len(firsts):
        return None
    sizes = lasts - firsts + 1
    totals_ms = np.r_[0, np.cumsum(smooth_ms)]
    means_ms = (totals_ms[lasts + 1] - totals_ms[firsts]) / sizes
    is_close = time_s[firsts[1:]] - time_s[lasts[:-1]] < MERGE_GAP_S
    continues = is_close & (means_ms[1:] > smooth_ms[lasts[:-1]])
    group = np.r_[0, np.cumsum(~continues)]
    runs = np.flatnonzero(group == np.bincount(group, sizes).argmax())
    points = np.concatenate([np.arange(firsts[each], lasts[each] + 1) for each in runs])
    from_centre_s = time_s[points] - time_s[points].mean()
    covariance = float(from_centre_s @ smooth_ms[points])
    if np.ptp(from_centre_s) == 0 or covariance <= 0:
        return None
    slope = covariance / float(from_centre_s @ from_centre_s)
    return Rise(float(time_s[points[0]]), float(time_s[points[-1]]), slope)
