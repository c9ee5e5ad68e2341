"""SQL that a user wrote."""

from collections.abc import Iterator
from contextlib import contextmanager

import duckdb

from pathlens.errors import PathlensError, UsageError
from pathlens.store.database import Store

#: DESCRIBE, SHOW and SUMMARIZE parse as SELECT. COPY is left out: it could overwrite a capture.
_READING = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN)


def run_query(store: Store, query: str, *, write: bool = False) -> duckdb.DuckDBPyRelation:
    """The last statement's result. One that has none gives no rows."""
    with explaining_mistakes():
        statements = duckdb.extract_statements(query)
        if not statements:
            raise UsageError('The query is empty. Try "FROM flows".')
        if not write and any(statement.type not in _READING for statement in statements):
            raise UsageError(
                "Queries only read. Add --write to change the store, or -o for a file."
            )
        result: duckdb.DuckDBPyRelation | None = store.connection.sql(query)
        return store.connection.sql("SELECT true AS done LIMIT 0") if result is None else result


@contextmanager
def explaining_mistakes() -> Iterator[None]:
    try:
        yield
    except (duckdb.ProgrammingError, duckdb.DataError, duckdb.NotSupportedError) as error:
        cause = " ".join(str(error).partition("\n\nLINE")[0].split())
        raise PathlensError(f'The query failed: {cause} "SHOW TABLES" lists the tables.') from error
