"""Tables as CSV and Parquet. Text from inputs stays text, also in a spreadsheet."""

import csv
import errno
import os
import re
import sys
import types
import typing
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import duckdb
import numpy as np

from pathlens.errors import UsageError, require_utf8
from pathlens.files import replacing
from pathlens.store.failures import is_disk_full
from pathlens.wording import harmless

#: A spreadsheet reads a cell that starts with one of these as a formula (OWASP, CSV injection).
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_SQL_TYPES = {bool: "BOOLEAN", int: "BIGINT", float: "DOUBLE", str: "VARCHAR"}

Relation = duckdb.DuckDBPyRelation


def records_table(
    connection: duckdb.DuckDBPyConnection, kind: Any, records: Sequence[object]
) -> Relation:
    """Dataclass instances as a relation, with a column for each field that holds one value."""
    hints = typing.get_type_hints(kind)
    sql_types = {field.name: _sql_type(hints[field.name]) for field in fields(kind)}
    columns = {name: sql_type for name, sql_type in sql_types.items() if sql_type}
    # Text converts exactly to every type, and holds nulls alike for all. The extra first row
    # gives an empty table its columns.
    cells = {
        name: np.array(["", *(_text(getattr(record, name)) for record in records)], dtype=object)
        for name in columns
    }
    connection.register("records", cells)
    casts = ", ".join(f'"{name}"::{sql_type} AS "{name}"' for name, sql_type in columns.items())
    return connection.sql(f"SELECT {casts} FROM (FROM records OFFSET 1)")


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _sql_type(hint: Any) -> str | None:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is typing.Literal:
        return _SQL_TYPES[type(arguments[0])]
    if origin in (typing.Union, types.UnionType):
        return _sql_type(arguments[0])
    return _SQL_TYPES.get(hint)


def print_csv(relation: Relation, out: TextIO | None = None) -> None:
    writer = csv.writer(out or sys.stdout, lineterminator="\n")
    writer.writerow(map(_inert, relation.columns))
    writer.writerows(map(_inert, row) for row in relation.iter_rows())


def _inert(cell: object) -> object:
    """CSV often ends up on a terminal, so only tabs and line ends stay control characters."""
    if not isinstance(cell, str):
        return cell
    text = f"'{cell}" if cell.startswith(FORMULA_STARTS) else cell
    return text if text.isprintable() else re.sub(r"[^\t\n]+", lambda it: harmless(it[0]), text)


def save_table(relation: Relation, path: Path) -> None:
    with table_file(path) as (_, write):
        write(relation)


@contextmanager
def table_file(path: Path) -> Iterator[tuple[Path, Callable[[Relation], None]]]:
    """A draft, and what writes a table to it in the format that the ending of `path` names."""
    check_table_path(path)
    with replacing(path, "table") as draft:
        yield (
            draft,
            partial(
                _write_parquet if path.suffix.lower() == ".parquet" else _write_csv_file, draft
            ),
        )


def _write_parquet(draft: Path, relation: Relation) -> None:
    try:
        relation.write_parquet(require_utf8(str(draft)))
    except duckdb.IOException as error:
        if is_disk_full(error) and str(draft) in str(error):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from None
        raise


def _write_csv_file(draft: Path, relation: Relation) -> None:
    with draft.open("w", encoding="utf-8", newline="") as out:
        print_csv(relation, out)


def check_table_path(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError("$path names no table format. End it in .csv or .parquet.", path=path)
