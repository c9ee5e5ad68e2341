"""When packets were sent, and which of them were lost, in a size that follows the losses."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pathlens import _core
from pathlens.features.series import Floats, Integers

#: Knots of a schedule, besides those at the losses.
_KNOTS, _KNOTS_PER_LOSS = 3000, 3


@dataclass(frozen=True)
class Schedule:
    """Send times as a polyline: packets between two knots are evenly spaced."""

    #: The knots' packet numbers, rising from 0 to the last packet's.
    index: Integers
    time_s: Floats

    @classmethod
    def exact(cls, time_s: Floats) -> Self:
        return cls(np.arange(len(time_s)), time_s)

    @classmethod
    def steady(cls, packets: int, packet_rate_per_s: float) -> Self:
        index = np.array([0, packets - 1])
        return cls(index, index / packet_rate_per_s)

    @classmethod
    def through(cls, time_s: Floats, lost: Integers, share: float = 1.0) -> Self:
        """Exact at the losses, and nearly so between. It may be a `share` of a longer schedule."""
        pinned = np.union1d(lost, lost[lost > 0] - 1).tolist()
        budget = math.ceil(share * _KNOTS) + _KNOTS_PER_LOSS * len(lost)
        time_s = np.ascontiguousarray(time_s, dtype=float)
        index = _core.schedule_knots(time_s, pinned, budget).astype(np.int64)
        return cls(index, time_s[index])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        starts = np.cumsum([0, *(part.packets for part in parts)])
        index = (part.index + start for part, start in zip(parts, starts, strict=False))
        return cls(
            np.concatenate([np.zeros(0, np.int64), *index]),
            np.concatenate([np.zeros(0), *(part.time_s for part in parts)]),
        )

    def between(self, start: int, stop: int) -> Self:
        """The packets from `start` up to but excluding `stop`, numbered from 0."""
        index = np.union1d(self.index, [start, stop - 1])
        index = index[(start <= index) & (index < stop)]
        return type(self)(index - start, self.time_of(index))

    @property
    def packets(self) -> int:
        return int(self.index[-1]) + 1 if len(self.index) else 0

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1] - self.time_s[0])

    def time_of(self, index: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(index, float), self.index, self.time_s))

    def sent_by(self, time_s: Floats) -> Integers:
        """How many packets were sent up to and including each time."""
        last = np.interp(time_s, self.time_s, self.index, left=-1)
        return np.floor(last).astype(np.int64) + 1
