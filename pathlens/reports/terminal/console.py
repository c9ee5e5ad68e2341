"""One look for all terminal output."""

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table

#: Output that is not a terminal is not wrapped, so that `grep` sees whole lines.
PIPE_WIDTH = 240


def show(renderable: RenderableType) -> None:
    """Strings are never read as markup, so text from inputs stays text. Style with `Text`."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPE_WIDTH
    with console.capture() as captured:
        console.print(renderable)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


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
