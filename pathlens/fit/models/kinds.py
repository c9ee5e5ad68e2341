"""The loss models. A model's fields are its parameters, and its keys in a model file."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from pathlens.errors import UsageError
from pathlens.features.series import Flags, Floats, Integers
from pathlens.fit.models.machine import Dwell, Machine, check_run_size
from pathlens.fit.models.schedule import Schedule

#: Lets probabilities that were rounded for a file add up to 1.
_ROUNDING = 1e-4


class LossModel(ABC):
    """A rule that decides which packets are lost."""

    #: The model's name in files and on the command line.
    kind: ClassVar[str]
    title: ClassVar[str]

    @abstractmethod
    def process(self) -> "Machine | Poisson | Pareto":
        """The model in one of the three forms that a simulator has to implement."""

    def draw(self, schedule: Schedule, rng: np.random.Generator) -> Integers:
        """The numbers of the packets lost in one run."""
        return self.process().draw(schedule, rng)

    def sample(self, send_times_s: ArrayLike, seed: int = 0) -> Flags:
        """Whether each packet is lost, for packets sent at these times.

        >>> Bernoulli(0.25).sample(np.arange(100_000) / 1000).mean().round(2)
        np.float64(0.25)
        """
        times = send_times(send_times_s)
        lost = np.zeros(len(times), dtype=bool)
        if len(times):
            lost[self.draw(Schedule.exact(times), np.random.default_rng(seed))] = True
        return lost


@dataclass(frozen=True)
class Bernoulli(LossModel):
    """Every packet is lost independently, with one probability."""

    kind = "bernoulli"
    title = "Bernoulli"

    loss_probability: float

    def __post_init__(self) -> None:
        _check_probabilities(loss_probability=self.loss_probability)

    def process(self) -> Machine:
        return _machine("packets", [[0.0]], [self.loss_probability])


@dataclass(frozen=True)
class Poisson(LossModel):
    """Faults come at a steady rate in time, and each takes the next packet to be sent."""

    kind = "poisson"
    title = "Poisson"

    rate_per_s: float

    def __post_init__(self) -> None:
        _check_positive(rate_per_s=self.rate_per_s)

    def process(self) -> Self:
        return self

    def draw(self, schedule: Schedule, rng: np.random.Generator) -> Integers:
        check_run_size(self.rate_per_s * schedule.duration_s)
        faults = rng.poisson(self.rate_per_s * schedule.duration_s)
        times = rng.uniform(schedule.time_s[0], schedule.time_s[-1], faults)
        return np.unique(schedule.sent_by(times).clip(max=schedule.packets - 1))


@dataclass(frozen=True)
class Pareto(LossModel):
    """At least n packets pass between two losses with probability (1 + n / scale) ** -shape."""

    kind = "pareto"
    title = "Pareto gaps"

    shape: float
    scale_packets: float

    def __post_init__(self) -> None:
        _check_positive(shape=self.shape, scale_packets=self.scale_packets)

    def process(self) -> Self:
        return self

    def draw(self, schedule: Schedule, rng: np.random.Generator) -> Integers:
        batches, last = [], -1.0
        while last < schedule.packets:
            gaps = np.floor(self.scale_packets * rng.pareto(self.shape, 1024))
            batches.append(last + (gaps.clip(max=schedule.packets) + 1).cumsum())
            last = batches[-1][-1]
        lost = np.concatenate(batches)
        return lost[lost < schedule.packets].astype(np.int64)


@dataclass(frozen=True)
class Gilbert(LossModel):
    """A chain that steps once a packet; the bad state loses everything, the good state nothing."""

    kind = "gilbert"
    title = "Gilbert"

    good_to_bad: float
    bad_to_good: float

    def __post_init__(self) -> None:
        _check_probabilities(**vars(self))

    def process(self) -> Machine:
        return GilbertElliott(self.good_to_bad, self.bad_to_good, 0.0, 1.0).process()


@dataclass(frozen=True)
class GilbertElliott(LossModel):
    """A chain that steps once a packet, with a loss probability for each of its two states."""

    kind = "gilbert-elliott"
    title = "Gilbert-Elliott"

    good_to_bad: float
    bad_to_good: float
    good_loss_probability: float
    bad_loss_probability: float

    def __post_init__(self) -> None:
        _check_probabilities(**vars(self))

    def process(self) -> Machine:
        flows = [[0.0, self.good_to_bad], [self.bad_to_good, 0.0]]
        return _machine("packets", flows, [self.good_loss_probability, self.bad_loss_probability])


@dataclass(frozen=True)
class FourState(LossModel):
    """netem's chain: 1 delivered in a gap, 2 delivered in a burst, 3 lost in one, 4 lost alone."""

    kind = "four-state"
    title = "netem four-state"

    p13: float
    p31: float
    p32: float
    p23: float
    p14: float

    def __post_init__(self) -> None:
        _check_probabilities(**vars(self))
        if max(self.p13 + self.p14, self.p31 + self.p32) > 1 + _ROUNDING:
            raise UsageError("p13 + p14 and p31 + p32 must each be at most 1")

    def process(self) -> Machine:
        flows = [
            [0.0, 0.0, self.p13, self.p14],
            [0.0, 0.0, self.p23, 0.0],
            [self.p31, self.p32, 0.0, 0.0],
            [1.0, 0.0, 0.0, 0.0],
        ]
        return _machine("packets", flows, [0.0, 0.0, 1.0, 1.0])


@dataclass(frozen=True)
class Mmpp(LossModel):
    """A Markov chain in continuous time; each packet meets the loss probability of the moment.

    Seen through a sender of x(t) packets a second, state i loses x(t) * p_i a second: a
    Markov-modulated Poisson process whose intensity follows the sending rate.
    """

    kind = "mmpp"
    title = "MMPP"

    #: Row i holds the rates from state i to each other state; the diagonal is zero.
    rates_per_s: tuple[tuple[float, ...], ...]
    loss_probabilities: tuple[float, ...]

    def __post_init__(self) -> None:
        states = len(self.loss_probabilities)
        if states < 2 or [len(row) for row in self.rates_per_s] != [states] * states:
            raise UsageError(
                "rates_per_s must be square, with a row for each of two or more loss_probabilities"
            )
        _check_probabilities(loss_probabilities=self.loss_probabilities)
        rates = np.array(self.rates_per_s)
        if not np.isfinite(rates).all() or (rates < 0).any() or np.diag(rates).any():
            raise UsageError("rates_per_s must be 0 or more, and 0 on the diagonal")
        if not np.linalg.matrix_power(np.eye(states, dtype=bool) | (rates > 0), states).all():
            raise UsageError("rates_per_s must let every state reach every other")

    @classmethod
    def two_state(
        cls, gap_s: float, burst_s: float, burst_loss: float, quiet_loss: float = 0.0
    ) -> Self:
        """Bursts and gaps of these mean lengths, with the loss probability in each."""
        _check_positive(gap_s=gap_s, burst_s=burst_s)
        return cls(((0.0, 1 / gap_s), (1 / burst_s, 0.0)), (quiet_loss, burst_loss))

    def process(self) -> Machine:
        return _machine("exponential", self.rates_per_s, self.loss_probabilities)


@dataclass(frozen=True)
class Hacker(LossModel):
    """One lossy state of fixed length, then one of several lossless states of fixed length.

    Hacker, Noble and Athey call this an MMPP; with fixed sojourns it is semi-Markov.
    """

    kind = "hacker"
    title = "Hacker's fixed sojourns"
    PAPERS_STATES: ClassVar[int] = 6

    burst_s: float
    burst_loss_probability: float
    gaps_s: tuple[float, ...]
    gap_probabilities: tuple[float, ...]

    def __post_init__(self) -> None:
        _check_positive(burst_s=self.burst_s, gaps_s=self.gaps_s)
        _check_probabilities(
            burst_loss_probability=self.burst_loss_probability,
            gap_probabilities=self.gap_probabilities,
        )
        matched = len(self.gaps_s) == len(self.gap_probabilities)
        if not matched or abs(sum(self.gap_probabilities) - 1) > _ROUNDING:
            raise UsageError("gap_probabilities must hold one value for each gap and add up to 1")

    def process(self) -> Machine:
        """The burst is the last state."""
        gaps = len(self.gaps_s)
        jumps = np.zeros((gaps + 1, gaps + 1))
        jumps[:-1, -1] = 1.0
        jumps[-1, :-1] = np.divide(self.gap_probabilities, sum(self.gap_probabilities))
        losses = np.append(np.zeros(gaps), self.burst_loss_probability)
        return Machine("fixed", np.append(self.gaps_s, self.burst_s), jumps, losses)


MODELS: dict[str, type[LossModel]] = {
    model.kind: model
    for model in (Mmpp, Hacker, Bernoulli, Poisson, Gilbert, GilbertElliott, FourState, Pareto)
}


def send_times(seconds: ArrayLike) -> Floats:
    times = np.asarray(seconds, dtype=float)
    if times.ndim != 1 or not np.isfinite(times).all() or (times[1:] < times[:-1]).any():
        raise UsageError("send times must be a list of finite seconds in rising order")
    return times


def _machine(dwell: Dwell, flows: ArrayLike, loss_probabilities: ArrayLike) -> Machine:
    return Machine.from_flows(dwell, np.array(flows, float), np.array(loss_probabilities, float))


def _check_probabilities(**values: float | Iterable[float]) -> None:
    for name, value in values.items():
        if not all(0 <= each <= 1 for each in _each(value)):
            raise UsageError(f"{name} must lie between 0 and 1, not {value}")


def _check_positive(**values: float | Iterable[float]) -> None:
    for name, value in values.items():
        if not all(0 < each < math.inf for each in _each(value)):
            raise UsageError(f"{name} must be above 0, not {value}")


def _each(value: float | Iterable[float]) -> Iterable[float]:
    return value if isinstance(value, Iterable) else [value]
