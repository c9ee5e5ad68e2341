"""SQL for reading and writing Parquet files."""

import glob
from collections.abc import Iterable
from pathlib import Path

from pathlens.errors import require_utf8
from pathlens.store import schema

#: Version 2 stores times and offsets as differences, which makes segments much smaller.
COMPACT = "FORMAT parquet, COMPRESSION zstd, PARQUET_VERSION v2"
QUICK = "FORMAT parquet, COMPRESSION snappy"


def scan(files: Iterable[Path]) -> str:
    """A table of these files' rows, in order. Their names are neither patterns nor partitions."""
    names = ", ".join(literal(glob.escape(str(file.absolute()))) for file in files)
    return f"read_parquet([{names}], hive_partitioning = false, union_by_name = true)"


def copy(query: str, file: Path, options: str = COMPACT) -> str:
    return f"COPY ({query}) TO {literal(str(file.absolute()))} ({options})"


def literal(path: str) -> str:
    return schema.literal(require_utf8(path))
