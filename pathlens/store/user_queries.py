"""SQL that a user wrote. DuckDB's own settings confine it, for the command and the API alike."""

import glob
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from pathlens.errors import PathlensError, UsageError, require_utf8
from pathlens.store.database import Store

#: DESCRIBE, SHOW and SUMMARIZE parse as SELECT, and PIVOT as MULTI.
_READING = (duckdb.StatementType.SELECT, duckdb.StatementType.EXPLAIN, duckdb.StatementType.MULTI)
_ONLY_READS = "Queries only read. Add --write to change the store, or -o for a file."


def confine(store: Store, files: Iterable[Path] = ()) -> Store:
    """The store, from now on kept from its settings and from all files but its own and these.

    DuckDB replaces a file through a draft beside it, so it cannot replace even these.
    """
    if store.is_read_only:  # Others in this process may share its settings.
        assert store.path
        store = store.resources.enter_context(Store.open(store.path, apart=True))
    names = [str(path.absolute()) for path in (*store.segment_files, *files)]
    folders = [str(store.scratch), *(name for name in names if not Path(name).exists())]
    store.execute("SET allowed_paths = ?::VARCHAR[]", [[*names, *map(glob.escape, names)]])
    store.execute("SET allowed_directories = ?::VARCHAR[]", [folders])
    store.execute("SET enable_external_access = false; SET lock_configuration = true")
    store.confined = store
    return store


def named_files(query: str) -> Iterator[Path]:
    """Whatever it quotes, and the files that match that as a pattern."""
    for _, text in _tokens(query):
        if (quote := text[:1]) in "'\"" and (name := text[1:-1].replace(2 * quote, quote)):
            pattern = str(Path(name).expanduser() if name.startswith("~/") else name)
            yield from map(Path, {pattern, *glob.glob(pattern, recursive=True)})  # noqa: PTH207


def run_query(store: Store, query: str, *, write: bool = False) -> duckdb.DuckDBPyRelation:
    """The last statement's result, from a confined store. One that has none gives no rows."""
    assert store.is_confined
    with explaining_mistakes():
        statements = duckdb.extract_statements(require_utf8(query))
        if not statements:
            raise UsageError('The query is empty. Try "FROM flows".')
        connection = store.connection
        if not write:
            # DuckDB has no way to let a dataset's files be read but not written.
            copies = store.segment_files and (duckdb.token_type.keyword, "COPY") in {
                (kind, text.upper()) for kind, text in _tokens(query)
            }
            if copies or any(statement.type not in _READING for statement in statements):
                raise UsageError(_ONLY_READS)
            if not store.is_read_only:
                connection = store.resources.enter_context(store.reading())
        result: duckdb.DuckDBPyRelation | None = connection.sql(query)
        return connection.sql("SELECT true AS done LIMIT 0") if result is None else result


def _tokens(query: str) -> Iterator[tuple[duckdb.token_type, str]]:
    """As DuckDB's own parser divides it."""
    text, tokens = require_utf8(query).encode(), duckdb.tokenize(query)
    ends = [*(start for start, _ in tokens[1:]), len(text)]
    for (start, kind), end in zip(tokens, ends, strict=False):
        yield kind, text[start:end].decode().strip()


@contextmanager
def explaining_mistakes() -> Iterator[None]:
    try:
        yield
    except duckdb.PermissionException:
        raise UsageError(
            "Queries see only the store. With --write they can read and create the files that "
            "they quote, but replace none."
        ) from None
    except (
        duckdb.ProgrammingError,
        duckdb.DataError,
        duckdb.NotSupportedError,
        duckdb.TransactionException,
    ) as error:
        if "read-only mode" in str(error):
            raise UsageError(_ONLY_READS) from None
        cause = " ".join(str(error).partition("\n\nLINE")[0].split())
        raise PathlensError(f'The query failed: {cause} "SHOW TABLES" lists the tables.') from error
