"""Delay, loss, shared bottlenecks, loss models and what-if predictions from packet captures.

    with pathlens.load("transfer.pcap") as trace:
        print(trace.analyze())

Only what `__all__` names, and what those return, is public. docs/reference/python.md describes it.
"""

import importlib
from typing import TYPE_CHECKING

from pathlens.errors import PathlensError, PathlensWarning, UsageError

if TYPE_CHECKING:
    from pathlens.api import (
        Analysis,
        Assumptions,
        Change,
        Comparison,
        Controller,
        Explanation,
        FitResult,
        Flow,
        FlowListing,
        FlowSeries,
        ModelFile,
        PathSettings,
        Run,
        Scenario,
        Sharing,
        Trace,
        WhatIf,
        analyze,
        compare,
        export,
        ingest_into,
        load,
        load_model,
        load_scenario,
        save_into,
    )
else:

    def __getattr__(name: str) -> object:
        # The API is imported on first use, so that the command line starts without NumPy.
        if name not in __all__:
            raise AttributeError(f"module 'pathlens' has no attribute {name!r}")
        return getattr(importlib.import_module("pathlens.api"), name)

    def __dir__() -> list[str]:
        return __all__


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
    "PathlensError",
    "PathlensWarning",
    "Run",
    "Scenario",
    "Sharing",
    "Trace",
    "UsageError",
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
