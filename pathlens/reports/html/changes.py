"""What changes would do, or did, as figures."""

from collections.abc import Iterator, Sequence

import numpy as np

from pathlens.analysis.compare import Comparison
from pathlens.replay import Effect, Prediction, WhatIf
from pathlens.reports.html import charts
from pathlens.reports.html.charts import Chart, Layer
from pathlens.reports.terminal.whatif import agreement, bottlenecks, cost_to_others, unknowns

__all__ = ["agreement", "bottlenecks", "cost_to_others", "unknowns"]

#: By a suggestion's name, for a reader who knows neither the papers nor the jargon.
EXPLANATIONS = {
    "bbr": "a sender that does not slow for loss",
    "codel": "a queue that drops early",
    "pert": "a sender that slows as delay rises",
    "fractional": "streams that together push like one",
    "combined": "one normal stream and gentle others",
    "fq-codel": "a short queue for each flow",
    "bbh": "moves buckets of flows between paths",
    "nh": "sends each packet where there is room",
    "reno": "a window for each subflow",
    "lia": "subflows that together push like one flow",
    "macroflow": "all streams at one rate",
    "dch": "moves whole flows between paths",
}


def widest_mbps(whatif: WhatIf) -> float:
    """The end of the axis that all range bars share."""
    predictions = [whatif.baseline, *(each.prediction for each in whatif.suggestions)]
    ends = [each.goodput_range_mbps[1] for each in predictions if each]
    return 1.03 * max(*ends, whatif.observed.goodput_mbps if whatif.observed else 0.0, 1e-6)


def sweep(effects: Sequence[Effect]) -> Iterator[Chart]:
    streams = np.array([effect.change.streams for effect in effects])
    low, high = np.array([effect.goodput_range_mbps for effect in effects]).T
    goodput = [effect.goodput_mbps for effect in effects]
    layers = [
        Layer("band", charts.BLUE, streams, high, "90% range", low, opacity=0.2),
        Layer("line", charts.BLUE, streams, goodput, "this transfer"),
        Layer("dots", charts.BLUE, streams, goodput),
    ]
    yield Chart("More streams: the gain", ("simulated",), "Mb/s", layers, "streams", 210)
    lost = 100 * np.array([effect.competing_loss_share for effect in effects], dtype=float)
    is_seen = effects[0].competing_goodput_mbps is not None
    label = "the competing flows" if is_seen else "one long flow, if it were there"
    layers = [
        Layer("line", charts.RED, streams, lost, label),
        Layer("dots", charts.RED, streams, lost),
    ]
    yield Chart(
        "More streams: the cost to others",
        ("simulated",),
        "% of goodput lost",
        layers,
        "streams",
        210,
        note="Below zero, they gain." if (lost < 0).any() else None,
        why_empty="Not decidable: competing flows got nothing in the replay.",
    )


def splitting(whatif: WhatIf) -> Iterator[tuple[str, Prediction, str]]:
    """Each method's title, prediction and verdict, after the capture's own."""
    assert whatif.baseline is not None
    yield "As captured", whatif.baseline, ""
    for each in whatif.suggestions:
        if each.prediction and each.prediction.change.split:
            yield each.title, each.prediction, each.prediction.verdict


def before_and_after(result: Comparison) -> Iterator[Chart]:
    sides = (
        ("before", charts.ORANGE, result.before.course),
        ("after", charts.BLUE, result.after.course),
    )
    for column, title, unit, scale in (
        ("goodput_mbps", "Throughput", "Mb/s", 1),
        ("queue_delay_ms", "Queueing delay", "ms", 1),
        ("loss_rate", "Loss", "%", 100),
    ):
        layers = [
            Layer("line", colour, course["time_s"], scale * course[column], label)
            for label, colour, course in sides
            if course
        ]
        yield Chart(title, ("measured",), unit, layers, why_empty="Neither input shows it.")
