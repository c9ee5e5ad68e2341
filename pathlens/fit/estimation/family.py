"""What it takes for a kind of model to be fitted and compared, and the kinds with no hidden state.

Every family is scored on the same event: which packets were lost, given when they were sent.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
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
#: A loss hides at least one fault, and at most e to this power of them.
_MOST_HIDDEN_LOG_FAULTS = 10.0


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

    def _maximise(
        self,
        trace: Trace,
        at: Callable[[Floats], Model],
        start: list[float],
        bounds: list[tuple[float, float]],
    ) -> Model:
        """The most likely of the models that `at` makes of a point."""
        from scipy.optimize import minimize

        def cost(point: Floats) -> float:
            return -self.log_probabilities(at(point), trace).total() / len(trace.lost)

        return at(minimize(cost, start, method="L-BFGS-B", bounds=bounds).x)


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
        def at(log_rate: Floats) -> Poisson:
            return Poisson(math.exp(log_rate[0]))

        start = math.log(len(trace.lost) / self._waits_s(trace).sum())
        return self._maximise(trace, at, [start], [(start, start + _MOST_HIDDEN_LOG_FAULTS)])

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
        def at(logs: Floats) -> Pareto:
            # The first packet's hazard is well known even where shape and scale trade off.
            hazard, scale = np.exp(logs).tolist()
            return Pareto(hazard * (1 + scale), scale)

        # At a thousand times the mean gap, the law cannot be told from a geometric one.
        bounds = np.log([(trace.loss_rate / 1e3, 1e2), (1e-2, 1e3 / trace.loss_rate)])
        start = near or Pareto(1.0, float(np.median(trace.gaps_packets)) + 1)
        logs = np.log([start.shape / (1 + start.scale_packets), start.scale_packets])
        return self._maximise(trace, at, logs.tolist(), bounds.tolist())

    def log_probabilities(self, model: Pareto, trace: Trace) -> LogProbabilities:
        gaps, scale = trace.gaps_packets, model.scale_packets
        # The cumulative hazard over each gap, and over the packet after it.
        reached, last = (model.shape * np.log1p(it) for it in (gaps / scale, 1 / (scale + gaps)))
        return LogProbabilities(-reached, np.log(-np.expm1(-last[:-1])))
