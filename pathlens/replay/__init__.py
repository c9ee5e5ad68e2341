"""Path calibration, simulated scenarios and predictions."""

from pathlens.replay.advice import Suggestion
from pathlens.replay.answer import WhatIf, whatif
from pathlens.replay.calibration import Assumptions, Finding, Findings, Observed
from pathlens.replay.change import Change
from pathlens.replay.prediction import Effect, Prediction

__all__ = [
    "Assumptions",
    "Change",
    "Effect",
    "Finding",
    "Findings",
    "Observed",
    "Prediction",
    "Suggestion",
    "WhatIf",
    "whatif",
]
