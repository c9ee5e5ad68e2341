"""The loss models: their parameters, how they run, and their file."""

from pathlens.fit.models.kinds import (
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

__all__ = [
    "MODELS",
    "Bernoulli",
    "FourState",
    "Gilbert",
    "GilbertElliott",
    "Hacker",
    "LossModel",
    "Mmpp",
    "Pareto",
    "Poisson",
]
