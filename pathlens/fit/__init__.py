"""Loss models: fitting, choosing between them, saving and exporting."""

from pathlens.fit.losses import fit_losses
from pathlens.fit.models import (
    MODELS,
    Bernoulli,
    FourState,
    Gilbert,
    GilbertElliott,
    Hacker,
    LossModel,
    Mmpp,
    Pareto,
    Poisson,
)
from pathlens.fit.models.file import FittedTo, ModelFile, PathSettings, load_model
from pathlens.fit.models.machine import Machine, stationary
from pathlens.fit.options import FitOptions, WhichLosses
from pathlens.fit.paths import fit, fit_path
from pathlens.fit.results import FitResult, LossFit, PathFit

#: The name under which it was released.
Source = FittedTo

__all__ = [
    "MODELS",
    "Bernoulli",
    "FitOptions",
    "FitResult",
    "FittedTo",
    "FourState",
    "Gilbert",
    "GilbertElliott",
    "Hacker",
    "LossFit",
    "LossModel",
    "Machine",
    "Mmpp",
    "ModelFile",
    "Pareto",
    "PathFit",
    "PathSettings",
    "Poisson",
    "Source",
    "WhichLosses",
    "fit",
    "fit_losses",
    "fit_path",
    "load_model",
    "stationary",
]
