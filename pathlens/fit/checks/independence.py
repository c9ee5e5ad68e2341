"""Brock, Dechert and Scheinkman's test of whether a series' values are independent.

`analyze` saves this test in its summary, and importing statsmodels' takes 1.8 s against 3.8 s for
all of `analyze` on a sample. Nor has that one a p-value for short series. The tests compare both.
"""

import math
from dataclasses import dataclass

import numpy as np

from pathlens.features.series import Flags, Floats

_LEAST_VALUES = 20
#: With fewer values the statistic is far from normal, and is compared with shuffles instead.
_NORMAL_FROM = 200
_SHUFFLES = 199
#: The test compares every pair, so it takes no more values than this.
_MOST_VALUES = 2000


@dataclass(frozen=True)
class BdsTest:
    """In two dimensions, at one standard deviation."""

    values: int
    statistic: float
    #: Small when the values depend on those before them.
    p_value: float


def bds(values: Floats, rng: np.random.Generator) -> BdsTest | None:
    """None when the values are too few, or too alike, to test."""
    values = values[:_MOST_VALUES]
    size = len(values)
    if size < _LEAST_VALUES:
        return None
    is_below = np.less.outer(values, values + values.std(ddof=1))
    close = is_below & is_below.T
    neighbours = np.count_nonzero(close, axis=1) - 1.0
    triples = neighbours @ (neighbours - 1) / (size * (size - 1) * (size - 2))
    deviation = 2 * abs(triples - _pair_share(close) ** 2) / math.sqrt(size - 1)
    if not close.any() or deviation == 0:
        return None
    effect = _effect(close)
    if size >= _NORMAL_FROM:
        p_value = math.erfc(abs(effect / deviation) / math.sqrt(2))
    else:
        orders = (rng.permutation(size) for _ in range(_SHUFFLES))
        as_large = sum(abs(_effect(close[order][:, order])) >= abs(effect) for order in orders)
        p_value = (1 + as_large) / (1 + _SHUFFLES)
    return BdsTest(size, float(effect / deviation), p_value)


def _effect(close: Flags) -> float:
    return _pair_share(close[1:, 1:] & close[:-1, :-1]) - _pair_share(close[1:, 1:]) ** 2


def _pair_share(close: Flags) -> float:
    size = len(close)
    return (int(np.count_nonzero(close)) - size) / (size * (size - 1))
