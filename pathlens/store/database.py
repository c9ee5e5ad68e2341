"""Opening and creating stores."""

import fcntl
import os
import shutil
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import duckdb
from numpy.typing import NDArray

from pathlens.errors import PathlensError, require_utf8
from pathlens.interrupts import interruptible
from pathlens.scratch import scratch_folder
from pathlens.store import older, parquet, schema
from pathlens.store.columns import Columns
from pathlens.store.failures import explaining_failures
from pathlens.store.manifest import Manifest, is_dataset
from pathlens.store.schema import FORMAT_VERSION, SEGMENTS
from pathlens.store.spool import Spool

#: DuckDB's buffers. With the tracker's, a process stays under 1 GB; the rest spills to disk.
MEMORY_LIMIT = "400MB"
#: While a file is filled: a row group of each table. More would only cache what nobody reads.
INGEST_MEMORY_LIMIT = "160MB"
#: A DuckDB file has these bytes after its first checksum.
DUCKDB_MAGIC = (8, b"DUCK")
#: In a dataset, `segment_rows` is a view of its files, and the table takes this name.
UNPUBLISHED_SEGMENTS = "unpublished_segment_rows"

Row = dict[str, Any]


def is_duckdb_file(path: Path) -> bool:
    offset, magic = DUCKDB_MAGIC
    with path.open("rb") as file:
        return file.read(offset + len(magic))[offset:] == magic


def check_name_is_free(path: Path) -> None:
    require_utf8(str(path.absolute()))
    if (log := Path(f"{path}.wal")).exists() and not path.exists():
        raise PathlensError(
            "$log would be taken for the new store's log. Remove it, or name another store.",
            log=log,
        )


def put_new_in_place(draft: Path, path: Path) -> None:
    """Never over a store that another process has made meanwhile."""
    try:
        path.hardlink_to(draft)
    except OSError:  # it exists, or the file system has no links
        if not os.path.lexists(path):
            draft.rename(path)


def can_log_beside(path: Path) -> bool:
    """DuckDB takes what follows a question mark for a URL's query, and misnames the log."""
    return "?" not in os.path.realpath(path)


@contextmanager
def _working_copy(path: Path, scratch: Path) -> Iterator[Path]:
    """A copy to write to. It takes the store's place afterwards, unless that has been removed."""
    copy, target, is_new = scratch / "store.duckdb", path.resolve(), not path.exists()
    with ExitStack() as held:
        if not is_new:
            try:
                fcntl.flock(held.enter_context(path.open("rb")), fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise PathlensError(
                    "$path is in use. Try again when that has ended.", path=path
                ) from None
            shutil.copy(path, copy)
        yield copy
        if is_new or path.exists():
            with scratch_folder(target.parent) as folder:
                Path(shutil.copy(copy, folder)).replace(target)


class Store:
    """A connection to a store. Close it, or use it in a `with` block."""

    def __init__(self, path: Path | None, *, read_only: bool) -> None:
        self.path, self.is_read_only = path, read_only
        #: Where a user's queries go: itself, or another connection to the same rows.
        self.confined: Store | None = None
        self.is_closed = False
        #: Threads share the connection, whose temporary tables no other sees, and take turns.
        self.turn = threading.RLock()
        #: Of a dataset that was opened for reading.
        self.segment_files: Sequence[Path] = ()
        #: Whether its one capture set's segments may go to a `spool` in place of their table.
        self.may_spool = False
        self.spool: Spool | None = None
        config: dict[str, Any] = {
            "autoinstall_known_extensions": False,
            "memory_limit": INGEST_MEMORY_LIMIT if path and not read_only else MEMORY_LIMIT,
            "python_enable_replacements": False,
            # Each row group is written as it fills, rather than five at a time.
            "write_buffer_row_group_count": 1,
            # The oldest DuckDB that users' own tools are likely to bring.
            "storage_compatibility_version": "v1.4.0",
        }
        if path and not read_only:
            # Otherwise each row group's buffers go back to the system, and are faulted in again.
            config["block_allocator_memory"] = INGEST_MEMORY_LIMIT
        with ExitStack() as resources, self.explaining_failures():
            self.scratch = scratch = resources.enter_context(scratch_folder())
            if path and not read_only and not can_log_beside(path):
                path = resources.enter_context(_working_copy(path, scratch))
            # An absolute path cannot be taken for one of DuckDB's special names.
            database = require_utf8(str(path.absolute())) if path else ":memory:"
            self.connection = duckdb.connect(database, read_only=read_only, config=config)
            resources.callback(self.connection.close)
            resources.enter_context(interruptible(self.connection))
            self.execute("SET temp_directory = ?", [str(scratch)])
            self.execute("SET enable_progress_bar = false")
            #: What closes with it.
            self.resources = resources.pop_all()

    @classmethod
    def temporary(cls) -> Self:
        store = cls(None, read_only=False)
        store._upgrade()
        return store

    @classmethod
    def open(cls, path: Path, *, apart: bool = False) -> Self:
        """An existing store or dataset, for reading.

        The connections of a process to one file share their settings, unless they are `apart`.
        """
        if is_dataset(path):
            return cls._open_dataset(path)
        try:
            if not is_duckdb_file(path):
                raise PathlensError(
                    "$path is not a store. Make one with `pathlens ingest`.", path=path
                )
        except OSError as error:
            raise PathlensError(
                f"$path: {error.strerror}. Check the store's path.", path=path
            ) from error
        store = cls(None, read_only=False) if apart else cls(path, read_only=True)
        try:
            store.path, store.is_read_only = path, True
            with store.explaining_failures():
                if apart:
                    file = parquet.literal(str(path.absolute()))
                    store.execute(f"ATTACH {file} AS store (READ_ONLY); USE store")
                store._check_format()
                if not store._is_current():
                    name = store.value("SELECT current_database()").replace('"', '""')
                    store._run(schema.overlay(store._layout(), f'"{name}"'))
        except BaseException:
            store.close()
            raise
        return store

    @classmethod
    def _open_dataset(cls, folder: Path) -> Self:
        store = cls(None, read_only=False)
        store.path = folder
        try:
            if paths := [folder / file.name for file in store._load_dataset(folder).segments]:
                store._view_segments(store._segments_in(paths))
                store.segment_files = paths
        except BaseException:
            store.close()
            raise
        return store

    def _load_dataset(self, folder: Path) -> Manifest:
        """Creates a store's tables, and fills all but the segments."""
        manifest = Manifest.read(folder, FORMAT_VERSION)
        self._check_version(manifest.format_version)
        manifest.verify(folder)
        self._upgrade()
        with self.explaining_failures():
            # Every query of the segments would otherwise read each file's footer again.
            self.execute("SET parquet_metadata_cache = true")
            files = {
                table: parquet.scan([folder / name]) for table, name in manifest.tables.items()
            }
            converted = older.conversions(files, files.__getitem__)
            for table in files.keys() & schema.TABLES:
                rows = converted.get(table, f"FROM {files[table]}")
                self.execute(f"INSERT INTO {table} BY NAME {rows}")
            self.execute(f"ALTER TABLE {SEGMENTS} RENAME TO {UNPUBLISHED_SEGMENTS}")
            self._view_segments(f"FROM {UNPUBLISHED_SEGMENTS}")
        return manifest

    def _segments_in(self, files: Sequence[Path]) -> str:
        """A query of a dataset's segments. Older files lack the newer columns."""
        source = parquet.scan(files)
        with self.explaining_failures():
            return schema.conformed(SEGMENTS, source, self.connection.sql(f"FROM {source}").columns)

    def _view_segments(self, query: str) -> None:
        with self.explaining_failures():
            self.execute(f"CREATE OR REPLACE VIEW {SEGMENTS} AS {query}")

    @classmethod
    def open_for_writing(cls, path: Path) -> Self:
        """A store to add to. It is checked before anything could change it, or else created."""
        if is_dataset(path):
            raise PathlensError(
                "$path is a dataset, which only ingest changes. For a store that you can change, "
                "run `pathlens ingest $path --db FILE`.",
                path=path,
            )
        if path.exists():
            cls.open(path).close()
        else:
            cls._create(path)
        store = cls(path, read_only=False)
        try:
            if not store._is_current():
                store._upgrade()
        except BaseException:
            store.close()
            raise
        return store

    @classmethod
    def _create(cls, path: Path) -> None:
        """Builds it under another name, so that no half-made store is ever in place."""
        check_name_is_free(path)
        try:
            with scratch_folder(path.parent) as folder:
                draft = folder / path.name
                with cls(draft, read_only=False) as store:
                    store.path = path
                    store._upgrade()
                put_new_in_place(draft, path)
        except OSError as error:
            raise PathlensError(
                f"$path cannot be created: {error.strerror}. Choose a folder you can write to.",
                path=path,
            ) from error

    def _upgrade(self) -> None:
        """Creates or migrates the schema, in one transaction: a kill leaves the old or the new."""
        with self.transaction():
            self._run(schema.upgrade(self._layout()))
        # Closing would hide a failure to write, and leave the schema in the log.
        with self.explaining_failures():
            self.execute("CHECKPOINT")

    def _is_current(self) -> bool:
        stamp = self.value("SELECT comment FROM duckdb_tables() WHERE table_name = 'pathlens'")
        return bool(stamp == schema.STAMP)

    def _layout(self) -> schema.Layout:
        tables = self.execute("SELECT table_name FROM duckdb_tables()")
        known = {*schema.TABLES, *older.RETIRED_TABLES}
        return {name: self.connection.table(name).columns for (name,) in tables if name in known}

    def _run(self, statements: Iterable[str]) -> None:
        self.execute(";\n".join(statements))

    def _check_format(self) -> None:
        try:
            version = self.value("SELECT max(format_version)::INTEGER FROM pathlens")
        except (duckdb.ProgrammingError, duckdb.DataError):
            version = None
        if version is None:
            raise PathlensError(
                "$path is a DuckDB file but not a pathlens store. It is untouched; "
                "name another file.",
                path=self.path,
            )
        self._check_version(version)

    def _check_version(self, version: int) -> None:
        if version > FORMAT_VERSION:
            raise PathlensError(
                f"$path has store format {version}, and this release reads up to "
                f"{FORMAT_VERSION}. It is untouched; upgrade pathlens.",
                path=self.path,
            )

    def shadow(self, table: str, query: str) -> None:
        """Shows this connection the query's rows in place of the table's."""
        self.execute(f"CREATE TEMP TABLE shadow AS {query}")
        kind = self.value(
            "SELECT 'VIEW' FROM duckdb_views() WHERE temporary AND view_name = ?", [table]
        )
        self.execute(f"DROP {kind or 'TABLE'} IF EXISTS temp.main.{table}")
        self.execute(f"ALTER TABLE shadow RENAME TO {table}")

    def writable(self, table: str) -> str:
        """Where new rows of `table` go."""
        return table

    def explaining_failures(self) -> AbstractContextManager[None]:
        return explaining_failures(self.path or "the temporary store")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with self.explaining_failures():
            self.connection.begin()
            try:
                yield
            except BaseException:
                self.connection.rollback()
                raise
            self.connection.commit()

    @contextmanager
    def reading(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Another connection, through which nothing can be changed."""
        with self.connection.cursor() as connection, interruptible(connection):
            connection.execute("BEGIN TRANSACTION READ ONLY")
            yield connection

    @contextmanager
    def registered(self, columns: Columns) -> Iterator[None]:
        """Offers NumPy columns to queries as the table `batch`."""
        batch = dict(columns)
        with self.turn:
            self.connection.register("batch", batch)
            try:
                yield
            finally:
                # A failed transaction refuses this too, which would hide why it failed.
                with suppress(duckdb.TransactionException):
                    self.connection.unregister("batch")
                # A transaction holds on to whatever was registered in it until it ends.
                batch.clear()

    def insert(self, table: str, columns: Columns) -> None:
        with self.registered(columns):
            self.execute(f"INSERT INTO {self.writable(table)} BY NAME FROM batch")

    def make_room_for_joins(self) -> None:
        """Lifts the limit under which a file is filled."""
        self.execute(f"SET memory_limit = '{MEMORY_LIMIT}'")

    def execute(self, query: str, parameters: object = ()) -> list[tuple[Any, ...]]:
        with self.turn:
            return self.connection.execute(query, parameters).fetchall()

    def value(self, query: str, parameters: Sequence[object] = ()) -> Any:
        rows = self.execute(query, parameters)
        return rows[0][0] if rows else None

    def rows(self, query: str, parameters: Sequence[object] = ()) -> list[Row]:
        with self.turn:
            result = self.connection.execute(query, parameters)
            names, rows = [column[0] for column in result.description], result.fetchall()
        return [dict(zip(names, row, strict=True)) for row in rows]

    def columns(self, query: str, parameters: Sequence[object] = ()) -> dict[str, NDArray[Any]]:
        """A column that holds nulls is a masked array."""
        with self.turn:
            columns: dict[str, Any] = self.connection.execute(query, parameters).fetchnumpy()
        return columns

    @property
    def is_confined(self) -> bool:
        """Whether DuckDB has been kept from all files but its own."""
        return self.confined is self

    def close(self) -> None:
        self.is_closed = True
        with self.turn, self.explaining_failures():
            self.resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
