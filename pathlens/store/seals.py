"""A store's seal: what it was written for, and a digest that tells whether it has changed since."""

import hashlib
from pathlib import Path

from pathlens.errors import PathlensError
from pathlens.store.database import Store
from pathlens.store.schema import literal

_DEFINITIONS = """
SELECT sql FROM duckdb_tables() UNION ALL SELECT sql FROM duckdb_views() WHERE NOT internal
ORDER BY 1"""
#: What a user can add besides, and pathlens never does.
_ADDITIONS = """
SELECT count(*) FROM (
    SELECT 1 FROM duckdb_functions() WHERE NOT internal
    UNION ALL SELECT 1 FROM duckdb_types() WHERE NOT internal
    UNION ALL SELECT 1 FROM duckdb_indexes()
    UNION ALL SELECT 1 FROM duckdb_sequences()
)"""
#: Larger tables are only counted, since hashing them would slow every analysis.
MOST_HASHED_ROWS = 200_000


def seal(path: Path, purpose: str) -> None:
    with Store.open_for_writing(path) as store, store.transaction():
        comment = literal(f"{purpose} sha256:{_digest(store)}")
        store.execute(f"COMMENT ON TABLE capture_sets IS {comment}")


def purpose_of(path: Path) -> str | None:
    """None for another program's file, a store in use, and one that is unsealed or has changed."""
    try:
        with Store(path, read_only=True) as store, store.explaining_failures():
            query = "SELECT comment FROM duckdb_tables() WHERE table_name = 'capture_sets'"
            purpose, _, digest = (store.value(query) or "").partition(" sha256:")
            is_intact = digest and digest == _digest(store) and not store.value(_ADDITIONS)
            return purpose if is_intact else None
    except PathlensError:
        return None


def _digest(store: Store) -> str:
    tables = store.rows("SELECT schema_name, table_name, estimated_size FROM duckdb_tables()")
    sums = []
    for schema, table, rows in (row.values() for row in tables):
        name = ".".join('"' + part.replace('"', '""') + '"' for part in (schema, table))
        summed = "hash(own)" if rows <= MOST_HASHED_ROWS else "1"
        sums.append(f"SELECT {literal(name)}, sum({summed}) FROM {name} own")
    found = (
        store.execute(query) for query in (_DEFINITIONS, f"{' UNION ALL '.join(sums)} ORDER BY 1")
    )
    return hashlib.sha256(repr([*found]).encode()).hexdigest()[:32]
