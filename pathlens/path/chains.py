"""Fitted loss models as the chains that the simulator runs."""

import numpy as np

from pathlens.fit import LossModel, Machine, Pareto, Poisson, stationary
from pathlens.path.wiring import LossChain

#: Pareto gaps are a mixture of geometric ones; this many stand for the continuum.
PARETO_STATES = 6


def to_chain(model: LossModel, packets_per_s: float) -> LossChain | None:
    """The model as a chain, or None if it loses nothing. `packets_per_s` is the captured rate."""
    match process := model.process():
        case Poisson(rate_per_s=rate_per_s):
            # A fault that lasts one packet's time takes one packet on average.
            return LossChain.bursts(1 / rate_per_s, 1 / packets_per_s, 1.0)
        case Pareto():
            return _pareto_chain(process)
        case Machine() if process.loss_rate > 0:
            return _machine_chain(process)
    return None


def _machine_chain(machine: Machine) -> LossChain:
    flows, drops, shares = (
        machine.flows,
        machine.loss_probabilities.tolist(),
        machine.shares.tolist(),
    )
    if machine.dwell == "packets":
        steps = flows + np.diag((1 - flows.sum(axis=1)).clip(0))
        return LossChain("packet", steps.clip(max=1).tolist(), drops, shares)
    deviations = [0.0] * len(drops) if machine.dwell == "fixed" else []
    return LossChain("time", flows.tolist(), drops, shares, deviations)


def _pareto_chain(model: Pareto) -> LossChain:
    """After each loss, the last state, a gap draws its hazard from a gamma distribution."""
    from scipy.special import gammainc, gammaincinv

    edges = gammaincinv(model.shape, np.linspace(0, 1, PARETO_STATES + 1))
    means = PARETO_STATES * model.shape * np.diff(gammainc(model.shape + 1, edges))
    hazards = -np.expm1(-means / model.scale_packets)
    steps = np.diag(np.append(1 - hazards, hazards.mean()))
    steps[:-1, -1] = hazards
    steps[-1, :-1] = (1 - hazards) / PARETO_STATES
    drops = [0.0] * PARETO_STATES + [1.0]
    return LossChain("packet", steps.tolist(), drops, stationary(steps).tolist())
