"""The outcome of a contest between models: the choice, its intervals, and how well it fits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pathlens.features.series import Floats
from pathlens.fit.checks import goodness
from pathlens.fit.estimation import selection
from pathlens.fit.estimation.chains import ChainFamily
from pathlens.fit.estimation.decoding import decode
from pathlens.fit.estimation.selection import Entrant
from pathlens.fit.estimation.trace import Trace
from pathlens.fit.models import Gilbert, GilbertElliott, LossModel, Mmpp
from pathlens.fit.models.schedule import Schedule
from pathlens.fit.options import FitOptions
from pathlens.fit.results import RANGE_QUANTILES, Candidate, Estimate, LossFit

_Bursty = Mmpp | GilbertElliott | Gilbert

_GAP_GRID_POINTS = 60
_FINEST_GAP_S = 1e-6


def describe(
    fit: LossFit,
    entrants: list[Entrant],
    trace: Trace,
    sent: Schedule,
    options: FitOptions,
    rng: np.random.Generator,
) -> LossFit:
    best = selection.choose([entrant for entrant in entrants if entrant.recurs])
    chosen = _best_of(entrants, options.model) if options.model else best
    plausible = chosen.family.plausible(chosen.model, trace, options.effort.draws, rng)
    fit = replace(
        fit,
        process="independent" if best.is_independent else "bursty",
        kind=chosen.model.kind,
        title=chosen.title,
        model=chosen.model,
        parameters=_parameters(chosen.model, plausible),
        plausible_models=tuple(plausible),
        goodness=goodness.assess(chosen.family, chosen.model, trace, rng, options.effort.bootstrap),
    )
    if fit.process == "bursty":
        # The other models do not say where a burst begins and ends.
        bursty = _best_of(entrants, Mmpp.kind, GilbertElliott.kind, Gilbert.kind)
        if bursty is not chosen:
            plausible = bursty.family.plausible(bursty.model, trace, options.effort.draws, rng)
        fit = _with_bursts(fit, bursty.model, plausible)
        if fit.burst_length_s and isinstance(bursty.family, ChainFamily):
            fit = decode(fit, bursty.family, bursty.model, trace, sent)
    return _with_candidates(fit, entrants, trace, rng)


def _best_of(entrants: list[Entrant], *kinds: str) -> Entrant:
    of_kinds = [entrant for entrant in entrants if entrant.model.kind in kinds]
    return selection.choose([entrant for entrant in of_kinds if entrant.recurs] or of_kinds)


def _estimate(value: float, draws: Sequence[float] | Floats) -> Estimate:
    low, high = np.quantile(draws, RANGE_QUANTILES).tolist()
    # An estimate at the edge of what is possible lies outside the draws, which are all inside.
    return Estimate(value, min(low, value), max(high, value))


def _parameters(model: LossModel, plausible: list[LossModel]) -> dict[str, Estimate]:
    estimates = {}
    for name, values in vars(model).items():
        draws = np.array([getattr(each, name) for each in plausible])
        for place, value in np.ndenumerate(values):
            if draws[:, *place].any():  # Otherwise the zero belongs to the model's shape.
                label = name + "".join(f"[{index}]" for index in place)
                estimates[label] = _estimate(float(value), draws[:, *place])
    return estimates


def _with_bursts(fit: LossFit, model: _Bursty, plausible: list[_Bursty]) -> LossFit:
    machine = model.process()
    bursts = machine.bursts()
    draws = [lumped for each in plausible if (lumped := each.process().bursts(machine.in_burst))]
    if bursts is None or not draws:
        return fit

    def estimate(name: str, unit: float) -> Estimate:
        return _estimate(
            unit * getattr(bursts, name), [unit * getattr(each, name) for each in draws]
        )

    unit_s = fit.duration_s / fit.packets if machine.dwell == "packets" else 1.0
    return replace(
        fit,
        burst_interval_s=estimate("interval", unit_s),
        burst_length_s=estimate("length", unit_s),
        burst_loss_probability=estimate("loss_probability", 1.0),
    )


def _with_candidates(
    fit: LossFit, entrants: list[Entrant], trace: Trace, rng: np.random.Generator
) -> LossFit:
    assert fit.hacker
    gaps_s = fit.hacker.gaps_s
    shortest_s = gaps_s[gaps_s > _FINEST_GAP_S].min(initial=fit.duration_s)
    grid_s = np.geomspace(shortest_s, 2 * gaps_s.max(initial=shortest_s), _GAP_GRID_POINTS)

    def simulated(model: LossModel) -> Floats | None:
        if goodness.simulation_work(model, trace) > goodness.WORK_BUDGET:
            return None
        lost = model.draw(trace.schedule, rng)
        return _survival(np.diff(trace.schedule.time_of(lost)), grid_s)

    candidates = [
        Candidate(
            kind=each.model.kind,
            title=each.title,
            model=each.model,
            chosen=each.model is fit.model,
            free_parameters=each.family.free_parameters,
            log_likelihood=each.log_likelihood,
            bic=each.bic,
            held_out_log_likelihood=each.held_out_log_likelihood,
            gap_survival=simulated(each.model),
        )
        for each in sorted(entrants, key=lambda entrant: entrant.bic)
    ]
    if model := fit.hacker.model:
        candidates.append(Candidate(model.kind, model.title, model, False, simulated(model)))
    observed = _survival(gaps_s, grid_s)
    return replace(fit, candidates=tuple(candidates), gap_grid_s=grid_s, gap_survival=observed)


def _survival(gaps_s: Floats, grid_s: Floats) -> Floats | None:
    if not len(gaps_s):
        return None
    return 1 - np.searchsorted(np.sort(gaps_s), grid_s, side="right") / len(gaps_s)
