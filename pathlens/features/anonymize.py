"""Pseudonyms for hosts and files. They are put in at the store, so no later stage sees a name."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from pathlens.errors import PathlensError
from pathlens.features import Traffic
from pathlens.ingest import Ingested, Input, ingest, open_store
from pathlens.scratch import scratch_folder
from pathlens.store import Store, label_set, queries, schema
from pathlens.store.copy import check_new_store, copy_store
from pathlens.store.labels import Labels, by_key

HOST_COLUMNS = ("src", "dst", "client", "server", "reporter")
#: Text in any other column is withheld if it may hold an address, a host's name or a path.
_NAME_LIKE = r"\d\.\d+\.\d|[[:alpha:]]\.\w|\w\.[[:alpha:]]|:\S|/"
#: Each text column's anonymous form, by its name.
_HIDDEN = {
    **dict.fromkeys(HOST_COLUMNS, "(SELECT _alias FROM host_aliases WHERE _name = {0})"),
    **dict.fromkeys(("server_name", "name", "addresses"), "NULL::VARCHAR"),
    "path": "(SELECT _alias FROM file_aliases WHERE _name = {0})",
    "key": "(SELECT _alias FROM label_aliases WHERE _name = {0})",
    "value": "coalesce((SELECT _alias FROM label_aliases WHERE _name = {0}), '')",
    "filter": "if({0} IS NULL, NULL, 'withheld')",
}
_SCREENED = f"if(regexp_matches({{0}}, '{_NAME_LIKE}'), 'withheld', {{0}})"


class Pseudonyms:
    """`host-1`, `capture-1` and `label-1` onwards, as they first appear, whatever is selected."""

    def __init__(self) -> None:
        self._hosts: dict[str, str] = {}
        self._files: dict[str, str] = {}
        self._labels: dict[str, str] = {}

    def apply(self, traffic: Traffic) -> Traffic:
        """The same traffic under pseudonyms. It takes over the store of the one given."""
        self.hide_names(traffic.store)
        return Traffic(traffic.store, traffic.selection.renamed(self._hosts, self._labels))

    def hide_names(self, store: Store) -> None:
        """Temporary tables hide the store's own from this connection, and leave its file alone."""
        files = "SELECT path FROM capture_files ORDER BY set_id, position"
        _give_aliases(store, "file_aliases", [files], self._files, "capture")
        _give_aliases(store, "host_aliases", _host_queries(), self._hosts, "host")
        labels = """SELECT unnest(if(value = '', [key], [key, value]))
            FROM (FROM capture_labels ORDER BY set_id, key)"""
        _give_aliases(store, "label_aliases", [labels], self._labels, "label")
        # Why packets were skipped is in the decoder's own words.
        for table in set(schema.DATA_TABLES) - {"skipped_packets"}:
            texts = [
                it for it in schema.TABLES[table] if schema.column_type(table, it) == "VARCHAR"
            ]
            hidden = (_HIDDEN.get(it, _SCREENED).format(f'"{it}"') + f' AS "{it}"' for it in texts)
            if texts:
                store.shadow(
                    table,
                    f"""SELECT * EXCLUDE (_row) REPLACE ({", ".join(hidden)})
                    FROM (SELECT *, row_number() OVER () AS _row FROM {table}) ORDER BY _row""",
                )
        for kind in "host", "file", "label":
            store.execute(f"DROP TABLE {kind}_aliases")


def _host_queries() -> Iterator[str]:
    """The flows' hosts come first, so that they are numbered alike whatever else is stored."""
    for table in sorted(schema.ROW_TABLES, key=lambda it: it != "flow_rows"):
        if columns := ", ".join(it for it in schema.TABLES[table] if it in HOST_COLUMNS):
            rows = f"FROM {table} ORDER BY {schema.KEYS.get(table, 'ALL')}"
            names = f"SELECT unnest([{columns}]) AS host FROM ({rows})"
            yield f"""SELECT host FROM (SELECT host, row_number() OVER () AS n FROM ({names}))
                WHERE host IS NOT NULL GROUP BY host ORDER BY min(n)"""


def ingest_anonymously(
    inputs: Iterable[Input], path: str | os.PathLike[str], *, labels: Labels = (), **options: Any
) -> list[Ingested]:
    """As `ingest`, but into a new store: no key is kept that could name further hosts alike.

    `labels` are meant for the new store, and stay as they are.
    """
    labelled = by_key(labels)
    check_new_store(Path(path))
    with _named_store(inputs, **options) as store:
        Pseudonyms().hide_names(store)
        sets = queries.capture_sets(store)
        for set_id in sets:
            label_set(store, set_id, labelled)
        copy_store(store, Path(path))
    return [
        Ingested(each.files[0].path, "added", set_id, each.frames) for set_id, each in sets.items()
    ]


@contextmanager
def _named_store(
    inputs: Iterable[Input], *, jobs: int | None, scheduler: str | None, **options: Any
) -> Iterator[Store]:
    """Real names stay in memory, or for workers in the system's temporary folder."""
    if jobs is None and scheduler is None:
        with open_store(inputs, **options) as store:
            yield store
        return
    with scratch_folder() as folder:
        results = ingest(inputs, folder / "store.duckdb", jobs=jobs, scheduler=scheduler, **options)
        if failure := next((result.error for result in results if result.error), None):
            raise PathlensError("$failure Nothing was stored.", failure=failure)
        with Store.open(folder / "store.duckdb") as store:
            yield store


def _give_aliases(
    store: Store, table: str, name_queries: Iterable[str], aliases: dict[str, str], stem: str
) -> None:
    for query in name_queries:
        for (name,) in store.execute(query):
            aliases.setdefault(name, f"{stem}-{len(aliases) + 1}")
    store.execute(f"CREATE TEMP TABLE {table} (_name VARCHAR, _alias VARCHAR)")
    if aliases:
        columns = {"name": np.array([*aliases]), "alias": np.array([*aliases.values()])}
        with store.registered(columns):
            store.execute(f"INSERT INTO {table} FROM batch")
