"""Flows during part of their time. Their segments are counted again, and their waits are cut."""

from collections.abc import Sequence
from itertools import count

from pathlens.features.series import MARKS
from pathlens.store import Store, queries
from pathlens.store.summarising import inferred, summarise_stored

#: What a window leaves as the whole flow has it.
_WHOLE_FLOW_COLUMNS = "id, set_id, src, dst, dscp, detail, clock_offset_ns, clock_skew_ppm"
#: RTT samples can be selected by time, but tcptrace's totals cannot.
_SAMPLED_COLUMNS = "start_ns, end_ns, rtt_min_ns, rtt_mean_ns, queue_delay_ns"
_TOTALS = "data_bytes, data_segments, retransmitted_segments"

_table_numbers = count()


def narrow(store: Store, ids: Sequence[int], from_ns: int, until_ns: int) -> str:
    """Names a temporary table like `flows`, of those that have segments in the window."""
    table, chosen = f"window_{next(_table_numbers)}", queries.among("id", ids)
    # In an archive, most captures lie wholly inside the window or wholly outside.
    is_whole = f"""set_id IN (
        SELECT set_id FROM flows GROUP BY set_id
        HAVING min(start_ns) >= {from_ns} AND max(end_ns) < {until_ns}
    )"""
    store.execute(f"CREATE TEMP TABLE {table} AS FROM flows WHERE {chosen} AND {is_whole}")
    cut = store.columns(
        f"""SELECT id FROM flows
        WHERE {chosen} AND NOT {is_whole} AND start_ns < {until_ns} AND end_ns >= {from_ns}"""
    )["id"].tolist()
    summaries = summarise_stored(store, cut, (from_ns, until_ns))["flow_rows"]
    if len(summaries["id"]):
        with store.registered(summaries):
            store.execute(
                f"""INSERT INTO {table} BY NAME
                FROM (SELECT * EXCLUDE (src, dst, dscp) FROM batch)
                JOIN (SELECT {_WHOLE_FLOW_COLUMNS} FROM flows WHERE {queries.SHOWS_FATES})
                USING (id)
                UNION ALL BY NAME
                FROM (SELECT id, {_SAMPLED_COLUMNS} FROM batch) JOIN (
                    SELECT * EXCLUDE ({_SAMPLED_COLUMNS}, {_TOTALS})
                    FROM flows WHERE NOT {queries.SHOWS_FATES}
                ) USING (id)"""
            )
        store.execute(f"DELETE FROM {table} WHERE ({chosen}) IS NOT TRUE")
        _keep_causes(store, table, cut, f"time_ns >= {from_ns} AND time_ns < {until_ns}")
    return table


def _keep_causes(store: Store, table: str, ids: Sequence[int], during: str) -> None:
    """Each loss keeps the cause that the whole flow gave it, as each wait does."""
    own = queries.segments_among(store, ids)
    store.execute(
        f"""UPDATE {table} SET systemic_share = round(systemic, 4),
            policer_bps = if(policer > 0, whole.policer_bps, NULL),
            policer_burst_bytes = if(policer > 0, whole.policer_burst_bytes, NULL)
        FROM (
            SELECT flow_id, avg(systemic) AS systemic, avg(policer) AS policer
            FROM (FROM segment_rows WHERE {own} AND {during} AND marks & {MARKS["lost"]} > 0) lost
            ASOF LEFT JOIN {inferred(store, "loss_rows", ids)} USING (flow_id, time_ns)
            GROUP BY flow_id
        ) JOIN flow_rows whole ON whole.id = flow_id
        WHERE {table}.id = flow_id"""
    )
