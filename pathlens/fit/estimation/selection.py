"""Fit every family to one trace, and choose among them."""

import math
from dataclasses import dataclass
from typing import Any

from pathlens.fit.estimation.chains import (
    FourStateFamily,
    GilbertElliottFamily,
    GilbertFamily,
    MmppFamily,
    RegularMmppFamily,
)
from pathlens.fit.estimation.family import BernoulliFamily, Family, ParetoFamily, PoissonFamily
from pathlens.fit.estimation.trace import Trace
from pathlens.fit.models import Bernoulli, LossModel, Mmpp, Pareto, Poisson
from pathlens.fit.models.machine import Machine

_RIVALS = (
    BernoulliFamily,
    PoissonFamily,
    GilbertFamily,
    ParetoFamily,
    GilbertElliottFamily,
    FourStateFamily,
)
#: A steady sender cannot tell time from packets, so each of these ties with a twin: Poisson, and
#: Gilbert-Elliott. These keep their loss rate and their timing when the sender changes.
_PREFERRED = (Bernoulli, Mmpp)
#: The last third of the losses is held out.
_TRAINING_SHARE = 2 / 3
#: Kass and Raftery's "very strong" evidence. A smaller lead in BIC yields to a safer model.
DECISIVE_BIC = 10.0
#: A state that was entered less often is an incident, not part of a process.
_LEAST_VISITS = 4.0
#: A state behind fewer losses than this, and fewer than this share of the packets, is idle.
_IDLE_LOSSES, _IDLE_SHARE = 3.0, 0.05


@dataclass(frozen=True)
class Entrant:
    family: Family[Any]
    model: Any
    log_likelihood: float
    bic: float
    held_out_log_likelihood: float
    #: Whether each state that matters was entered often enough to be estimated.
    recurs: bool

    @property
    def is_independent(self) -> bool:
        return isinstance(self.model, Bernoulli | Poisson)

    @property
    def title(self) -> str:
        return str(self.family.title or self.model.title)


def contest(trace: Trace, states: int | None, most_states: int) -> list[Entrant]:
    """The rivals, and the MMPP with `states` states, or else of growing size while BIC falls."""
    training = trace.head(math.ceil(len(trace.lost) * _TRAINING_SHARE))
    rivals = [_enter(family(), trace, training) for family in _RIVALS]
    mmpps = [_enter(MmppFamily(), trace, training)]
    to_beat = rivals[0].bic
    while len(mmpps) + 1 < (states or most_states) and (states or mmpps[-1].bic < to_beat):
        to_beat = mmpps[-1].bic
        mmpps.append(_enter(MmppFamily(mmpps[-1].model), trace, training))
    if states:
        return [*rivals, mmpps[-1]]
    if mmpps[0].bic < rivals[0].bic:
        mmpps.append(_enter(RegularMmppFamily(mmpps[0].model), trace, training))
    return rivals + mmpps


def _enter(family: Family[Any], trace: Trace, training: Trace) -> Entrant:
    model = family.fit(trace)
    log_likelihood = family.log_probabilities(model, trace).total()
    # The losses carry the information, so they are BIC's sample size, and not the packets.
    bic = family.free_parameters * math.log(len(trace.lost)) - 2 * log_likelihood
    predicted = family.log_probabilities(family.fit(training, model), trace)
    held_out = predicted.total(from_loss=len(training.lost))
    return Entrant(family, model, log_likelihood, bic, held_out, _recurs(model, trace))


def _recurs(model: LossModel, trace: Trace) -> bool:
    process = model.process()
    if isinstance(process, Pareto):
        return process.shape > 1  # Otherwise the mean gap is infinite, and losses die out.
    if not isinstance(process, Machine) or len(process.jumps) == 1:
        return True
    span = trace.packets if process.dwell == "packets" else trace.observed_s
    shares = process.shares
    losses = trace.packets * shares * process.loss_probabilities
    matters = (losses > _IDLE_LOSSES) | (shares > _IDLE_SHARE)
    return bool((span * shares / process.mean_sojourns >= _LEAST_VISITS)[matters].all())


def choose(entrants: list[Entrant]) -> Entrant:
    """The lowest BIC, unless its lead is small and the runner-up is the safer choice."""
    best = min(entrants, key=lambda entrant: entrant.bic)
    close = (entrant for entrant in entrants if entrant.bic < best.bic + DECISIVE_BIC)
    safer = (entrant for entrant in close if entrant is not best and _is_safer(entrant, best))
    return min(safer, key=lambda e: (not isinstance(e.model, _PREFERRED), e.bic), default=best)


def _is_safer(entrant: Entrant, best: Entrant) -> bool:
    if isinstance(entrant.model, Bernoulli):
        return True  # A few misjudged congestion losses are enough to give bursts a small lead.
    saved = best.family.free_parameters - entrant.family.free_parameters
    if saved == 0:
        return isinstance(entrant.model, _PREFERRED)
    return saved > 0 and entrant.held_out_log_likelihood > best.held_out_log_likelihood
