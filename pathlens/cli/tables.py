"""The options with which a command's table also comes as CSV or Parquet."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from pathlens.tables import Relation

csv_option = click.option("--csv", "as_csv", is_flag=True, help="Print the table as CSV.")
table_file_option = click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Write the table to FILE.csv or FILE.parquet.",
)


def deliver_table(relation: Relation, output: Path | None) -> None:
    """To the file if one is named, or else as CSV on standard output."""
    from pathlens.tables import print_csv, save_table

    if output:
        save_table(relation, output)
    else:
        print_csv(relation)
