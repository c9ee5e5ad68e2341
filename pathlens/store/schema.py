"""What `schema.sql` and `views.sql` say, so that no other code need list tables or columns.

Names carry meaning. A `set_id` ties a row to its capture set. Where there is a table `X_rows`, its
`id` and every `X_id` count from 0 as a set is read, and are renumbered as it is stored.
"""

import hashlib
import re
from collections.abc import Collection, Iterator, Mapping
from importlib.resources import files
from string import Template

from pathlens import _core
from pathlens.store import older

FORMAT_VERSION = 3
SEGMENTS = "segment_rows"


def script(name: str) -> str:
    """One of the two SQL files, without comments, and with the tracker's names filled in."""
    text = re.sub("--.*", "", files(__package__).joinpath(name).read_text())
    names = {"causes": _core.CAUSES, "limits": _core.CAUSE_LIMITS, "triggers": _core.TRIGGERS}
    lists = {key: str(values).replace("None", "NULL") for key, values in names.items()}
    return Template(text).substitute(lists)


def _definitions(name: str, pattern: str) -> dict[str, str]:
    return dict(re.findall(pattern, script(name), re.DOTALL))


#: Each column's type, with its constraints and compression.
TABLES = {
    table: dict(column.split(maxsplit=1) for column in re.split(r",(?![^(]*\))", body))
    for table, body in _definitions("schema.sql", r"CREATE TABLE (\w+) \((.*?)\s*\);").items()
}
VIEWS = _definitions("views.sql", r"CREATE VIEW (\w+) AS(.*?);")
#: A new store has filled the others itself.
DATA_TABLES = tuple(table for table in TABLES if table not in ("pathlens", "rules"))
#: What later stages have saved.
SAVED_TABLES = ("sharing", "sharing_stretches", "models", "model_flows", "bursts")
#: What a source writes. The others describe the sets, tie their flows together, or were saved.
ROW_TABLES = tuple(table for table in DATA_TABLES if table.endswith("_rows"))
#: A store that bears it has today's tables, views and rules.
STAMP = hashlib.sha256(repr((TABLES, VIEWS, _core.RULES)).encode()).hexdigest()

#: The columns that a store has, by table.
Layout = Mapping[str, Collection[str]]


def id_columns(table: str) -> dict[str, str]:
    """The columns that are renumbered, each with the table whose rows it numbers."""
    owners = {
        column: table if column == "id" else f"{column.removesuffix('_id')}_rows"
        for column in TABLES[table]
        if column == "id" or column.endswith("_id")
    }
    return {column: owner for column, owner in owners.items() if owner in ROW_TABLES}


#: The tables whose rows are numbered, each with the column that does it.
KEYS = {
    table: column
    for table in ROW_TABLES
    for column, owner in id_columns(table).items()
    if owner == table
}


def column_type(table: str, column: str) -> str:
    return re.split(r"\s+(?:NOT|USING)\s", TABLES[table][column])[0]


def conformed(table: str, source: str, present: Collection[str]) -> str:
    """A query of `source` with today's columns of `table`. Those not `present` are null."""
    columns = (
        f'"{column}"' if column in present else f'NULL::{column_type(table, column)} AS "{column}"'
        for column in TABLES[table]
    )
    return f"SELECT {', '.join(columns)} FROM {source}"


def upgrade(layout: Layout) -> Iterator[str]:
    """The statements that bring a store up to date. An empty database becomes a store."""
    converted = older.conversions(layout, lambda table: table)
    for table, query in converted.items():
        yield f"CREATE TEMP TABLE converted AS {query}; DROP TABLE {table}"
        yield f"{_create('TABLE', table)}; INSERT INTO {table} BY NAME FROM converted"
        yield "DROP TABLE converted"
    yield from (f"DROP TABLE {table}" for table in older.RETIRED_TABLES if converted)
    for table, columns in TABLES.items():
        if table in converted:
            continue
        if table not in layout:
            yield _create("TABLE", table)
            continue
        for column in columns:
            if column not in layout[table]:
                yield f'ALTER TABLE {table} ADD "{column}" {column_type(table, column)}'
    yield f"DELETE FROM pathlens; INSERT INTO pathlens VALUES ({FORMAT_VERSION})"
    yield f"COMMENT ON TABLE pathlens IS '{STAMP}'"
    yield f"DELETE FROM rules; INSERT INTO rules {_rules()}"
    yield from (f"CREATE OR REPLACE VIEW {name} AS {query}" for name, query in VIEWS.items())


def overlay(layout: Layout, database: str) -> Iterator[str]:
    """The statements that show one connection an older store as up to date, and leave it be."""
    converted = older.conversions(layout, lambda table: f"{database}.main.{table}")
    for table in DATA_TABLES:
        if table in converted:
            columns = conformed(table, f"{database}.main.{table} WHERE false", layout[table])
            yield f"CREATE TEMP VIEW {table} AS {columns} UNION ALL BY NAME ({converted[table]})"
        elif table not in layout:
            yield _create("TEMP TABLE", table)
        elif list(layout[table]) != list(TABLES[table]):
            query = conformed(table, f"{database}.main.{table}", layout[table])
            yield f"CREATE TEMP VIEW {table} AS {query}"
    yield f"{_create('TEMP TABLE', 'rules')}; INSERT INTO temp.rules {_rules()}"
    yield from (f"CREATE TEMP VIEW {name} AS {query}" for name, query in VIEWS.items())


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _create(kind: str, table: str) -> str:
    columns = ", ".join(f'"{column}" {rest}' for column, rest in TABLES[table].items())
    return f"CREATE {kind} {table} ({columns})"


def _rules() -> str:
    rows = (f"({id}, {literal(name)}, {literal(meaning)})" for id, name, meaning in _core.RULES)
    return f"VALUES {', '.join(rows)}"
