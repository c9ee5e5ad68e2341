"""SQL that a user wrote."""

import glob
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from pathlens.errors import PathlensError, UsageError, require_utf8
from pathlens.store.database import Store
from pathlens.store.schema import SEGMENTS

#: With its options, and any comments before it.
_EXPLAIN = re.compile(
    r"(\s|--[^\n]*\n|/\*.*?\*/)*EXPLAIN\b\s*(ANALY[SZ]E\b|\(\s*(ANALY|FORMAT)[^)]*\))?",
    re.IGNORECASE | re.DOTALL,
)
_COPY_TARGET = re.compile(r"\bTO\s+'((?:[^']|'')*)'", re.IGNORECASE)


def confine(store: Store, output: Path | None = None) -> None:
    """From now on DuckDB itself refuses every file but the store's own, and `output`."""
    own = [store.path.absolute() / SEGMENTS] if store.path and store.path.is_dir() else []
    folders = [form for it in own for form in (str(it), glob.escape(str(it)))]
    store.connection.execute("SET allowed_directories = ?::VARCHAR[]", [folders])
    store.connection.execute("SET allowed_paths = ?::VARCHAR[]", [[str(output)] if output else []])
    store.connection.execute("SET enable_external_access = false; SET lock_configuration = true")


def run_query(store: Store, query: str, *, write: bool = False) -> duckdb.DuckDBPyRelation:
    """The last statement's result. One that has none gives no rows."""
    with explaining_mistakes():
        statements = duckdb.extract_statements(require_utf8(query))
        if not statements:
            raise UsageError('The query is empty. Try "FROM flows".')
        if not write and not all(map(_only_reads, statements)):
            raise UsageError(
                "Queries only read. Add --write to change the store, or -o for a file."
            )
        result: duckdb.DuckDBPyRelation | None = store.connection.sql(query)
        return store.connection.sql("SELECT true AS done LIMIT 0") if result is None else result


def copy_targets(query: str) -> list[Path]:
    """The files that its COPY statements name."""
    return [Path(name.replace("''", "'")).expanduser() for name in _COPY_TARGET.findall(query)]


def _only_reads(statement: duckdb.Statement) -> bool:
    """DESCRIBE, SHOW and SUMMARIZE parse as SELECT. EXPLAIN ANALYZE runs what follows it."""
    if explain := _EXPLAIN.match(statement.query):
        return all(map(_only_reads, duckdb.extract_statements(statement.query[explain.end() :])))
    return statement.type == duckdb.StatementType.SELECT


@contextmanager
def explaining_mistakes() -> Iterator[None]:
    try:
        yield
    except duckdb.PermissionException:
        raise UsageError("Queries see only the store. With --write they can use files.") from None
    except (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError) as error:
        cause = " ".join(str(error).partition("\n\nLINE")[0].split())
        raise PathlensError(f'The query failed: {cause} "SHOW TABLES" lists the tables.') from error
