"""Lets one thread stop the queries that others are running."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import duckdb

_connections: set["duckdb.DuckDBPyConnection"] = set()
# Reentrant, because the collector may close a forgotten store at any point.
_lock = threading.RLock()


@contextmanager
def interruptible(connection: "duckdb.DuckDBPyConnection") -> Iterator[None]:
    """Leave the block before closing the connection."""
    with _lock:
        _connections.add(connection)
    try:
        yield
    finally:
        with _lock:
            _connections.discard(connection)


def interrupt_queries() -> None:
    with _lock:
        for connection in list(_connections):
            connection.interrupt()
