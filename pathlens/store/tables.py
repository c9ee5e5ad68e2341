"""Tables as CSV and Parquet. Text from inputs stays text, also in a spreadsheet."""

import csv
import types
import typing
from collections.abc import Iterable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, TextIO

import duckdb
import numpy as np

from pathlens.errors import UsageError
from pathlens.files import replacing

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


def write_csv(names: Sequence[str], rows: Iterable[Sequence[object]], out: TextIO) -> None:
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(_inert, names))
    writer.writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(FORMULA_STARTS) else cell


def save_table(relation: Relation, path: Path) -> None:
    """The file's ending chooses the format."""
    check_table_path(path)
    with replacing(path) as draft:
        if path.suffix.lower() == ".parquet":
            relation.write_parquet(str(draft))
        else:
            with draft.open("w", encoding="utf-8", newline="") as out:
                write_csv(relation.columns, relation.iter_rows(), out)


def check_table_path(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise UsageError(f"{path} names no table format. End it in .csv or .parquet.")
