"""Each conversation's time, divided among its causes inside DuckDB.

At each instant, the connections that wait for anything but the client share the time equally. The
client's time is the rest: when all are idle, or none is open.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from pathlens.features.traffic import Traffic

#: An idle client is no fault, and a full link is time put to use.
NOT_LOST = ("client-time", "congestion")

_MEMBERS = """
SELECT id AS connection_id, min(id) OVER same AS conversation, count(*) OVER same = 1 AS is_alone,
    bool_and(outcome IN ('refused', 'unanswered')) OVER same AS never_opened
FROM connections WHERE ({selected}) AND end_ns >= {from_ns} AND start_ns < {until_ns}
WINDOW same AS (PARTITION BY set_id, client, server, server_port)"""

_WAITS = """
SELECT * REPLACE (greatest(start_ns, {from_ns}) AS start_ns, least(end_ns, {until_ns}) AS end_ns)
FROM waits JOIN {members} USING (connection_id)
WHERE end_ns >= {from_ns} AND start_ns < {until_ns}"""

_SHARES = """
WITH opened AS (
    SELECT conversation, connection_id, bool_and(never_opened) AS never_opened,
        min(start_ns) AS open_ns,
        max(max(end_ns)) OVER (
            PARTITION BY conversation ORDER BY min(start_ns), connection_id
            ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
        ) AS others_done_ns
    FROM {waits} WHERE NOT is_alone GROUP BY conversation, connection_id
), busy AS (
    SELECT conversation, cause, from_client, start_ns, end_ns
    FROM {waits} WHERE NOT is_alone AND cause <> 'client-time'
    UNION ALL
    -- Between two connections, the last answer and the next SYN had to travel.
    SELECT conversation, 'round-trips', true,
        greatest(others_done_ns, open_ns - client_rtt_ns), open_ns
    FROM opened JOIN connection_rows ON id = connection_id
    WHERE others_done_ns < open_ns AND client_rtt_ns > 0 AND NOT never_opened
    UNION ALL
    -- A client that tries again is still waiting to connect.
    SELECT conversation, 'handshake', false, others_done_ns, open_ns
    FROM opened WHERE others_done_ns < open_ns AND never_opened
), instants AS (
    SELECT conversation, time_ns, sum(step)::BIGINT AS step FROM (
        SELECT conversation, unnest([start_ns, end_ns]) AS time_ns, unnest([1, -1]) AS step
        FROM busy
    ) GROUP BY ALL
), stretches AS (
    SELECT conversation, time_ns,
        (time_ns - lag(time_ns) OVER past) / nullif(sum(step) OVER past - step, 0) AS share_ns
    FROM instants WINDOW past AS (PARTITION BY conversation ORDER BY time_ns)
), clock AS (
    -- It runs n times slower while n connections wait.
    SELECT conversation, time_ns, coalesce(sum(share_ns) OVER past, 0)::BIGINT AS clock_ns
    FROM stretches WINDOW past AS (PARTITION BY conversation ORDER BY time_ns)
)
SELECT conversation, cause, from_client, sum(spent_ns)::BIGINT AS spent_ns, count(*) AS waits FROM (
    SELECT busy.conversation, cause, from_client, ended.clock_ns - began.clock_ns AS spent_ns
    FROM busy
    JOIN clock began ON began.conversation = busy.conversation AND began.time_ns = start_ns
    JOIN clock ended ON ended.conversation = busy.conversation AND ended.time_ns = end_ns
    UNION ALL
    SELECT conversation, cause, from_client, end_ns - start_ns
    FROM {waits} WHERE is_alone AND cause <> 'client-time'
) GROUP BY ALL"""

_CONVERSATIONS = """
SELECT conversation, set_id, client, server, server_port, connections, failed_connections, outcome,
    coalesce(first_ns, greatest(opened_ns, {from_ns})) AS start_ns,
    coalesce(last_ns - first_ns, 0) AS duration_ns,
    coalesce(data_bytes, 0) AS data_bytes,
    coalesce(busy_ns, 0) AS busy_ns,
    coalesce(lost_ns, 0) AS lost_ns
FROM (
    SELECT conversation, count(*) AS connections,
        count(*) FILTER (failure IS NOT NULL) AS failed_connections, min(start_ns) AS opened_ns
    FROM {members} JOIN ({failures}) USING (connection_id) GROUP BY ALL
)
JOIN (SELECT id AS conversation, set_id, client, server, server_port FROM connection_rows)
    USING (conversation)
LEFT JOIN (
    SELECT conversation, first(failure ORDER BY struck DESC, failure) AS outcome FROM (
        SELECT conversation, failure, count(*) AS struck
        FROM {members} JOIN ({failures}) USING (connection_id)
        WHERE failure IS NOT NULL GROUP BY ALL
    ) GROUP BY ALL
) USING (conversation)
LEFT JOIN (
    SELECT conversation, min(start_ns) AS first_ns, max(end_ns) AS last_ns,
        sum(data_bytes)::BIGINT AS data_bytes
    FROM {waits} GROUP BY ALL
) USING (conversation)
LEFT JOIN (
    SELECT conversation, sum(spent_ns)::BIGINT AS busy_ns,
        sum(if(cause IN {not_lost}, 0, spent_ns))::BIGINT AS lost_ns
    FROM {shares} GROUP BY ALL
) USING (conversation)"""

#: A connection that failed after the selected time had not failed yet.
_FAILURES = """
SELECT id AS connection_id, start_ns,
    if(outcome = 'completed' OR (end_ns >= {until_ns} AND outcome <> 'unanswered'), NULL, outcome)
        AS failure
FROM connection_rows"""

_numbers = count()


@dataclass(frozen=True)
class CriticalPath:
    """The names of temporary tables. A conversation is known by its first connection's id."""

    #: The `conversation` of each selected `connection_id`.
    members: str
    #: The selected part of the view `waits`.
    waits: str
    #: The `spent_ns` of each conversation, cause and direction, but for the client's time.
    shares: str
    #: A row for each. Its `outcome` is null if nothing failed.
    conversations: str
    #: SQL for the `failure` of each `connection_id`.
    failures: str


@contextmanager
def critical_path(traffic: Traffic) -> Iterator[CriticalPath]:
    from_ns, until_ns = traffic.selection.bounds_ns(traffic.origin_ns)
    selected, parameters = traffic.selection.connection_condition()
    queries = {
        "members": _MEMBERS,
        "waits": _WAITS,
        "shares": _SHARES,
        "conversations": _CONVERSATIONS,
    }
    number = next(_numbers)
    names = {table: f"{table}_{number}" for table in queries}
    names["failures"] = _FAILURES.format(until_ns=until_ns)
    values = dict(names, selected=selected, from_ns=from_ns, until_ns=until_ns, not_lost=NOT_LOST)
    for table, query in queries.items():
        traffic.store.connection.execute(
            f"CREATE TEMP TABLE {names[table]} AS {query.format_map(values)}",
            parameters if table == "members" else [],
        )
    yield CriticalPath(**names)
    for table in queries:
        traffic.store.connection.execute(f"DROP TABLE {names[table]}")
