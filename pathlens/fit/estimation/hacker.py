"""Hacker, Noble and Athey's analysis of the times between losses, and the model it leads to."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from pathlens.features.series import Flags, Floats, Integers
from pathlens.fit.checks.distributions import looks_exponential, looks_normal
from pathlens.fit.checks.independence import BdsTest, bds
from pathlens.fit.estimation.trace import PAUSE_S, Trace
from pathlens.fit.models import Hacker
from pathlens.fit.options import FitOptions

#: The paper's figures: the gaps a burst needs to be tested, and the quantile of the bursts'
#: lengths that becomes the lossy state's sojourn.
_LEAST_GAPS_TO_TEST = 5
_SOJOURN_QUANTILE = 0.85
#: Stephens' critical values for the normal law hold from this size.
_LEAST_FOR_NORMALITY = 8


@dataclass(frozen=True)
class BetweenBursts:
    """The normal law fitted to the quiet times, from one burst's last loss to the next's first."""

    mean_s: float
    median_s: float
    sd_s: float
    #: By Anderson-Darling's test at the 5% level. None if they are few, or the fit is quick.
    looks_normal: bool | None
    bds: BdsTest | None


@dataclass(frozen=True)
class WithinBursts:
    median_gap_s: float
    tested_bursts: int
    #: The shares of the tested bursts whose gaps pass as exponential at the 5% level.
    exponential_by_anderson_darling: float | None
    exponential_by_kolmogorov_smirnov: float | None


@dataclass(frozen=True)
class HackerAnalysis:
    """Measured, but for the model, which is inferred."""

    #: A longer time between two losses separates two bursts.
    split_s: float
    bursts: int
    losses_per_burst: float
    between: BetweenBursts | None
    within: WithinBursts | None
    #: On all the times between losses, as in the paper.
    bds: BdsTest | None
    model: Hacker | None
    #: Every time between two losses, in order.
    gaps_s: Floats


def analyse(
    trace: Trace, round_trip_s: float, rng: np.random.Generator, options: FitOptions
) -> HackerAnalysis:
    """Needs two losses."""
    all_gaps = np.diff(trace.loss_times_s)
    unbroken = np.diff(np.searchsorted(trace.pauses_s, trace.loss_times_s)) == 0
    gaps = all_gaps[unbroken]
    split_s = options.split_s or _natural_split_s(gaps, round_trip_s)
    firsts = np.flatnonzero(np.append(True, (all_gaps > split_s) | ~unbroken))
    bounds = np.append(firsts, len(trace.lost))
    tests_laws = options.effort.tests_laws
    return HackerAnalysis(
        split_s=split_s,
        bursts=len(firsts),
        losses_per_burst=len(trace.lost) / len(firsts),
        between=_between(gaps[gaps > split_s], rng, tests_laws),
        within=_within([all_gaps[first : end - 1] for first, end in pairwise(bounds)], tests_laws),
        bds=bds(gaps, rng),
        model=_model(trace, bounds, unbroken[firsts[1:] - 1], options.hacker_states),
        gaps_s=gaps,
    )


def _natural_split_s(gaps_s: Floats, round_trip_s: float) -> float:
    """Otsu's threshold between short and long gaps, on a logarithmic scale.

    A sender's packets come in clumps a round trip apart. Adding the round trip to every gap keeps
    the split from falling between the clumps of one burst.
    """
    if len(gaps_s) < 2:
        return PAUSE_S
    ordered = np.sort(gaps_s)
    logs = np.log(ordered + round_trip_s)
    below = np.arange(1, len(logs))
    separation = (logs - logs.mean()).cumsum()[:-1] ** 2 / (below * (len(logs) - below))
    best = int(separation.argmax())
    return float(ordered[best : best + 2].mean())


def _between(gaps_s: Floats, rng: np.random.Generator, tests_law: bool) -> BetweenBursts | None:
    if len(gaps_s) < 2:
        return None
    is_tested = tests_law and len(gaps_s) >= _LEAST_FOR_NORMALITY
    return BetweenBursts(
        mean_s=float(gaps_s.mean()),
        median_s=float(np.median(gaps_s)),
        sd_s=float(gaps_s.std(ddof=1)),
        looks_normal=looks_normal(gaps_s) if is_tested else None,
        bds=bds(gaps_s, rng),
    )


def _within(bursts: list[Floats], tests_law: bool) -> WithinBursts | None:
    gaps = np.concatenate(bursts)
    if not len(gaps):
        return None
    # Segments of one offloaded frame have one timestamp, and the gaps between them are unknown.
    timed = (burst[burst > 0] for burst in bursts if tests_law)
    passed = [looks_exponential(each) for each in timed if len(each) >= _LEAST_GAPS_TO_TEST]
    shares = np.mean(passed, axis=0).tolist() if passed else [None, None]
    return WithinBursts(float(np.median(gaps)), len(passed), shares[0], shares[1])


def _model(trace: Trace, bounds: Integers, unbroken: Flags, states: int) -> Hacker | None:
    """The quiet states share out the observed intervals, so that their mean is kept."""
    starts, ends = trace.loss_times_s[bounds[:-1]], trace.loss_times_s[bounds[1:] - 1]
    intervals = np.sort(np.diff(starts)[unbroken])
    if len(intervals) < states - 1:
        return None
    groups = np.array_split(intervals, states - 1)
    # However close its losses were, a burst must last long enough to meet that many packets.
    least_s = trace.loss_rate * intervals.mean()
    burst_s = max(float(np.quantile(ends - starts, _SOJOURN_QUANTILE)), float(least_s))
    met = (trace.schedule.sent_by(starts + burst_s) - trace.lost[bounds[:-1]]).sum()
    return Hacker(
        burst_s=burst_s,
        burst_loss_probability=min(len(trace.lost) / int(met), 1.0),
        # A quiet state needs some length even where bursts followed each other closely.
        gaps_s=tuple(float(max(group.mean() - burst_s, group.mean() / 10)) for group in groups),
        gap_probabilities=tuple(len(group) / len(intervals) for group in groups),
    )
