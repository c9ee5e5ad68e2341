"""From the same-instant test to probabilities: one queue, a queue in common, or none."""

from dataclasses import dataclass
from math import asinh, copysign, log, tanh

from pathlens.detect.curve import Curve
from pathlens.detect.same_instant import Match, match

# Two logistic regressions over the measures below, as log odds for each unit of a measure.
# `benchmarks/calibrate_sharing.py` fits them and prints these tables.

#: Have the flows any queue in common?
IN_COMMON = {
    "constant": -3.36,
    "correlation": 3.12,
    "coarse correlation": 2.31,
    "coincidence": 0.91,
    "coarse coincidence": 0.74,
    "coarse persistence": -3.45,
    "wander": -1.54,
    "imbalance": 1.76,
}
#: If so, is it the only queue that either meets?
NO_OTHER = {
    "constant": 2.42,
    "size": 1.26,
    "coarse excess": -2.58,
    "leftover": -1.95,
    "wander": -1.37,
    "persistence": -4.27,
    "coarse persistence": -1.45,
    "coincidence": -0.91,
}

#: No verdict is given below this probability.
DECISIVE = 0.8
#: The regression's tails claim more than the two thousand examples behind it can show.
MAX_PROBABILITY = 0.999
#: Enough for the weakest coincidence that matters; more only costs time.
MAX_POINTS = 1200


@dataclass(frozen=True)
class Odds:
    """The probabilities of how two flows' queues are related, and the evidence for them."""

    one_queue: float
    partial: float
    disjoint: float
    match: Match

    @property
    def confidence(self) -> float:
        """In the likelier answer to whether they are in one queue and no other."""
        return min(max(self.one_queue, 1 - self.one_queue), MAX_PROBABILITY)

    @property
    def is_decisive(self) -> bool:
        return self.confidence >= DECISIVE

    @property
    def log_odds(self) -> float:
        """For one queue, against anything else."""
        return copysign(log(self.confidence / (1 - self.confidence)), self.one_queue - 0.5)


def compare(a: Curve, b: Curve, max_points: int = MAX_POINTS) -> Odds | None:
    """None when the flows have too few points at the same time."""
    found = measure(a, b, max_points)
    if found is None:
        return None
    fine, measures = found
    in_common, no_other = _probability(IN_COMMON, measures), _probability(NO_OTHER, measures)
    return Odds(in_common * no_other, in_common * (1 - no_other), 1 - in_common, fine)


def _probability(weights: dict[str, float], measures: dict[str, float]) -> float:
    log_odds = sum(weight * measures[name] for name, weight in weights.items())
    return 0.5 + (MAX_PROBABILITY - 0.5) * tanh(log_odds / 2)


def measure(a: Curve, b: Curve, max_points: int) -> tuple[Match, dict[str, float]] | None:
    """The regressions' inputs, from a fine view of the curves and from a coarse one."""
    fine = match(a, b, max_points)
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
        "imbalance": log(max(fine.swings_ms) / min(fine.swings_ms)),
    }
