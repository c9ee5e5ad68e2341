"""Draws a chart on Matplotlib axes. Fonts and sizes are left to the axes' own settings."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import MaxNLocator

from pathlens.reports.charts.chart import Chart, Layer
from pathlens.reports.figures.catalogue import Panel
from pathlens.wording import harmless

MARKERS = {
    "circle": "o",
    "x": "x",
    "triangle": "^",
    "inverted_triangle": "v",
    "diamond": "D",
    "square": "s",
}
POINTS_PER_PX = 0.6
#: A layer with more marks than this becomes an image inside a PDF or SVG, which stays small.
MOST_VECTOR_MARKS = 10_000
#: A `trail` with no more points than this shows them.
MOST_TRAIL_MARKS = 60
MARGIN_SHARE = 0.04
LEAST_LETTERS = 12
#: In font sizes: a letter's width, a legend entry's handle and spacing, and a legend's row.
LETTER_EM, ENTRY_EM, ROW_EM = 0.56, 2.8, 1.35


def draw(panels: Sequence[Panel], axes: Sequence[Axes], *, titles: bool) -> None:
    """Each on its own axes, all of one figure."""
    named = [_body(panel, ax) for panel, ax in zip(panels, axes, strict=True)]
    # Titles and legends are wrapped to the width that the axes' labels leave.
    figure = axes[0].figure.figure
    if engine := figure.get_layout_engine():
        engine.execute(figure)
    for panel, ax, artists in zip(panels, axes, named, strict=True):
        chart, letters = panel.chart, max(LEAST_LETTERS, int(_width_em(ax) / LETTER_EM))
        if not chart.drawn:
            text = textwrap.fill(harmless(panel.why_empty), letters)
            ax.text(0.5, 0.5, text, ha="center", transform=ax.transAxes, parse_math=False)
            continue
        pad_pt = _legend(artists, ax) + 4
        if titles:
            text = textwrap.fill(harmless(panel.title), letters)
            ax.set_title(text, loc="left", pad=pad_pt, fontsize="medium", parse_math=False)


def _body(panel: Panel, ax: Axes) -> dict[str, Artist]:
    """Returns what is in sight, by its name in the legend."""
    chart, had_data = panel.chart, ax.has_data()
    if not chart.drawn:
        ax.set_axis_off()
        return {}
    if chart.scale == "log":
        ax.set(xscale="log", yscale="log")
    marks = [(layer, _marks(layer, ax)) for layer in chart.drawn]
    if not had_data:
        _limit(panel, ax)
    ax.set_xlabel(chart.x_label or "time (s)")
    is_unit = panel.quantity and chart.y_label
    ax.set_ylabel(f"{panel.quantity} ({chart.y_label})" if is_unit else chart.y_label)
    ax.spines[["top", "right"]].set_visible(False)
    return {
        harmless(layer.label): artist
        for layer, artist in marks
        if layer.label and (layer.sets_scale or np.nanmin(layer.y) < ax.get_ylim()[1])
    }


def _marks(layer: Layer, ax: Axes) -> Artist:
    x, y = np.asarray(layer.x, float), np.asarray(layer.y, float)
    base, width = np.asarray(layer.base, float), POINTS_PER_PX * layer.width
    style: dict[str, Any] = {"color": layer.colour, "alpha": layer.opacity, "label": layer.label}
    style["rasterized"] = len(x) > MOST_VECTOR_MARKS
    match layer.kind:
        case "band":
            return ax.fill_between(x, base, y, linewidth=0, **style)
        case "ticks":
            # The caps keep a tick in sight when it is shorter than a pixel.
            ends = np.column_stack([base, y, np.full(len(y), np.nan)]).ravel()
            style |= {"solid_capstyle": "projecting", "linewidth": 0.7 * width}
            return ax.plot(x.repeat(3), ends, **style)[0]
        case "bars" | "spans":
            end = np.asarray(layer.x_end, float)
            corners = np.transpose([(x, base), (x, y), (end, y), (end, base)], (2, 0, 1))
            boxes = PolyCollection(corners, linewidth=0.4 * (layer.kind == "bars"), **style)  # type: ignore[arg-type]
            ax.add_collection(boxes)
            ax.autoscale_view()
            return boxes
        case "dots":
            style |= {"linestyle": "", "marker": MARKERS[layer.marker], "markersize": 3}
            style["markeredgewidth"] = 0.7 * (layer.marker == "x")
        case "specks":
            style |= {"linestyle": "", "marker": "o", "markersize": 1.2, "markeredgewidth": 0}
        case "dashed":
            style["linestyle"] = "--"
        case "steps":
            style["drawstyle"] = "steps-post"
        case "trail" if len(x) <= MOST_TRAIL_MARKS:
            style |= {"marker": "o", "markersize": 2}
    return ax.plot(x, y, linewidth=width, **style)[0]


def _limit(panel: Panel, ax: Axes) -> None:
    chart = panel.chart
    if panel.span_s:
        ax.set_xlim(*panel.span_s)
    elif chart.x_label is None:
        ax.margins(x=0.005)
    elif chart.rows:
        ax.set_xlim(left=0)
    elif all(np.all(np.asarray(it.x) % 1 == 0) for it in chart.drawn):
        ax.xaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    if chart.rows:
        ax.set_yticks(range(len(chart.rows)), list(map(harmless, chart.rows)), parse_math=False)
        ax.tick_params(axis="y", length=0)
        ax.set_ylim(len(chart.rows) - 0.5, -0.5)
    elif chart.scale != "log":
        # What is drawn here later may widen the axis, unless a far layer would then do so too.
        ax.set_ylim(*_y_range(chart), auto=all(it.sets_scale for it in chart.drawn))
        if all(it.kind == "bars" for it in chart.drawn):
            ax.yaxis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))


def _y_range(chart: Chart) -> tuple[float, float]:
    scaling = [it for it in chart.drawn if it.sets_scale] or chart.drawn
    ends = (end for it in scaling for end in (it.y, it.base) if end is not None)
    values = np.concatenate([np.ravel(np.asarray(end, float)) for end in ends])
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    if chart.scale == "floor":
        low = min(low, 0.0)
    margin = MARGIN_SHARE * (high - low) or 1.0
    return low - margin * (chart.scale == "fit"), high + margin


def _legend(named: dict[str, Artist], ax: Axes) -> float:
    """Above the axes, where it hides no data. Returns its height in points."""
    if not named:
        return 0.0
    widths_em = np.array([LETTER_EM * len(name) + ENTRY_EM for name in named])

    def fits(columns: int) -> bool:
        return bool(sum(map(max, np.array_split(widths_em, columns))) <= _width_em(ax))

    columns = max(filter(fits, range(1, len(named) + 1)), default=1)
    legend = ax.legend(
        list(named.values()),
        list(named),
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=columns,
        frameon=False,
        borderpad=0,
        borderaxespad=0.3,
        columnspacing=1,
        handlelength=1.4,
        handletextpad=0.4,
        labelspacing=0.25,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)
    return ROW_EM * FontProperties().get_size_in_points() * math.ceil(len(named) / columns)


def _width_em(ax: Axes) -> float:
    return float(72 * ax.bbox.width / ax.figure.dpi / FontProperties().get_size_in_points())
