"""Conversations: all the TCP connections from one client to one server port."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Literal

from pathlens.features.critical_path import CriticalPath
from pathlens.features.traffic import Traffic
from pathlens.store import Row, queries

Cause = Literal[
    "server-time", "client-time", "round-trips", "nagle", "application", "send-buffer",
    "receive-window", "slow-reader", "slow-start", "congestion", "systemic-loss", "policer",
    "timeouts", "mtu-black-hole", "handshake", "unexplained",
]  # fmt: skip
Outcome = Literal["completed", "refused", "unanswered", "stalled", "reset"]
End = Literal["client", "server"]

MOST_STALLS = 5
#: A slow request's server time is this many times the median, and long enough for people to notice.
SLOW_TURN_FACTOR = 5
SLOW_TURN_NS = 100_000_000
#: A control connection exchanges its results within this of ending the data's.
CLOSING_NS = 10**9
#: In these the sender is the one who waits. In the others, it is waited for.
_SENDER_WAITS = ("receive-window", "slow-reader", "timeouts", "mtu-black-hole", "policer")


@dataclass(frozen=True)
class Percentiles:
    p50_s: float
    p95_s: float
    max_s: float


@dataclass(frozen=True)
class Turns:
    """Requests that got an answer."""

    count: int
    server_time: Percentiles
    #: Before the request.
    client_time: Percentiles
    transfer_time: Percentiles
    #: Those that the server held far longer than the others, and for how long in all.
    slow_count: int
    slow_s: float


@dataclass(frozen=True)
class Stall:
    """A stretch in which one connection passed no new data."""

    start_s: float
    duration_s: float
    cause: Cause
    waiting: End
    client_port: int
    #: The frames before and after it. None where the input has no frames.
    first_frame: int | None
    last_frame: int | None
    wireshark_filter: str | None


@dataclass(frozen=True)
class Direction:
    """What one end sent. Sizes and delays are those of its largest flow."""

    sender: End
    data_bytes: int = 0
    data_segments: int = 0
    lost_segments: int = 0
    loss_episodes: int = 0
    timeouts: int = 0
    loss_probes: int = 0
    acks_seen: bool = True
    mss_bytes: int | None = None
    max_window_bytes: int | None = None
    max_flight_bytes: int | None = None
    queue_delay_ms: float | None = None
    #: Of its fastest short trains of packets, in IP bits. Behind a shaper, it is the line's rate.
    peak_rate_mbps: float | None = None
    policer_mbps: float | None = None
    black_hole_passes_bytes: int | None = None

    @property
    def receiver(self) -> End:
        return other_end(self.sender)


@dataclass(frozen=True)
class Clues:
    """What a diagnosis rests on."""

    directions: dict[End, Direction]
    #: For each cause, the end whose packets were awaited for longest, and the number of waits.
    senders: dict[Cause, End]
    waits: dict[Cause, int]
    #: By the names of the view `connection_events`, and the end that each came from.
    events: dict[tuple[str, End], int]
    icmp_mtu_bytes: int | None
    handshake_seen: bool
    #: The ends whose SYNs offered no window scaling.
    unscaled: list[End]
    #: Its resets followed a FIN, or came as a connection that spanned them closed, as in iperf3.
    resets_are_orderly: bool

    def direction(self, cause: Cause) -> Direction:
        return self.directions[self.senders.get(cause, "client")]

    def count(self, event: str) -> int:
        return sum(count for (name, _), count in self.events.items() if name == event)


@dataclass(frozen=True)
class Conversation:
    #: The id of its first connection, in the view `connections`.
    id: int
    client: str
    server: str
    server_port: int
    client_ports: list[int]
    connections: int
    failed_connections: int
    #: The commonest failure, if any connection failed.
    outcome: Outcome
    start_s: float
    duration_s: float
    data_bytes: int
    base_rtt_ms: float | None
    #: The one with most time.
    cause: Cause
    #: Longest first. They add up to the duration.
    seconds: dict[Cause, float]
    #: All but the client's own time, and that on a full link.
    lost_s: float
    turns: Turns | None
    #: The longest. The client's pauses come last, since they keep no user waiting.
    stalls: list[Stall]
    clues: Clues = field(metadata={"json": False}, repr=False)

    @property
    def has_failed(self) -> bool:
        is_orderly = self.outcome == "reset" and self.clues.resets_are_orderly
        return self.outcome != "completed" and not is_orderly

    @property
    def waited_s(self) -> float:
        """How long the client was kept waiting."""
        return self.duration_s - self.seconds.get("client-time", 0.0)


def other_end(end: End) -> End:
    return "server" if end == "client" else "client"


def read_conversations(
    traffic: Traffic, path: CriticalPath, ids: Sequence[int]
) -> list[Conversation]:
    """In the order of `ids`."""
    chosen = queries.among("conversation", ids)
    members = f"(FROM {path.members} WHERE {chosen})"
    during = traffic.selection.bounds_ns(traffic.origin_ns)

    def grouped(query: str) -> defaultdict[int, list[Row]]:
        groups = defaultdict(list)
        for row in traffic.store.rows(query):
            groups[row.pop("conversation")].append(row)
        return groups

    flows = traffic.flow_rows
    heads = grouped(_HEADS.format(conversations=path.conversations, flows=flows, members=members))
    shares = grouped(f"FROM {path.shares} WHERE {chosen} ORDER BY spent_ns, cause, from_client")
    directions = grouped(_DIRECTIONS.format(flows=flows, members=members))
    events = grouped(_EVENTS.format(*during, members=members))
    own = partial(queries.of_connections, ids=f"SELECT connection_id FROM {members}")
    turns = grouped(_TURNS.format(*during, members=members, turns=own("turns")))
    stalls = grouped(_STALLS.format(*during, members=members, stalls=own("stalls")))
    return [
        _conversation(
            it, heads[it][0], shares[it], turns[it], stalls[it], traffic.origin_ns,
            _clues(heads[it][0], shares[it], directions[it], events[it]),
        )
        for it in ids
    ]  # fmt: skip


_HEADS = f"""
FROM {{conversations}} JOIN (
    SELECT conversation, list(client_port ORDER BY id) AS client_ports,
        coalesce(min(base_rtt_ns), nullif(min(client_rtt_ns + server_rtt_ns), 0)) / 1e6
            AS base_rtt_ms,
        coalesce(bool_or(handshake_seen), false) AS handshake_seen,
        bool_or(NOT client_offers_scaling) AS client_unscaled,
        bool_or(client_offers_scaling AND NOT server_offers_scaling) AS server_unscaled,
        coalesce(
            bool_and(coalesce(client_fin_ns, server_fin_ns) IS NOT NULL) FILTER (outcome = 'reset')
            OR arg_min(outcome, start_ns) = 'completed'
            AND arg_min(end_ns, start_ns) - min(end_ns) FILTER (outcome = 'reset')
                BETWEEN 0 AND {CLOSING_NS},
            false
        ) AS resets_are_orderly
    FROM {{members}} JOIN connection_rows ON id = connection_id LEFT JOIN (
        SELECT connection_id, min(base_rtt_ns) AS base_rtt_ns
        FROM {{flows}} SEMI JOIN {{members}} USING (connection_id) GROUP BY ALL
    ) USING (connection_id) GROUP BY ALL
) USING (conversation)
JOIN (SELECT id AS set_id, kind = 'capture' AS has_frames FROM capture_sets) USING (set_id)"""

_SUMS = ("data_bytes", "data_segments", "lost_segments", "loss_episodes", "timeouts", "loss_probes")
_DIRECTIONS = f"""
SELECT conversation, if(from_client, 'client', 'server') AS sender,
    {", ".join(f"coalesce(sum({it}), 0)::BIGINT AS {it}" for it in _SUMS)},
    coalesce(bool_or(acks_seen), false) AS acks_seen,
    arg_max(mss_bytes, (data_bytes, id)) AS mss_bytes,
    arg_max(max_window_bytes, (data_bytes, id)) AS max_window_bytes,
    arg_max(max_flight_bytes, (data_bytes, id)) AS max_flight_bytes,
    arg_max(queue_delay_ns, (data_bytes, id)) / 1e6 AS queue_delay_ms,
    max(peak_rate_bps) / 1e6 AS peak_rate_mbps,
    max(policer_bps) / 1e6 AS policer_mbps,
    max(black_hole_passes_bytes) AS black_hole_passes_bytes
FROM {{flows}} JOIN {{members}} USING (connection_id) GROUP BY conversation, from_client"""

_EVENTS = """
SELECT conversation, event, from_client, count(*) AS count, min(mtu_bytes) AS mtu_bytes
FROM event_rows JOIN {members} USING (connection_id)
WHERE time_ns >= {0} AND time_ns < {1} GROUP BY ALL"""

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
SELECT conversation, cause, from_client, client_port, stalls.first_frame, stalls.last_frame,
    stalls.start_ns, stalls.end_ns - stalls.start_ns AS duration_ns
FROM {{stalls}} stalls JOIN {{members}} USING (connection_id)
JOIN connection_rows ON id = connection_id
WHERE stalls.end_ns > {{0}} AND stalls.start_ns < {{1}}
QUALIFY row_number() OVER (
    PARTITION BY conversation, cause = 'client-time' ORDER BY duration_ns DESC, stalls.start_ns, id
) <= {MOST_STALLS}
ORDER BY duration_ns DESC, stalls.start_ns, id"""


def _end(from_client: bool) -> End:
    return "client" if from_client else "server"


def _conversation(
    conversation_id: int,
    head: Row,
    shares: list[Row],
    turns: list[Row],
    stalls: list[Row],
    origin_ns: int,
    clues: Clues,
) -> Conversation:
    spent_ns: defaultdict[Cause, int] = defaultdict(int)
    spent_ns["client-time"] = head["duration_ns"] - head["busy_ns"]
    for share in shares:
        spent_ns[share["cause"]] += share["spent_ns"]
    ranked = sorted(spent_ns.items(), key=lambda item: -item[1])
    # The shares of side-by-side connections are rounded to nanoseconds.
    seconds = {cause: round(ns / 1e9, 6) for cause, ns in ranked if ns >= 1000}
    outcome: Outcome = head["outcome"] or "completed"
    timeless: Cause = "handshake" if outcome in ("refused", "unanswered") else "unexplained"
    cause = next(iter(seconds), timeless)
    # One connection may idle while the others keep the client busy.
    stalls = [
        it
        for it in stalls
        if it["cause"] != "client-time" or it["duration_ns"] < 2 * spent_ns["client-time"]
    ]
    stalls = sorted(stalls, key=lambda it: it["cause"] == "client-time")[:MOST_STALLS]
    stored = ("client", "server", "server_port", "client_ports", "connections", "data_bytes")
    return Conversation(
        id=conversation_id,
        **{name: head[name] for name in stored},
        failed_connections=head["failed_connections"],
        outcome=outcome,
        start_s=(head["start_ns"] - origin_ns) / 1e9,
        duration_s=head["duration_ns"] / 1e9,
        base_rtt_ms=head["base_rtt_ms"],
        cause=cause,
        seconds=seconds,
        lost_s=head["lost_ns"] / 1e9,
        turns=_turns(turns[0]) if turns else None,
        stalls=[_stall(it, origin_ns, head["has_frames"]) for it in stalls],
        clues=clues,
    )


def _clues(head: Row, shares: list[Row], directions: list[Row], events: list[Row]) -> Clues:
    """`shares` come shortest first, so the longer direction of a cause is the one that stays."""
    ends: tuple[End, ...] = ("client", "server")
    return Clues(
        directions={end: Direction(end) for end in ends}
        | {it["sender"]: Direction(**it) for it in directions},
        senders={it["cause"]: _end(it["from_client"]) for it in shares},
        waits={it["cause"]: it["waits"] for it in shares},
        events={(it["event"], _end(it["from_client"])): it["count"] for it in events},
        icmp_mtu_bytes=min((it["mtu_bytes"] for it in events if it["mtu_bytes"]), default=None),
        handshake_seen=head["handshake_seen"],
        unscaled=[end for end in ends if head[f"{end}_unscaled"]],
        resets_are_orderly=head["resets_are_orderly"],
    )


def _turns(row: Row) -> Turns:
    times: Row = {name: Percentiles(*it) for name, it in row.items() if name.endswith("_time")}
    return Turns(**row | times)


def _stall(row: Row, origin_ns: int, has_frames: bool) -> Stall:
    sender, port = _end(row["from_client"]), row["client_port"]
    first, last = (row["first_frame"], row["last_frame"]) if has_frames else (None, None)
    frames = f"frame.number >= {first} && frame.number <= {last}"
    return Stall(
        start_s=(row["start_ns"] - origin_ns) / 1e9,
        duration_s=row["duration_ns"] / 1e9,
        cause=row["cause"],
        waiting=sender if row["cause"] in _SENDER_WAITS else other_end(sender),
        client_port=port,
        first_frame=first,
        last_frame=last,
        wireshark_filter=f"tcp.port == {port} && {frames}" if first and last else None,
    )
