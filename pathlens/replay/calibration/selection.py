"""Choosing among readings of a capture by replaying each and comparing it with what was seen.

This is synthetic likelihood (Wood 2010) on goodput, queueing delay and loss episodes.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathlens.features.series import Floats
from pathlens.replay.calibration.queue import Queue
from pathlens.replay.effort import Effort
from pathlens.replay.path import Control, PathModel
from pathlens.replay.runs import Run, replay

#: Added before taking logarithms, so that near-zero figures do not count as far apart.
QUEUE_OFFSET_MS = 5.0
EPISODE_OFFSET = 5.0
#: What the simulator may miss by with the right settings, in the logarithm of each figure.
TOLERANCE = np.array([0.04, 0.08, 0.10])
#: Misses follow Student's t with these degrees of freedom, so that one figure cannot veto.
DEGREES_OF_FREEDOM = 5
#: A reading this likely needs no unseen traffic to explain it: about 2.5 tolerances on one figure.
GOOD_LOG_LIKELIHOOD = -2.5
#: The log prior odds against unseen traffic, and against each less likely control or queue.
TRAFFIC_PENALTY = 1.5
RANK_PENALTY = 0.7
MAX_COMPETITORS = 200
#: Counts of competing flows to try, as multiples of the count that equal shares imply.
COMPETITOR_MULTIPLES = (0.6, 0.8, 1.0, 1.25, 1.6)
#: Background loads to try, as shares of the capacity that the transfer left unused.
BACKGROUND_SHARES = (0.35, 0.7, 1.0)


@dataclass(frozen=True)
class Observed:
    """The transfer in the capture. These figures are measured."""

    goodput_mbps: float
    queue_delay_ms: float | None
    loss_rate: float | None
    loss_episodes: int | None


@dataclass(frozen=True)
class Reading:
    """The choices that the capture leaves open."""

    cc: Control
    queue: Queue
    competing_flows: int = 0
    background_mbps: float = 0.0


@dataclass(frozen=True)
class Choices:
    """What each choice may be, likeliest first. Traffic that the user has given is not None."""

    controls: Sequence[Control]
    queues: Sequence[Queue]
    competing_flows: int | None
    background_mbps: float | None


def weigh_readings(
    choices: Choices,
    to_path: Callable[[Reading], PathModel],
    observed: Observed,
    effort: Effort,
    seed: int,
) -> dict[Reading, float]:
    """The probability of each reading tried. It varies one choice at a time, from the best."""
    fits: dict[Reading, float] = {}

    def log_posterior(reading: Reading) -> float:
        ranks = choices.controls.index(reading.cc) + choices.queues.index(reading.queue)
        has_traffic = bool(reading.competing_flows or reading.background_mbps)
        return fits[reading] - RANK_PENALTY * ranks - TRAFFIC_PENALTY * has_traffic

    def try_out(readings: Sequence[Reading]) -> Reading:
        if new := [reading for reading in dict.fromkeys(readings) if reading not in fits]:
            paths = [[to_path(reading)] * effort.trials for reading in new]
            for reading, runs in zip(new, replay(paths, effort, seed), strict=True):
                fits[reading] = _log_likelihood(observed, runs)
        return max(fits, key=log_posterior)

    def vary_sender_and_queue(best: Reading) -> Reading:
        best = try_out([replace(best, queue=queue) for queue in choices.queues])
        return try_out([replace(best, cc=cc) for cc in choices.controls])

    given = choices.competing_flows or 0, choices.background_mbps or 0.0
    first = Reading(choices.controls[0], choices.queues[0], *given)
    best = vary_sender_and_queue(first)
    if fits[best] < GOOD_LOG_LIKELIHOOD:
        traffic = _with_traffic(first, to_path(first), choices, observed)
        if traffic:
            try_out(traffic)
            best = vary_sender_and_queue(max(traffic, key=log_posterior))
            try_out(_with_traffic(best, to_path(best), choices, observed))
    top = max(map(log_posterior, fits))
    odds = {reading: math.exp(log_posterior(reading) - top) for reading in fits}
    return {reading: value / sum(odds.values()) for reading, value in odds.items()}


def _with_traffic(
    reading: Reading, path: PathModel, choices: Choices, observed: Observed
) -> list[Reading]:
    """The reading with each amount of unseen traffic that might explain the transfer's share."""
    share = min(1.0, observed.goodput_mbps / path.max_goodput_mbps)
    readings = []
    if choices.competing_flows is None:
        equal = path.most_streams_at_once * (1 / share - 1)
        counts = {round(equal * multiple) for multiple in COMPETITOR_MULTIPLES}
        counts |= {1, math.floor(equal), math.ceil(equal)}
        readings += [
            replace(reading, competing_flows=count, background_mbps=choices.background_mbps or 0.0)
            for count in sorted(counts)
            if 0 < count <= MAX_COMPETITORS
        ]
    if choices.background_mbps is None and share < 1:
        unused_mbps = (1 - share) * path.capacity_mbps
        readings += [
            replace(
                reading,
                competing_flows=choices.competing_flows or 0,
                background_mbps=load * unused_mbps,
            )
            for load in BACKGROUND_SHARES
        ]
    return readings


def _figures(source: Observed | Run) -> Floats:
    values = [source.goodput_mbps, source.queue_delay_ms, source.loss_episodes]
    offsets = np.array([1e-9, QUEUE_OFFSET_MS, EPISODE_OFFSET])
    return np.asarray(np.log(np.array(values, dtype=float) + offsets))


def _log_likelihood(observed: Observed, runs: Sequence[Run]) -> float:
    """Relative to a perfect match. A figure that the capture does not show is left out."""
    figures = np.array([_figures(run) for run in runs])
    luck = figures.var(axis=0, ddof=1) * (1 + 1 / len(runs))
    squares = (_figures(observed) - figures.mean(axis=0)) ** 2 / (luck + TOLERANCE**2)
    return float(-(DEGREES_OF_FREEDOM + 1) / 2 * np.nansum(np.log1p(squares / DEGREES_OF_FREEDOM)))
