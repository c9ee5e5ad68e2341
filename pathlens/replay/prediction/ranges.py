"""Ranges that hold 90%, and the bounds that the links and the evidence put on them."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pathlens.path.effort import Effort
from pathlens.path.model import DELAY_BASED, Topology
from pathlens.replay.calibration.estimates import Z_90
from pathlens.replay.prediction.results import Prediction, Range
from pathlens.replay.prediction.verdicts import FULL

#: The simulator's own error with the true settings, as standard deviations of the logarithm:
#: against Linux and ns-3, and what a reduced replay adds for each tenfold of scale (a coarse
#: one twice as much).
MODEL_ERROR = 0.04
SCALING_ERROR = 0.04
QUEUE_ERROR = 0.12
#: What a sender adds that acts on a few milliseconds of delay.
DELAY_BASED_ERROR = 0.07
#: What other traffic adds, of which a capture shows only its share of the link.
OTHERS_ERROR = 0.12
#: Of the share of its goodput that a rival keeps: the simulator's error, and one run's chance.
RIVAL_ERROR = MODEL_ERROR
RIVAL_CHANCE = 0.15


def floored(value: float) -> float:
    """Keeps logarithms and ratios finite when a run delivers nothing."""
    return max(value, 1e-6)


def path_error(members: Sequence[Topology]) -> float:
    """The standard deviation of the logarithm of goodput that is left after calibration."""
    shared = np.mean([any(path.has_others for path in member.paths) for member in members])
    return math.sqrt(MODEL_ERROR**2 + shared * OTHERS_ERROR**2)


def model_error(
    members: Sequence[Topology], scale: float, simulated_s: float, effort: Effort
) -> float:
    """That, with what a reduced run and a delay-based sender add."""
    topology = members[0]
    is_reduced = scale > 1 or simulated_s < topology.main.duration_s
    tenfolds = math.log10(scale) * math.sqrt(effort.coarseness)
    scaling_error = SCALING_ERROR * max(1.0, tenfolds) if is_reduced else 0.0
    sender_error = DELAY_BASED_ERROR if topology.main.cc in DELAY_BASED else 0.0
    return math.hypot(path_error(members), scaling_error, sender_error)


def middle(values: Sequence[float]) -> float:
    """The figure with the least relative error: the median, with each weighted by its inverse."""
    ordered = np.sort([floored(value) for value in values])
    weights = 1 / ordered
    return float(np.interp(weights.sum() / 2, weights.cumsum() - weights / 2, ordered))


def error_of_mean(values: Sequence[float]) -> float:
    """The standard error, as a share of the mean."""
    return float(np.std(values) / floored(float(np.mean(values)))) / math.sqrt(len(values))


def central(values: Sequence[float]) -> Range:
    """The 5th and the 95th percentile."""
    low, high = np.quantile(values, [0.05, 0.95]).tolist()
    return low, high


def range_of(centre: float, values: Sequence[float], error: float) -> Range:
    """A log-normal range with its own spread on each side, since capacity bounds only one."""
    median, count = floored(float(np.median(values))), len(values)
    logs = np.log([floored(value) / median for value in values])
    # A small sample understates the spread, so this is Student's prediction interval.
    widening = _student_90(count) / Z_90 * math.sqrt(1 + 1 / count)
    below, above = (
        math.hypot(widening * math.sqrt(2 * np.mean(side**2)), error)
        for side in (logs.clip(max=0), logs.clip(min=0))
    )
    low, high = median * math.exp(-Z_90 * below), median * math.exp(Z_90 * above)
    return min(low, centre), max(high, centre)


def share_lost(before: Sequence[float], after: Sequence[float]) -> tuple[float, Range]:
    """One less the ratio of the means of paired runs, with Student's interval for that ratio."""
    count = min(len(before), len(after))
    old, new = np.array(before[:count]), np.array(after[:count])
    kept = floored(float(new.sum() / old.sum()))
    misses = (new - kept * old) / (kept * old.mean())
    # A few runs cannot show their own spread, so the usual one counts as two more of them.
    variance = (np.sum(misses**2) + 2 * RIVAL_CHANCE**2) / (count + 1)
    factor = math.exp(_student_90(count + 1) * math.sqrt(variance / count + RIVAL_ERROR**2))
    return 1 - kept, (1 - kept * factor, 1 - kept / factor)


def _student_90(degrees: int) -> float:
    """By Fisher's expansion (Abramowitz and Stegun 26.7.5)."""
    return Z_90 * (1 + (Z_90**2 + 1) / (4 * degrees))


def capped(prediction: Prediction, members: Sequence[Topology]) -> Prediction:
    """No range or correction goes beyond what the links can carry."""
    bursts_mbps = 8e-6 * sum(it.burst_bytes for it in members[0].paths) / members[0].main.duration_s
    ceiling_mbps = max(it.max_goodput_mbps for it in members) * (1 + MODEL_ERROR / 2) + bursts_mbps
    share = min(1, ceiling_mbps / floored(prediction.goodput_mbps))
    low_mbps, high_mbps = prediction.goodput_range_mbps
    bounds = share * low_mbps, min(high_mbps, ceiling_mbps)
    return replace(
        prediction, goodput_mbps=share * prediction.goodput_mbps, goodput_range_mbps=bounds
    )


def within_evidence(prediction: Prediction, members: Sequence[Topology]) -> Prediction:
    """Where the link was never filled, the range runs down to what it was seen to carry."""
    prediction = capped(prediction, members)
    (low_mbps, high_mbps), (short_s, long_s) = (
        prediction.goodput_range_mbps,
        prediction.duration_range_s,
    )
    tested_mbps = min(member.tested_goodput_mbps for member in members)
    if (
        members[0].tested_goodput_mbps > FULL * members[0].max_goodput_mbps
        or low_mbps <= tested_mbps
    ):
        return prediction
    long_s = max(long_s, prediction.duration_s * prediction.goodput_mbps / tested_mbps)
    return replace(
        prediction, goodput_range_mbps=(tested_mbps, high_mbps), duration_range_s=(short_s, long_s)
    )
