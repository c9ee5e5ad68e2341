"""The loss-correlation tests of Akella, Seshan and Balakrishnan (section 4.1.1).

Behind one queue, a loss foretells the loss of the very next packet, which is the other flow's,
better than the loss of the same flow's next packet.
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


def asymmetric(flows: Sequence[FlowSeries], settings: Settings) -> Iterator[Outcome]:
    """Rubenstein's test: does the second flow meet the first one's bottleneck?"""
    for a, b in combinations(map(_fates, flows), 2):
        yield _judge(*interleaved(*concurrent(a, b)), settings.interval_level)


def symmetric(flows: Sequence[FlowSeries], settings: Settings) -> Iterator[Outcome]:
    """Akella's test, over the losses of both flows: are all their bottlenecks the same?

    The paper divides back-to-back losses by loss events, which can exceed 1. Here the divisor
    is lost packets, as it is in the cross measure.
    """
    for pair in combinations(map(_fates, flows), 2):
        a, b = concurrent(*pair)
        (auto_a, cross_a), (auto_b, cross_b) = interleaved(a, b), interleaved(b, a)
        yield _judge(auto_a.merged(auto_b), cross_a.merged(cross_b), settings.interval_level)


def _fates(flow: FlowSeries) -> Samples:
    is_known = flow.lost | flow.delivered
    return Samples(flow.time_s[is_known], flow.lost[is_known].astype(np.float64))


def _judge(auto: Successions, cross: Successions, level: float) -> Outcome:
    return cross_against_auto(
        _loss_after_loss(cross, level), _loss_after_loss(auto, level), "too few interleaved losses"
    )


def _loss_after_loss(pairs: Successions, level: float) -> Running:
    """The conditional loss probability, with Wilson's interval.

    statsmodels' `proportion_confint` would add 1.1 s of imports to `detect` and `analyze`.
    """
    follows_loss = pairs.earlier > 0
    trials = np.arange(1, follows_loss.sum() + 1)
    share = np.cumsum(pairs.later[follows_loss]) / trials
    prior = normal_quantile(level) ** 2 / trials
    centre = (share + prior / 2) / (1 + prior)
    margin = np.sqrt(prior * share * (1 - share) + prior**2 / 4) / (1 + prior)
    return Running(pairs.time_s[follows_loss], share, centre - margin, centre + margin)
