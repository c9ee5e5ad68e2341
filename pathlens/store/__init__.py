"""The DuckDB schema, its version and typed queries."""

from pathlens.store.database import Columns, Row, Store, is_duckdb_file
from pathlens.store.records import CaptureFile, CaptureSet, Flow, Limit
from pathlens.store.writer import SetWriter, remove_set

__all__ = [
    "CaptureFile",
    "CaptureSet",
    "Columns",
    "Flow",
    "Limit",
    "Row",
    "SetWriter",
    "Store",
    "is_duckdb_file",
    "remove_set",
]
