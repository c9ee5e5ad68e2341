"""A set of one store, copied into another."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from pathlens.ingest.source import ReadOptions, printable
from pathlens.store import CaptureSet, SetWriter, Store, queries, schema


class _Origin:
    """A store that stays open from its first set to its last: opening a large one takes time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._store: Store | None = None
        with Store.open(path) as store:
            self.sets = queries.capture_sets(store)

    @contextmanager
    def opened_for(self, set_id: int) -> Iterator[Store]:
        store, self._store = self._store or Store.open(self.path), None
        with ExitStack() as closing:
            yield closing.enter_context(store)
            if set_id != max(self.sets):
                self._store = store
                closing.pop_all()


@dataclass(frozen=True)
class StoredSet:
    origin: _Origin
    set_id: int
    paths: Sequence[Path] = ()

    @property
    def name(self) -> str:
        return printable(self.origin.path)

    def read(self, writer: SetWriter, options: ReadOptions) -> CaptureSet:
        """Joined flows are left behind; the new store joins its own."""
        own = f"set_id = {self.set_id}"
        with self.origin.opened_for(self.set_id) as store:
            unjoined = f"{own} AND vantage IS DISTINCT FROM 'both'"
            flow_ids = store.columns(f"SELECT id FROM flow_rows WHERE {unjoined}")["id"].tolist()
            first_ids = {
                table: store.value(f"SELECT coalesce(min({key}), 0) FROM {table} WHERE {own}")
                for table, key in schema.KEYS.items()
            }
            for table in schema.ROW_TABLES:
                ids = schema.id_columns(table).items()
                from_0 = ", ".join(f"{it}::BIGINT - {first_ids[of]} AS {it}" for it, of in ids)
                columns = f"* REPLACE ({from_0})" if ids else "*"
                if table == schema.SEGMENTS:
                    batches = queries.segment_chunks(
                        store, queries.among("flow_id", flow_ids), columns
                    )
                else:
                    condition = unjoined if table == "flow_rows" else own
                    if "set_id" not in schema.TABLES[table]:
                        condition = queries.among("flow_id", flow_ids)
                    elif "flow_id" in schema.TABLES[table]:
                        condition += (
                            f" AND (flow_id IS NULL OR {queries.among('flow_id', flow_ids)})"
                        )
                    batches = iter(
                        [store.columns(f"SELECT {columns} FROM (FROM {table} WHERE {condition})")]
                    )
                for batch in batches:
                    writer.add(table, batch)
        return self.origin.sets[self.set_id]


def stored_sets(path: Path) -> list[StoredSet]:
    origin = _Origin(path)
    return [StoredSet(origin, set_id) for set_id in origin.sets]
