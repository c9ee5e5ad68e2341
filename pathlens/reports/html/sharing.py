"""The evidence on shared bottlenecks, as figures."""

import math
from collections.abc import Mapping
from itertools import cycle

import numpy as np

from pathlens.detect import Overlay, Pair, Sharing
from pathlens.features.series import Floats
from pathlens.reports.html import charts
from pathlens.reports.html.charts import Chart, Layer

#: For each curve: three to a pixel on a laptop.
MOST_POINTS = 3000
WIDEST_PX = 4.0

#: A pair's kind or verdict, in a few words.
RELATIONS = {
    "shared": "shared",
    "rtt-mismatch": "one queue, unequal RTT",
    "partial": "partly shared",
    "separate-queues": "separate queues",
    "disjoint": "disjoint",
    "inconclusive": "not decidable",
}


def matrix(sharing: Sharing) -> dict[int, dict[int, Pair | None]]:
    """By the ids of a row's and a column's flow. The flows of a group are side by side."""
    pairs = {frozenset(pair.flows): pair for pair in sharing.pairs}
    place = {flow: index for index, group in enumerate(sharing.groups) for flow in group.flows}
    flows = sorted(frozenset[int]().union(*pairs), key=lambda it: (place.get(it, math.inf), it))
    return {row: {other: pairs.get(frozenset((row, other))) for other in flows} for row in flows}


def overlay(sharing: Sharing, names: Mapping[int, str], colours: Mapping[int, str]) -> Chart:
    unused = (each for each in charts.SERIES_COLOURS if each not in colours.values())
    spare = cycle([*unused, charts.RED, charts.BLACK, charts.GREY])
    # Curves that coincide would hide each other, so each lies on a wider one of its group.
    curves = sorted(sharing.overlays, key=lambda curve: curve.flow)
    widths = {
        flow: float(width)
        for group in sharing.groups
        if len(drawn := [curve.flow for curve in curves if curve.flow in group.flows]) > 1
        for flow, width in zip(drawn, np.linspace(WIDEST_PX, 1, len(drawn)), strict=True)
    }
    layers = [
        Layer(
            "line",
            colours.get(curve.flow) or next(spare),
            *_thinned(curve),
            names[curve.flow],
            width=widths.get(curve.flow, 1.0),
        )
        for curve in curves
    ]
    return Chart(
        "Queueing delay, overlaid",
        ("measured",),
        "ms",
        layers,
        height_px=220,
        note="Packets in one queue wait equally long, so flows that share one coincide."
        " Each curve is shifted by its constant lag and offset from the first of its group.",
        why_empty="These flows have too few delay samples.",
    )


def _thinned(curve: Overlay) -> tuple[Floats, Floats]:
    """Keeps the lowest and the highest sample of each run of samples."""
    run = math.ceil(2 * len(curve.time_s) / MOST_POINTS)
    if run <= 2:
        return curve.time_s, curve.delay_ms
    runs = np.pad(curve.delay_ms, (0, -len(curve.delay_ms) % run), "edge").reshape(-1, run)
    starts = run * np.arange(len(runs))
    kept = np.union1d(starts + runs.argmin(axis=1), starts + runs.argmax(axis=1))
    return curve.time_s[kept], curve.delay_ms[kept]
