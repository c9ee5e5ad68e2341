"""Does the chosen model describe the losses?"""

from dataclasses import dataclass

import numpy as np

from pathlens.features.series import Floats
from pathlens.fit.estimation.family import Family, Model
from pathlens.fit.estimation.trace import LogProbabilities, Trace
from pathlens.fit.models import LossModel
from pathlens.fit.models.machine import Machine

_SIGNIFICANCE = 0.05
#: Besag and Clifford's sequential test: stop once this many replicates fit as badly as the data.
_ENOUGH_AS_BAD = 5
_MOST_REPLICATES = 39
#: Fewer could not reject at all.
_LEAST_REPLICATES = round(1 / _SIGNIFICANCE) - 1
#: State changes, knots and losses: about a second's work to simulate and refit.
WORK_BUDGET = 200_000


@dataclass(frozen=True)
class Goodness:
    """Time rescaling: under the true model, each gap's probability is uniform on 0 to 1."""

    ks_distance: float
    p_value: float
    #: Simulations refitted for the p-value. With none it is Kolmogorov's, which is too high.
    replicates: int
    acceptable: bool
    #: The gaps' probabilities, in time order; sorted, they make a P-P plot.
    residuals: Floats


def residuals(terms: LogProbabilities, rng: np.random.Generator) -> Floats:
    """The chance of a shorter gap, plus a random part of the gap's own, as packets are whole."""
    within = rng.random(len(terms.lost)) * np.exp(terms.lost)
    return np.asarray(1 - np.exp(terms.delivered[:-1]) * (1 - within)).clip(0.0, 1.0)


def ks_p_value(distance: float, size: int) -> float:
    """Kolmogorov's law with Stephens' correction. `kstest` would cost 0.6 s more to import."""
    from scipy.special import kolmogorov

    return float(kolmogorov(distance * (size**0.5 + 0.12 + 0.11 / size**0.5)))


def _ks_distance(uniform: Floats) -> float:
    above_steps = np.sort(uniform) - np.arange(len(uniform)) / len(uniform)
    return float(max(above_steps.max(), 1 / len(uniform) - above_steps.min()))


def simulation_work(model: LossModel, trace: Trace) -> float:
    process = model.process()
    work = float(len(trace.schedule.index) + len(trace.lost))
    if isinstance(process, Machine):
        return work + process.expected_visits(trace.schedule)
    return work


def assess(
    family: Family[Model], model: Model, trace: Trace, rng: np.random.Generator, bootstrap: bool
) -> Goodness:
    """Fitted parameters flatter the test, so simulations are refitted to see by how much."""
    observed = residuals(family.log_probabilities(model, trace), rng)
    distance = _ks_distance(observed)
    p_value, tried, as_bad = ks_p_value(distance, len(observed)), 0, 0
    work = simulation_work(model, trace)
    # A rejection stands without a bootstrap, since the true p-value is lower still.
    if bootstrap and p_value > _SIGNIFICANCE / 5 and work < WORK_BUDGET:
        most = np.clip(WORK_BUDGET // work, _LEAST_REPLICATES, _MOST_REPLICATES)
        while as_bad < _ENOUGH_AS_BAD and tried < most:
            as_bad += _replicate_distance(family, model, trace, rng) >= distance
            tried += 1
        p_value = as_bad / tried if as_bad == _ENOUGH_AS_BAD else (as_bad + 1) / (tried + 1)
    return Goodness(distance, p_value, tried, p_value > _SIGNIFICANCE, observed)


def _replicate_distance(
    family: Family[Model], model: Model, trace: Trace, rng: np.random.Generator
) -> float:
    replicate = trace.with_losses(model.draw(trace.schedule, rng))
    if not len(replicate.lost):
        return 1.0
    terms = family.log_probabilities(family.fit(replicate, model), replicate)
    return _ks_distance(residuals(terms, rng))
