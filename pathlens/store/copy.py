"""A store, as its connection sees it, written to a new file."""

import os
import tempfile
from pathlib import Path

from pathlens.errors import UsageError
from pathlens.store.database import Store
from pathlens.store.schema import DATA_TABLES


def check_new_store(path: Path) -> None:
    if os.path.lexists(path):
        raise UsageError(f"{path} exists, and is untouched. Name a new store.")
    if not path.parent.is_dir() or path.suffix == ".parquet":
        raise UsageError(f"{path} cannot be made. Name a DuckDB file in a folder that exists.")


def copy_store(store: Store, path: Path) -> None:
    """Temporary tables take the place of those that they hide."""
    check_new_store(path)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".pathlens-") as folder:
        draft = Path(folder, "copy.duckdb").absolute()
        Store.open_for_writing(draft).close()
        quoted, execute = str(draft).replace("'", "''"), store.connection.execute
        with store.explaining_failures():
            execute(f"ATTACH '{quoted}' AS pathlens_copy (READ_WRITE)")
            try:
                for table in DATA_TABLES:
                    execute(f"INSERT INTO pathlens_copy.{table} BY NAME FROM {table}")
            finally:
                execute("DETACH pathlens_copy")
        draft.rename(path)
