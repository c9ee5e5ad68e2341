"""Choosing among hypotheses of a capture by replaying each and comparing it with what was seen.

This is synthetic likelihood (Wood 2010) on goodput, queueing delay, loss and marks.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathlens.features.series import Floats
from pathlens.path.effort import Effort
from pathlens.path.model import Control, PathModel, Topology
from pathlens.path.runs import Replay, replay
from pathlens.replay.calibration.queue import Queue

#: Added before taking logarithms, so that near-zero figures do not count as far apart.
QUEUE_OFFSET_MS = 5.0
EPISODE_OFFSET = 5.0
LOSS_OFFSET = 0.005
#: What the simulator may miss by with the right settings, in the logarithm of each figure.
TOLERANCE = np.array([0.04, 0.08, 0.10, 0.3, 0.3])
#: It may miss by this many times more where packets are sprayed, which upsets loss recovery.
SPRAYED_TOLERANCES = 3
#: Misses follow Student's t with these degrees of freedom, so that one figure cannot veto.
DEGREES_OF_FREEDOM = 5
#: A hypothesis that fits this well needs no unseen traffic: about 2.5 tolerances on one figure.
GOOD_MISFIT = 2.5
#: The log prior odds against each choice. Most traffic is TCP, so gives way.
COMPETITOR_PENALTY = 1.5
BACKGROUND_PENALTY = 4.0
CONTROL_PENALTY = 0.7
UNLIKELY_CONTROL_PENALTY = 4.0
MAX_COMPETITORS = 200
#: Counts of competing flows to try, as multiples of the count that equal shares imply.
COMPETITOR_MULTIPLES = (0.6, 0.8, 1.0, 1.25, 1.6)
#: Background loads to try, as shares of the capacity that the transfer left unused.
BACKGROUND_SHARES = (0.35, 0.7, 1.0)


@dataclass(frozen=True)
class Observed:
    """The transfer in the capture. These figures are measured."""

    goodput_mbps: float
    queue_delay_ms: float | None
    loss_rate: float | None
    loss_episodes: int | None
    duration_s: float
    ce_marked_segments: int | None


@dataclass(frozen=True)
class Hypothesis:
    """The choices that the capture leaves open."""

    cc: Control
    queue: Queue
    competing_flows: int = 0
    background_mbps: float = 0.0

    @property
    def kind(self) -> tuple[object, ...]:
        """Readings that differ only in amounts, or in Reno for CUBIC, are of one kind."""
        return self.cc == "bbr", self.queue, bool(self.competing_flows), bool(self.background_mbps)


@dataclass(frozen=True)
class Choices:
    """What each choice may be, likeliest first. Traffic that the user has given is not None."""

    controls: Sequence[Control]
    queues: Sequence[Queue]
    competing_flows: int | None
    background_mbps: float | None
    #: Those that the data in flight speaks against. They are tried if nothing else fits.
    unlikely_controls: Sequence[Control] = ()

    @property
    def likeliest(self) -> Hypothesis:
        given = self.competing_flows or 0, self.background_mbps or 0.0
        return Hypothesis(self.controls[0], self.queues[0], *given)


class _Trials:
    """Replays each hypothesis once, and says how well it explains the capture."""

    def __init__(
        self,
        choices: Choices,
        run: Callable[[Sequence[Hypothesis]], list[list[Replay]]],
        observed: Observed,
        tolerance: Floats,
    ) -> None:
        self._tolerance = tolerance
        self._choices, self._run, self._observed = choices, run, _figures(observed)
        self.figures: dict[Hypothesis, Floats] = {}

    def best_of(self, hypotheses: Sequence[Hypothesis]) -> Hypothesis:
        new = [
            hypothesis for hypothesis in dict.fromkeys(hypotheses) if hypothesis not in self.figures
        ]
        for hypothesis, runs in zip(new, self._run(new), strict=True):
            self.figures[hypothesis] = np.array([_figures(run) for run in runs])
        return max(hypotheses, key=self.log_posterior)

    def misfit(self, hypothesis: Hypothesis) -> float:
        """Minus the log-likelihood against a perfect match. An unknown figure is left out."""
        squares = (self._observed - self.figures[hypothesis].mean(axis=0)) ** 2 / self._variance(
            hypothesis
        )
        terms = np.log1p(squares / DEGREES_OF_FREEDOM)
        return float((DEGREES_OF_FREEDOM + 1) / 2 * np.nansum(terms))

    def log_posterior(self, hypothesis: Hypothesis) -> float:
        # A hypothesis that allows anything is less likely to give just what was seen.
        vagueness = np.log(self._variance(hypothesis))[np.isfinite(self._observed)].sum() / 2
        cc, controls = hypothesis.cc, self._choices.controls
        penalty = (
            (CONTROL_PENALTY * controls.index(cc) if cc in controls else UNLIKELY_CONTROL_PENALTY)
            - math.log(hypothesis.queue.probability)
            + COMPETITOR_PENALTY * bool(hypothesis.competing_flows)
            + BACKGROUND_PENALTY * bool(hypothesis.background_mbps)
        )
        return float(-penalty - self.misfit(hypothesis) - vagueness)

    def _variance(self, hypothesis: Hypothesis) -> Floats:
        """A few runs say little about chance, so hypotheses of one kind pool theirs."""
        alike = [runs for other, runs in self.figures.items() if other.kind == hypothesis.kind]
        chance = np.mean([runs.var(axis=0, ddof=1) * (1 + 1 / len(runs)) for runs in alike], axis=0)
        return np.asarray(chance + self._tolerance**2)


def weigh_hypotheses(
    choices: Choices,
    to_path: Callable[[Hypothesis], PathModel],
    observed: Observed,
    effort: Effort,
    seed: int,
) -> dict[Hypothesis, float]:
    """The probability of each hypothesis tried. It varies one choice at a time, from the best."""

    def run(hypotheses: Sequence[Hypothesis]) -> list[list[Replay]]:
        return replay(
            [[Topology.of(to_path(hypothesis))] * effort.trials for hypothesis in hypotheses],
            effort,
            seed,
        )

    tolerances = SPRAYED_TOLERANCES if to_path(choices.likeliest).parallel else 1
    trials = _Trials(choices, run, observed, tolerances * TOLERANCE)

    def vary_sender_and_queue(best: Hypothesis) -> Hypothesis:
        best = trials.best_of([replace(best, cc=cc) for cc in choices.controls])
        return trials.best_of([replace(best, queue=queue) for queue in choices.queues])

    def vary_traffic(best: Hypothesis) -> Hypothesis:
        return trials.best_of(_with_traffic(best, to_path(best), choices, observed) or [best])

    first = choices.likeliest
    best = vary_sender_and_queue(first)
    if trials.misfit(best) > GOOD_MISFIT:
        best = trials.best_of([best, vary_traffic(vary_sender_and_queue(vary_traffic(first)))])
    if best.background_mbps and choices.competing_flows is None:
        # Under the wrong queue, background traffic beats flows that give way. So try each queue
        # with those too.
        rivals = round(_equal_rivals(to_path(first), observed))
        beside = replace(first, competing_flows=min(max(rivals, 1), MAX_COMPETITORS))
        best = trials.best_of([best, vary_traffic(vary_sender_and_queue(beside))])
    if trials.misfit(best) > GOOD_MISFIT and choices.unlikely_controls:
        vary_traffic(trials.best_of([replace(best, cc=cc) for cc in choices.unlikely_controls]))
    logs = np.array([trials.log_posterior(hypothesis) for hypothesis in trials.figures])
    odds = np.exp(logs - logs.max())
    return dict(zip(trials.figures, (odds / odds.sum()).tolist(), strict=True))


def _equal_rivals(path: PathModel, observed: Observed) -> float:
    """How many flows would leave the transfer its share of the link, if all got the same."""
    return path.most_streams_at_once * max(path.max_goodput_mbps / observed.goodput_mbps - 1, 0)


def _with_traffic(
    hypothesis: Hypothesis, path: PathModel, choices: Choices, observed: Observed
) -> list[Hypothesis]:
    """The hypothesis with each amount of unseen traffic that might explain the transfer's share."""
    share = min(1.0, observed.goodput_mbps / path.max_goodput_mbps)
    hypotheses = []
    if choices.competing_flows is None:
        equal = _equal_rivals(path, observed)
        counts = {round(equal * multiple) for multiple in COMPETITOR_MULTIPLES}
        counts |= {1, math.floor(equal), math.ceil(equal)}
        hypotheses += [
            replace(
                hypothesis, competing_flows=count, background_mbps=choices.background_mbps or 0.0
            )
            for count in sorted(counts)
            if 0 < count <= MAX_COMPETITORS
        ]
    if choices.background_mbps is None and share < 1:
        unused_mbps = (1 - share) * path.capacity_mbps
        hypotheses += [
            replace(
                hypothesis,
                competing_flows=choices.competing_flows or 0,
                background_mbps=load * unused_mbps,
            )
            for load in BACKGROUND_SHARES
        ]
    return hypotheses


def _figures(source: Observed | Replay) -> Floats:
    values = [
        source.goodput_mbps,
        source.queue_delay_ms,
        source.loss_episodes,
        source.ce_marked_segments,
        source.loss_rate,
    ]
    offsets = np.array([1e-9, QUEUE_OFFSET_MS, EPISODE_OFFSET, EPISODE_OFFSET, LOSS_OFFSET])
    return np.asarray(np.log(np.array(values, dtype=float) + offsets))
