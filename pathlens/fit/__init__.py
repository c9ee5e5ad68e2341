"""Loss models: fitting, choosing between them, saving and exporting."""

from pathlens.fit.losses import fit_losses
from pathlens.fit.machine import Machine
from pathlens.fit.model_file import ModelFile, PathSettings, Source, load_model
from pathlens.fit.models import (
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
from pathlens.fit.options import FitOptions
from pathlens.fit.paths import fit, fit_path
from pathlens.fit.results import FitResult, LossFit, PathFit

__all__ = [
    "Bernoulli",
    "FitOptions",
    "FitResult",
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
    "fit",
    "fit_losses",
    "fit_path",
    "load_model",
]
