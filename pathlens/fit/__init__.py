"""Loss models: fitting, choosing between them, saving and exporting."""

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

__all__ = [
    "Bernoulli",
    "FourState",
    "Gilbert",
    "GilbertElliott",
    "Hacker",
    "LossModel",
    "Machine",
    "Mmpp",
    "ModelFile",
    "Pareto",
    "PathSettings",
    "Poisson",
    "Source",
    "load_model",
]
