"""Pseudonyms for hosts and files. They are put in at the store, so no later stage sees a name."""

import os
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pathlens.errors import PathlensError
from pathlens.features import Traffic
from pathlens.ingest import Ingested, Input, ingest
from pathlens.store import Store, queries
from pathlens.store.copy import check_new_store, copy_store

_HOSTS = "SELECT unnest([src, dst]) FROM (FROM flow_rows ORDER BY id)"
_FILES = "SELECT path FROM capture_files ORDER BY set_id, position"
#: Temporary tables hide the store's own from this connection, and leave its file alone.
_SHADOWS = """
CREATE TEMP TABLE flow_rows AS
SELECT flow_rows.* REPLACE (sender.alias AS src, receiver.alias AS dst) FROM flow_rows
JOIN host_aliases sender ON sender.name = src JOIN host_aliases receiver ON receiver.name = dst
ORDER BY id;
CREATE TEMP TABLE capture_files AS
SELECT capture_files.* REPLACE (alias AS path) FROM capture_files JOIN file_aliases ON name = path;
CREATE TEMP TABLE capture_sets AS
SELECT * REPLACE (CASE WHEN filter IS NOT NULL THEN 'withheld' END AS filter) FROM capture_sets;
DROP TABLE host_aliases;
DROP TABLE file_aliases;
"""


class Pseudonyms:
    """`host-1` and `capture-1` onwards, in order of first appearance, whatever is selected."""

    def __init__(self) -> None:
        self._hosts: dict[str, str] = {}
        self._files: dict[str, str] = {}

    def apply(self, traffic: Traffic) -> Traffic:
        """The same traffic under pseudonyms. It takes over the store of the one given."""
        self.hide_names(traffic.store)
        return Traffic(traffic.store, traffic.selection.renamed(self._hosts))

    def hide_names(self, store: Store) -> None:
        for query, aliases, stem in (_HOSTS, self._hosts, "host"), (_FILES, self._files, "capture"):
            for (name,) in store.connection.execute(query).fetchall():
                aliases.setdefault(name, f"{stem}-{len(aliases) + 1}")
        _create_table(store, "host_aliases", self._hosts)
        _create_table(store, "file_aliases", self._files)
        store.connection.execute(_SHADOWS)


def ingest_anonymously(
    inputs: Iterable[Input], path: str | os.PathLike[str], **options: Any
) -> list[Ingested]:
    """As `ingest`, but into a new store: no key is kept that could name further hosts alike."""
    check_new_store(Path(path))
    with tempfile.TemporaryDirectory(dir=Path(path).parent, prefix=".pathlens-") as folder:
        named = Path(folder, "named.duckdb")
        results = ingest(inputs, named, **options)
        if failed := next((result for result in results if result.problem), None):
            raise PathlensError(f"{failed.problem} Nothing was stored.")
        with Store.open(named) as store:
            Pseudonyms().hide_names(store)
            copy_store(store, Path(path))
            sets = queries.capture_sets(store)
    return [
        Ingested(each.files[0].path, "added", set_id, each.frames) for set_id, each in sets.items()
    ]


def _create_table(store: Store, table: str, aliases: Mapping[str, str]) -> None:
    store.connection.execute(f"CREATE TEMP TABLE {table} (name VARCHAR, alias VARCHAR)")
    if aliases:
        columns = {"name": np.array([*aliases]), "alias": np.array([*aliases.values()])}
        with store.registered(columns):
            store.connection.execute(f"INSERT INTO {table} FROM batch")
