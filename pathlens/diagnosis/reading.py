"""Reads conversations from their critical path, with a few queries however many they are."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial

from pathlens.diagnosis.conversation import (
    Clues,
    Conversation,
    Direction,
    Failure,
    Lookups,
    Percentiles,
    Stall,
    Tier,
    Turns,
    Waiting,
)
from pathlens.diagnosis.critical_path import CriticalPath
from pathlens.diagnosis.terms import Cause, End, other_end
from pathlens.features import Traffic
from pathlens.store import Row, queries

MOST_STALLS = 5
#: A slow request's server time is this many times the median, and long enough for people to notice.
SLOW_TURN_FACTOR = 5
SLOW_TURN_NS = 100_000_000
#: A clock that says less than this, a year, was never set.
EARLIEST_DATE_S = 365 * 86_400
#: In these the sender is the one who waits. In the others, it is waited for.
_SENDER_WAITS = ("receive-window", "slow-reader", "timeouts", "mtu-black-hole", "policer")
_ENDS: tuple[End, ...] = ("client", "server")

_HEADS = """
FROM {conversations} JOIN (
    SELECT conversation, list(client_port ORDER BY id) AS client_ports,
        coalesce(min(base_rtt_ns), nullif(min(client_rtt_ns + server_rtt_ns), 0)) / 1e6
            AS base_rtt_ms,
        coalesce(bool_or(handshake_seen), false) AS handshake_seen,
        bool_or(NOT client_offers_scaling) AS client_unscaled,
        bool_or(client_offers_scaling AND NOT server_offers_scaling) AS server_unscaled,
        coalesce(bool_or(is_multiplexed), false) AS is_multiplexed,
        arg_min(fell_back_from, id) AS fell_back_from,
        coalesce(max(role_probability), 1) AS role_probability,
        coalesce(bool_and(is_rtt_a_bound AND client <> server), false) AS is_rtt_a_bound
    FROM {members} JOIN connection_rows ON id = connection_id LEFT JOIN (
        SELECT connection_id, min(base_rtt_ns) AS base_rtt_ns
        FROM {flows} SEMI JOIN {members} USING (connection_id) GROUP BY ALL
    ) USING (connection_id) GROUP BY ALL
) USING (conversation)
JOIN (
    SELECT id AS set_id, kind = 'capture' AS has_frames,
        coalesce(missed_segments / nullif(missed_segments + tcp_packets, 0), 0) AS missed_share
    FROM capture_sets
) USING (set_id)"""

_SUMS = (
    *("data_bytes", "data_segments", "lost_segments", "loss_episodes", "ce_marked_segments"),
    *("timeouts", "loss_probes"),
)
_DIRECTIONS = f"""
SELECT conversation, if(from_client, 'client', 'server') AS sender,
    {", ".join(f"coalesce(sum({column}), 0)::BIGINT AS {column}" for column in _SUMS)},
    sum(lost_upstream_segments)::BIGINT AS lost_upstream_segments,
    coalesce(bool_or(acks_seen), false) AS acks_seen,
    coalesce(bool_or(keys <> 'read'), false) AS is_sealed,
    count(systemic_share) > 0 OR coalesce(sum(lost_segments), 0) = 0 AS has_loss_causes,
    arg_max(max_window_bytes, (data_bytes, id)) AS max_window_bytes,
    arg_max(max_flight_bytes, (data_bytes, id)) AS max_flight_bytes,
    arg_max(queue_delay_ns, (data_bytes, id)) / 1e6 AS queue_delay_ms,
    max(peak_rate_bps) / 1e6 AS peak_rate_mbps,
    max(policer_bps) / 1e6 AS policer_mbps,
    max(black_hole_passes_bytes) AS black_hole_passes_bytes
FROM {{flows}} JOIN {{members}} USING (connection_id) GROUP BY conversation, from_client"""

_FAILURES = """
SELECT conversation, failure AS outcome, count(*) AS connections,
    mode(failed_by ORDER BY failed_by) AS side
FROM {members} JOIN connection_rows ON id = connection_id WHERE failure IS NOT NULL
GROUP BY conversation, failure ORDER BY connections DESC, failure"""

_EVENTS = """
SELECT conversation, event, count(*) AS count, min(mtu_bytes) AS mtu_bytes
FROM event_rows JOIN {members} USING (connection_id)
WHERE time_ns >= {0} AND time_ns < {1} GROUP BY ALL"""

_LOOKUPS = """
SELECT conversation, sum(queries - (response_code IS NOT NULL)::INTEGER)::BIGINT AS lost_queries,
    mode(nullif(response_code, 0) ORDER BY response_code) AS error_code,
    arg_max(server, (is_wrong, last_frame)) AS resolver,
    arg_max(name, (is_wrong, -length(name), last_frame)) AS name
FROM (SELECT *, queries > 1 OR response_code IS DISTINCT FROM 0 AS is_wrong FROM lookup_rows)
JOIN {members} USING (connection_id) GROUP BY ALL"""

_TURNS = f"""
SELECT conversation, count(*) AS count,
    quantile_disc(server_time_ns / 1e9, [0.5, 0.95, 1]) AS server_time,
    quantile_disc(client_time_ns / 1e9, [0.5, 0.95, 1]) AS client_time,
    quantile_disc(transfer_time_ns / 1e9, [0.5, 0.95, 1]) AS transfer_time,
    count(*) FILTER (is_slow) AS slow_count,
    sum(if(is_slow, server_time_ns, 0)) / 1e9 AS slow_s
FROM (
    SELECT *, server_time_ns > greatest(
        {SLOW_TURN_FACTOR} * median(server_time_ns) OVER (PARTITION BY conversation), {SLOW_TURN_NS}
    ) AS is_slow
    FROM {{turns}} JOIN {{members}} USING (connection_id)
    WHERE turn > 0 AND response_bytes > 0 AND end_ns > {{0}} AND start_ns < {{1}}
) GROUP BY ALL"""

_STALLS = f"""
SELECT conversation, cause, is_idle, from_client, client_port, chosen.protocol, stalls.first_frame,
    stalls.last_frame, greatest(stalls.start_ns, {{0}}) AS from_ns,
    least(stalls.end_ns, {{1}}) - from_ns AS duration_ns
FROM {{stalls}} stalls JOIN {{members}} chosen USING (connection_id)
JOIN connection_rows ON id = connection_id
WHERE stalls.end_ns > {{0}} AND stalls.start_ns < {{1}}
QUALIFY row_number() OVER (
    PARTITION BY conversation, is_idle ORDER BY duration_ns DESC, from_ns, id
) <= {MOST_STALLS}
ORDER BY is_idle, duration_ns DESC, from_ns, id"""


def read_conversations(
    traffic: Traffic, path: CriticalPath, ids: Sequence[int]
) -> list[Conversation]:
    """In the order of `ids`."""
    chosen = queries.among("conversation", ids)
    members, flows = f"(FROM {path.members} WHERE {chosen})", traffic.flow_rows
    during = traffic.selection.bounds_ns(traffic.origin_ns)
    own = partial(queries.of_connections, ids=f"SELECT connection_id FROM {members}")
    parts = {
        "head": _HEADS.format(conversations=path.conversations, flows=flows, members=members),
        "shares": f"FROM {path.shares} WHERE {chosen} ORDER BY spent_ns DESC, cause, from_client",
        "directions": _DIRECTIONS.format(flows=flows, members=members),
        "failures": _FAILURES.format(members=members),
        "events": _EVENTS.format(*during, members=members),
        "turns": _TURNS.format(*during, members=members, turns=own("turns")),
        "stalls": _STALLS.format(*during, members=members, stalls=own("stalls")),
    }
    rows: dict[int, defaultdict[str, list[Row]]] = {id: defaultdict(list) for id in ids}

    def read(part: str, query: str) -> None:
        for row in traffic.store.rows(query):
            rows[row.pop("conversation")][part].append(row)

    for part, query in parts.items():
        read(part, query)
    if any(share["cause"] == "dns" for own in rows.values() for share in own["shares"]):
        read("lookups", _LOOKUPS.format(members=members))
    return [_conversation(id, rows[id], path.tiers.get(id, []), traffic.origin_ns) for id in ids]


def _end(from_client: bool) -> End:
    return "client" if from_client else "server"


def _seconds(time_ns: int) -> float:
    """The shares of side-by-side connections are rounded to nanoseconds, so those mean nothing."""
    return round(time_ns / 1e9, 6)


def _conversation(
    id: int, rows: defaultdict[str, list[Row]], tiers: list[Tier], origin_ns: int
) -> Conversation:
    (head,), clues = rows["head"], _clues(rows)
    spent_ns = Counter[Cause]({"client-time": head["duration_ns"] - head["busy_ns"]})
    for share in rows["shares"]:
        spent_ns[share["cause"]] += share["spent_ns"]
    seconds = {cause: _seconds(ns) for cause, ns in spent_ns.most_common() if ns >= 1000}
    outcome = clues.failures[0].outcome if clues.failures else "completed"
    waited_s = min(
        sum(waiting.seconds for waiting in clues.waiting.values()), sum(seconds.values())
    )
    # One connection may idle while the others keep the client busy.
    idle_ns = head["duration_ns"] - 1e9 * waited_s
    stalls = [
        row for row in rows["stalls"] if not row["is_idle"] or row["duration_ns"] < 2 * idle_ns
    ]
    stored = (
        *("client", "server", "server_name", "server_port", "protocol", "is_multiplexed"),
        *("client_ports", "connections", "failed_connections", "data_bytes", "base_rtt_ms"),
    )
    return Conversation(
        id=id,
        **{name: head[name] for name in stored},
        outcome=outcome,
        start_s=(head["start_ns"] - origin_ns) / 1e9,
        duration_s=head["duration_ns"] / 1e9,
        cause=next(iter(seconds), "unexplained" if head["data_bytes"] else "handshake"),
        seconds=seconds,
        waited_s=round(waited_s, 6),
        lost_s=head["lost_ns"] / 1e9,
        tiers=tiers,
        turns=_turns(rows["turns"][0]) if rows["turns"] else None,
        stalls=[_stall(row, origin_ns, head["has_frames"]) for row in stalls[:MOST_STALLS]],
        clues=clues,
    )


def _clues(rows: defaultdict[str, list[Row]]) -> Clues:
    (head,), events = rows["head"], rows["events"]
    streams = (share for share in rows["shares"] if share["is_idle"] and share["spent_ns"])
    as_stored = (
        "handshake_seen",
        "role_probability",
        "is_rtt_a_bound",
        "missed_share",
        "fell_back_from",
    )
    return Clues(
        directions={end: Direction(end) for end in _ENDS}
        | {row["sender"]: Direction(**row) for row in rows["directions"]},
        waiting=_waiting(rows["shares"]),
        streamer=next((_end(share["from_client"]) for share in streams), None),
        failures=[Failure(**row) for row in rows["failures"]],
        events={row["event"]: row["count"] for row in events},
        icmp_mtu_bytes=min((row["mtu_bytes"] for row in events if row["mtu_bytes"]), default=None),
        lookups=next((Lookups(**row) for row in rows["lookups"]), None),
        unscaled=[end for end in _ENDS if head[f"{end}_unscaled"]],
        **{name: head[name] for name in as_stored},
    )


def _waiting(shares: list[Row]) -> dict[Cause, Waiting]:
    """`shares` come longest first."""
    by_cause = defaultdict(list)
    for share in shares:
        if not share["is_idle"] and share["spent_ns"] >= 1000:
            by_cause[share["cause"]].append(share)
    waiting = {
        cause: Waiting(
            seconds=_seconds(sum(share["spent_ns"] for share in own)),
            count=sum(share["waits"] for share in own),
            longest_s=max(share["longest_ns"] for share in own) / 1e9,
            sender=_end(own[0]["from_client"]),
        )
        for cause, own in by_cause.items()
    }
    return dict(sorted(waiting.items(), key=lambda item: -item[1].seconds))


def _turns(row: Row) -> Turns:
    times: Row = {name: Percentiles(*row[name]) for name in row if name.endswith("_time")}
    return Turns(**row | times)


def _stall(row: Row, origin_ns: int, has_frames: bool) -> Stall:
    sender, port = _end(row["from_client"]), row["client_port"]
    first, last = (row["first_frame"], row["last_frame"]) if has_frames else (None, None)
    frames = f"frame.number >= {first} && frame.number <= {last}"
    own = f"{'tcp' if row['protocol'] == 'tcp' else 'udp'}.port == {port} && "
    # A lookup and a failed attempt have ports of their own.
    scope = {"dns": "dns && ", "fallback": ""}.get(row["cause"], own)
    waiting = sender if row["cause"] in _SENDER_WAITS else other_end(sender)
    clock_s = row["from_ns"] / 1e9
    started = datetime.fromtimestamp(clock_s, UTC).isoformat(timespec="milliseconds")
    return Stall(
        start_s=(row["from_ns"] - origin_ns) / 1e9,
        started=started.replace("+00:00", "Z") if clock_s > EARLIEST_DATE_S else None,
        duration_s=row["duration_ns"] / 1e9,
        cause=row["cause"],
        is_idle=row["is_idle"],
        waiting="client" if row["cause"] == "handshake" else waiting,
        client_port=port,
        first_frame=first,
        last_frame=last,
        wireshark_filter=scope + frames if first and last else None,
    )
