"""What it takes for a kind of model to be fitted and compared, and the kinds with no hidden state.

Every family is scored on the same event: which packets were lost, given when they were sent.
"""

from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np

from pathlens.features.series import Floats
from pathlens.fit.estimation.trace import PAUSE_S, LogProbabilities, Trace
from pathlens.fit.models import Bernoulli, LossModel, Pareto, Poisson

Model = TypeVar("Model", bound=LossModel)

#: Packets with one timestamp are taken to be this far apart: the usual clock of a capture.
_LEAST_SPACING_S = 1e-6
#: The losses that a bootstrap may simulate and refit, over all of its replicates.
_BOOTSTRAP_LOSSES = 100_000
_LEAST_REPLICATES = 20


class Family(ABC, Generic[Model]):
    free_parameters: int
    #: Where the model's own title says too little.
    title: str | None = None

    @abstractmethod
    def fit(self, trace: Trace, near: Model | None = None) -> Model:
        """The most likely model. `near` is a fit to similar data, to start from."""

    @abstractmethod
    def log_probabilities(self, model: Model, trace: Trace) -> LogProbabilities: ...

    def plausible(
        self, model: Model, trace: Trace, draws: int, rng: np.random.Generator
    ) -> list[Model]:
        """Models spread as the estimate's error is; here by a parametric bootstrap."""
        draws = min(draws, max(_BOOTSTRAP_LOSSES // len(trace.lost), _LEAST_REPLICATES))
        replicates = (trace.with_losses(model.draw(trace.schedule, rng)) for _ in range(draws))
        return [self.fit(each, model) for each in replicates if len(each.lost)]


class BernoulliFamily(Family[Bernoulli]):
    free_parameters = 1

    def fit(self, trace: Trace, near: Bernoulli | None = None) -> Bernoulli:
        return Bernoulli(trace.loss_rate)

    def log_probabilities(self, model: Bernoulli, trace: Trace) -> LogProbabilities:
        probability = min(model.loss_probability, 1 - 0.5 / trace.packets)
        lost = np.full(len(trace.lost), np.log(probability))
        return LogProbabilities(trace.gaps_packets * np.log1p(-probability), lost)

    def plausible(
        self, model: Bernoulli, trace: Trace, draws: int, rng: np.random.Generator
    ) -> list[Bernoulli]:
        lost, delivered = len(trace.lost), trace.packets - len(trace.lost)
        return [Bernoulli(each) for each in rng.beta(lost + 0.5, delivered + 0.5, draws).tolist()]


class PoissonFamily(Family[Poisson]):
    free_parameters = 1

    def fit(self, trace: Trace, near: Poisson | None = None) -> Poisson:
        """EM over the faults hidden behind each loss, of which there is at least one."""
        waits = self._waits_s(trace)
        before_losses = waits[trace.runs_in_time.lost]
        rate = len(trace.lost) / waits.sum()
        for _ in range(10):
            faults = rate * before_losses
            rate = (faults / -np.expm1(-faults)).sum() / waits.sum()
        return Poisson(float(rate))

    def log_probabilities(self, model: Poisson, trace: Trace) -> LogProbabilities:
        runs, faults = trace.runs_in_time, model.rate_per_s * self._waits_s(trace)
        return runs.gather(np.where(runs.lost, np.log(-np.expm1(-faults)), -faults))

    @staticmethod
    def _waits_s(trace: Trace) -> Floats:
        runs = trace.runs_in_time
        spacing = np.where(np.isclose(runs.spacing_s, PAUSE_S, rtol=0.01), 0.0, runs.spacing_s)
        return np.asarray(runs.packets * spacing.clip(min=_LEAST_SPACING_S))


class ParetoFamily(Family[Pareto]):
    free_parameters = 2

    def fit(self, trace: Trace, near: Pareto | None = None) -> Pareto:
        """Search for the scale on ever finer grids, with the best shape for each."""
        gaps, repeats = np.unique(trace.gaps_packets[:-1], return_counts=True)
        # At a thousand times the mean gap, the law cannot be told from a geometric one.
        low, high = 1e-2, 1e3 / trace.loss_rate
        for _ in range(4):
            scales = np.geomspace(low, high, 9)
            reached, width = self._hazards(gaps.astype(float), scales[:, None])
            exposure = reached @ repeats + np.log1p(trace.gaps_packets[-1] / scales)
            shapes = len(trace.lost) / (exposure + width @ repeats / 2)
            for _ in range(3):
                # EM over where in its last packet's width each gap ended.
                within = 1 / shapes[:, None] - width / np.expm1(shapes[:, None] * width)
                shapes = len(trace.lost) / (exposure + within @ repeats)
            likelihoods = np.log(-np.expm1(-shapes[:, None] * width)) @ repeats - shapes * exposure
            best = int(likelihoods.argmax())
            low, high = scales[max(best - 1, 0)], scales[min(best + 1, len(scales) - 1)]
        return Pareto(float(shapes[best]), float(scales[best]))

    def log_probabilities(self, model: Pareto, trace: Trace) -> LogProbabilities:
        gaps = trace.gaps_packets.astype(float)
        reached, width = self._hazards(gaps, np.array(model.scale_packets))
        return LogProbabilities(
            -model.shape * reached, np.log(-np.expm1(-model.shape * width[:-1]))
        )

    @staticmethod
    def _hazards(gaps: Floats, scale: Floats) -> tuple[Floats, Floats]:
        """For a shape of 1: the cumulative hazard over each gap, and over the packet after it."""
        return np.log1p(gaps / scale), np.log1p(1 / (scale + gaps))
