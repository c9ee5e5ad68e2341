"""The one route by which stored rows go through the summariser again."""

import threading
from collections.abc import Iterable, Sequence

from pathlens import _core
from pathlens.store import older, queries
from pathlens.store.columns import Columns
from pathlens.store.database import Row, Store

ALL_TIME_NS = (-(2**63) + 1, 2**63 - 1)
_LIMITED = tuple(number for number, limit in enumerate(_core.CAUSE_LIMITS) if limit)

#: The time that each flow's waits hold by cause, and that which went to its peer's instead.
_WITH_WAITS = f"""
WITH chosen AS (FROM {{flows}}), cut AS (
    SELECT flow_id, connection_id, cause_id,
        sum(least(end_ns, {{until_ns}}) - greatest(start_ns, {{from_ns}}))::BIGINT AS waited_ns
    FROM wait_rows
    WHERE cause_id IN {_LIMITED} AND end_ns > {{from_ns}} AND start_ns < {{until_ns}} AND (
        flow_id IN (SELECT id FROM chosen) OR connection_id IN (SELECT connection_id FROM chosen)
    )
    GROUP BY ALL
)
SELECT chosen.*,
    coalesce((SELECT list([cause_id, waited_ns]) FROM cut WHERE flow_id = id), []) AS waited_ns,
    coalesce((
        SELECT sum(waited_ns) FROM cut JOIN flow_rows peer ON peer.id = flow_id
        WHERE cut.connection_id = chosen.connection_id AND peer.from_client <> chosen.from_client
    ), 0)::BIGINT AS yielded_ns
FROM chosen ORDER BY id"""


def with_waits(store: Store, flows: str, during_ns: tuple[int, int] = ALL_TIME_NS) -> list[Row]:
    """The rows of `flows`, with the part of the ledger that their limits are read from."""
    return store.rows(_WITH_WAITS.format(flows=flows, from_ns=during_ns[0], until_ns=during_ns[1]))


def summarise(
    flows: Sequence[Row], segments: Iterable[Columns], *, in_detail: bool
) -> dict[str, Columns]:
    """By table, the rows of these flows `with_waits`, were these their segments."""
    summarising = _core.Summarising(flows, in_detail)
    for chunk in segments:
        summarising.add(chunk)
    return summarising.finish()


def summarise_stored(
    store: Store, ids: Sequence[int], during_ns: tuple[int, int], *, in_detail: bool = False
) -> dict[str, Columns]:
    """Also of the lossy flows' siblings: a policer may show only in the sum of two hosts' flows."""
    flows = f"""flows WHERE id IN (
        SELECT id FROM flows WHERE {queries.among("id", ids)}
        UNION SELECT sibling.id FROM flows sibling JOIN (
            SELECT set_id, src, dst, min(start_ns) AS first_ns, max(end_ns) AS last_ns
            FROM flows WHERE {queries.among("id", ids)} AND lost_segments > 0 GROUP BY ALL
        ) USING (set_id, src, dst)
        WHERE start_ns <= last_ns AND end_ns >= first_ns
    )"""
    rows = with_waits(store, flows, during_ns)
    own = queries.segments_among(store, [row["id"] for row in rows])
    condition = f"{own} AND time_ns >= {during_ns[0]} AND time_ns < {during_ns[1]}"
    segments = queries.segment_chunks(store, condition, _core.Summarising.COLUMNS)
    return summarise(rows, segments, in_detail=in_detail)


def inferred(store: Store, table: str, ids: Sequence[int]) -> str:
    """SQL for these flows' `loss_rows` or `wait_rows`. Format 1 has none, so they are made here."""
    unjudged = store.columns(
        f"""SELECT id FROM flow_rows WHERE {queries.among("id", ids)} AND {queries.SHOWS_FATES}
            IS NOT FALSE AND set_id IN (
            SELECT id FROM capture_sets WHERE tracker_version < {older.INFERENCES_SINCE_TRACKER}
        )"""
    )["id"].tolist()
    if not unjudged:
        return f"(FROM {table} WHERE {queries.among('flow_id', ids)})"
    # Each call replaces the table of the last, but not one that another thread is reading.
    made = f"older_{table}_{threading.get_ident()}"
    judged = queries.among("flow_id", sorted({*ids} - {*unjudged}))
    store.execute(f"CREATE OR REPLACE TEMP TABLE {made} AS FROM {table} WHERE {judged}")
    if rows := summarise_stored(store, unjudged, ALL_TIME_NS, in_detail=True).get(table):
        with store.registered(rows):
            own = queries.among("flow_id", unjudged)
            store.execute(f"INSERT INTO {made} BY NAME FROM batch WHERE {own}")
    return made
