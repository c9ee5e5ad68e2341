"""The classical tests that the analysis needs.

Importing SciPy's and statsmodels' versions takes longer than a whole fit. The test suite checks
these against them.
"""

import math
from dataclasses import dataclass

import numpy as np

from pathlens.features.series import Flags, Floats

#: At the 5% level, for Stephens' modified statistics with an estimated mean (D'Agostino and
#: Stephens, 1986, chapter 4).
_ANDERSON_DARLING_EXPONENTIAL = 1.321
_KOLMOGOROV_EXPONENTIAL = 1.094
_ANDERSON_DARLING_NORMAL = 0.752

_BDS_LEAST_VALUES = 20
#: With fewer values the statistic is far from normal, and is compared with shuffles instead.
_BDS_NORMAL_FROM = 200
_BDS_SHUFFLES = 199
#: The test compares every pair, so it takes no more values than this.
_BDS_MOST_VALUES = 2000


@dataclass(frozen=True)
class BdsTest:
    """Brock, Dechert and Scheinkman's test, in two dimensions at one standard deviation."""

    values: int
    statistic: float
    #: Small when the values depend on those before them.
    p_value: float


def kolmogorov_distance(uniform: Floats) -> float:
    """How far a sample's distribution strays from the uniform one on 0 to 1."""
    below = np.sort(uniform) - np.arange(len(uniform)) / len(uniform)
    return float(max(below.max(), 1 / len(uniform) - below.min()))


def kolmogorov_p_value(distance: float, size: int) -> float:
    """With Stephens' correction for small samples."""
    scaled = distance * (math.sqrt(size) + 0.12 + 0.11 / math.sqrt(size))
    if scaled < 0.2:
        return 1.0
    return min(
        1.0, 2 * sum((-1) ** (k - 1) * math.exp(-2 * (k * scaled) ** 2) for k in range(1, 30))
    )


def anderson_darling(uniform: Floats) -> float:
    size = len(uniform)
    ordered = np.sort(uniform).clip(1e-15, 1 - 1e-15)
    logs = np.log(ordered) + np.log1p(-ordered[::-1])
    return float(-size - np.arange(1, 2 * size, 2) @ logs / size)


def looks_exponential(values: Floats) -> tuple[bool, bool]:
    """Whether Anderson-Darling's test, and Kolmogorov-Smirnov's, accept at the 5% level."""
    size, root = len(values), math.sqrt(len(values))
    uniform = -np.expm1(-values / (values.mean() or 1.0))
    distance = (kolmogorov_distance(uniform) - 0.2 / size) * (root + 0.26 + 0.5 / root)
    return (
        anderson_darling(uniform) * (1 + 0.6 / size) < _ANDERSON_DARLING_EXPONENTIAL,
        distance < _KOLMOGOROV_EXPONENTIAL,
    )


def looks_normal(values: Floats) -> bool:
    """Whether Anderson-Darling's test accepts at the 5% level."""
    size = len(values)
    scores = (values - values.mean()) / (values.std(ddof=1) or 1.0)
    uniform = np.array([math.erfc(-score / math.sqrt(2)) / 2 for score in scores])
    return anderson_darling(uniform) * (1 + 0.75 / size + 2.25 / size**2) < _ANDERSON_DARLING_NORMAL


def bds(values: Floats, rng: np.random.Generator) -> BdsTest | None:
    """None when the values are too few, or too alike, to test."""
    values = values[:_BDS_MOST_VALUES]
    size = len(values)
    if size < _BDS_LEAST_VALUES:
        return None
    close = np.abs(values[:, None] - values) < values.std(ddof=1)
    neighbours = close.sum(axis=1) - 1.0
    triples = neighbours @ (neighbours - 1) / (size * (size - 1) * (size - 2))
    deviation = 2 * abs(triples - _pair_share(close) ** 2) / math.sqrt(size - 1)
    if not close.any() or deviation == 0:
        return None
    effect = _bds_effect(close)
    if size >= _BDS_NORMAL_FROM:
        p_value = math.erfc(abs(effect / deviation) / math.sqrt(2))
    else:
        orders = (rng.permutation(size) for _ in range(_BDS_SHUFFLES))
        as_large = sum(abs(_bds_effect(close[order][:, order])) >= abs(effect) for order in orders)
        p_value = (1 + as_large) / (1 + _BDS_SHUFFLES)
    return BdsTest(size, float(effect / deviation), p_value)


def _bds_effect(close: Flags) -> float:
    return _pair_share(close[1:, 1:] & close[:-1, :-1]) - _pair_share(close[1:, 1:]) ** 2


def _pair_share(close: Flags) -> float:
    size = len(close)
    return (int(np.count_nonzero(close)) - size) / (size * (size - 1))


def level_shift(values: Floats) -> tuple[int, float]:
    """Where the mean of a series most likely changes, and the p-value of a CUSUM test."""
    bridge = np.abs((values - values.mean()).cumsum()) / (values.std() or 1.0)
    return int(bridge.argmax()), kolmogorov_p_value(float(bridge.max()) / len(values), len(values))
