"""Whether a replay without any change is like its capture in goodput, loss and delay."""

import math
from dataclasses import dataclass
from typing import Literal

from pathlens.replay.calibration import Observed
from pathlens.replay.calibration.estimates import Z_90
from pathlens.replay.prediction.results import Prediction
from pathlens.wording import number


@dataclass(frozen=True)
class _Rule:
    name: str
    unit: str
    #: Added to both sides, so that figures near zero do not count as far apart.
    offset: float
    #: Rows that differ by the first factor do not agree, and by the second predict nothing.
    loose_factor: float
    poor_factor: float

    def factor(self, first: float, second: float) -> float:
        low, high = sorted(max(figure, 0) + self.offset for figure in (first, second))
        return high / low


_GOODPUT = _Rule("goodput", " Mb/s", offset=1e-6, loose_factor=1.15, poor_factor=2.0)
#: One overshoot of slow start can double a short run's losses.
_LOSS = _Rule("loss", "%", offset=0.3, loose_factor=1.45, poor_factor=5.0)
#: Clocks and jitter blur a few milliseconds.
_DELAY = _Rule("queueing delay", " ms", offset=10.0, loose_factor=1.25, poor_factor=3.0)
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
    """The two rows agree by the figures that they show. A capture may be one lucky run, so only a
    miss beyond the replay's range adds much doubt, or makes it poor."""
    low_loss, high_loss = baseline.loss_rate_range
    figures = [
        (_GOODPUT, observed.goodput_mbps, baseline.goodput_mbps, baseline.goodput_range_mbps),
        (
            _LOSS,
            observed.loss_rate and 100 * observed.loss_rate,
            100 * baseline.loss_rate,
            (100 * low_loss, 100 * high_loss),
        ),
        (_DELAY, observed.queue_delay_ms, baseline.queue_delay_ms, baseline.queue_delay_range_ms),
    ]
    doubt, misses, is_poor = 0.0, [], False
    for rule, seen, replayed, (low, high) in figures:
        if seen is None or rule.factor(seen, replayed) <= rule.loose_factor:
            continue
        own, other = (number(figure) + rule.unit for figure in (replayed, seen))
        misses.append(f"{rule.name} of {own} where the capture shows {other}")
        beyond = rule.factor(seen, min(max(seen, low), high))
        # A replay that is far too fast lacks a limit, and every gain would be its own.
        lacks_limit = rule is _GOODPUT and seen < min(low, replayed / rule.poor_factor)
        is_poor |= lacks_limit or beyond > rule.poor_factor
        if rule is _GOODPUT and beyond > 1:
            doubt = math.hypot(doubt, math.log(rule.factor(seen, replayed)) / Z_90)
        else:
            doubt = math.hypot(doubt, SIDE_DOUBT)
    return Agreement("poor" if is_poor else "loose" if misses else "good", doubt, misses)
