"""A loss model as figures: beside the data, as a state diagram, and as text to copy."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pathlens.errors import PathlensError
from pathlens.features.series import Floats
from pathlens.fit import Machine, PathFit, Poisson
from pathlens.exports import Export, export
from pathlens.reports.html import charts
from pathlens.reports.html.charts import Chart, Layer
from pathlens.wording import duration, number, percent

MOST_RIVALS = 3
PROBABILITY_POINTS = 200
#: Kolmogorov's 95% point: the band is this over the root of the count.
KS_95 = 1.358
#: The other targets' files are schedules of thousands of lines.
COPIED_TARGETS = ("netem", "ns3", "ns2")
#: Of the diagram, in its own units.
STATE_SPACING = 190


@dataclass(frozen=True)
class State:
    x: float
    title: str
    lines: tuple[str, ...]
    is_burst: bool = False


@dataclass(frozen=True)
class Jump:
    """An arc from one state to another: above the row if it leads right, or else below."""

    from_x: float
    to_x: float
    label: str


def survival(fit: PathFit) -> Chart:
    assert fit.gap_grid_s is not None and fit.gap_survival is not None
    grid_s, least = fit.gap_grid_s, 0.5 / fit.lost_packets

    def visible(shares: Floats) -> Floats:
        return np.where(shares >= least, shares, np.nan)

    drawn = [each for each in fit.candidates if each.gap_survival is not None]
    # Best first, so the first of a kind stands for it; independent loss is the yardstick.
    rivals = {each.kind: each for each in reversed(drawn) if each.kind != fit.kind}
    ranked = sorted(rivals.values(), key=lambda it: (it.kind != "bernoulli", drawn.index(it)))
    styles = [(each, "line", charts.BLUE) for each in drawn if each.chosen]
    styles += zip(
        ranked[:MOST_RIVALS], ["dashed"] * MOST_RIVALS, charts.SERIES_COLOURS[1:], strict=False
    )
    layers = [
        Layer("dots", charts.BLACK, grid_s, visible(fit.gap_survival), "capture", opacity=0.6)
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
    assert fit.goodness is not None
    residuals = fit.goodness.residuals
    expected = np.linspace(0, 1, min(len(residuals), PROBABILITY_POINTS))
    margin = KS_95 / math.sqrt(len(residuals))
    low, high = (expected - margin).clip(min=0), (expected + margin).clip(max=1)
    layers = [
        Layer("band", charts.GREY, expected, high, "95% band", low, opacity=0.3),
        Layer("line", charts.BLUE, expected, np.quantile(residuals, expected), fit.title),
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


def diagram(fit: PathFit) -> tuple[list[State], list[Jump]]:
    assert fit.model is not None
    process = fit.model.process()
    if not isinstance(process, Machine):
        rule = (
            f"{number(process.rate_per_s)} faults/s"
            if isinstance(process, Poisson)
            else "Pareto gaps"
        )
        return [State(STATE_SPACING / 2, "Always", (rule, f"loses {percent(fit.loss_rate)}"))], []
    states = [_state(process, index) for index in range(len(process.jumps))]
    unit = " a packet" if process.dwell == "packets" else "/s"
    jumps = [
        Jump(states[a].x, states[b].x, f"{number(float(process.flows[a, b]), 2)}{unit}")
        for a, b in np.argwhere(process.jumps > 0.01)
    ]
    return states, jumps


def _state(machine: Machine, index: int) -> State:
    sojourn, is_burst = float(machine.mean_sojourns[index]), bool(machine.in_burst[index])
    lines = [f"loses {percent(float(machine.loss_probabilities[index]))}"]
    if not math.isfinite(sojourn):
        return State(STATE_SPACING * (index + 0.5), "Always", tuple(lines))
    lasts = f"{number(sojourn, 2)} packets" if machine.dwell == "packets" else duration(sojourn, 2)
    title = "Burst" if is_burst else "Quiet"
    return State(STATE_SPACING * (index + 0.5), title, (*lines, f"for {lasts}"), is_burst)


def exports(fit: PathFit) -> Iterator[Export]:
    """Those that can express the model."""
    model_file = fit.model_file()
    assert model_file is not None
    for target in COPIED_TARGETS:
        try:
            yield export(model_file, target)
        except PathlensError:
            continue
