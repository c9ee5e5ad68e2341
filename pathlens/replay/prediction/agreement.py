"""Whether a replay without any change is like its capture in goodput, loss and delay."""

import math
from dataclasses import dataclass
from typing import Literal

from pathlens.replay.calibration import Observed
from pathlens.replay.prediction.ranges import Z_90
from pathlens.replay.prediction.results import Prediction, Range
from pathlens.wording import number

#: A range that spans this factor would agree with any capture, so its mean is compared instead.
VAGUE_FACTOR = 10.0


@dataclass(frozen=True)
class _Rule:
    name: str
    unit: str
    #: Added to both sides, so that figures near zero do not count as far apart.
    offset: float
    #: Outside the replay's range by the first factor is loose, and by the second predicts nothing.
    loose_factor: float
    poor_factor: float


_GOODPUT = _Rule("goodput", " Mb/s", offset=1e-6, loose_factor=1.0, poor_factor=2.0)
#: One overshoot of slow start can double a short run's losses.
_LOSS = _Rule("loss", "%", offset=0.5, loose_factor=1.6, poor_factor=5.0)
#: Clocks and jitter blur a few milliseconds.
_DELAY = _Rule("queueing delay", " ms", offset=20.0, loose_factor=1.15, poor_factor=3.0)
#: The doubt about goodput that a miss in loss or delay adds, in the logarithm.
SIDE_DOUBT = 0.05


@dataclass(frozen=True)
class Agreement:
    grade: Literal["good", "loose", "poor"]
    #: A further standard deviation of the logarithm of each prediction.
    doubt: float
    #: Each figure that misses, in words.
    misses: list[str]


def compare(observed: Observed, baseline: Prediction) -> Agreement:
    low_mbps, high_mbps = baseline.goodput_range_mbps
    if high_mbps > VAGUE_FACTOR * low_mbps:
        low_mbps = high_mbps = baseline.goodput_mbps
    low_loss, high_loss = baseline.loss_rate_range
    figures: list[tuple[_Rule, float | None, Range]] = [
        (_GOODPUT, observed.goodput_mbps, (low_mbps, high_mbps)),
        (_LOSS, observed.loss_rate and 100 * observed.loss_rate, (100 * low_loss, 100 * high_loss)),
        (_DELAY, observed.queue_delay_ms, baseline.queue_delay_range_ms),
    ]
    doubt, misses, is_poor = 0.0, [], False
    for rule, seen, (low, high) in figures:
        if seen is None:
            continue
        shifted = max(seen, 0) + rule.offset
        factor = max((low + rule.offset) / shifted, shifted / (high + rule.offset))
        if factor > rule.loose_factor:
            span = number(low) if low == high else f"{number(low)} to {number(high)}"
            shown = number(seen) + rule.unit
            misses.append(f"{rule.name} of {span}{rule.unit} where the capture shows {shown}")
            is_poor |= factor > rule.poor_factor
            own = (
                math.log(max(baseline.goodput_mbps, 1e-6) / shifted) / Z_90
                if rule is _GOODPUT
                else SIDE_DOUBT
            )
            doubt = math.hypot(doubt, own)
    return Agreement("poor" if is_poor else "loose" if misses else "good", doubt, misses)
