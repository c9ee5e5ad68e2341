"""Makes one flow of what several capture sets from one point hold of it.

The copy that starts first stands, and gains the segments that only the other has.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from pathlens import _core
from pathlens.ingest.streams import store_transfers
from pathlens.ingest.twins import Twins, candidates
from pathlens.store import Columns, Row, Store, queries, schema
from pathlens.store.summarising import summarise, with_waits

#: The summariser knows hosts only as addresses, and nothing of the store's ids.
_KEPT_COLUMNS = ("set_id", "src", "dst", *schema.id_columns("flow_rows"))
_RESENT = 4

#: The later copy's segments that the earlier lacks, on the earlier's offsets and delay floor.
_FURTHER_SEGMENTS = f"""
WITH seams AS (
    SELECT
        a, b, shift, is_sequel, earlier.protocol = 'tcp' AS is_tcp, max(time_ns) AS last_ns,
        max(stream_offset + if(is_tcp, length_bytes, 1)) AS reached,
        any_value(CASE
            WHEN earlier.delay_source = 'rtt' AND later.delay_source = 'rtt' THEN 0
            WHEN earlier.delay_source = later.delay_source
            THEN earlier.delay_floor_ns - later.delay_floor_ns
        END) AS floor_step_ns
    FROM batch JOIN flow_rows earlier ON earlier.id = a JOIN flow_rows later ON later.id = b
    JOIN segment_rows ON flow_id = a
    GROUP BY ALL
), later AS (
    SELECT *, stream_offset + shift < reached AS is_old
    FROM (SELECT *, row_number() OVER () AS place FROM segment_rows WHERE {{of_later}})
    JOIN seams ON flow_id = b
    QUALIFY if(
        is_sequel,
        time_ns > last_ns OR time_ns = last_ns AND NOT is_old,
        place >= min(place) FILTER (NOT is_old) OVER (PARTITION BY b)
    )
)
SELECT * EXCLUDE (a, b, shift, is_sequel, is_tcp, last_ns, reached, floor_step_ns, is_old, place)
REPLACE (
    a AS flow_id,
    time_ns + greatest(last_ns - min(time_ns) OVER (PARTITION BY b), 0) AS time_ns,
    stream_offset + shift AS stream_offset,
    if(is_old AND is_tcp, marks | {_RESENT}, marks) AS marks,
    forward_delay_ns + floor_step_ns AS forward_delay_ns
)
FROM later WHERE frame IS NOT NULL OR NOT is_old ORDER BY a, place"""

#: The earlier copy's limits go on with the later's waits, which stay with their own connection too.
_FURTHER_WAITS = """
INSERT INTO wait_rows BY NAME
SELECT wait.* EXCLUDE (connection_id) REPLACE (a AS flow_id)
FROM batch JOIN flow_rows earlier ON earlier.id = a JOIN wait_rows wait ON flow_id = b
WHERE earlier.connection_id IS NOT NULL AND wait.start_ns >= earlier.end_ns"""

#: tcptrace's totals name no sequence numbers, and their times are in an unknown zone.
_HIDE_OUTLINES = """
INSERT INTO replacements
WITH ranked AS (
    SELECT *, (data_bytes, first_seq IS NOT NULL, vantage = 'sender' IS TRUE, -id::BIGINT) AS worth
    FROM flows
)
SELECT outline.id, arg_max(other.id, other.worth)
FROM (FROM ranked WHERE detail IN ('totals', 'round-trips') AND data_bytes > 0) outline
JOIN ranked other USING (protocol, src, src_port, dst, dst_port)
WHERE other.worth > outline.worth AND other.data_bytes > 0 AND (
    outline.start_ns < other.end_ns AND other.start_ns < outline.end_ns
    OR outline.handshake_seen AND other.handshake_seen AND outline.data_bytes = other.data_bytes
        AND (other.first_seq IS NOT NULL OR outline.vantage <> other.vantage)
        AND abs(outline.start_ns - other.start_ns) < 86400e9
)
GROUP BY outline.id"""


def merge_copies(store: Store) -> list[Twins]:
    """Returns the pairs that are left, which were captured at two points."""
    while True:
        pairs = list(candidates(store))
        if not merge(store, [pair for pair in pairs if pair.at_one_point]):
            return [pair for pair in pairs if not pair.at_one_point]


def hide_outlines(store: Store) -> None:
    """tcptrace's totals of a flow give way to a richer or a larger copy."""
    store.execute(_HIDE_OUTLINES)


def merge(store: Store, pairs: Iterable[Twins]) -> bool:
    """Each flow takes part once. Returns whether there was anything to merge."""
    replaced, longer, taken, unjoined_sets = {}, [], set[int](), set[int]()
    for pair in pairs:
        earlier, later = pair.upstream, pair.downstream
        if not taken.isdisjoint((earlier.id, later.id)):
            continue
        taken |= {earlier.id, later.id}
        reaches_further = pair.is_sequel or pair.shift + later.extent > earlier.extent
        if reaches_further and pair.shift <= 0 and not pair.is_sequel:
            earlier, later, reaches_further = later, earlier, False
        replaced[later.id] = earlier.id
        if reaches_further:
            longer.append(pair)
        if later.is_joined:
            unjoined_sets.add(later.set_id)
        if earlier.is_joined and reaches_further:
            unjoined_sets.add(earlier.set_id)
    _undo_joins(store, sorted(unjoined_sets))
    if longer:
        _extend(store, longer)
    replace_flows(store, replaced)
    return bool(replaced)


def replace_flows(store: Store, replaced: dict[int, int]) -> None:
    if replaced:
        ids = {"flow_id": np.array([*replaced]), "by_flow_id": np.array([*replaced.values()])}
        store.insert("replacements", ids)


def _undo_joins(store: Store, set_ids: Sequence[int]) -> None:
    """All of a set's, because a dataset keeps their segments in one file."""
    store.execute(
        f"""DELETE FROM replacements WHERE by_flow_id IN (
            SELECT by_flow_id FROM replacements JOIN flow_rows ON id = flow_id
            WHERE {queries.among("set_id", set_ids)}
            INTERSECT SELECT id FROM flow_rows WHERE vantage = 'both'
        )"""
    )


def _extend(store: Store, pairs: Sequence[Twins]) -> None:
    seams = [(it.upstream.id, it.downstream.id, it.shift, it.is_sequel) for it in pairs]
    earlier_ids, later_ids, _, _ = columns = [*zip(*seams, strict=True)]
    further = _FURTHER_SEGMENTS.format(of_later=queries.among("flow_id", later_ids))
    with store.registered(
        dict(zip(("a", "b", "shift", "is_sequel"), map(np.array, columns), strict=True))
    ):
        store.execute(f"INSERT INTO {store.writable(schema.SEGMENTS)} BY NAME {further}")
        store.execute(_FURTHER_WAITS)
    flows = with_waits(store, f"flow_rows WHERE {queries.among('id', earlier_ids)}")
    own = queries.among("flow_id", earlier_ids)
    tables = summarised(store, flows, queries.segment_chunks(store, own, _core.Summarising.COLUMNS))
    store.execute(f"DELETE FROM flow_rows WHERE {queries.among('id', earlier_ids)}")
    for table, rows in tables.items():
        if table != "flow_rows":
            renewed = queries.among("flow_id", np.unique(rows["flow_id"]).tolist())
            store.execute(f"DELETE FROM {table} WHERE {renewed}")
        store.insert(table, rows)
    for set_id in {pair.upstream.set_id for pair in pairs}:
        store.execute("DELETE FROM streams WHERE set_id = ?", [set_id])
        store_transfers(store, set_id, set_id)


def summarised(
    store: Store, flows: Sequence[Row], segments: Iterable[Columns]
) -> dict[str, Columns]:
    """The rows that stored flows would have with these segments, by table. Flows are in order."""
    # A datagram flow's waits come from its segments, and so are made anew.
    anew = [flow | {"waited_ns": []} if flow["connection_id"] is None else flow for flow in flows]
    tables = summarise(anew, segments, in_detail=True)
    summaries = tables["flow_rows"]
    in_order = np.argsort(summaries["id"])
    among = queries.among("id", [flow["id"] for flow in flows])
    rows = store.columns(f"FROM flow_rows WHERE {among} ORDER BY id")
    rows |= {name: it[in_order] for name, it in summaries.items() if name not in _KEPT_COLUMNS}
    return {**tables, "flow_rows": rows}
