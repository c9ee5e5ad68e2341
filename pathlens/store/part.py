"""A capture set that a worker has tracked, as a folder of Parquet files that awaits its ids."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from pathlens import _core
from pathlens.errors import PathlensError
from pathlens.store import parquet
from pathlens.store.columns import Columns
from pathlens.store.failures import FULL_DISK_ADVICE, explaining_failures, is_disk_full
from pathlens.store.records import CaptureFile, CaptureSet
from pathlens.store.schema import SEGMENTS
from pathlens.store.writer import RowWriter, SetWriter

DESCRIPTION = "set.json"
SEGMENT_FILE = f"{SEGMENTS}-all.parquet"
_THREAD = threading.local()


@dataclass(frozen=True)
class Part:
    """Its folder appears only when it is complete."""

    folder: Path

    def write(self, read: Callable[[RowWriter, Path], CaptureSet]) -> None:
        """`read` is given a file for the segments, and a writer for the other rows."""
        staging = self.folder.parent
        with (
            TemporaryDirectory(dir=staging) as scratch,
            explaining_failures(staging),
            _explaining_a_full_disk(staging),
        ):
            draft = Path(scratch, "part")
            draft.mkdir()
            capture_set = read(_BatchWriter(draft), draft / SEGMENT_FILE)
            (draft / DESCRIPTION).write_text(json.dumps(asdict(capture_set)))
            # A worker that was given up for dead may have finished it first.
            if not self.folder.exists():
                draft.rename(self.folder)

    def capture_set(self) -> CaptureSet:
        fields = json.loads((self.folder / DESCRIPTION).read_text())
        files = tuple(CaptureFile(**file) for file in fields.pop("files"))
        return CaptureSet(**fields, files=files)

    def copy(self, table: str, writer: SetWriter) -> None:
        if batches := self._batches(table):
            writer.copy(table, *_scan(batches))

    def export_segments(self, first_flow_id: int, file: Path) -> bool:
        """Writes them with their final ids. False if there are none."""
        has_flows = bool(self._batches("flow_rows"))
        if has_flows:
            with _explaining_a_full_disk(file.parent):
                _core.renumber_segments(self.folder / SEGMENT_FILE, file, first_flow_id)
        return has_flows

    def _batches(self, table: str) -> list[Path]:
        return sorted(self.folder.glob(f"{table}-*.parquet"))


class _BatchWriter:
    """A file for each batch, so that memory does not grow with the capture."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._batches = folder, 0

    def add(self, table: str, columns: Columns) -> None:
        self._batches += 1
        file = self._folder / f"{table}-{self._batches:09}.parquet"
        with _engine().cursor() as cursor:
            cursor.register("batch", dict(columns))
            cursor.execute(parquet.copy("FROM batch", file, parquet.QUICK))


@contextmanager
def _explaining_a_full_disk(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if is_disk_full(error):
            raise PathlensError(f"$folder {FULL_DISK_ADVICE}", folder=folder) from error
        raise


def _scan(batches: list[Path]) -> tuple[str, list[str]]:
    """A table of their rows, and its columns."""
    source = parquet.scan(batches)
    with explaining_failures(batches[0].parent):
        return source, _engine().sql(f"FROM {source}").columns


def _engine() -> duckdb.DuckDBPyConnection:
    """One for each thread, because starting DuckDB costs more than tracking a small capture."""
    if not hasattr(_THREAD, "engine"):
        _THREAD.engine = duckdb.connect(config={"threads": 1})
        _THREAD.engine.execute("SET enable_progress_bar = false")
    engine: duckdb.DuckDBPyConnection = _THREAD.engine
    return engine
