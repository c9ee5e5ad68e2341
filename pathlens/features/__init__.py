"""Per-flow series and summaries, causes of loss and limits."""

from pathlens.features.causes import Losses, losses, losses_of
from pathlens.features.health import Capture, describe_capture
from pathlens.features.limits import Limits, Policer, Span, limits, limits_of
from pathlens.features.reordering import Reordering, Spraying, reordering
from pathlens.features.series import FlowSeries
from pathlens.features.totals import Totals, add_up
from pathlens.features.traffic import Traffic, open_traffic
from pathlens.features.transfers import Transfer
from pathlens.store import Flow, Limit, Route
from pathlens.store.flow_table import FlowTable, chunks, field_values

__all__ = [
    "Capture",
    "Flow",
    "FlowSeries",
    "FlowTable",
    "Limit",
    "Limits",
    "Losses",
    "Policer",
    "Reordering",
    "Route",
    "Span",
    "Spraying",
    "Totals",
    "Traffic",
    "Transfer",
    "add_up",
    "chunks",
    "describe_capture",
    "field_values",
    "limits",
    "limits_of",
    "losses",
    "losses_of",
    "open_traffic",
    "reordering",
]
