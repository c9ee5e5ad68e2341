"""A busy capture's segments, kept beside a temporary store until some of them are asked for.

An analysis looks into a few flows, and only adds up the rest. Appending rows to files of raw
columns costs less than storing them, and less than reading their packets a second time.
"""

import mmap
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pathlens.store.columns import Columns
from pathlens.store.failures import is_disk_full, no_temporary_room

#: With fewer flows or segments than this in the first batch, most would be asked for anyway.
LEAST_FLOWS = 64
LEAST_SEGMENTS = 100_000
#: Read at a time: at most 80 MB.
CHUNK_SEGMENTS = 1 << 20


class Spool:
    """A file for each column of `segment_rows`, and one for the mask of each that has nulls."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._types: dict[str, np.dtype[Any]] = {}
        self._masked: set[str] = set()
        self._rows = 0
        #: For each batch: the flow, the first row and the length of each run of one flow's rows.
        self._runs: list[NDArray[np.int64]] = []
        self._taken: set[int] = set()

    @staticmethod
    def pays_for(first_batch: Columns) -> bool:
        flow_ids = first_batch["flow_id"]
        return len(flow_ids) >= LEAST_SEGMENTS and len(np.unique(flow_ids)) >= LEAST_FLOWS

    def add(self, columns: Columns) -> None:
        for name, column in columns.items():
            self._types[name] = column.dtype
            self._append(name, np.asarray(column))
            if np.ma.isMaskedArray(column) or name in self._masked:
                self._masked.add(name)
                self._append(f"{name}.mask", np.ma.getmaskarray(column))
        flow_ids = columns["flow_id"]
        starts = np.flatnonzero(np.append(True, flow_ids[1:] != flow_ids[:-1]))
        lengths = np.diff(starts, append=len(flow_ids))
        self._runs.append(np.array([flow_ids[starts], self._rows + starts, lengths]))
        self._rows += len(flow_ids)

    def chunks(self) -> Iterator[Columns]:
        """All the rows, in order. Only the pages that are looked at are read."""
        return map(self._chunk, range(0, self._rows, CHUNK_SEGMENTS))

    def take(self, flow_ids: Iterable[int]) -> Iterator[Columns]:
        """The rows, in order, of those of the flows that have not been taken before."""
        wanted = set(flow_ids) - self._taken
        self._taken |= wanted
        return self.rows_of(wanted)

    def rows_of(self, flow_ids: Collection[int]) -> Iterator[Columns]:
        """In order, and about a chunk at a time."""
        if not flow_ids:
            return
        runs = np.hstack(self._runs)
        _, starts, lengths = runs[:, np.isin(runs[0], list(flow_ids))]
        for number in np.unique(starts // CHUNK_SEGMENTS).tolist():
            first, own = number * CHUNK_SEGMENTS, starts // CHUNK_SEGMENTS == number
            rows = _spread(starts[own] - first, lengths[own])
            yield {name: it[rows] for name, it in self._chunk(first, int(rows[-1]) + 1).items()}

    def _append(self, name: str, array: NDArray[Any]) -> None:
        """A mask starts with a hole, which reads as false, for the batches that had no nulls."""
        try:
            (path := self._folder / f"{name}.spool").touch()
            with path.open("r+b") as file:
                file.seek(self._rows * array.itemsize)
                file.write(array.data)
        except OSError as error:
            if is_disk_full(error):
                raise no_temporary_room() from error
            raise

    def _chunk(self, start: int, rows: int | None = None) -> Columns:
        rows = rows or min(CHUNK_SEGMENTS, self._rows - start)

        def mapped(stem: str, kind: np.dtype[Any]) -> NDArray[Any]:
            with (self._folder / f"{stem}.spool").open("rb") as file:
                whole = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            return np.frombuffer(whole, kind, rows, start * kind.itemsize)

        columns = {name: mapped(name, kind) for name, kind in self._types.items()}
        for name in self._masked:
            columns[name] = np.ma.MaskedArray(columns[name], mapped(f"{name}.mask", np.dtype(bool)))
        return columns


def _spread(starts: NDArray[np.int64], lengths: NDArray[np.int64]) -> NDArray[np.int64]:
    """The numbers of all the rows in these runs."""
    rows = np.arange(lengths.sum(), dtype=np.int64)
    rows += np.repeat(starts - (lengths.cumsum() - lengths), lengths)
    return rows
