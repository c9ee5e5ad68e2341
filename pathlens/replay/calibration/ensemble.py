"""Calibration: measure what can be, replay to choose the rest, and draw plausible paths."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathlens.features import Flow, Traffic
from pathlens.fit import PathSettings
from pathlens.replay.calibration.assumptions import Assumptions
from pathlens.replay.calibration.capacity import backlogged_mbps
from pathlens.replay.calibration.estimates import PathEstimates, describe
from pathlens.replay.calibration.evidence import Evidence
from pathlens.replay.calibration.measurement import Measurement, measure
from pathlens.replay.calibration.queue import hidden_aqms, plausible_queues
from pathlens.replay.calibration.selection import Choices, Hypothesis, Observed, weigh_hypotheses
from pathlens.replay.calibration.sender import plausible_controls
from pathlens.replay.calibration.splitting import fit_gap, has_wide_gap
from pathlens.replay.simulation.effort import BROAD, Effort
from pathlens.replay.simulation.path import PathModel

#: A transfer that gets this share of the link whenever it has a backlog is alone on it.
ALONE = 0.92
#: A mean queue of up to this many packets is no more than the sender's own bursts.
OWN_QUEUE_PACKETS = 2
#: An AQM keeps the link at least this busy.
BUSY = 0.6


@dataclass(frozen=True)
class Calibration:
    observed: Observed
    estimates: PathEstimates
    #: The likeliest path, and a sample of the plausible ones.
    path: PathModel
    members: list[PathModel]
    evidence: Evidence

    @property
    def findings(self) -> PathEstimates:
        return self.estimates


def calibrate(
    traffic: Traffic, flows: Sequence[Flow], given: Assumptions, effort: Effort, seed: int
) -> Calibration:
    """Raises `Withheld` if the flows say too little."""
    measured = measure(traffic, flows, given)
    choices = _choices(measured)
    if has_wide_gap(measured.path):
        parallel = fit_gap(measured.to_path(choices.likeliest), measured.observed, effort, seed)
        measured = replace(measured, path=replace(measured.path, parallel=parallel))
    weights = weigh_hypotheses(choices, measured.to_path, measured.observed, effort, seed)
    likeliest = measured.to_path(max(weights, key=weights.__getitem__))
    members = _draw(measured, weights, effort.members, seed)
    estimates = describe(likeliest, members, measured, weights)
    return Calibration(measured.observed, estimates, likeliest, members, measured.evidence)


def path_settings(traffic: Traffic, flows: Sequence[Flow]) -> PathSettings:
    """The path under these flows, for a model file. Raises `Withheld` if they say too little."""
    return calibrate(traffic, flows, Assumptions(), BROAD, seed=0).estimates.path_settings()


def _choices(measured: Measurement) -> Choices:
    given, evidence, path = measured.given, measured.evidence, measured.path
    is_alone = _is_alone(measured)
    may_be_busy = not is_alone or measured.observed.goodput_mbps > BUSY * path.max_goodput_mbps
    aqm = given.aqm or (None if may_be_busy else "droptail")
    queues = plausible_queues(evidence.congestion_losses(), aqm)
    if path.loss and given.loss is None:
        queues += hidden_aqms(evidence.series, aqm)
    competing_flows, background_mbps = given.competing_flows, given.background_mbps
    # Spraying over so wide a gap explains any shortfall, which then says nothing of others.
    if is_alone or has_wide_gap(path):
        competing_flows, background_mbps = competing_flows or 0, background_mbps or 0.0
    controls = [given.cc] if given.cc else plausible_controls(evidence.series, path.stack)
    return Choices(controls, queues, competing_flows, background_mbps)


def _is_alone(measured: Measurement) -> bool:
    """Other traffic would make the transfer wait, and take part of the link while it does."""
    if measured.capacity.spread is None:
        return False
    path, delay_ms = measured.path, measured.observed.queue_delay_ms
    if delay_ms is not None and delay_ms / 1e3 * path.packets_per_s < OWN_QUEUE_PACKETS:
        return True
    return (backlogged_mbps(measured.evidence.excerpts) or 0.0) > ALONE * path.capacity_mbps


def _draw(
    measured: Measurement, weights: dict[Hypothesis, float], count: int, seed: int
) -> list[PathModel]:
    """A Latin hypercube over the hypotheses, the capacity, the buffer and the loss model."""
    ranks = (np.arange(count) + 0.5) / count
    hypotheses = sorted(weights, key=weights.__getitem__, reverse=True)
    chosen = np.searchsorted(np.cumsum([weights[hypothesis] for hypothesis in hypotheses]), ranks)
    shuffled = np.random.default_rng(seed).permuted(np.tile(ranks, (3, 1)), axis=1)
    draws = zip(chosen, shuffled.T.tolist(), strict=True)
    return [measured.to_path(hypotheses[index], own_ranks) for index, own_ranks in draws]
