"""The DuckDB schema, its version and typed queries."""

from pathlens.store.columns import Columns
from pathlens.store.copy import copy_store
from pathlens.store.database import Row, Store, is_duckdb_file
from pathlens.store.dataset import Dataset
from pathlens.store.manifest import is_dataset
from pathlens.store.part import Part
from pathlens.store.records import CaptureFile, CaptureSet, Flow, Limit, Route
from pathlens.store.writer import RowWriter, SetWriter, label_set, remove_flows, remove_set

__all__ = [
    "CaptureFile",
    "CaptureSet",
    "Columns",
    "Dataset",
    "Flow",
    "Limit",
    "Part",
    "Route",
    "Row",
    "RowWriter",
    "SetWriter",
    "Store",
    "copy_store",
    "is_dataset",
    "is_duckdb_file",
    "label_set",
    "remove_flows",
    "remove_set",
]
