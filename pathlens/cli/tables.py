"""The options with which a command's table also comes as CSV or Parquet."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from pathlens.store.tables import Relation

csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print the table as CSV.")
table_file_option = click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Write the table to FILE.csv or FILE.parquet.",
)


def deliver_table(relation: Relation, output: Path | None) -> None:
    """To the file if one is named, or else as CSV on standard output."""
    from pathlens.store.tables import save_table, write_csv

    if output:
        save_table(relation, output)
    else:
        write_csv(relation.columns, relation.iter_rows(), sys.stdout)
