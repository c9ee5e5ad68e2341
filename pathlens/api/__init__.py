"""The public Python API. Import it from `pathlens`."""

from pathlens.api.commands import analyze, compare, ingest_into, load, save_into
from pathlens.api.results import (
    Analysis,
    Comparison,
    Explanation,
    FitResult,
    FlowListing,
    FlowSeries,
    Sharing,
    WhatIf,
)
from pathlens.api.trace import Trace
from pathlens.exports import export
from pathlens.features import Flow
from pathlens.fit import ModelFile, PathSettings, load_model
from pathlens.path import Controller, Run, Scenario, load_scenario
from pathlens.replay import Assumptions, Change

__all__ = [
    "Analysis",
    "Assumptions",
    "Change",
    "Comparison",
    "Controller",
    "Explanation",
    "FitResult",
    "Flow",
    "FlowListing",
    "FlowSeries",
    "ModelFile",
    "PathSettings",
    "Run",
    "Scenario",
    "Sharing",
    "Trace",
    "WhatIf",
    "analyze",
    "compare",
    "export",
    "ingest_into",
    "load",
    "load_model",
    "load_scenario",
    "save_into",
]
