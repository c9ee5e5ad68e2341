"""The same-instant test: packets that enter one FIFO queue together wait equally long.

Each point of the sparser flow is set against the denser flow's delay at the same instant, after a
shift that is searched for. The differences are judged against two yardsticks from the same data,
so that no cut-off has a unit: the curves shifted far apart, and how well a flow predicts itself.
"""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pathlens.detect.curve import MIN_POINTS, Curve
from pathlens.features.series import Floats, Integers

#: Long overlaps are sampled in evenly spaced runs of this many consecutive points.
RUN_POINTS = 60
#: A difference lasts if it survives a running median of this many points.
WANDER_POINTS = 5
CLOSEST_SHARE = 0.35
#: A scale is the same at every lag, so one row in this many is enough to find it.
SCALE_ROW_STEP = 8
MAX_LAGS, LOCAL_LAGS = 48, 3
BEST_BLOCKS_SHARE = 0.15
#: The shifts of the null distribution, as shares of the overlap; the curve wraps around.
NULL_SHIFTS = np.linspace(0.1, 0.9, 16)
#: Two flows reach a queue either together or as far apart as their round trips differ. Those two
#: lags get most of the prior, in peaks of this width; the search goes this far beyond them. Both
#: are shares of the shorter round trip.
PEAK_WIDTH, SEARCH_MARGIN = 0.08, 0.6
PRIOR_OFF_PEAK = 0.2
#: A flow's error in predicting itself is learnt across gaps of this many points.
SELF_GAPS = np.array([1, 2, 4, 8])[:, None]
SELF_POINTS, SELF_CLASSES, MIN_CLASS_POINTS = 600, 10, 16


@dataclass(frozen=True)
class Match:
    """How two curves compare at the best lag."""

    #: How many instants were compared.
    points: int
    #: The second flow passes the queue with packets sent this much later, and sees this much more.
    lag_s: float
    offset_ms: float
    #: The typical (geometric mean) difference between the delays, less the offset.
    difference_ms: float
    #: The same with the curves shifted far apart.
    shuffled_ms: float
    #: What one queue would leave: the denser flow's error in predicting itself across such gaps.
    expected_ms: float
    #: The typical difference at the instants when both flows have a point almost at once.
    closest_ms: float
    #: The root mean square of the lasting differences, which shows a queue that is often empty.
    wander_ms: float
    #: The correlation of each difference with the next. Noise forgets; a second queue does not.
    persistence: float
    #: The correlation of the two flows' changes in delay.
    correlation: float
    #: The log Bayes factor for sudden changes in common, which separate queues cannot have.
    coincidence: float
    #: Each flow's typical distance from its median delay.
    swings_ms: tuple[float, float]

    def swapped(self) -> "Match":
        """The same, with the two flows in the other order."""
        swings_ms = self.swings_ms[1], self.swings_ms[0]
        return replace(self, lag_s=-self.lag_s, offset_ms=-self.offset_ms, swings_ms=swings_ms)


def match(a: Curve, b: Curve, max_points: int) -> Match | None:
    """None when the flows have too few points at the same time."""
    if min(len(a.time_s), len(b.time_s)) < MIN_POINTS:
        return None
    overlap_s = max(a.time_s[0], b.time_s[0]), min(a.time_s[-1], b.time_s[-1])
    within_a, within_b = a.between(*overlap_s), b.between(*overlap_s)
    if min(len(within_a.time_s), len(within_b.time_s)) < MIN_POINTS:
        return None
    grain_ms = max(a.grain_ms, b.grain_ms)
    if len(within_a.time_s) >= len(within_b.time_s):
        return _match(a, within_b, grain_ms, max_points)
    return _match(b, within_a, grain_ms, max_points).swapped()


def _match(dense: Curve, sparse: Curve, grain_ms: float, max_points: int) -> Match:
    """The tables have a column for each point, and a row for each lag and then each null shift."""
    rows = _runs(len(sparse.time_s), max_points)
    time_s, own_ms = sparse.time_s[rows], sparse.delay_ms[rows]
    lags_s, prior = _lags(dense, sparse)
    span_s = time_s[-1] - time_s[0]
    wrapped_s = time_s[0] + (time_s - time_s[0] + NULL_SHIFTS[:, None] * span_s) % span_s
    other_ms, gaps_s = _interpolate(dense, np.vstack([time_s + lags_s[:, None], wrapped_s]))
    weights = 1 / (1 + (gaps_s / (np.median(gaps_s[::SCALE_ROW_STEP]) + dense.bin_s)) ** 2)

    offsets_ms = np.median(own_ms - other_ms, axis=1)
    differences_ms = own_ms - other_ms - offsets_ms[:, None]
    log_spreads = np.average(np.log(np.abs(differences_ms) + grain_ms), axis=1, weights=weights)
    # Neighbouring points are not independent, so each counts as half an observation.
    best = np.argmin(log_spreads[: len(lags_s)] * len(rows) / 2 - np.log(prior))
    log_expected = np.average(_own_log_error(dense, gaps_s[best], grain_ms), weights=weights[best])
    is_closest = gaps_s[best] <= np.quantile(gaps_s[best], CLOSEST_SHARE)
    return Match(
        points=len(rows),
        lag_s=-float(lags_s[best]),
        offset_ms=float(offsets_ms[best]),
        difference_ms=float(np.exp(log_spreads[best])),
        shuffled_ms=float(np.exp(log_spreads[len(lags_s) :].mean())),
        expected_ms=float(np.exp(log_expected)),
        closest_ms=_swing_ms(differences_ms[best, is_closest], grain_ms),
        wander_ms=_wander_ms(differences_ms[best], weights[best], grain_ms),
        persistence=float(_persistence(differences_ms[best], weights[best], grain_ms)),
        correlation=float(_correlation(own_ms, other_ms[best], weights[best], grain_ms)),
        coincidence=_coincidence(own_ms, other_ms, weights, prior, grain_ms),
        swings_ms=(_swing_ms(other_ms[best], grain_ms), _swing_ms(own_ms, grain_ms)),
    )


def local_agreement(dense: Curve, sparse: Curve, points: int) -> Floats:
    """A row for each block of so many points: correlation, persistence, log difference and offset.

    Differences and offsets count from the offset in the blocks that agree best.
    """
    blocks, grain_ms = len(sparse.time_s) // points, max(dense.tick_ms, sparse.tick_ms) / 2
    time_s, own_ms = (
        it[: blocks * points].reshape(blocks, -1) for it in (sparse.time_s, sparse.delay_ms)
    )
    lags_s = np.linspace(0, sparse.base_rtt_s - dense.base_rtt_s, LOCAL_LAGS)
    lagged_ms = np.interp(time_s + lags_s[:, None, None], dense.time_s, dense.delay_ms)
    other_ms = lagged_ms[np.std(own_ms - lagged_ms, axis=2).argmin(axis=0), np.arange(blocks)]
    offsets_ms, even = np.median(own_ms - other_ms, axis=1), np.ones(points)
    correlation = _correlation(own_ms, other_ms, even, grain_ms)
    persistence = _persistence(own_ms - other_ms - offsets_ms[:, None], even, grain_ms)
    best = np.argsort(persistence - correlation)[: ceil(BEST_BLOCKS_SHARE * blocks)]
    # A block's own offset: the best may lie on both sides of a change, and their mean on neither.
    usual_ms = np.quantile(offsets_ms[best], 0.5, method="lower")
    log_differences = np.log(np.abs(own_ms - other_ms - usual_ms) + grain_ms).mean(axis=1)
    shifts = np.arcsinh((offsets_ms - usual_ms) / np.exp(np.median(log_differences[best])))
    return np.column_stack([correlation, persistence, log_differences, shifts])


def _runs(count: int, max_points: int) -> Integers:
    if count <= max_points:
        return np.arange(count)
    starts = np.linspace(0, count - RUN_POINTS, max_points // RUN_POINTS).astype(np.int64)
    return (starts[:, None] + np.arange(RUN_POINTS)).ravel()


def _lags(dense: Curve, sparse: Curve) -> tuple[Floats, Floats]:
    """The lags to try, and the prior probability of each."""
    peaks_s = np.array([0, sparse.base_rtt_s - dense.base_rtt_s])
    rtt_s = min(dense.base_rtt_s, sparse.base_rtt_s)
    low_s, high_s = peaks_s.min() - SEARCH_MARGIN * rtt_s, peaks_s.max() + SEARCH_MARGIN * rtt_s
    steps = int((high_s - low_s) / min(dense.bin_s, sparse.bin_s))
    lags_s = np.union1d(np.linspace(low_s, high_s, min(steps + 2, MAX_LAGS)), peaks_s)
    on_peak = np.exp(-0.5 * ((lags_s - peaks_s[:, None]) / (PEAK_WIDTH * rtt_s)) ** 2).sum(axis=0)
    return lags_s, PRIOR_OFF_PEAK / len(lags_s) + (1 - PRIOR_OFF_PEAK) * on_peak / on_peak.sum()


def _interpolate(curve: Curve, time_s: Floats) -> tuple[Floats, Floats]:
    """The delay at each time, and the gap that was bridged (the variance of a Brownian bridge)."""
    position = np.interp(time_s, curve.time_s, np.arange(len(curve.time_s)))
    left = np.minimum(position.astype(np.int64), len(curve.time_s) - 2)
    share = position - left
    beyond_s = np.abs(time_s - np.clip(time_s, curve.time_s[0], curve.time_s[-1]))
    gaps_s = np.diff(curve.time_s)[left] * share * (1 - share) + beyond_s
    return curve.delay_ms[left] + share * np.diff(curve.delay_ms)[left], gaps_s


def _own_log_error(curve: Curve, gaps_s: Floats, grain_ms: float) -> Floats:
    """The mean log error with which the curve's other points predict one of its own, by gap."""
    time_s, delay_ms, count = curve.time_s, curve.delay_ms, len(curve.time_s)
    rows = np.linspace(0, count - 1, min(count, SELF_POINTS)).astype(np.int64)
    fits = (rows >= SELF_GAPS) & (rows + SELF_GAPS < count)
    left, right = (rows - SELF_GAPS)[fits], (rows + SELF_GAPS)[fits]
    middle = (left + right) // 2
    width_s = time_s[right] - time_s[left]
    share = (time_s[middle] - time_s[left]) / width_s
    errors_ms = delay_ms[middle] - (1 - share) * delay_ms[left] - share * delay_ms[right]
    own_gaps_s = width_s * share * (1 - share)
    order = np.argsort(own_gaps_s)
    classes = np.clip(len(order) // MIN_CLASS_POINTS, 1, SELF_CLASSES)
    label = np.arange(len(order)) * classes // len(order)
    class_gaps_s, class_errors = (
        np.bincount(label, values[order]) / np.bincount(label)
        for values in (own_gaps_s, np.log(np.abs(errors_ms) + grain_ms))
    )
    return np.interp(gaps_s, class_gaps_s, class_errors)


def _softened(values: Floats, grain_ms: float, scale_ms: Floats | None = None) -> Floats:
    """Scaled into (-1, 1), so that no one burst or late ACK outweighs the rest."""
    scale = np.median(np.abs(values), axis=-1, keepdims=True) if scale_ms is None else scale_ms
    return np.asarray(values / np.sqrt(values**2 + (scale + grain_ms) ** 2), np.float64)


def _swing_ms(delay_ms: Floats, grain_ms: float) -> float:
    return float(np.exp(np.log(np.abs(delay_ms - np.median(delay_ms)) + grain_ms).mean()))


def _wander_ms(differences_ms: Floats, weights: Floats, grain_ms: float) -> float:
    runs_ms = sliding_window_view(differences_ms * weights, WANDER_POINTS)
    return float(np.sqrt(np.mean(np.median(runs_ms, axis=1) ** 2))) + grain_ms


def _cosine(x: Floats, y: Floats) -> Floats:
    lengths = np.sqrt(np.vecdot(x, x) * np.vecdot(y, y))
    return np.asarray(np.vecdot(x, y) / np.where(lengths > 0, lengths, 1))


def _persistence(differences_ms: Floats, weights: Floats, grain_ms: float) -> Floats:
    softened = _softened(differences_ms, grain_ms) * np.sqrt(weights)
    return _cosine(softened[..., 1:], softened[..., :-1])


def _correlation(own_ms: Floats, other_ms: Floats, weights: Floats, grain_ms: float) -> Floats:
    """Over changes across three points, which stand further above the noise than across one."""
    root_weights = np.sqrt(np.minimum(weights[3:], weights[:-3]))
    own, other = (_softened(it[..., 3:] - it[..., :-3], grain_ms) for it in (own_ms, other_ms))
    return _cosine(own * root_weights, other * root_weights)


def _coincidence(
    own_ms: Floats, other_ms: Floats, weights: Floats, prior: Floats, grain_ms: float
) -> float:
    """Second differences drop the slow swings that separate queues can have in common."""
    own, bends_ms = _softened(np.diff(own_ms, 2), grain_ms), np.diff(other_ms, 2)
    other = _softened(bends_ms, grain_ms, np.median(np.abs(bends_ms[::SCALE_ROW_STEP])))
    products = weights[:, 1:-1] * own * other
    scores = products.sum(axis=1) / np.maximum(np.linalg.norm(products, axis=1), 1e-9)
    null_deviation = max(1, np.sqrt(np.mean(scores[len(prior) :] ** 2)))
    log_ratios = np.maximum(scores[: len(prior)] / null_deviation, 0) ** 2 / 2
    return float(np.logaddexp.reduce(log_ratios + np.log(prior)))
