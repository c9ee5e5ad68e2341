"""Adding a capture set to a store, and taking one out."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from typing import Protocol

from pathlens.store import schema
from pathlens.store.columns import Columns
from pathlens.store.database import Row, Store
from pathlens.store.records import CaptureSet
from pathlens.store.saved import forget_saved
from pathlens.store.spool import Spool


class RowWriter(Protocol):
    def add(self, table: str, columns: Columns) -> None:
        """Ids count from 0, and `set_id` is filled in. Columns that are left out stay null."""


class SetWriter:
    """Writes one capture set inside the caller's transaction."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.set_id = next_id(store, "capture_sets")
        self.first_ids = {table: next_id(store, table, key) for table, key in schema.KEYS.items()}

    def add(self, table: str, columns: Columns) -> None:
        store = self._store
        if table == schema.SEGMENTS and store.may_spool:
            store.may_spool = False
            store.spool = Spool(store.scratch) if Spool.pays_for(columns) else None
        if table == schema.SEGMENTS and store.spool:
            store.spool.add(
                {**columns, "flow_id": columns["flow_id"] + self.first_ids["flow_rows"]}
            )
            return
        with store.registered(columns):
            self.copy(table, "batch", columns)

    def copy(self, table: str, source: str, columns: Iterable[str]) -> None:
        """Stores the rows of `source` under the ids that the store gives them."""
        values = {column: f'"{column}"' for column in columns}
        for column, owner in schema.id_columns(table).items():
            if column in values:
                values[column] += f" + {self.first_ids[owner]}::{schema.column_type(table, column)}"
        if "set_id" in schema.TABLES[table]:
            values["set_id"] = str(self.set_id)
        selected = ", ".join(f'{value} AS "{column}"' for column, value in values.items())
        rows = f"SELECT {selected} FROM {source}"
        self._store.execute(f"INSERT INTO {self._store.writable(table)} BY NAME {rows}")

    def finish(self, capture_set: CaptureSet) -> None:
        describe_sets(self._store, {self.set_id: capture_set})


def describe_sets(store: Store, sets: Mapping[int, CaptureSet]) -> None:
    """Stores all that is known of them but their rows."""
    tables: defaultdict[str, list[Row]] = defaultdict(list)
    for set_id, capture_set in sets.items():
        row, own = asdict(capture_set), {"set_id": set_id}
        files, skipped, labels = (row.pop(name) for name in ("files", "skipped", "labels"))
        tables["capture_files"] += [own | {"position": at} | it for at, it in enumerate(files)]
        tables["skipped_packets"] += [
            own | {"reason": it, "packets": skipped[it]} for it in skipped
        ]
        tables["capture_labels"] += [own | {"key": it, "value": labels[it]} for it in labels]
        tables["capture_sets"].append({"id": set_id, **row})
    for table, rows in tables.items():
        if rows:
            # As one parameter, because binding thousands is slow.
            row_type = ", ".join(f'"{it}" {schema.column_type(table, it)}' for it in rows[0])
            store.execute(
                f"INSERT INTO {table} BY NAME "
                f"SELECT unnest(?::JSON::STRUCT({row_type})[], max_depth := 2)",
                [json.dumps(rows)],
            )


def next_id(store: Store, table: str, key: str = "id") -> int:
    return int(store.value(f"SELECT coalesce(max({key}), 0) + 1 FROM {table}"))


def label_set(store: Store, set_id: int, labels: Mapping[str, str]) -> None:
    """Its other labels stay."""
    for key, value in labels.items():
        store.execute("DELETE FROM capture_labels WHERE set_id = ? AND key = ?", [set_id, key])
        store.execute("INSERT INTO capture_labels VALUES (?, ?, ?)", [set_id, key, value])


def remove_set(store: Store, set_id: int) -> None:
    """Deletes a set, and the joins, verdicts and models that were made from its flows."""
    remove_flows(
        store,
        f"""SELECT id FROM flow_rows WHERE set_id = {set_id} OR vantage = 'both' AND id IN (
            SELECT by_flow_id FROM replacements JOIN flow_rows ON id = flow_id
            WHERE set_id = {set_id}
        )""",
    )
    for table, columns in schema.TABLES.items():
        if "set_id" in columns:
            store.execute(f"DELETE FROM {table} WHERE set_id = {set_id}")
    store.execute(f"DELETE FROM capture_sets WHERE id = {set_id}")


def remove_flows(store: Store, flow_ids: str) -> None:
    """Deletes the flows that this query lists, and all that refers to them."""
    doomed = store.columns(flow_ids)
    if not len(doomed["id"]):
        return
    with store.registered(doomed):
        forget_saved(store, "FROM batch")
        for table, columns in schema.TABLES.items():
            for column in (
                {"id"} if table == "flow_rows" else {"flow_id", "by_flow_id"} & {*columns}
            ):
                store.execute(f"DELETE FROM {store.writable(table)} WHERE {column} IN (FROM batch)")
