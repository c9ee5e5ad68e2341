"""What changes would do, or did."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from itertools import cycle
from typing import Literal

import numpy as np

from pathlens.analysis.compare import Comparison
from pathlens.replay import Change, Effect, WhatIf
from pathlens.reports.charts import palette
from pathlens.reports.charts.chart import Chart, Layer, height_for

Swept = Literal["goodput", "delay", "cost"]
Compared = Literal["goodput_mbps", "queue_delay_ms", "loss_rate"]

_SWEPT = {
    "goodput": ("Goodput", "Mb/s"),
    "delay": ("Queueing delay", "ms"),
    "cost": ("Cost to other flows", "% of their goodput"),
}
_COMPARED = {
    "goodput_mbps": ("Throughput", "Mb/s", 1),
    "queue_delay_ms": ("Queueing delay", "ms", 1),
    "loss_rate": ("Loss", "%", 100),
}
_UNITS = {"mbps": "Mb/s", "ms": "ms", "bytes": "bytes", "packets": "packets"}


def sweep(result: WhatIf, measure: Swept) -> Chart:
    """Along the setting with most values, with a line for each combination of the others."""
    title, unit = _SWEPT[measure]
    if (setting := swept_setting(result.sweep)) is None:
        return Chart(title, (), unit, [], why_empty=_why_not(result, "No number was varied."))
    lines = defaultdict(list)
    for effect in sorted(result.sweep, key=lambda it: getattr(it.change, setting) or 0):
        others = {name: it for name, it in vars(effect.change).items() if name != setting and it}
        names = (f"{name}={getattr(it, '__name__', it)}" for name, it in others.items())
        lines[" ".join(names)].append(effect)
    layers = []
    for (label, effects), colour in zip(lines.items(), cycle(palette.SERIES), strict=False):
        x = np.array([getattr(it.change, setting) for it in effects], dtype=float)
        y, low, high = np.array([_figures(it, measure) for it in effects], dtype=float).T
        layers += [
            Layer(
                "band",
                colour,
                x,
                high,
                None if lines.keys() - {label} else "90% range",
                low,
                opacity=0.2,
            ),
            Layer("line", colour, x, y, label or "predicted"),
            Layer("dots", colour, x, y),
        ]
    if result.observed and measure != "cost":
        seen = (
            result.observed.goodput_mbps if measure == "goodput" else result.observed.queue_delay_ms
        )
        ends = np.array([np.nanmin(x), np.nanmax(x)])
        layers.append(Layer("dashed", palette.BLACK, ends, np.full(2, seen, float), "captured"))
    name, _, suffix = setting.rpartition("_")
    name, x_unit = (name, f" ({_UNITS[suffix]})") if suffix in _UNITS else (setting, "")
    name = name.replace("_", " ").replace("rtt", "base round trip")
    why = "Not decidable: the replay has no competing flow."
    return Chart(
        f"{title}, by {name}", ("simulated",), unit, layers, name + x_unit, 210, why_empty=why
    )


def swept_setting(effects: Sequence[Effect]) -> str | None:
    def values(name: str) -> int:
        found = {getattr(it.change, name) for it in effects}
        return sum(isinstance(it, int | float) for it in found)

    setting = max((it.name for it in fields(Change)), key=values)
    return setting if values(setting) > 1 else None


def ranked(result: WhatIf) -> Chart:
    """Each change's goodput with its range, beside the capture's."""
    effects, layers = _titled(result), []
    if effects and result.observed:
        row = np.arange(len(effects))
        mbps, low, high = np.array([_figures(it, "goodput") for it in effects.values()]).T
        seen = np.full(2, result.observed.goodput_mbps)
        layers = [
            Layer("spans", palette.BLUE, low, row + 0.2, "90% range", row - 0.2, high, opacity=0.3),
            Layer("dots", palette.BLUE, mbps, row, "predicted"),
            Layer("dashed", palette.BLACK, seen, [-0.5, len(row) - 0.5], "captured"),
        ]
    return Chart(
        "Goodput with each change",
        ("simulated",),
        "",
        layers,
        "Mb/s",
        height_for(len(effects) + 2),
        rows=list(effects),
        why_empty=_why_not(result, "No change applies."),
    )


def tradeoff(result: WhatIf) -> Chart:
    """Each change's goodput against its queueing delay, with a bar for each range."""
    layers = []
    for (title, effect), colour in zip(_titled(result).items(), cycle(palette.SERIES)):
        delay_ms, mbps = effect.queue_delay_ms, effect.goodput_mbps
        layers += [
            Layer("line", colour, effect.queue_delay_range_ms, [mbps] * 2, opacity=0.5),
            Layer("line", colour, [delay_ms] * 2, effect.goodput_range_mbps, opacity=0.5),
            Layer("dots", colour, [delay_ms], [mbps], title),
        ]
    if layers and (seen := result.observed) and seen.queue_delay_ms is not None:
        point = [seen.queue_delay_ms], [seen.goodput_mbps]
        layers.append(Layer("dots", palette.BLACK, *point, "captured", marker="x"))
    title, why = "Goodput and delay, with 90% ranges", _why_not(result, "No change applies.")
    return Chart(title, ("simulated",), "Mb/s", layers, "queueing delay (ms)", 210, why_empty=why)


def _titled(result: WhatIf) -> dict[str, Effect]:
    named = {each.title: each.prediction for each in result.suggestions if each.prediction}
    asked = [result.prediction] if result.prediction else result.sweep
    return named or {effect.change.options: effect for effect in asked}


def before_and_after(result: Comparison, column: Compared) -> Chart:
    title, unit, scale = _COMPARED[column]
    sides = ("before", palette.ORANGE, result.before), ("after", palette.BLUE, result.after)
    layers = [
        Layer("line", colour, side.course["time_s"], scale * side.course[column], label)
        for label, colour, side in sides
        if side.course
    ]
    return Chart(title, ("measured",), unit, layers, why_empty="Neither input shows it.")


def _figures(effect: Effect, measure: Swept) -> tuple[float | None, ...]:
    """A value and its range."""
    if measure == "goodput":
        return effect.goodput_mbps, *effect.goodput_range_mbps
    if measure == "delay":
        return effect.queue_delay_ms, *effect.queue_delay_range_ms
    if effect.competing_loss_share is None or effect.competing_loss_range is None:
        return None, None, None
    return tuple(100 * lost for lost in (effect.competing_loss_share, *effect.competing_loss_range))


def _why_not(result: WhatIf, otherwise: str) -> str:
    return f"There is no prediction: {result.withheld}." if result.withheld else otherwise
