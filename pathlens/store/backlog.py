"""Small capture sets, stored many at a time: one statement costs as much as thousands of rows."""

from collections import Counter, defaultdict
from functools import cached_property

import numpy as np

from pathlens.store import schema
from pathlens.store.columns import Columns, concatenate
from pathlens.store.database import Store
from pathlens.store.records import CaptureSet
from pathlens.store.writer import describe_sets, next_id

#: About 20 MB.
MOST_HELD_ROWS = 200_000
MOST_HELD_SETS = 500


class TooLargeToHoldError(Exception):
    pass


class HeldRows:
    """One set's rows, in memory."""

    def __init__(self) -> None:
        self.batches: list[tuple[str, Columns]] = []
        self.counts: Counter[str] = Counter()

    def add(self, table: str, columns: Columns) -> None:
        self.batches.append((table, columns))
        self.counts[table] += len(next(iter(columns.values())))
        if self.counts.total() > MOST_HELD_ROWS:
            raise TooLargeToHoldError

    def largest(self, table: str, column: str) -> int:
        """Or -1, without rows."""
        parts = (it[column] for name, it in self.batches if name == table)
        return max((int(it.max()) for it in parts if it.size), default=-1)


class Backlog:
    """Nothing else may add to the store until this has been written."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.sets: dict[int, CaptureSet] = {}
        self._batches: defaultdict[str, list[Columns]] = defaultdict(list)
        self._rows = 0

    @cached_property
    def _next_ids(self) -> dict[str, int]:
        return {table: next_id(self._store, table, key) for table, key in schema.KEYS.items()}

    @cached_property
    def _first_set_id(self) -> int:
        return next_id(self._store, "capture_sets")

    @property
    def is_full(self) -> bool:
        return self._rows >= MOST_HELD_ROWS or len(self.sets) >= MOST_HELD_SETS

    def hold(self, capture_set: CaptureSet, rows: HeldRows) -> int:
        """Returns the id that the set will have."""
        set_id = self._first_set_id + len(self.sets)
        self.sets[set_id] = capture_set
        for table, columns in rows.batches:
            ids = {
                column: columns[column].astype(np.int64) + self._next_ids[owner]
                for column, owner in schema.id_columns(table).items()
                if column in columns
            }
            if "set_id" in schema.TABLES[table]:
                ids["set_id"] = np.full(len(next(iter(columns.values()))), set_id)
            self._batches[table].append({**columns, **ids})
        for table, key in schema.KEYS.items():
            self._next_ids[table] += rows.largest(table, key) + 1
        self._rows += rows.counts.total()
        return set_id

    def write(self) -> None:
        """Inside the caller's transaction."""
        for table, batches in self._batches.items():
            self._store.insert(table, concatenate(batches))
        describe_sets(self._store, self.sets)
