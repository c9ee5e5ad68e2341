"""From the same-instant test to probabilities: one queue, a queue in common, or none."""

from dataclasses import dataclass
from math import asinh, log, tanh

import numpy as np

from pathlens.detect.curve import Curve
from pathlens.detect.same_instant import Match, match

#: A multinomial regression: what a unit of each measure adds to the log odds of one queue, and of
#: a partly shared path, against disjoint queues. `benchmarks/calibrate_sharing.py` fits it.
WEIGHTS = {
    "constant": (-1.41, -5.66),
    "size": (0.79, -1.20),
    "correlation": (2.68, 1.93),
    "coarse correlation": (2.07, 3.73),
    "coincidence": (0.56, 1.66),
    "coarse coincidence": (0.39, 0.83),
    "persistence": (-5.53, -0.67),
    "coarse persistence": (-3.85, -1.64),
    "coarse excess": (-1.50, 1.18),
    "leftover": (-0.53, 1.91),
    "wander": (-3.17, -1.46),
}
#: The measures of a few points are themselves noisy: with this many, the log odds are halved.
DOUBT_POINTS = 15
#: About 200 to 1. Beyond that, the regression claims more than its examples can show.
MAX_LOG_ODDS = 5.3
#: No verdict is given below a probability of 0.7.
DECISIVE_LOG_ODDS = log(0.7 / 0.3)
#: Enough for the weakest coincidence that matters; more only costs time.
MAX_POINTS = 1200


@dataclass(frozen=True)
class Odds:
    """How two flows' queues are related, and the evidence for it."""

    #: That both flows wait in one queue and in no other.
    log_odds: float
    #: Failing that, the probability that they still have a queue in common.
    partial_if_not: float
    match: Match

    @property
    def one_queue(self) -> float:
        return logistic(self.log_odds)

    @property
    def ceiling(self) -> float:
        """The most confidence that this many points allow in anything."""
        return logistic(MAX_LOG_ODDS * _trust(self.match))

    @property
    def is_one_queue(self) -> bool:
        return self.log_odds >= DECISIVE_LOG_ODDS

    @property
    def is_apart(self) -> bool:
        return self.log_odds <= -DECISIVE_LOG_ODDS


def compare(a: Curve, b: Curve, max_points: int = MAX_POINTS) -> Odds | None:
    """None when neither flow meets a queue, or they have too few points at the same time."""
    found = measure(a, b, max_points)
    if found is None:
        return None
    fine, measures = found
    if a.opposes(b):
        # Each flow's ACKs wait with the other's data, so their round trips match to perfection.
        return Odds(-MAX_LOG_ODDS, 0, fine)
    one_queue, partial = np.array([measures[name] for name in WEIGHTS]) @ [*WEIGHTS.values()]
    log_odds = (one_queue - np.logaddexp(partial, 0)) * _trust(fine)
    return Odds(float(np.clip(log_odds, -MAX_LOG_ODDS, MAX_LOG_ODDS)), logistic(partial), fine)


def measure(a: Curve, b: Curve, max_points: int) -> tuple[Match, dict[str, float]] | None:
    """The regression's inputs, from a fine view of the curves and from a coarse one."""
    fine = match(a, b, max_points) if a.has_queue or b.has_queue else None
    if fine is None:
        return None
    coarse = match(a.coarse, b.coarse, max_points) or fine
    return fine, {
        "constant": 1.0,
        "size": log(fine.points / 100),
        "correlation": fine.correlation,
        "coarse correlation": coarse.correlation,
        "coincidence": asinh(fine.coincidence),
        "coarse coincidence": asinh(coarse.coincidence),
        "persistence": fine.persistence,
        "coarse persistence": coarse.persistence,
        "coarse excess": log(coarse.difference_ms / coarse.expected_ms),
        "leftover": log(fine.closest_ms / min(fine.swings_ms)),
        "wander": log(fine.wander_ms / fine.shuffled_ms),
    }


def _trust(found: Match) -> float:
    return found.points / (found.points + DOUBT_POINTS)


def logistic(log_odds: float) -> float:
    """As SciPy's `expit`, whose import would add 0.3 s to `detect`."""
    return (1 + tanh(log_odds / 2)) / 2
