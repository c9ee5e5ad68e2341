"""A busy capture's segments, kept beside a temporary store until some of them are asked for.

An analysis looks into a few flows, and only adds up the rest. Appending rows to files of raw
columns costs less than storing them, and less than reading their packets a second time.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pathlens.store.failures import is_disk_full, no_temporary_room

#: With fewer flows or segments than this in the first batch, most would be asked for anyway.
LEAST_FLOWS = 64
LEAST_SEGMENTS = 100_000
#: Read at a time: at most 80 MB.
CHUNK_SEGMENTS = 1 << 20

Columns = Mapping[str, NDArray[Any]]


class Spool:
    """A file for each column of `segment_rows`, and one for the mask of each that has nulls."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._types: dict[str, np.dtype[Any]] = {}
        self._masked: set[str] = set()
        self._rows = 0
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
        self._rows += len(columns["flow_id"])

    def chunks(self) -> Iterator[Columns]:
        """All the rows, in order. Only the pages that are looked at are read."""
        for start in range(0, self._rows, CHUNK_SEGMENTS):
            rows = min(CHUNK_SEGMENTS, self._rows - start)
            yield {name: self._column(name, start, rows) for name in self._types}

    def take(self, flow_ids: Iterable[int]) -> Iterator[Columns]:
        """The rows, in order, of those of the flows that have not been taken before."""
        wanted = set(flow_ids) - self._taken
        self._taken |= wanted
        return self.rows_of(wanted)

    def rows_of(self, flow_ids: Collection[int]) -> Iterator[Columns]:
        if not flow_ids:
            return
        is_wanted = np.zeros(max(flow_ids) + 2, bool)
        is_wanted[list(flow_ids)] = True
        for chunk in self.chunks():
            rows = np.flatnonzero(is_wanted.take(chunk["flow_id"], mode="clip"))
            if rows.size:
                yield {name: column[rows] for name, column in chunk.items()}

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

    def _column(self, name: str, start: int, rows: int) -> NDArray[Any]:
        def mapped(stem: str, kind: np.dtype[Any]) -> NDArray[Any]:
            path = self._folder / f"{stem}.spool"
            return np.asarray(np.memmap(path, kind, "r", start * kind.itemsize, rows))

        values = mapped(name, self._types[name])
        if name not in self._masked:
            return values
        return np.ma.MaskedArray(values, mapped(f"{name}.mask", np.dtype(bool)))
