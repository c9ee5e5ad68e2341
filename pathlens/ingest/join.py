"""Makes a flow that several capture sets hold count once.

Two captures from different points on the path are joined, for exact loss and one-way delay. Those
from the same point are merged first.
"""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

import numpy as np

from pathlens import _core
from pathlens.errors import PathlensWarning
from pathlens.ingest.copies import hide_outlines, merge, merge_copies, replace_flows, summarised
from pathlens.ingest.twins import Twins
from pathlens.store import Row, Store, queries, remove_flows
from pathlens.store.summarising import with_waits
from pathlens.store.writer import next_id

#: Both ends of a flow are held in memory while they are joined: about 2 GB at this size.
MAX_JOINED_SEGMENTS = 5_000_000
#: Flows that are joined at a time, unless their segments fill a chunk first: about 100 MB.
BATCH_FLOWS = 16_384
#: The resolution of delays that rest on capture clocks alone.
EXACT_NS = 1000
#: A comment on `replacements`, from the commit of a set until that of the joins.
_PENDING = "joins pending"
#: A joined TCP flow was held back by what its sender's end shows.
_SENDERS_WAITS = """
INSERT INTO wait_rows BY NAME
SELECT wait.* EXCLUDE (connection_id) REPLACE (joined_id AS flow_id)
FROM batch JOIN flow_rows flow ON id = upstream_id JOIN wait_rows wait ON flow_id = id
WHERE flow.connection_id IS NOT NULL"""


def expect_join(store: Store) -> None:
    """In the transaction that adds a set."""
    if store.value("SELECT count(*) > 1 FROM capture_sets"):
        store.execute(f"COMMENT ON TABLE replacements IS '{_PENDING}'")


def awaits_join(store: Store) -> bool:
    """Whether an ingest was interrupted, and a flow may still count twice."""
    query = "SELECT count(*) FROM duckdb_tables() WHERE table_name = 'replacements' AND comment = ?"
    return bool(store.value(query, [_PENDING]))


def join_capture_points(store: Store) -> None:
    """Call it after every ingest. Of a single set, only tcptrace's totals can repeat a flow."""
    with store.transaction():
        if store.value("SELECT count(*) > 1 FROM capture_sets"):
            pairs, too_large = _choose(merge_copies(store))
            merge(store, too_large)
            for batch in _batches(pairs):
                replace_flows(store, _join(store, batch))
            # Undone joins go last, so that no new one has the id of one.
            remove_flows(
                store,
                """SELECT id FROM flow_rows
                WHERE vantage = 'both' AND id NOT IN (SELECT by_flow_id FROM replacements)""",
            )
        if store.value("SELECT bool_or(kind = 'tcptrace') FROM capture_sets"):
            hide_outlines(store)
        if awaits_join(store):
            store.execute("COMMENT ON TABLE replacements IS NULL")


def _choose(pairs: Iterable[Twins]) -> tuple[list[Twins], list[Twins]]:
    """The pairs to join, and those that are too large for it. Each flow is in one at most."""
    chosen, too_large, taken = [], [], set[int]()
    for pair in pairs:
        a, b = pair.upstream, pair.downstream
        if a.id in taken or b.id in taken:
            continue
        taken |= {a.id, b.id}
        if a.data_segments <= MAX_JOINED_SEGMENTS:
            chosen.append(pair)
            continue
        too_large.append(pair.from_the_start())
        message = (
            f"Flow {a.id} has over {MAX_JOINED_SEGMENTS:,} segments, so one end's capture "
            "stands for both. To join them, cut both captures shorter."
        )
        warnings.warn(message, PathlensWarning, stacklevel=1)
    return chosen, too_large


def _batches(pairs: Iterable[Twins]) -> Iterator[list[Twins]]:
    """Each is from two sets. So their joined flows get adjacent ids, and one file in a dataset.

    Flows between the same hosts stay together if they fit, since a policer shows only in their sum.
    """

    def sets(pair: Twins) -> tuple[int, int]:
        return pair.upstream.set_id, pair.downstream.set_id

    in_order = sorted(pairs, key=lambda pair: (sets(pair), pair.upstream.hosts, pair.upstream.id))
    for _, group in groupby(in_order, sets):
        batch: list[Twins] = []
        segments = 0
        for pair in group:
            more = pair.upstream.data_segments + pair.downstream.data_segments
            is_sibling = batch and batch[-1].upstream.hosts == pair.upstream.hosts
            most = 2 * MAX_JOINED_SEGMENTS if is_sibling else queries.CHUNK_SEGMENTS
            if batch and (len(batch) == BATCH_FLOWS or segments + more > most):
                yield sorted(batch, key=lambda pair: pair.upstream.id)
                batch, segments = [], 0
            batch.append(pair)
            segments += more
        yield sorted(batch, key=lambda pair: pair.upstream.id)


def _join(store: Store, pairs: Sequence[Twins]) -> dict[int, int]:
    """Stores the joined flows. Returns the one that replaces each end."""
    twin_ids = {it.upstream.id: it.downstream.id for it in pairs}
    among = queries.among("id", [*twin_ids])
    upstream = {row["id"]: row for row in with_waits(store, f"flow_rows WHERE {among}")}
    ends = (
        f"FROM segment_rows WHERE {queries.among('flow_id', [*ids])}"
        for ids in (twin_ids, twin_ids.values())
    )
    segments, timings = _core.join(
        [(upstream[a.id]["protocol"], a.id, b.id, shift) for a, b, shift, *_ in pairs],
        store.columns(" UNION ALL ".join(ends)),
    )
    ids = timings["id"].tolist()
    if not ids:
        return {}
    lowest_delays_ns = timings.pop("lowest_delay_ns").tolist()
    as_joined = [*map(_as_joined, map(upstream.__getitem__, ids), lowest_delays_ns)]
    with store.registered(segments):
        observed = store.columns(f"SELECT {_core.Summarising.COLUMNS} FROM batch")
    tables = summarised(store, as_joined, [observed])
    new_ids = next_id(store, "flow_rows") + np.arange(len(ids))
    store.insert("flow_rows", {**tables.pop("flow_rows"), **timings, "id": new_ids})
    for table, rows in (tables | {"segment_rows": segments}).items():
        store.insert(table, {**rows, "flow_id": new_ids[np.searchsorted(ids, rows["flow_id"])]})
    with store.registered({"upstream_id": np.array(ids), "joined_id": new_ids}):
        store.execute(_SENDERS_WAITS)
    joined = zip(ids, new_ids.tolist(), strict=True)
    return {end: new_id for id, new_id in joined for end in (id, twin_ids[id])}


def _as_joined(upstream: Row, lowest_delay_ns: int | None) -> Row:
    """Its floor is below its own lowest delay by the standing queue that the sender saw, if any."""
    rtt_ns, floor_ns = upstream["rtt_min_ns"], upstream["delay_floor_ns"]
    # Behind a queue on the ACK path the resolution is coarse, and the floor is no round trip.
    is_round_trip = (upstream["vantage"], upstream["delay_resolution_ns"]) == ("sender", EXACT_NS)
    is_known = is_round_trip and None not in (rtt_ns, floor_ns, lowest_delay_ns)
    return upstream | {
        "vantage": "both",
        "delay_source": "both-ends",
        "delay_resolution_ns": EXACT_NS,
        "delay_floor_ns": lowest_delay_ns - max(rtt_ns - floor_ns, 0) if is_known else None,
    }
