from contextlib import ExitStack
from pathlib import Path

import click

from pathlens.cli.options import anonymize_option, answer, json_option
from pathlens.cli.tables import csv_option, table_file_option
from pathlens.files import check_output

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
    from pathlens.store import Store
    from pathlens.store.copy import open_copy
    from pathlens.store.user_queries import confine, copy_targets, explaining_mistakes, run_query
    from pathlens.tables import print_csv, table_file
    from pathlens.wording import UNKNOWN, harmless

    if as_csv and (as_json or output):
        raise click.UsageError("--csv goes with neither --json nor -o.")
    if anonymize and write:
        raise click.UsageError(
            "--anonymize only reads. `pathlens ingest --anonymize` makes a copy."
        )
    check_output(output, [store])
    for target in copy_targets(query) if write else ():
        check_output(target)
    opened = Store.open_for_writing(store) if write and store.exists() else Store.open(store)
    with opened, opened.explaining_failures(), explaining_mistakes(), ExitStack() as outputs:
        if anonymize:
            Pseudonyms().hide_names(opened)
            opened = open_copy(opened)
        draft, save = outputs.enter_context(table_file(output)) if output else (None, print_csv)
        if not write:
            confine(opened, draft)
        relation = run_query(opened, query, write=write)
        if as_csv or output:
            save(relation)
            return
        names = relation.columns
        rows = (relation if as_json else relation.limit(SHOWN_ROWS + 1)).fetchall()
    shown = table(*(harmless(name).lstrip(">") for name in names))
    for row in rows[: 0 if as_json else SHOWN_ROWS]:
        shown.add_row(*(UNKNOWN if cell is None else harmless(cell) for cell in row))
    if len(rows) > SHOWN_ROWS:
        shown.caption = f"The first {SHOWN_ROWS:,} rows. --csv prints them all."
    answer({"columns": names, "rows": rows}, lambda: shown, as_json=as_json)
