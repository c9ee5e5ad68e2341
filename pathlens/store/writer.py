"""Adding a capture set to a store, and taking one out."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Protocol

from pathlens.store.database import Columns, Store
from pathlens.store.records import CaptureSet


class RowWriter(Protocol):
    def add_segments(self, columns: Columns) -> None: ...

    def add_flows(self, columns: Columns) -> None: ...


def renumbered_segments(table: str, first_flow_id: int) -> str:
    return f"SELECT * REPLACE (flow_id + {first_flow_id}::UINTEGER AS flow_id) FROM {table}"


class SetWriter:
    """Writes one capture set inside the caller's transaction. Its flows are numbered from 0."""

    def __init__(self, store: Store, set_id: int | None = None) -> None:
        self._store = store
        self.set_id: int = set_id or store.value(
            "SELECT coalesce(max(id), 0) + 1 FROM capture_sets"
        )
        self.first_flow_id: int = store.value("SELECT coalesce(max(id), 0) + 1 FROM flow_rows")

    def add_segments(self, columns: Columns) -> None:
        with self._store.registered(columns):
            self.copy_segments("batch")

    def add_flows(self, columns: Columns) -> None:
        """Columns that are left out stay null."""
        with self._store.registered(columns):
            self.copy_flows("batch")

    def copy_segments(self, table: str) -> None:
        rows = renumbered_segments(table, self.first_flow_id)
        self._store.connection.execute(f"INSERT INTO {self._store.segment_table} BY NAME {rows}")

    def copy_flows(self, table: str) -> None:
        self._store.connection.execute(
            f"""INSERT INTO flow_rows BY NAME
            SELECT * REPLACE (id + {self.first_flow_id} AS id), {self.set_id} AS set_id
            FROM {table}"""
        )

    def finish(self, capture_set: CaptureSet) -> None:
        row = asdict(capture_set)
        for position, file in enumerate(row.pop("files")):
            self._insert("capture_files", {"set_id": self.set_id, "position": position, **file})
        for reason, packets in row.pop("skipped").items():
            skip = {"set_id": self.set_id, "reason": reason, "packets": packets}
            self._insert("skipped_packets", skip)
        self._insert("capture_sets", {"id": self.set_id, **row})

    def _insert(self, table: str, row: Mapping[str, object]) -> None:
        self._store.connection.execute(
            f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})",
            list(row.values()),
        )


def remove_set(store: Store, set_id: int) -> None:
    """Deletes a set, and the joins that were made from its flows."""
    doomed = store.columns(
        """SELECT id FROM flow_rows WHERE set_id = $1
        UNION SELECT id FROM flow_rows WHERE vantage = 'both' AND id IN (
            SELECT by_flow_id FROM replacements JOIN flow_rows ON id = flow_id WHERE set_id = $1
        )""",
        [set_id],
    )
    with store.registered(doomed):
        store.connection.execute(
            f"""DELETE FROM {store.segment_table} WHERE flow_id IN (FROM batch);
            DELETE FROM replacements WHERE flow_id IN (FROM batch) OR by_flow_id IN (FROM batch);
            DELETE FROM flow_rows WHERE id IN (FROM batch)"""
        )
    for table in ("capture_files", "skipped_packets"):
        store.connection.execute(f"DELETE FROM {table} WHERE set_id = ?", [set_id])
    store.connection.execute("DELETE FROM capture_sets WHERE id = ?", [set_id])
