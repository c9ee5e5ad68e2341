"""When packets were sent, and which of them were lost, in a size that follows the losses."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from pathlens.features.series import Floats, Integers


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

    @property
    def packets(self) -> int:
        return int(self.index[-1]) + 1

    @property
    def duration_s(self) -> float:
        return float(self.time_s[-1] - self.time_s[0])

    def time_of(self, index: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(index, float), self.index, self.time_s))

    def sent_by(self, time_s: Floats) -> Integers:
        """How many packets were sent up to and including each time."""
        last = np.interp(time_s, self.time_s, self.index, left=-1)
        return np.floor(last).astype(np.int64) + 1
