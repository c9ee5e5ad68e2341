from __future__ import annotations

import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING

import click

from pathlens.cli.options import anonymize_option, answer, json_option
from pathlens.cli.progress import progress_bar
from pathlens.cli.tables import csv_option, table_file_option
from pathlens.errors import UsageError
from pathlens.files import check_output, is_vacant

if TYPE_CHECKING:
    from pathlens.store import Store

#: A table for reading, not for piping: more rows than this go better as CSV.
SHOWN_ROWS = 1000


@click.command("sql")
@click.argument("store", type=click.Path(path_type=Path, readable=False))
@click.argument("query")
@click.option("--write", is_flag=True, help="Let the query change the store and use files.")
@anonymize_option
@json_option
@csv_option
@table_file_option
def command(
    store: Path,
    query: str,
    write: bool,
    anonymize: bool,
    as_json: bool,
    as_csv: bool,
    output: Path | None,
) -> None:
    """Query a store with DuckDB's SQL.

    Its views include flows, segments, losses, episodes, limit_spans, transfers, paths, connections,
    waits and captures. "DESCRIBE losses" lists a view's columns.

    \b
    Examples:
      pathlens sql transfer.duckdb "SELECT dst_port, lost_segments FROM flows"
      pathlens sql transfer.duckdb "FROM delays WHERE flow_id = 1" -o delays.parquet
    """
    from pathlens.features.anonymize import Pseudonyms
    from pathlens.reports.terminal.console import table
    from pathlens.store.copy import open_copy
    from pathlens.store.user_queries import confine, explaining_mistakes, named_files, run_query
    from pathlens.tables import print_csv, table_file
    from pathlens.wording import UNKNOWN, harmless

    if as_csv and (as_json or output):
        raise click.UsageError("--csv goes with neither --json nor -o.")
    if anonymize and write:
        raise click.UsageError(
            "--anonymize only reads. `pathlens ingest --anonymize` makes a copy."
        )
    check_output(output, "table", [store])
    files = [path for path in named_files(query) if _may_be_used(path)] if write else []
    opened = _open(store, write=write)
    with opened, opened.explaining_failures(), explaining_mistakes(), ExitStack() as outputs:
        if anonymize:
            Pseudonyms().hide_names(opened)
            opened = open_copy(opened)
        draft, save = outputs.enter_context(table_file(output)) if output else (None, print_csv)
        opened = confine(opened, [*files, *filter(None, [draft])])
        relation = run_query(opened, query, write=write)
        if as_csv or output:
            save(relation)
            return
        names = relation.columns
        with progress_bar("Querying"):
            rows = (relation if as_json else relation.limit(SHOWN_ROWS + 1)).fetchall()
    shown = table(*(harmless(name).lstrip(">") for name in names))
    for row in rows[: 0 if as_json else SHOWN_ROWS]:
        shown.add_row(*(UNKNOWN if cell is None else harmless(cell) for cell in row))
    if len(rows) > SHOWN_ROWS:
        shown.caption = f"The first {SHOWN_ROWS:,} rows. --csv prints them all."
    answer({"columns": names, "rows": rows}, lambda: shown, as_json=as_json)


def _open(path: Path, *, write: bool) -> Store:
    """A folder that `analyze` wrote stands for its store."""
    from pathlens.ingest import open_store
    from pathlens.ingest.inputs import classify
    from pathlens.store import Store

    stores = classify([path]).stores if path.is_dir() else [path]
    if len(stores) != 1:
        raise UsageError(
            f"$path holds {len(stores)} stores. Give one from `pathlens ingest`.", path=path
        )
    Store.open(stores[0]).close()  # Refuses a capture, which a command would read.
    return Store.open_for_writing(stores[0]) if write else open_store(stores)


def _may_be_used(path: Path) -> bool:
    """A new file, a store, or a file that is no input of pathlens."""
    from pathlens.ingest.inputs import kind_of_file

    try:
        if not os.path.lexists(path):
            return is_vacant(path)
        return path.is_file() and kind_of_file(path) in (None, "a store")
    except (OSError, ValueError):  # It was never meant for a file's name.
        return False
