from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from pathlens.cli import whatif
from pathlens.cli.options import Request, request_options
from pathlens.cli.progress import progress_bar

if TYPE_CHECKING:
    from pathlens.replay import Change

#: From a thumbnail to a poster, whose PNG takes about 300 MB to draw.
SIZE_RANGE_IN = (1, 30)


def _size_in(_: click.Context, __: click.Parameter, text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    low, high = SIZE_RANGE_IN
    try:
        width, height = map(float, text.lower().split("x"))
    except ValueError:
        width = height = math.nan
    if not (low <= width <= high and low <= height <= high):
        raise click.BadParameter(f"write it like 3.5x2, with each from {low} to {high} inches.")
    return width, height


def _changes(settings: Sequence[str]) -> list[Change]:
    """Each setting is read by the option of `whatif` that has its name."""
    from pathlens.replay import Change, check_sweep_size

    options = {it.name: it for it in whatif.command.params if it.name in vars(Change())}
    asked: dict[str, Any] = {}
    for setting in settings:
        flag, _, text = setting.partition("=")
        if (name := flag.replace("-", "_")) not in options or not text:
            names = ", ".join(map(str, options)).replace("_", "-")
            message = f"{setting!r} is not NAME=VALUES with one of {names}."
            raise click.BadParameter(message, param_hint="--vary")
        asked[name] = options[name].type.convert(text, None, None)
    check_sweep_size(math.prod(map(len, asked.values())))
    combinations = itertools.product(*asked.values()) if asked else ()
    return [Change(**dict(zip(asked, values, strict=True))) for values in combinations]


@click.command("plot")
@click.argument("figures", metavar="FIGURE[,FIGURE...]")
@request_options
@click.option(
    "-o",
    "--output",
    required=True,
    metavar="FILE",
    type=click.Path(path_type=Path, dir_okay=False, readable=False),
    help="The file to write: .svg, .pdf or .png.",
)
@click.option(
    "--size",
    "size_in",
    metavar="WxH",
    callback=_size_in,
    help="Width and height in inches. A column of a paper takes about 3.5x2 for each figure.",
)
@click.option("--no-titles", is_flag=True, help="Leave the titles to the paper's caption.")
@click.option(
    "--vary",
    "settings",
    multiple=True,
    metavar="NAME=VALUES",
    help="For a sweep: an option of `whatif`, such as streams=1..12. May be repeated.",
)
def command(
    request: Request,
    figures: str,
    output: Path,
    size_in: tuple[float, float] | None,
    no_titles: bool,
    settings: Sequence[str],
) -> None:
    """Draw a figure for a paper, or several one below another.

    \b
    Packets   time-sequence flight throughput delay rtt losses loss-times
              reordering limits waterfall budget
    Sharing   sharing groups
    Models    gaps goodness states
    What-if   sweep sweep-delay sweep-cost changes

    \b
    Examples:
      pathlens plot time-sequence transfer.pcap --from 10 --until 12 -o recovery.pdf
      pathlens plot throughput,delay,losses transfer.pcap -o course.svg
      pathlens plot sweep transfer.pcap --vary streams=1..12 --size 3.5x2 -o sweep.pdf
    """
    from pathlens.api.figures import check_names, panels_of
    from pathlens.reports.figures import sheet
    from pathlens.reports.figures.catalogue import OF_WHATIF
    from pathlens.wording import harmless

    names, changes = check_names(figures.split(",")), _changes(settings)
    if changes and OF_WHATIF.keys().isdisjoint(names):
        raise click.UsageError(f"--vary is for the figures {', '.join(OF_WHATIF)}.")
    sheet.check_figure(output, request.inputs)
    with request.open(step="Working out the figures") as traffic:
        panels = panels_of(traffic, names, changes)
    with progress_bar("Drawing"):
        sheet.write(panels, output, size_in=size_in, titles=not no_titles)
    for panel in panels:
        if panel.chart.drawn:
            click.echo(harmless(f"{panel.title}. {panel.chart.note or ''}".strip()))
