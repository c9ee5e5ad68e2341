"""The scenario that a capture shows."""

import warnings
from collections.abc import Sequence
from typing import get_args

from pathlens import detect
from pathlens.errors import PathlensError, PathlensWarning
from pathlens.features import Flow, Traffic
from pathlens.fit import FitOptions, ModelFile, PathFit, fit_path
from pathlens.path import Scenario
from pathlens.path.effort import BROAD
from pathlens.path.file import Origin, Setting
from pathlens.path.model import Topology
from pathlens.replay.calibration import Assumptions, Observed, PathEstimates, Withheld, calibrate
from pathlens.replay.prediction import agreement
from pathlens.replay.prediction.ensemble import Ensemble


def calibrate_scenario(
    traffic: Traffic,
    fitted: PathFit | None = None,
    *,
    assume: Assumptions | None = None,
    seed: int = 0,
) -> Scenario:
    """The likeliest path under the largest TCP transfer, or the largest among the fitted flows."""
    flows = _largest_transfer(traffic, fitted)
    sharing = detect.detect(traffic.only(flows), detect.QUICK, tests=()) if flows[1:] else None
    try:
        found = calibrate(traffic, flows, assume or Assumptions(), BROAD, seed, sharing)
    except Withheld as reason:
        raise PathlensError(f"The path cannot be inferred: {reason}.") from None
    if assume and assume.loss:
        models: ModelFile | None = ModelFile(assume.loss)
    else:
        models = (fitted or fit_path(traffic, flows, FitOptions())).model_file()
    baseline = Ensemble(found.members, BROAD, seed, found.observed).baseline
    if (match := agreement.compare(found.observed, baseline)).grade == "poor":
        message = f"The scenario misses the capture: it gives {', and '.join(match.misses)}."
        warnings.warn(message, PathlensWarning, 1)
    return calibrated(found.topology, found.estimates[0], found.observed, models)


def _largest_transfer(traffic: Traffic, fitted: PathFit | None) -> Sequence[Flow]:
    transfers = [
        each
        for each in traffic.transfers
        if each.flows[0].protocol == "tcp"
        and (fitted is None or any(flow.id in fitted.flows for flow in each.flows))
    ]
    if not transfers:
        raise PathlensError(
            "The path cannot be inferred without a TCP transfer. Capture one of 10 s or more."
        )
    return max(transfers, key=lambda each: each.data_bytes).flows


def calibrated(
    topology: Topology, first: PathEstimates, observed: Observed, models: ModelFile | None
) -> Scenario:
    """A calibration's result, with a fit to the same path."""
    assumed = tuple(it for it in get_args(Setting) if getattr(first, it).source == "assumed")
    scenario = Scenario._of(topology, Origin(observed.goodput_mbps, assumed), models)
    # Calibration makes do with a quick fit. Losses of full queues must not be counted twice.
    is_own_loss = len(topology.paths) == 1 and topology.main.loss
    if models and models.source.losses == "systemic" and is_own_loss:
        return scenario._with_loss(models.model)
    return scenario
