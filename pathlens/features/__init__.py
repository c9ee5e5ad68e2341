"""Per-flow series and summaries, causes of loss and limits."""

from pathlens.features.health import Capture, describe_capture
from pathlens.features.reordering import Reordering, Spraying, reordering
from pathlens.features.series import FlowSeries
from pathlens.features.traffic import Traffic, open_traffic
from pathlens.features.transfers import Transfer
from pathlens.store import Flow

__all__ = [
    "Capture",
    "Flow",
    "FlowSeries",
    "Reordering",
    "Spraying",
    "Traffic",
    "Transfer",
    "describe_capture",
    "open_traffic",
    "reordering",
]
