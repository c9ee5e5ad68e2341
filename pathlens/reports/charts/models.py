"""A loss model beside the data."""

import math

import numpy as np

from pathlens.features.series import Floats
from pathlens.fit import PathFit
from pathlens.reports.charts import palette
from pathlens.reports.charts.chart import Chart, Layer, extremes
from pathlens.reports.terminal.fit import headline

MOST_RIVALS = 3
PROBABILITY_POINTS = 200
#: Kolmogorov's 95% point: the band is this over the root of the count.
KS_95 = 1.358
#: Of the decoded state: its curve is kept to within this, and to so many corners.
STATE_GRAIN, MOST_STATE_POINTS = 0.1, 10_000


def survival(fit: PathFit) -> Chart:
    if fit.gap_grid_s is None or fit.gap_survival is None:
        return _without(fit, "Time between losses")
    grid_s, least = fit.gap_grid_s, 0.5 / fit.lost_packets

    def visible(shares: Floats) -> Floats:
        return np.where(shares >= least, shares, np.nan)

    drawn = [each for each in fit.candidates if each.gap_survival is not None]
    # Best first, so the first of a kind stands for it; independent loss is the yardstick.
    rivals = {each.kind: each for each in reversed(drawn) if each.kind != fit.kind}
    ranked = sorted(rivals.values(), key=lambda it: (it.kind != "bernoulli", drawn.index(it)))
    styles = [(each, "line", palette.BLUE) for each in drawn if each.chosen]
    styles += zip(ranked[:MOST_RIVALS], ["dashed"] * MOST_RIVALS, palette.SERIES[1:], strict=False)
    layers = [
        Layer("dots", palette.BLACK, grid_s, visible(fit.gap_survival), "capture", opacity=0.6)
    ]
    layers += [
        Layer(kind, colour, grid_s, visible(each.gap_survival), each.title)  # type: ignore[arg-type]
        for each, kind, colour in styles
    ]
    return Chart(
        "Time between losses",
        ("measured", "simulated"),
        "share of gaps that are longer",
        layers,
        x_label="gap (s)",
        height_px=250,
        scale="log",
        note="Each model was run on the capture's own send times. The real sender slowed after each"
        " loss, so even the true model follows the dots only roughly.",
    )


def probabilities(fit: PathFit) -> Chart:
    if fit.goodness is None:
        return _without(fit, "Goodness of fit")
    residuals = fit.goodness.residuals
    expected = np.linspace(0, 1, min(len(residuals), PROBABILITY_POINTS))
    margin = KS_95 / math.sqrt(len(residuals))
    low, high = (expected - margin).clip(min=0), (expected + margin).clip(max=1)
    layers = [
        Layer("band", palette.GREY, expected, high, "95% band", low, opacity=0.3),
        Layer("line", palette.BLUE, expected, np.quantile(residuals, expected), fit.title),
    ]
    return Chart(
        "Goodness of fit",
        ("inferred",),
        "observed probability",
        layers,
        x_label="the model's probability",
        height_px=250,
        scale="fit",
        note="Time-rescaled gaps. Under the true model the line stays near the diagonal.",
    )


def states(fit: PathFit) -> Chart:
    title = "When the bursts were"
    if fit.state_time_s is None or fit.burst_probability is None:
        return _without(fit, title)
    moves = np.diff((fit.burst_probability / STATE_GRAIN).round()) != 0
    corners = np.flatnonzero(np.append(True, moves) | np.append(moves, True))
    time_s, chance = extremes(
        fit.state_time_s[corners], fit.burst_probability[corners], MOST_STATE_POINTS
    )
    layers = [
        Layer("band", palette.RED, time_s, chance, base=0 * chance, opacity=0.25),
        Layer("line", palette.RED, time_s, chance, "in a burst", width=1),
    ]
    note = "The model's hidden state, given all the losses. A burst that met no packet is not seen."
    return Chart(title, ("inferred",), "probability", layers, height_px=130, note=note)


def _without(fit: PathFit, title: str) -> Chart:
    return Chart(title, (), "", [], why_empty=f"The loss model does not give it. {headline(fit)}.")
