"""Calibrating a path from a capture, and predicting what a change would do."""

from pathlens.path.change import Change
from pathlens.path.parallel import ParallelLink
from pathlens.replay.calibration import (
    Assumptions,
    Estimate,
    Observed,
    PathEstimates,
    Withheld,
)
from pathlens.replay.calibration.splitting import Splitting
from pathlens.replay.formulas.closed_forms import ClosedForms, HackerLaws, PertFluid
from pathlens.replay.formulas.pert_signal import PertSignal
from pathlens.replay.prediction.advice import Suggestion
from pathlens.replay.prediction.answer import (
    WhatIf,
    check_sweep_size,
    mend_causes,
    whatif,
    whatif_on,
)
from pathlens.replay.prediction.commands import Step
from pathlens.replay.prediction.links_file import load_links
from pathlens.replay.prediction.mending import Mended
from pathlens.replay.prediction.results import Effect, Prediction
from pathlens.replay.prediction.verdicts import NOTICEABLE
from pathlens.replay.scenario import calibrate_scenario

__all__ = [
    "NOTICEABLE",
    "Assumptions",
    "Change",
    "ClosedForms",
    "Effect",
    "Estimate",
    "HackerLaws",
    "Mended",
    "Observed",
    "ParallelLink",
    "PathEstimates",
    "PertFluid",
    "PertSignal",
    "Prediction",
    "Splitting",
    "Step",
    "Suggestion",
    "WhatIf",
    "Withheld",
    "calibrate_scenario",
    "check_sweep_size",
    "load_links",
    "mend_causes",
    "whatif",
    "whatif_on",
]
