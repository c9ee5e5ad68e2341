"""One look for all terminal output."""

import os
from functools import partial

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table

#: Output that is not a terminal is wrapped only if COLUMNS is set: `grep` wants whole lines.
PIPE_WIDTH = 240
TEXT_WIDTH = 120

#: Strings are never read as markup, so text from inputs stays text. Style with `Text`.
_console = partial(Console, markup=False, highlight=False, emoji=False)


def show(renderable: RenderableType) -> None:
    console = _console()
    if not console.is_terminal and "COLUMNS" not in os.environ:
        console.width = PIPE_WIDTH
    print(_captured(console, renderable))


def as_text(renderable: RenderableType) -> str:
    """Without colour, for a result's `repr`."""
    return _captured(_console(width=TEXT_WIDTH, color_system=None, force_jupyter=False), renderable)


def _captured(console: Console, renderable: RenderableType) -> str:
    with console.capture() as captured:
        console.print(renderable)
    return "\n".join(line.rstrip() for line in captured.get().splitlines())


def table(*headers: str) -> Table:
    """A header that starts with `>` marks a column of numbers."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for header in headers:
        if header.startswith(">"):
            result.add_column(header[1:], justify="right", no_wrap=True)
        else:
            result.add_column(header, overflow="fold")
    return result


def labelled(*rows: tuple[str, RenderableType]) -> Table:
    """Lines that each start with a label, as on the first screen."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column(style="bold", min_width=9, no_wrap=True)
    grid.add_column(overflow="fold")
    for row in rows:
        grid.add_row(*row)
    return grid
