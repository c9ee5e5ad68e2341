"""Adding to a Parquet dataset, through the same tables as a store."""

import fcntl
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from pathlens.errors import PathlensError, require_utf8
from pathlens.store import parquet
from pathlens.store.database import UNPUBLISHED_SEGMENTS, Store
from pathlens.store.manifest import (
    FILE_NAME,
    LOCK,
    SMALL_TABLES,
    Manifest,
    SegmentFile,
    checksum,
    is_dataset,
    new_file_name,
)
from pathlens.store.older import RETIRED_TABLES
from pathlens.store.schema import DATA_TABLES, FORMAT_VERSION, SEGMENTS

#: The flows of each file of segments: a set's own, and those joined from each two sets.
_FILE_FLOWS = f"""
SELECT set_id, min(id) FILTER (vantage = 'both'), min(id), max(id) FROM flow_rows LEFT JOIN (
    SELECT by_flow_id AS id, [min(set_id), max(set_id)] AS joined_sets
    FROM replacements JOIN flow_rows ON id = flow_id GROUP BY by_flow_id
) USING (id)
WHERE id IN (SELECT flow_id FROM {UNPUBLISHED_SEGMENTS})
GROUP BY set_id, if(vantage = 'both', joined_sets, NULL) ORDER BY 3
"""


class Dataset(Store):
    """Changes stay in this process, and out of readers' sight, until `publish`."""

    def __init__(self, folder: Path) -> None:
        super().__init__(None, read_only=False)
        self.path = self.folder = folder
        self._segment_files: list[SegmentFile] = []
        self._sha256: dict[str, str] = {}

    @classmethod
    @contextmanager
    def updating(cls, folder: Path) -> Iterator[Self]:
        """The dataset in `folder`, which is made if it is missing or empty."""
        require_utf8(str(folder.absolute()))
        _check_folder(folder)
        with _locked(folder), cls(folder) as dataset, dataset.explaining_failures():
            if not is_dataset(folder):
                Manifest(FORMAT_VERSION).write(folder)
            manifest = dataset._load_dataset(folder)
            dataset._sha256 = manifest.sha256
            dataset.add_segment_files(manifest.segments)
            for table in DATA_TABLES:
                (folder / table).mkdir(exist_ok=True)
            _remove_unlisted(folder, manifest)
            yield dataset

    def writable(self, table: str) -> str:
        return UNPUBLISHED_SEGMENTS if table == SEGMENTS else table

    def add_segment_files(self, files: Iterable[SegmentFile]) -> None:
        """Also lets go of the files whose flows have been removed."""
        query = "SELECT DISTINCT set_id, if(vantage = 'both', id, NULL) FROM flow_rows"
        owners = set(self.execute(query))
        self._segment_files = [
            file
            for file in (*self._segment_files, *files)
            if (file.set_id, file.joined_flow_id) in owners
        ]
        paths = [self.folder / file.name for file in self._segment_files]
        published = f"{self._segments_in(paths)} UNION ALL" if paths else ""
        self._view_segments(f"{published} FROM {UNPUBLISHED_SEGMENTS}")

    def publish(self) -> None:
        self.add_segment_files([])
        tables = {table: self._write(table, f"FROM {table}") for table in SMALL_TABLES}
        segments = [*self._segment_files, *self._write_unpublished_segments()]
        manifest = Manifest(FORMAT_VERSION, tables, segments)
        for name in sorted(manifest.file_names):
            manifest.sha256[name] = self._sha256.get(name) or checksum(self.folder / name)
        manifest.write(self.folder)
        _remove_unlisted(self.folder, manifest)

    def _write_unpublished_segments(self) -> Iterator[SegmentFile]:
        groups = self.execute(_FILE_FLOWS)
        for set_id, joined_flow_id, first, last in groups:
            query = f"FROM {UNPUBLISHED_SEGMENTS} WHERE flow_id BETWEEN {first} AND {last}"
            yield SegmentFile(self._write(SEGMENTS, query), set_id, joined_flow_id)

    def _write(self, table: str, query: str) -> str:
        name = new_file_name(table)
        self.execute(parquet.copy(query, self.folder / name))
        return name


def _remove_unlisted(folder: Path, manifest: Manifest) -> None:
    """Files that have been replaced, or that an interrupted run left."""
    listed = manifest.file_names
    for table in (*DATA_TABLES, *RETIRED_TABLES):
        for file in (folder / table).glob("*"):
            name = f"{table}/{file.name}"
            if FILE_NAME.fullmatch(name) and name not in listed:
                file.unlink()


def _check_folder(folder: Path) -> None:
    """Refuses, before anything is written, a folder that holds something else."""
    if is_dataset(folder):
        Store.open(folder).close()
    elif folder.is_file() or any(not file.name.startswith(".") for file in folder.glob("*")):
        raise PathlensError(
            "$folder is neither a dataset nor an empty folder. It is untouched; name another.",
            folder=folder,
        )


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    try:
        folder.mkdir(exist_ok=True)
        lock = (folder / LOCK).open("a")
    except OSError as error:
        raise PathlensError(
            f"$folder cannot be written: {error.strerror}. Choose a folder you can write to.",
            folder=folder,
        ) from error
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PathlensError(
                "$folder is in use by another ingest. Try again when it has ended.", folder=folder
            ) from None
        yield
