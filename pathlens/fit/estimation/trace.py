"""The data that every model is fitted to and judged on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from pathlens import _core
from pathlens.features.series import Flags, Floats, Integers
from pathlens.fit.models.schedule import Schedule

#: The time between two captures counts as this long. Any longer silence is taken for one.
PAUSE_S = 300.0
#: A chain in time steps about this often over a trace: finely enough for any burst, yet so
#: coarsely that rounding in the step's powers stays under 1e-4 of log-likelihood.
_TICKS = 2**36


@dataclass(frozen=True)
class LogProbabilities:
    """What a model made of a trace, each term given all that came before it."""

    #: Of the deliveries before each loss, and of those after the last.
    delivered: Floats
    lost: Floats

    def total(self, from_loss: int = 0) -> float:
        return float(self.delivered[from_loss:].sum() + self.lost[from_loss:].sum())


@dataclass(frozen=True)
class Runs:
    """Stretches of evenly spaced packets with one fate; each loss stands alone."""

    packets: Integers
    spacing_s: Floats
    lost: Flags

    def gather(self, log_probabilities: Floats) -> LogProbabilities:
        """Sum terms for the runs into terms for the gaps and the losses."""
        gap, gaps = self.lost.cumsum()[~self.lost], self.lost.sum() + 1
        delivered = np.bincount(gap, log_probabilities[~self.lost], minlength=gaps)
        return LogProbabilities(delivered.astype(float), log_probabilities[self.lost])


@dataclass(frozen=True)
class Trace:
    """When packets were sent, and the numbers of those that were lost."""

    schedule: Schedule
    lost: Integers
    #: Further packets at which runs end.
    probes: Integers = field(default_factory=lambda: np.zeros(0, np.int64))

    @classmethod
    def of(cls, sent: Schedule, lost: Integers, breaks_s: Sequence[float] = ()) -> Self:
        """Each long silence, and each that holds one of `breaks_s`, becomes a pause."""
        index, times = sent.index, sent.time_s
        has_break = np.diff(np.searchsorted(breaks_s, times)) > 0
        is_pause = (np.diff(index) == 1) & (has_break | (np.diff(times) > PAUSE_S))
        excess = np.where(is_pause, np.diff(times) - PAUSE_S, 0.0)
        return cls(Schedule(index, times - np.append(0.0, excess.cumsum())), lost)

    def with_losses(self, lost: Integers) -> Self:
        return replace(self, lost=lost)

    def head(self, losses: int) -> Self:
        """The trace up to and including one of its losses."""
        return type(self)(self.schedule.between(0, self.lost[losses - 1] + 1), self.lost[:losses])

    @property
    def packets(self) -> int:
        return self.schedule.packets

    @property
    def loss_rate(self) -> float:
        return len(self.lost) / self.packets

    @cached_property
    def loss_times_s(self) -> Floats:
        return self.schedule.time_of(self.lost)

    @cached_property
    def pauses_s(self) -> Floats:
        """When each pause between captures begins."""
        index, times = self.schedule.index, self.schedule.time_s
        is_pause = (np.diff(index) == 1) & np.isclose(np.diff(times), PAUSE_S)
        return np.asarray(times[:-1][is_pause])

    @property
    def observed_s(self) -> float:
        return max(self.schedule.duration_s - PAUSE_S * len(self.pauses_s), 0.0)

    @property
    def gaps_packets(self) -> Integers:
        """The deliveries before each loss, and after the last."""
        return np.diff(self.lost, prepend=-1, append=self.packets) - 1

    @cached_property
    def tick_s(self) -> float:
        """Waits are rounded to a few bits, so the usual spacing is made a power of two in ticks."""
        about_s = (self.schedule.duration_s or 1.0) / _TICKS
        spacings_s = np.sort(self.runs_in_time.spacing_s)
        usual_s = max(float(spacings_s[len(spacings_s) // 2]), about_s)
        return usual_s / 2.0 ** round(math.log2(usual_s / about_s))

    @cached_property
    def runs_in_time(self) -> Runs:
        return self._runs(np.append(self.probes, self.schedule.index))

    @cached_property
    def runs_in_packets(self) -> Runs:
        return self._runs(np.append(self.probes, self.packets - 1))

    @cached_property
    def sequence_in_time(self) -> _core.LossSequence:
        runs = self.runs_in_time
        return _sequence(runs, np.rint(runs.spacing_s / self.tick_s))

    @cached_property
    def sequence_in_packets(self) -> _core.LossSequence:
        runs = self.runs_in_packets
        return _sequence(runs, np.ones(len(runs.lost)))

    def _runs(self, cuts: Integers) -> Runs:
        ends = np.sort(np.concatenate([cuts, self.lost, self.lost[self.lost > 0] - 1]))
        ends = ends[np.diff(ends, prepend=-1) > 0]
        packets = np.diff(ends, prepend=-1)
        spans = np.diff(self.schedule.time_of(ends), prepend=self.schedule.time_s[0])
        lost = np.zeros(len(ends), dtype=bool)
        lost[np.searchsorted(ends, self.lost)] = True
        return Runs(packets, spans / packets, lost)


def _sequence(runs: Runs, steps: Floats) -> _core.LossSequence:
    return _core.LossSequence(runs.packets.astype(np.uint64), steps.astype(np.uint64), runs.lost)
