"""The evidence on shared bottlenecks, and the groups over time."""

from collections import defaultdict
from itertools import cycle

import numpy as np

from pathlens.analysis.timeline import span_of
from pathlens.detect import Sharing
from pathlens.detect.results import Period
from pathlens.reports.charts import palette
from pathlens.reports.charts.chart import Chart, Layer, extremes, height_for
from pathlens.reports.charts.flow_key import FlowKey
from pathlens.reports.summary import MOST_NAMED
from pathlens.wording import counted

#: For each curve: three to a pixel on a laptop.
MOST_POINTS = 3000
WIDEST_PX = 4.0
MOST_ROWS = 12
#: None of these is a main flow's.
GROUP_COLOURS = ("#3d4652", "#8570c9", "#8c5a2b", palette.WINE)
ALONE_COLOUR = "#d9dee4"


def overlay(sharing: Sharing, key: FlowKey) -> Chart:
    # Curves that coincide would hide each other, so each lies on a wider one of its group.
    curves = sorted(sharing.overlays, key=lambda curve: curve.flow)
    groups = [*(it for period in sharing.timeline for it in period.groups), *sharing.groups]
    widths = {
        flow: float(width)
        for group in groups
        if len(drawn := [curve.flow for curve in curves if curve.flow in group.flows]) > 1
        for flow, width in zip(drawn, np.linspace(WIDEST_PX, 1, len(drawn)), strict=True)
    }
    layers = [
        Layer(
            "line",
            key.colour(curve.flow),
            *extremes(curve.time_s, curve.delay_ms, MOST_POINTS),
            key.name(curve.flow),
            flow=curve.flow,
            width=widths.get(curve.flow, 1.0),
        )
        for curve in curves
    ]
    return Chart(
        "Queueing delay, overlaid",
        ("measured",),
        "ms",
        layers if len(layers) > 1 else [],
        height_px=220,
        note="Packets in one queue wait equally long, so flows that share one coincide."
        " Each curve is shifted by its constant lag and offset from the first of its group.",
        why_empty="It takes two flows with enough delay samples.",
    )


def groups(sharing: Sharing, key: FlowKey) -> Chart:
    periods = list(sharing.timeline)
    if sharing.groups and not periods:
        periods = [Period(*span_of(sharing.flows), sharing.groups)]
    grouped = {flow for period in periods for group in period.groups for flow in group.flows}
    flows = sorted([it.id for it in sharing.flows if it.id in grouped][:MOST_ROWS])
    spans = defaultdict[tuple[int, ...], list[tuple[float, float, int]]](list)
    for period in periods:
        for group in period.groups:
            rows = (flows.index(flow) for flow in group.flows if flow in flows)
            members = group.flows if len(group.flows) > 1 else ()
            spans[members] += [(period.from_s, period.until_s, row) for row in rows]
    layers, colours = [], cycle(GROUP_COLOURS)
    for members, each in spans.items():
        from_s, until_s, row = np.array(each).reshape(-1, 3).T
        named = " ".join(map(key.name, members))
        label = f"{counted(len(members), 'flow') if members[MOST_NAMED:] else named} share one"
        colour, label = (next(colours), label) if members else (ALONE_COLOUR, "has its own")
        layers.append(Layer("spans", colour, from_s, row + 0.4, label, row - 0.4, until_s))
    return Chart(
        "Bottlenecks over time",
        ("inferred",),
        "",
        layers,
        height_px=height_for(len(flows)),
        rows=[key.name(flow) for flow in flows],
        why_empty="No flow's bottleneck could be decided.",
    )
