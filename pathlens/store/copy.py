"""A store, as its connection sees it, written to a new file."""

import os
import shutil
from pathlib import Path

from pathlens.errors import UsageError
from pathlens.scratch import scratch_folder
from pathlens.store import parquet
from pathlens.store.database import Store, can_log_beside, check_name_is_free, put_new_in_place
from pathlens.store.failures import explaining_failures
from pathlens.store.schema import DATA_TABLES


def check_new_store(path: Path) -> None:
    check_name_is_free(path)
    if os.path.lexists(path):
        raise UsageError("$path exists, and is untouched. Name a new store.", path=path)
    if not path.parent.is_dir() or path.suffix == ".parquet":
        raise UsageError(
            "$path cannot be made. Name a DuckDB file in a folder that exists.", path=path
        )


def copy_store(store: Store, path: Path) -> None:
    """Temporary tables take the place of those that they hide."""
    check_new_store(path)
    can_draft_there = can_log_beside(path) and not store.is_confined
    with (
        scratch_folder(path.parent) as beside,
        scratch_folder(beside if can_draft_there else store.scratch) as folder,
    ):
        draft = folder / "copy.duckdb"
        Store.open_for_writing(draft).close()
        with explaining_failures(path):
            store.execute(f"ATTACH {parquet.literal(str(draft))} AS pathlens_copy (READ_WRITE)")
            try:
                for table in DATA_TABLES:
                    store.execute(f"INSERT INTO pathlens_copy.{table} BY NAME FROM {table}")
                # Detaching would hide a failure to write.
                store.execute("CHECKPOINT pathlens_copy")
            finally:
                store.execute("DETACH pathlens_copy")
        check_new_store(path)
        put_new_in_place(Path(shutil.move(draft, beside)), path)


def open_copy(store: Store) -> Store:
    """It holds what `store`'s connection sees, and no way to what is hidden. It closes with it."""
    folder = store.resources.enter_context(scratch_folder())
    copy_store(store, folder / "store.duckdb")
    return store.resources.enter_context(Store.open(folder / "store.duckdb"))
