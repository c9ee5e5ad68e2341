"""Markdown tables, and keeping them current inside a page."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from testbed.programs import LabError

NO_ANSWER = "n/a"

page_option = click.option(
    "--update",
    "page",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Also replace the tables in this page.",
)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """The first column is text; the others are figures, set to the right."""
    lines = [header, ["---", *["---:"] * (len(header) - 1)], *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def percent(share: float | None) -> str:
    return NO_ANSWER if share is None else f"{share:.1%}"


def update_page(page: Path, name: str, text: str) -> None:
    """Replace what stands between `<!-- name -->` and `<!-- /name -->`."""
    start, end = f"<!-- {name} -->", f"<!-- /{name} -->"
    updated, found = re.subn(
        f"{start}.*?{end}", lambda _: f"{start}\n{text}\n{end}", page.read_text(), flags=re.DOTALL
    )
    if not found:
        raise LabError(f"{page} has no place for the table; add the lines {start} and {end}")
    page.write_text(updated)
