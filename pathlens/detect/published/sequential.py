"""What the tests that accumulate evidence packet by packet have in common."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from pathlens.detect.results import Outcome
from pathlens.features.series import Floats, Integers

#: Akella's tests settle within a few thousand packets or never; this bounds their cost.
MAX_SAMPLES = 30_000
#: Below this the normal approximations behind the intervals mean nothing.
MIN_SAMPLES = 10


class Samples(NamedTuple):
    """One value for each packet of a flow, in time order."""

    time_s: Floats
    value: Floats

    @classmethod
    def known(cls, time_s: Floats, value: Floats) -> "Samples":
        is_known = ~np.isnan(value)
        return cls(time_s[is_known], value[is_known])


def concurrent(a: Samples, b: Samples) -> tuple[Samples, Samples]:
    """The first `MAX_SAMPLES` of each flow from the time when both are sending."""
    start_s = max(flow.time_s[0] if len(flow.time_s) else np.inf for flow in (a, b))

    def head(flow: Samples) -> Samples:
        first = np.searchsorted(flow.time_s, start_s)
        return Samples(*(column[first : first + MAX_SAMPLES] for column in flow))

    return head(a), head(b)


class Successions(NamedTuple):
    """Pairs of packets: the value of the earlier, and the value and time of the later."""

    earlier: Floats
    later: Floats
    time_s: Floats

    def merged(self, other: "Successions") -> "Successions":
        order = np.argsort(np.r_[self.time_s, other.time_s], kind="stable")
        return Successions(*(np.r_[both][order] for both in zip(self, other, strict=True)))


def interleaved(a: Samples, b: Samples) -> tuple[Successions, Successions]:
    """Akella's sub-sampling: the auto and cross pairs wherever B sent between two packets of A.

    A cross pair is then always closer in time than its auto pair, as Rubenstein's argument needs.
    """
    next_b = np.searchsorted(b.time_s, a.time_s, side="right")
    i = np.flatnonzero(np.diff(next_b))
    auto = Successions(a.value[i], a.value[i + 1], a.time_s[i + 1])
    return auto, Successions(a.value[i], b.value[next_b[i]], b.time_s[next_b[i]])


@dataclass(frozen=True)
class Running:
    """An estimate and its interval after each further sample."""

    time_s: Floats
    estimate: Floats
    low: Floats
    high: Floats


def normal_quantile(level: float) -> float:
    # From the lower tail, since 1 + level can round to 2.
    return -NormalDist().inv_cdf((1 - level) / 2)


def cross_against_auto(cross: Running, auto: Running, too_few: str) -> Outcome:
    """Shared once the cross measure's interval lies above the auto measure's; not, once below.

    Both measures have one sample for each interleaving, so they advance in step.
    """
    count = len(auto.time_s)
    if count < MIN_SAMPLES:
        return Outcome("inconclusive", statistics={"samples": count}, note=too_few)
    answers = (cross.low > auto.high).astype(np.int64) - (cross.high < auto.low)
    answers[: MIN_SAMPLES - 1] = 0
    statistics: dict[str, float | None] = {"samples": count}
    for name, measure in (("cross", cross), ("auto", auto)):
        statistics[name] = float(measure.estimate[-1])
        statistics[f"{name}_low"] = float(measure.low[-1])
        statistics[f"{name}_high"] = float(measure.high[-1])
    return settled(auto.time_s, answers, statistics, "the intervals overlap")


def settled(
    time_s: Floats, answers: Integers, statistics: dict[str, float | None], undecided: str
) -> Outcome:
    """The last of a run of answers (1 shared, -1 not, 0 neither), and since when it has held."""
    if not len(answers) or answers[-1] == 0:
        return Outcome("inconclusive", statistics=statistics, note=undecided)
    since = np.flatnonzero(answers != answers[-1]).max(initial=-1) + 1
    return Outcome(
        "shared" if answers[-1] > 0 else "false-shared", float(time_s[since]), statistics
    )
