"""Stored rows go through the summariser again, for part of their time or for more detail."""

from collections.abc import Sequence

from pathlens import _core
from pathlens.features.series import Floats
from pathlens.store import Columns, Limit, Store, queries

#: A flow's id, its limits with their starts and ends in nanoseconds, and its losses' causes.
Detail = tuple[int, list[tuple[int, int, Limit | None]], Floats]


def summarise(
    store: Store, ids: Sequence[int], during: str, *, in_detail: bool = False
) -> tuple[Columns, list[Detail]]:
    """Also of the lossy flows' siblings: a policer may show only in the sum of two hosts' flows."""
    rows = store.rows(
        f"""FROM flows WHERE id IN (
            SELECT id FROM flows WHERE {queries.among("id", ids)}
            UNION SELECT sibling.id FROM flows sibling JOIN (
                SELECT set_id, src, dst, min(start_ns) AS first_ns, max(end_ns) AS last_ns
                FROM flows WHERE {queries.among("id", ids)} AND lost_segments > 0 GROUP BY ALL
            ) USING (set_id, src, dst)
            WHERE start_ns <= last_ns AND end_ns >= first_ns
        )"""
    )
    summarising = _core.Summarising(rows, in_detail)
    condition = f"{queries.among('flow_id', [row['id'] for row in rows])} AND {during}"
    for chunk in queries.segment_chunks(store, condition, summarising.COLUMNS):
        summarising.add(chunk)
    tables, details = summarising.finish()
    return tables["flow_rows"], details
