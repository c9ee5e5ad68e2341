"""Typed reads."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import fields
from itertools import count, pairwise

import numpy as np

from pathlens.store import spool
from pathlens.store.columns import Columns, concatenate
from pathlens.store.database import Store
from pathlens.store.flow_table import SHARES, FlowTable
from pathlens.store.records import CaptureFile, CaptureSet, Flow
from pathlens.store.schema import SEGMENTS, VIEWS

#: Segments read at a time when all of them need not be in memory: about 100 MB.
CHUNK_SEGMENTS = 500_000
#: Of a row of `flows`: whether its source showed each segment's fate.
SHOWS_FATES = "(detail IN ('packets', 'segments'))"


_TIME_SHARES = {name: f"{limit.replace('-', '_')}_time_share" for limit, name in SHARES.items()}
_HAS_SHARES = f"greatest({', '.join(_TIME_SHARES.values())}) > 0"
#: The fields of `Flow` that are not columns of `flow_rows` as they stand.
_DERIVED = {
    "start_s": "coalesce((start_ns - {origin_ns}) / 1e9, 0)",
    "duration_s": "coalesce((end_ns - start_ns) / 1e9, 0)",
    "data_bytes": "coalesce(data_bytes, 0)",
    "rtt_min_ms": "rtt_min_ns / 1e6",
    "rtt_mean_ms": "rtt_mean_ns / 1e6",
    "base_rtt_ms": "base_rtt_ns / 1e6",
    "handshake_rtt_ms": "handshake_rtt_ns / 1e6",
    "jitter_ms": "jitter_ns / 1e6",
    "link_jitter_ms": "link_jitter_ns / 1e6",
    "routes": """list_transform(routes, lambda it: [
        (it.start_ns - {origin_ns}) / 1e9, it.within_ns / 1e9, it.extra_ns / 1e6
    ])""",
    "queue_delay_ms": "queue_delay_ns / 1e6",
    "delay_resolution_ms": "delay_resolution_ns / 1e6",
    "clock_offset_ms": "clock_offset_ns / 1e6",
    "goodput_mbps": "data_bytes * 8e3 / nullif(end_ns - start_ns, 0)",
    "limit": "limited_by",
    **{name: f"if({_HAS_SHARES}, coalesce({own}, 0), NULL)" for name, own in _TIME_SHARES.items()},
    "policer_mbps": "policer_bps / 1e6",
}

_table_numbers = count()


def capture_sets(store: Store) -> dict[int, CaptureSet]:
    files = defaultdict(list)
    for row in store.rows("SELECT * EXCLUDE (position) FROM capture_files ORDER BY position"):
        set_id = row.pop("set_id")
        files[set_id].append(CaptureFile(**row))
    skipped: defaultdict[int, dict[str, int]] = defaultdict(dict)
    for row in store.rows("FROM skipped_packets ORDER BY packets DESC, reason"):
        skipped[row["set_id"]][row["reason"]] = row["packets"]
    labels: defaultdict[int, dict[str, str]] = defaultdict(dict)
    for row in store.rows("FROM capture_labels ORDER BY key"):
        labels[row["set_id"]][row["key"]] = row["value"]
    rows = {row.pop("id"): row for row in store.rows("FROM capture_sets ORDER BY id")}
    return {
        set_id: CaptureSet(
            **row, files=tuple(files[set_id]), skipped=skipped[set_id], labels=labels[set_id]
        )
        for set_id, row in rows.items()
    }


def flows(
    store: Store, source: str, origin_ns: int, parameters: Sequence[object] = ()
) -> list[Flow]:
    """The flows of `source`, a query shaped like `flow_rows`, in the order of their ids."""
    return flow_table(store, source, origin_ns, parameters).data


def flow_table(
    store: Store, source: str, origin_ns: int, parameters: Sequence[object] = ()
) -> FlowTable:
    """As `flows`, for an answer that may never need them as objects."""
    names = [field.name for field in fields(Flow) if field.name != "limit_shares"]
    selected = [
        f'{_flow_field(name, origin_ns)} AS "{name}"' for name in (*names, *SHARES.values())
    ]
    query = f"SELECT {', '.join(selected)} FROM ({source}) ORDER BY id"
    return FlowTable.of(store.columns(query, parameters))


def flow_figures(store: Store, source: str, origin_ns: int, names: Sequence[str]) -> Columns:
    """Numeric fields of `Flow`, without an object for each flow. Unknown is NaN."""
    columns = (f"coalesce(({_flow_field(it, origin_ns)})::DOUBLE, 'NaN') AS {it}" for it in names)
    return store.columns(f"SELECT {', '.join(columns)} FROM {source} ORDER BY id")


def _flow_field(name: str, origin_ns: int) -> str:
    return _DERIVED.get(name, f'"{name}"').format(origin_ns=origin_ns)


def visits(store: Store, flow_ids: Sequence[int]) -> list[tuple[int, int, list[int]]]:
    """A capture set's id, a path's id and the flows of both, as if the store held no others."""
    return store.execute(
        f"""WITH chosen AS (FROM flows WHERE {among("id", flow_ids)})
        SELECT set_id, path_id, list(flow_id ORDER BY flow_id)
        FROM (WITH flows AS (FROM chosen) FROM ({VIEWS["path_flows"]})) JOIN chosen ON id = flow_id
        GROUP BY ALL ORDER BY ALL"""
    )


def of_connections(view: str, ids: str) -> str:
    """`waits`, `turns` or `stalls`, for the connections whose ids a query gives.

    DuckDB would first work out the waits of all the others too.
    """
    return f"""(WITH
        wait_rows AS (FROM wait_rows WHERE connection_id IN ({ids})),
        waits AS ({VIEWS["waits"]})
    FROM ({"FROM waits" if view == "waits" else VIEWS[view]}))"""


def segments_among(store: Store, flow_ids: Sequence[int]) -> str:
    """A condition on `segment_rows` for these flows. It fetches any of theirs that are spooled."""
    with store.turn:
        for rows in store.spool.take(flow_ids) if store.spool else ():
            store.insert(SEGMENTS, rows)
    return among("flow_id", flow_ids)


def scan_segments(store: Store, flow_ids: Sequence[int], query: str) -> str:
    """Names a temporary table of the answer to a query of these flows' `segment_rows`.

    The query may be put to a part of them at a time, so any sums in it must be added up again.
    """
    table = f"scan_{next(_table_numbers)}"

    def of(source: str, condition: str) -> str:
        return f"WITH segment_rows AS (FROM {source} WHERE {condition}) {query}"

    if store.spool is None or len(flow_ids) < spool.LEAST_FLOWS:
        store.execute(
            f"CREATE TEMP TABLE {table} AS {of(SEGMENTS, segments_among(store, flow_ids))}"
        )
        return table
    store.execute(f"CREATE TEMP TABLE {table} AS {of(SEGMENTS, 'false')}")
    condition = among("flow_id", flow_ids)
    for rows in store.spool.chunks():
        with store.registered(rows):
            store.execute(f"INSERT INTO {table} {of('batch', condition)}")
    return table


def as_segments(rows: str) -> str:
    """The view `segments`, of a table that has some of the columns of `segment_rows`."""
    return f"""(WITH segment_rows AS (FROM {rows} UNION ALL BY NAME FROM segment_rows WHERE false)
    FROM ({VIEWS["segments"]}))"""


def among(column: str, ids: Sequence[int]) -> str:
    """A condition on a column of ids. The range lets DuckDB skip whole row groups."""
    if not ids:
        return "false"
    low, high = min(ids), max(ids)
    # A long IN list would become a join, which does not keep the rows' order.
    members = np.full(high - low + 1, b"0")
    members[np.array(ids) - low] = b"1"
    if b"0" not in members:
        return f"{column} BETWEEN {low} AND {high}"
    bit = f"get_bit('{members.tobytes().decode()}'::BIT, ({column}::BIGINT - {low})::INTEGER)"
    return f"{column} BETWEEN {low} AND {high} AND TRY({bit}) = 1"


def segment_chunks(store: Store, condition: str, columns: str = "*") -> Iterator[Columns]:
    """Rows of `segment_rows`, a bounded number at a time, each flow's in order."""
    query = f"SELECT count(*), min(time_ns), max(time_ns) FROM segment_rows WHERE {condition}"
    ((rows, first_ns, last_ns),) = store.execute(query)
    if rows > CHUNK_SEGMENTS and first_ns < last_ns:
        edges = np.linspace(0, last_ns + 1 - first_ns, 2 * rows // CHUNK_SEGMENTS + 1)[1:-1]
        cuts = [first_ns, *(first_ns + int(edge) for edge in edges), last_ns + 1]
        for start_ns, end_ns in pairwise(cuts):
            during = f"time_ns >= {start_ns} AND time_ns < {end_ns}"
            yield from segment_chunks(store, f"{condition} AND {during}", columns)
    elif rows:
        yield store.columns(f"SELECT {columns} FROM segment_rows WHERE {condition}")


def segment_columns(store: Store, flow_ids: Sequence[int], columns: str, condition: str) -> Columns:
    """Of these flows' `segment_rows`, in stored order, which DuckDB keeps through a filter."""
    parts = []
    for rows in store.spool.rows_of(flow_ids) if store.spool else ():
        with store.registered(rows):
            parts.append(store.columns(f"SELECT {columns} FROM batch WHERE {condition}"))
    if parts:
        return concatenate(parts)
    own = among("flow_id", flow_ids)
    return store.columns(f"SELECT {columns} FROM segment_rows WHERE {own} AND {condition}")
