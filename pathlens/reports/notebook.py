"""What a command prints, as HTML for a notebook: its tables become real ones."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from pathlens.reports.terminal.console import as_text, table
from pathlens.wording import counted

SHOWN_ROWS = 10


def html(view: RenderableType) -> str:
    # The classes keep MathJax from reading a name with dollar signs as a formula.
    classes = "tex2jax_ignore mathjax_ignore"
    return f'<div class="{classes}" style="white-space:pre-wrap">{_part(view)}</div>'


def first_rows(columns: Mapping[str, Sequence[Any]]) -> RenderableType:
    rows, count = table(*(f">{name}" for name in columns)), len(next(iter(columns.values())))
    for row in zip(*(values[:SHOWN_ROWS] for values in columns.values()), strict=True):
        rows.add_row(*(f"{cell:.6g}" if isinstance(cell, float) else str(cell) for cell in row))
    return Group(rows, counted(count, "row"))


def _part(view: RenderableType) -> str:
    if isinstance(view, Group):
        return "".join(f"<div>{_part(each) or ' '}</div>" for each in view.renderables)
    if isinstance(view, Table):
        return _table(view)
    if not isinstance(view, str | Text):
        return f"<pre>{escape(as_text(view))}</pre>"
    text = escape(str(view))
    return f"<b>{text}</b>" if isinstance(view, Text) and view.style == "bold" else text


def _table(view: Table) -> str:
    def row(cells: Iterable[RenderableType], is_header: bool = False) -> str:
        parts = []
        for column, cell in zip(view.columns, cells, strict=True):
            tag = "th" if is_header or column.style == "bold" else "td"
            style = f"text-align:{column.justify};vertical-align:top;white-space:pre-wrap"
            parts.append(f'<{tag} style="{style}">{_part(cell)}</{tag}>')
        return f"<tr>{''.join(parts)}</tr>"

    head = row((it.header for it in view.columns), True) if view.show_header else ""
    body = "".join(map(row, zip(*(it.cells for it in view.columns), strict=True)))
    return f'<table style="margin-left:0"><thead>{head}</thead><tbody>{body}</tbody></table>'
