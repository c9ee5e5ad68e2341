"""Rubenstein's delay-correlation test, as Akella applies it to data packets (section 4.1.2).

Behind one queue, a packet's delay is more like that of the other flow's adjacent packet than
like that of its own flow's next one.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations

import numpy as np

from pathlens.detect.published.sequential import (
    Running,
    Samples,
    Successions,
    concurrent,
    cross_against_auto,
    interleaved,
    normal_quantile,
)
from pathlens.detect.results import Outcome
from pathlens.detect.settings import Settings
from pathlens.features.series import FlowSeries

#: Keeps Fisher's transform finite.
MAX_CORRELATION = 1 - 1e-9


def run(flows: Sequence[FlowSeries], settings: Settings) -> Iterator[Outcome]:
    delays = [Samples.known(flow.time_s, flow.queue_delay_ms) for flow in flows]
    for a, b in combinations(delays, 2):
        auto, cross = interleaved(*concurrent(a, b))
        yield cross_against_auto(
            _correlation(cross, settings.interval_level),
            _correlation(auto, settings.interval_level),
            "too few interleaved delay samples",
        )


def _correlation(pairs: Successions, level: float) -> Running:
    """Pearson's coefficient, with Fisher's interval. A constant delay correlates with nothing."""
    count = np.arange(1, len(pairs.time_s) + 1)
    x, y = pairs.earlier - pairs.earlier[:1], pairs.later - pairs.later[:1]
    sum_x, sum_y = np.cumsum(x), np.cumsum(y)
    covariance = np.cumsum(x * y) - sum_x * sum_y / count
    variances = (np.cumsum(x * x) - sum_x**2 / count) * (np.cumsum(y * y) - sum_y**2 / count)
    estimate = covariance / np.sqrt(np.where(variances > 0, variances, np.inf))
    centre = np.arctanh(np.clip(estimate, -MAX_CORRELATION, MAX_CORRELATION))
    margin = normal_quantile(level) / np.sqrt(np.maximum(count - 3, 1))
    return Running(pairs.time_s, estimate, np.tanh(centre - margin), np.tanh(centre + margin))
