"""Each conversation's time, divided among its causes inside DuckDB.

At each instant, the connections that keep somebody waiting share the time equally. If none does,
it is the `application`'s while a stream keeps its own pace, and otherwise the client's.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count

from pathlens.diagnosis import tiers
from pathlens.diagnosis.conversation import Tier
from pathlens.features import Traffic
from pathlens.store import Store, queries

_CONVERSATION = "set_id, client, server, server_port"

#: A connection that failed after the selected time had not failed yet.
_MEMBERS = """
SELECT id AS connection_id, min(id) OVER same AS conversation, count(*) OVER same = 1 AS is_alone,
    bool_and(outcome IN ('refused', 'unanswered') AND protocol <> 'dns') OVER same AS never_opened,
    protocol, server_name, start_ns AS opened_ns,
    if(outcome = 'completed' OR (end_ns >= {until_ns} AND outcome <> 'unanswered'), NULL, outcome)
        AS failure
FROM exchanges WHERE ({selected}) AND NOT is_attempt AND start_ns < {until_ns}
    AND (end_ns >= {from_ns} OR outcome = 'no-response' AND id IN (
        SELECT connection_id FROM wait_rows WHERE end_ns >= {from_ns} AND start_ns < {from_ns}
    ))
WINDOW same AS ({partition})"""

_WAITS = """
SELECT conversation, connection_id, is_alone, never_opened, cause, is_idle, from_client, data_bytes,
    turn, greatest(start_ns, {from_ns}) AS start_ns, least(end_ns, {until_ns}) AS end_ns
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
), sharing AS (
    SELECT conversation, cause, is_idle, from_client, start_ns, end_ns
    FROM {waits} WHERE NOT is_alone AND cause <> 'client-time'
    UNION ALL
    -- Between two connections, the last answer and the next SYN had to travel.
    SELECT conversation, 'round-trips', false, true,
        greatest(others_done_ns, open_ns - client_rtt_ns), open_ns
    FROM opened JOIN connection_rows ON id = connection_id
    WHERE others_done_ns < open_ns AND client_rtt_ns > 0 AND NOT never_opened
    UNION ALL
    -- A client that tries again is still waiting to connect.
    SELECT conversation, 'handshake', false, false, others_done_ns, open_ns
    FROM opened WHERE others_done_ns < open_ns AND never_opened
), instants AS (
    SELECT conversation, time_ns, sum(if(is_idle, 0, step))::BIGINT AS busy_step,
        sum(if(is_idle, step, 0))::BIGINT AS idle_step
    FROM (
        SELECT conversation, is_idle, unnest([start_ns, end_ns]) AS time_ns, unnest([1, -1]) AS step
        FROM sharing
    ) GROUP BY ALL
), stretches AS (
    SELECT conversation, time_ns, time_ns - lag(time_ns) OVER past AS length_ns,
        sum(busy_step) OVER past - busy_step AS busy, sum(idle_step) OVER past - idle_step AS idle
    FROM instants WINDOW past AS (PARTITION BY conversation ORDER BY time_ns)
), clocks AS (
    -- Each runs n times slower while n connections share the time, and the idle one last.
    SELECT conversation, time_ns,
        coalesce(sum(length_ns / nullif(busy, 0)) OVER past, 0)::BIGINT AS busy_ns,
        coalesce(sum(if(busy = 0, length_ns / nullif(idle, 0), 0)) OVER past, 0)::BIGINT AS idle_ns
    FROM stretches WINDOW past AS (PARTITION BY conversation ORDER BY time_ns)
)
SELECT conversation, cause, is_idle, from_client, sum(spent_ns)::BIGINT AS spent_ns,
    count(*) AS waits, max(length_ns) AS longest_ns,
    -- Idle time is no fault, and a full link is time put to use. Sealed QUIC's may be either.
    sum(if(is_idle OR cause = 'congestion' OR cause = 'unexplained' AND conversation IN (
        SELECT conversation FROM {members} WHERE protocol = 'quic'
    ), 0, spent_ns))::BIGINT AS lost_ns
FROM (
    SELECT sharing.conversation, cause, is_idle, from_client, end_ns - start_ns AS length_ns,
        if(is_idle, ended.idle_ns - began.idle_ns, ended.busy_ns - began.busy_ns) AS spent_ns
    FROM sharing
    JOIN clocks began ON began.conversation = sharing.conversation AND began.time_ns = start_ns
    JOIN clocks ended ON ended.conversation = sharing.conversation AND ended.time_ns = end_ns
    UNION ALL
    SELECT conversation, cause, is_idle, from_client, end_ns - start_ns, end_ns - start_ns
    FROM {waits} WHERE is_alone AND cause <> 'client-time'
) GROUP BY ALL"""

_CONVERSATIONS = """
SELECT conversation, set_id, client, server, server_name, server_port, protocol,
    connections, failed_connections,
    coalesce(first_ns, greatest(opened_ns, {from_ns})) AS start_ns,
    coalesce(last_ns - first_ns, 0) AS duration_ns,
    coalesce(data_bytes, 0) AS data_bytes,
    coalesce(busy_ns, 0) AS busy_ns,
    coalesce(lost_ns, 0) AS lost_ns
FROM (
    SELECT conversation, count(*) AS connections, count(failure) AS failed_connections,
        min(opened_ns) AS opened_ns, arg_min(server_name, connection_id) AS server_name,
        arg_max(protocol, connection_id) AS protocol
    FROM {members} GROUP BY ALL
)
JOIN (SELECT id AS conversation, set_id, client, server, server_port FROM connection_rows)
    USING (conversation)
LEFT JOIN (
    SELECT conversation, min(start_ns) AS first_ns, max(end_ns) AS last_ns,
        sum(data_bytes)::BIGINT AS data_bytes
    FROM {waits} GROUP BY ALL
) USING (conversation)
LEFT JOIN (
    SELECT conversation, sum(spent_ns)::BIGINT AS busy_ns,
        sum(lost_ns)::BIGINT AS lost_ns
    FROM {shares} GROUP BY ALL
) USING (conversation)"""

_MAY_HAVE_TIERS = f"""
SELECT (SELECT count(*) > 1 FROM {{conversations}}) AND EXISTS (
    FROM {{shares}} WHERE cause = 'server-time' AND longest_ns >= {tiers.LEAST_HOLD_NS}
)"""

_PASS_TIME_ON = """
UPDATE {conversations} own SET lost_ns = own.lost_ns - share * held.lost_ns
FROM tier_calls JOIN {shares} held USING (conversation)
WHERE held.conversation = own.conversation AND cause = 'server-time';
UPDATE {shares} own SET lost_ns = lost_ns - share * lost_ns
FROM tier_calls WHERE tier_calls.conversation = own.conversation AND cause = 'server-time';"""

_numbers = count()


@dataclass(frozen=True)
class CriticalPath:
    """The names of temporary tables. A conversation is known by its first connection's id."""

    #: The `conversation` and any `failure` of each selected `connection_id`.
    members: str
    #: The selected part of the view `waits`.
    waits: str
    #: The `spent_ns` and `lost_ns` of each conversation, cause and direction, but for client time.
    shares: str
    #: A row for each.
    conversations: str
    #: By conversation, the chain of tiers that it is one of.
    tiers: dict[int, list[Tier]]


@contextmanager
def critical_path(traffic: Traffic, as_one: Sequence[int] = ()) -> Iterator[CriticalPath]:
    """Of all the selected conversations, or of those whose ids are in `as_one` taken as one."""
    from_ns, until_ns = traffic.selection.bounds_ns(traffic.origin_ns)
    selected, parameters = traffic.selection.connection_condition()
    if as_one:
        chosen = (
            f"SELECT ({_CONVERSATION}) FROM connection_rows WHERE {queries.among('id', as_one)}"
        )
        selected = f"({selected}) AND ({_CONVERSATION}) IN ({chosen})"
    tables = {
        "members": _MEMBERS,
        "waits": _WAITS,
        "shares": _SHARES,
        "conversations": _CONVERSATIONS,
    }
    number = next(_numbers)
    names = {table: f"{table}_{number}" for table in tables}
    values = dict(names, selected=selected, from_ns=from_ns, until_ns=until_ns)
    values["partition"] = "" if as_one else f"PARTITION BY {_CONVERSATION}"
    for table, query in tables.items():
        traffic.store.execute(
            f"CREATE TEMP TABLE {names[table]} AS {query.format_map(values)}",
            parameters if table == "members" else [],
        )
    yield CriticalPath(**names, tiers=_pass_time_on(traffic.store, names))
    for table in tables:
        traffic.store.execute(f"DROP TABLE {names[table]}")


def _pass_time_on(store: Store, names: dict[str, str]) -> dict[int, list[Tier]]:
    """Time that a server spent waiting for the next tier is lost only there."""
    if not store.value(_MAY_HAVE_TIERS.format_map(names)):
        return {}
    store.execute(f"CREATE TEMP TABLE tier_calls AS {tiers.CALLS.format_map(names)}")
    store.execute(_PASS_TIME_ON.format_map(names))
    chains = tiers.chains(store, "tier_calls", names["conversations"])
    store.execute("DROP TABLE tier_calls")
    return chains


def conversations_of(traffic: Traffic, path: CriticalPath, flow_ids: Sequence[int]) -> list[int]:
    """The ids of the conversations that these flows are part of."""
    rows = traffic.store.columns(
        f"""SELECT DISTINCT conversation FROM {path.members} JOIN flow_rows USING (connection_id)
        WHERE {queries.among("id", flow_ids)} ORDER BY 1"""
    )
    return list(rows["conversation"].tolist())
