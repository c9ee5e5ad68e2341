"""Path calibration, simulated scenarios and predictions."""

from pathlens.replay.advice import Suggestion
from pathlens.replay.answer import WhatIf, whatif
from pathlens.replay.calibration import Assumptions, Finding, Findings, Observed
from pathlens.replay.calibration.splitting import Splitting
from pathlens.replay.change import Change
from pathlens.replay.formulas import ClosedForms, HackerLaws, PertFluid
from pathlens.replay.links_file import load_links
from pathlens.replay.parallel import ParallelLink
from pathlens.replay.pert_signal import PertSignal
from pathlens.replay.prediction import Effect, Prediction

__all__ = [
    "Assumptions",
    "Change",
    "ClosedForms",
    "Effect",
    "Finding",
    "Findings",
    "HackerLaws",
    "Observed",
    "ParallelLink",
    "PertFluid",
    "PertSignal",
    "Prediction",
    "Splitting",
    "Suggestion",
    "WhatIf",
    "load_links",
    "whatif",
]
