"""Turns DuckDB's failures into advice."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from pathlens.errors import PathlensError

DISK_FULL = ("No space left", "File too large", "quota exceeded")


@contextmanager
def explaining_failures(place: Path | str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        if advice := _advice(error):
            raise PathlensError(f"{place} {advice}") from error
        raise


def _advice(error: duckdb.Error) -> str | None:
    """None for a mistake in a query."""
    cause = str(error).partition("\n")[0]
    if isinstance(error, duckdb.ConnectionException) or "set lock on file" in cause:
        return "is in use by another process or connection. Try again when it has ended."
    if any(words in str(error) for words in DISK_FULL):
        return "has filled its disk. What it held is intact; free space and run again."
    if "Permission denied" in cause or "Read-only" in cause:
        return "may not be written or read. Check its permissions and its folder's."
    if ".parquet" in cause or type(error) is duckdb.Error:
        return f"has a missing or damaged file ({cause}). Restore it, or ingest afresh."
    if isinstance(error, duckdb.OperationalError | duckdb.FatalException | duckdb.InternalError):
        return f"cannot be used ({cause}). Upgrade pathlens, or ingest into a new store."
    return None
