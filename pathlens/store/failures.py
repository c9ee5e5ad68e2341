"""Turns DuckDB's failures into advice."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from pathlens.errors import PathlensError

DISK_FULL = ("No space left", "File too large", "quota exceeded")
FULL_DISK_ADVICE = "has filled its disk. What it held is intact; free space and run again."

LOST_FILE = "has a missing or damaged file"
LOST_FILE_ADVICE = "If an ingest has just changed it, open it again. Else restore it."


@contextmanager
def explaining_failures(place: Path | str) -> Iterator[None]:
    try:
        yield
    except (duckdb.Error, RuntimeError) as error:
        # DuckDB takes Ctrl-C for its own.
        if isinstance(error, duckdb.InterruptException) or str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        if is_disk_full(error) and "duckdb_temp_" in str(error):
            raise no_temporary_room() from error
        if advice := _advice(error):
            raise PathlensError(
                f"$place {advice}", place=place, cause=_first_line(error)
            ) from error
        raise


def no_temporary_room() -> PathlensError:
    return PathlensError(
        "$folder has no room for temporary files. Free space there, or "
        "set TMPDIR to another folder.",
        folder=tempfile.gettempdir(),
    )


def is_disk_full(error: Exception) -> bool:
    return any(words in str(error) for words in DISK_FULL)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0]


def _advice(error: Exception) -> str | None:
    """None for a mistake in a query."""
    cause = _first_line(error)
    if isinstance(error, duckdb.ConnectionException) or "set lock on file" in cause:
        return "is in use by another process or connection. Try again when it has ended."
    if isinstance(error, duckdb.OutOfMemoryException):
        return "is intact, but the work needs more memory than it may use. Ask for less at a time."
    if is_disk_full(error):
        return FULL_DISK_ADVICE
    if "Permission denied" in cause or "Read-only" in cause:
        return "may not be written or read. Check its permissions and its folder's."
    if ".parquet" in cause or type(error) is duckdb.Error:
        return f"{LOST_FILE} ($cause). {LOST_FILE_ADVICE}"
    if isinstance(error, duckdb.OperationalError | duckdb.FatalException | duckdb.InternalError):
        return "cannot be used ($cause). Upgrade pathlens, or ingest into a new store."
    return None
