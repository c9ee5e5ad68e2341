"""The options with which a command's table also comes as CSV or Parquet."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pathlens.errors import UsageError

if TYPE_CHECKING:
    from pathlens.reports.tables import Relation

csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print the table as CSV.")
table_file_option = click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Write the table to FILE.csv or FILE.parquet.",
)


def check_output(output: Path | None, inputs: Iterable[str | os.PathLike[str]]) -> None:
    """Refuses at once what could not be written, or would overwrite an input."""
    if output is None:
        return
    if not output.parent.is_dir():
        raise UsageError(f"{output} cannot be written: its folder does not exist. Create it first.")
    if output.exists() and any(Path(it).exists() and output.samefile(it) for it in inputs):
        raise UsageError(f"{output} is an input and would be overwritten. Name another file.")


def deliver_table(relation: Relation, output: Path | None) -> None:
    """To the file if one is named, or else as CSV on standard output."""
    from pathlens.reports.tables import save_table, write_csv

    if output:
        save_table(relation, output)
    else:
        write_csv(relation.columns, relation.iter_rows(), sys.stdout)
