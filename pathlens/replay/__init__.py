"""Path calibration, simulated scenarios and predictions."""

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
from pathlens.replay.prediction.answer import WhatIf, check_sweep_size, whatif
from pathlens.replay.prediction.change import Change
from pathlens.replay.prediction.commands import Step
from pathlens.replay.prediction.links_file import load_links
from pathlens.replay.prediction.results import Effect, Prediction
from pathlens.replay.prediction.verdicts import NOTICEABLE
from pathlens.replay.simulation.parallel import ParallelLink
from pathlens.replay.simulation.scenario import (
    CLASSIC,
    LINUX,
    Aqm,
    Capture,
    Connection,
    CrossTraffic,
    Jitter,
    Link,
    LossChain,
    Policer,
    Scenario,
    Stack,
)
from pathlens.replay.simulation.simulator import Fates, record, simulate

__all__ = [
    "CLASSIC",
    "LINUX",
    "NOTICEABLE",
    "Aqm",
    "Assumptions",
    "Capture",
    "Change",
    "ClosedForms",
    "Connection",
    "CrossTraffic",
    "Effect",
    "Estimate",
    "Fates",
    "HackerLaws",
    "Jitter",
    "Link",
    "LossChain",
    "Observed",
    "ParallelLink",
    "PathEstimates",
    "PertFluid",
    "PertSignal",
    "Policer",
    "Prediction",
    "Scenario",
    "Splitting",
    "Stack",
    "Step",
    "Suggestion",
    "WhatIf",
    "Withheld",
    "check_sweep_size",
    "load_links",
    "record",
    "simulate",
    "whatif",
]
