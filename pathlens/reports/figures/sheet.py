"""Whole figures, in a style for print, and their files."""

import importlib.util
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pathlens.errors import PathlensError, PathlensWarning, UsageError
from pathlens.files import check_output, write_whole
from pathlens.reports.figures.catalogue import Panel

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Size = tuple[float, float]

#: The text of a letter page with margins of an inch.
WIDTH_IN = 6.5
#: A panel is as high as the report's chart, and its title and legend.
PX_PER_IN, HEADING_IN = 130, 0.6
#: Any lower, the labels of stacked panels run into each other.
LEAST_PANEL_IN = 1
DPI = 300
#: By format. Without the dates, the same input gives the same file.
METADATA: dict[str, Any] = {"svg": {"Date": None}, "pdf": {"CreationDate": None}, "png": {}}
_FOR_PRINT: Any = {"font.size": 8, "axes.linewidth": 0.6}
#: Publishers refuse Type 3 fonts, which are Matplotlib's default.
_FOR_FILES: Any = {"pdf.fonttype": 42, "svg.hashsalt": "pathlens", "agg.path.chunksize": 10_000}


def check_figure(file: Path | None, inputs: Sequence[object] = ()) -> None:
    """Refuses what could not be drawn or written. Call it before any long work."""
    if importlib.util.find_spec("matplotlib") is None:
        raise PathlensError(
            'Figures need Matplotlib. Install the plot extra: pip install ".[plot]" in a clone.'
        )
    if file is not None and _format(file) not in METADATA:
        raise UsageError(
            "$file names no format of figure. End it in .svg, .pdf or .png.", file=file
        )
    check_output(file, "figure", inputs)


def write(
    panels: Sequence[Panel], file: Path, *, size_in: Size | None = None, titles: bool = True
) -> "list[Axes]":
    """One below another. Those over the capture's time share their x axis."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    if size_in and size_in[1] < (least_in := LEAST_PANEL_IN * len(panels)):
        raise UsageError(f"{len(panels)} panels need a height of {least_in:g} inches or more.")
    with rc_context(_FOR_PRINT), _refusing_too_small():
        figure = Figure(size_in or _size_in(panels), layout="constrained")
        heights = [it.chart.height_px for it in panels]
        axes = list(figure.subplots(len(panels), squeeze=False, height_ratios=heights)[:, 0])
        _draw(panels, axes, titles)
        timed = (it.chart.drawn and it.chart.x_label is None for it in panels)
        _share_time([ax for ax, is_timed in zip(axes, timed, strict=True) if is_timed], axes)
        if not any(it.chart.rows for it in panels):
            figure.align_ylabels()
        _save(figure, file)
    return axes


def plot(panel: Panel, ax: "Axes | None", file: Path | None, title: bool) -> "Axes":
    """Without axes or a file, on a new figure of pyplot's, which a notebook shows."""
    if ax is None and file is not None:
        return write([panel], file, titles=title)[0]
    if ax is None:
        from matplotlib import pyplot

        width_in, height_in = _size_in([panel])
        _, ax = pyplot.subplots(figsize=(1.25 * width_in, 1.25 * height_in), layout="constrained")
    _draw([panel], [ax], title)
    if file is not None:
        _save(ax.figure.figure, file)
    return ax


def _draw(panels: Sequence[Panel], axes: "Sequence[Axes]", titles: bool) -> None:
    from pathlens.reports.figures.axes import draw

    for panel in panels:
        if not panel.chart.drawn:
            warnings.warn(f"There is nothing to draw. {panel.why_empty}", PathlensWarning, 1)
    draw(panels, axes, titles=titles)


@contextmanager
def _refusing_too_small() -> Iterator[None]:
    """Matplotlib would only warn, and write a figure whose labels are cut off."""
    collapsed = "constrained_layout not applied"
    with warnings.catch_warnings():
        warnings.filterwarnings("error", collapsed)
        try:
            yield
        except UserWarning as warning:
            if collapsed not in str(warning):
                raise
            raise UsageError("The labels leave no room to draw. Give a larger size.") from None


def _share_time(timed: "Sequence[Axes]", axes: "list[Axes]") -> None:
    if not timed:
        return
    starts_s, ends_s = zip(*(ax.get_xlim() for ax in timed), strict=True)
    for ax in timed:
        ax.set_xlim(min(starts_s), max(ends_s))
        if ax is not timed[-1] and axes[axes.index(ax) + 1] in timed:
            ax.set_xlabel("")
            ax.tick_params(labelbottom=False)


def _save(figure: "Figure", file: Path) -> None:
    from matplotlib import rc_context

    kind, drawn = _format(file), io.BytesIO()
    with rc_context(_FOR_FILES):
        figure.savefig(drawn, format=kind, dpi=DPI, metadata=METADATA[kind])
    write_whole(file, drawn.getvalue(), "figure", f".{kind}")


def _size_in(panels: Sequence[Panel]) -> Size:
    return WIDTH_IN, sum(it.chart.height_px / PX_PER_IN + HEADING_IN for it in panels)


def _format(file: Path) -> str:
    return file.suffix.lower().removeprefix(".")
