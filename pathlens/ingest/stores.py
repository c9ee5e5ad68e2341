"""A set of one store, copied into another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pathlens.ingest.source import ReadOptions, printable
from pathlens.store import CaptureSet, SetWriter, Store, queries


@dataclass(frozen=True)
class StoredSet:
    store_path: Path
    set_id: int
    paths: Sequence[Path] = ()

    @property
    def name(self) -> str:
        return printable(self.store_path)

    def read(self, writer: SetWriter, options: ReadOptions) -> CaptureSet:
        """Joined flows are left behind; the new store joins its own."""
        own = f"set_id = {self.set_id} AND vantage IS DISTINCT FROM 'both'"
        with Store.open(self.store_path) as store:
            flows = store.columns(f"SELECT * EXCLUDE (set_id) FROM flow_rows WHERE {own}")
            if ids := flows["id"].tolist():
                writer.add_flows({**flows, "id": flows["id"] - min(ids)})
                for chunk in queries.segment_chunks(store, queries.among("flow_id", ids)):
                    writer.add_segments({**chunk, "flow_id": chunk["flow_id"] - min(ids)})
            return queries.capture_sets(store)[self.set_id]


def stored_sets(path: Path) -> Iterator[StoredSet]:
    with Store.open(path) as store:
        set_ids = list(queries.capture_sets(store))
    return (StoredSet(path, set_id) for set_id in set_ids)
