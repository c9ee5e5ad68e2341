"""A conversation's requests, answers and think times, as work to replay.

This is Tmix's a-b-t model (Weigle et al. 2006): what the applications did is kept, and what TCP and
the path made of it is simulated again. Data is replayed in the direction that carried most.
"""

import math
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from pathlens.features import Flow, Traffic
from pathlens.path.bounds import MAX_STREAMS
from pathlens.path.model import Exchange, Stream, are_chatty
from pathlens.replay.calibration.send_buffer import BUFFERED_SHARE, buffer_for
from pathlens.store import queries

#: Of a longer conversation, the start is replayed.
MAX_TURNS = 20_000
#: Connections after a pause this long, with none open, belong to another run.
RUN_GAP_S = 60.0
#: A transfer is bulk if its streams' longest answers hold this share of the conversation's data,
#: and of its time, and they are this large.
BULK_SHARE = 0.9
BULK_BYTES = 2**20
#: A request that waited under this share of a round trip was pipelined behind the one before.
PIPELINED_RTTS = 0.5
#: A cause that takes this share of the time spent sending sets the rate.
BINDING_SHARE = 0.25

_TURNS = """
WITH own AS (
    FROM connections WHERE id IN (SELECT connection_id FROM {flow_rows})
    AND (client, server, server_port) IN (
        SELECT (client, server, server_port) FROM connections
        WHERE id IN (SELECT connection_id FROM flows WHERE {among})
    )
), timed AS (
    SELECT *, (end_ns - start_ns) / 1e9 AS seconds, start_ns AS time_ns FROM {waits}
)
SELECT
    connection_id,
    min(timed.start_ns - {origin_ns}) / 1e9 AS start_s,
    max(timed.end_ns - {origin_ns}) / 1e9 AS end_s,
    any_value(client_rtt_ns) / 1e9 AS client_rtt_s,
    any_value(client_rtt_ns + server_rtt_ns) / 1e9 AS rtt_s,
    sum(if(from_client = (client = $1 AND server_port <> $2), data_bytes, 0))::BIGINT
        AS size_bytes,
    count_if(cause = 'nagle')::INTEGER AS nagles,
    {seconds}
FROM timed JOIN own ON id = connection_id WHERE {in_time}
GROUP BY connection_id, turn
"""
#: Of all the connections between two hosts. Format 2 did not count their turns.
_SURELY_FITS = f"""
SELECT count(*) < {MAX_STREAMS}
    AND coalesce(sum(coalesce(turns, {MAX_TURNS}) + 1), 0) <= {MAX_TURNS}
FROM connection_rows WHERE client IN ($1, $2) AND server IN ($1, $2)"""
_CAUSES = {
    "thinking_s": "'client-time', 'server-time'",
    "server_s": "'server-time'",
    "handshake_s": "'handshake'",
    "nagle_s": "'nagle'",
    "round_trips_s": "'round-trips'",
    "paced_s": "'application', 'slow-reader'",
    "windowed_s": "'receive-window'",
    "buffered_s": "'send-buffer'",
}
_IDLE = ("thinking_s", "handshake_s", "nagle_s", "round_trips_s")
_Turn = dict[str, Any]


@dataclass(frozen=True)
class Work:
    """What is to be replayed."""

    #: Those that carry the replayed direction.
    flows: list[Flow]
    span_s: tuple[float, float]
    #: One for each connection of a conversation. Bulk streams come from the flows themselves.
    streams: tuple[Stream, ...] = ()

    @property
    def is_chatty(self) -> bool:
        return are_chatty(self.streams)


def conversation_of(traffic: Traffic, flows: Sequence[Flow]) -> Work | None:
    """The conversation that a transfer is part of; None if it is bulk, or has no turns."""
    connections = list(filter(None, map(_up_to_last_answer, _turns(traffic, flows))))
    connections = _run_at(connections, min(flow.start_s for flow in flows))
    # A handshake is one sample, so it serves only where the data gave none.
    rtts_s = [flow.base_rtt_ms / 1e3 for flow in flows if flow.base_rtt_ms]
    rtt_s = min(rtts_s or filter(None, (turns[0]["rtt_s"] for turns in connections)), default=None)
    if rtt_s is None or not 0 < len(connections) <= MAX_STREAMS:
        return None
    longest = sorted(max(turn["size_bytes"] for turn in turns) for turns in connections)
    total_bytes = sum(turn["size_bytes"] for turns in connections for turn in turns)
    idle_s = sum(turn[name] for turns in connections for turn in turns for name in _IDLE)
    open_s = sum(turns[-1]["end_s"] - turns[0]["start_s"] for turns in connections)
    is_bulk = sum(longest[-len(flows) :]) >= max(BULK_SHARE * total_bytes, BULK_BYTES)
    if is_bulk and (idle_s < (1 - BULK_SHARE) * open_s or len(connections) > len(flows)):
        return None
    ids = queries.among("connection_id", [turns[0]["connection_id"] for turns in connections])
    first = flows[0]
    own = traffic.flows_where(
        f"{ids} AND src = ? AND dst = ? AND (src <> dst OR src_port = ? OR dst_port = ?)",
        [first.src, first.dst, first.src_port, first.dst_port],
    )
    span_s = connections[0][0]["start_s"], max(turns[-1]["end_s"] for turns in connections)
    window_bytes = max(flow.max_window_bytes or 0 for flow in own) or None
    streams = [_stream(turns, rtt_s, window_bytes) for turns in connections]
    return Work(own, span_s, tuple(_chained(streams, connections, span_s[0])))


def end_of_stretch_s(traffic: Traffic, flows: Sequence[Flow]) -> float | None:
    """Where a conversation has more turns or connections than a replay holds, when they run out."""
    ends = [flows[0].src, flows[0].dst]
    if traffic.store.value(_SURELY_FITS, ends):
        return None
    end_s: float | None = traffic.store.value(
        f"""WITH turn AS ({_query(traffic, flows)})
        SELECT least(
            (SELECT start_s FROM turn ORDER BY start_s OFFSET {MAX_TURNS} LIMIT 1),
            (SELECT min(start_s) AS at_s FROM turn GROUP BY connection_id
                ORDER BY at_s OFFSET {MAX_STREAMS - 1} LIMIT 1)
        )""",
        [flows[0].src, flows[0].src_port],
    )
    return end_s if end_s and end_s > min(flow.start_s for flow in flows) else None


def _run_at(connections: list[list[_Turn]], time_s: float) -> list[list[_Turn]]:
    """Those of the run that was under way at this time, in order of starting."""
    run: list[list[_Turn]] = []
    end_s = -math.inf
    for turns in sorted(connections, key=lambda turns: turns[0]["start_s"]):
        if turns[0]["start_s"] > end_s + RUN_GAP_S:
            if end_s >= time_s:
                break
            run = []
        run.append(turns)
        end_s = max(end_s, turns[-1]["end_s"])
    return run


def _up_to_last_answer(turns: list[_Turn]) -> list[_Turn]:
    """What follows it is not replayed, so must not count as time that the work took."""
    last = max((place for place, turn in enumerate(turns, 1) if turn["size_bytes"]), default=0)
    return turns[:last]


def _turns(traffic: Traffic, flows: Sequence[Flow]) -> list[list[_Turn]]:
    """For each connection."""
    query = f"{_query(traffic, flows)} ORDER BY connection_id, turn LIMIT {10 * MAX_TURNS}"
    rows = traffic.store.rows(query, [flows[0].src, flows[0].src_port])
    return [list(turns) for _, turns in groupby(rows, lambda row: row["connection_id"])]


def _query(traffic: Traffic, flows: Sequence[Flow]) -> str:
    """Its parameters are the address and port of the flows' sender."""
    return _TURNS.format(
        flow_rows=traffic.flow_rows,
        among=queries.among("id", [flow.id for flow in flows]),
        waits=queries.of_connections("waits", "SELECT id FROM own"),
        origin_ns=traffic.origin_ns,
        seconds=", ".join(
            f"sum(if(cause IN ({it}), seconds, 0)) AS {name}" for name, it in _CAUSES.items()
        ),
        in_time=traffic.selection.time_condition(traffic.origin_ns),
    )


def _stream(turns: Sequence[_Turn], rtt_s: float, window_bytes: int | None) -> Stream:
    exchanges: list[Exchange] = []
    wait_s, server_s, round_trips = 0.0, 0.0, 0
    for turn in turns:
        # A Nagle stall is a timer and a round trip; a handshake's retries are timers alone.
        timers_s = max(turn["nagle_s"] - turn["nagles"] * rtt_s, 0) + max(
            turn["handshake_s"] - rtt_s, 0
        )
        wait_s, round_trips = wait_s + turn["thinking_s"] + timers_s, round_trips + turn["nagles"]
        server_s += turn["server_s"]
        is_pipelined = turn["round_trips_s"] < PIPELINED_RTTS * rtt_s
        if exchanges and is_pipelined and wait_s < rtt_s:
            exchanges[-1] = replace(
                exchanges[-1], size_bytes=exchanges[-1].size_bytes + turn["size_bytes"]
            )
            wait_s = server_s = 0.0
        elif turn["size_bytes"]:
            exchanges.append(Exchange(wait_s, round_trips, turn["size_bytes"], server_s))
            wait_s, server_s, round_trips = 0.0, 0.0, 0

    def total(name: str) -> float:
        return float(sum(turn[name] for turn in turns))

    idle_s = sum(map(total, _IDLE))
    sending_s = max(turns[-1]["end_s"] - turns[0]["start_s"] - idle_s, 1e-6)
    is_paced = total("paced_s") > BINDING_SHARE * sending_s
    mbps = min(8e-6 * total("size_bytes") / sending_s, 1e6)
    is_buffered = total("buffered_s") > BUFFERED_SHARE * sending_s
    return Stream(
        1e3 * rtt_s,
        send_buffer=buffer_for(mbps, 1e3 * rtt_s) if is_buffered else None,
        exchanges=tuple(exchanges),
        app_mbps=mbps if is_paced else None,
        window_bytes=window_bytes if total("windowed_s") > BINDING_SHARE * sending_s else None,
    )


def _chained(
    streams: Sequence[Stream], connections: Sequence[Sequence[_Turn]], start_s: float
) -> list[Stream]:
    """A connection is taken to have waited for the last one that ended before it began."""
    ends = sorted((turns[-1]["end_s"], place) for place, turns in enumerate(connections))
    chained = []
    for place, (stream, (first, *_)) in enumerate(zip(streams, connections, strict=True)):
        before = bisect_right(ends, (first["start_s"], place - 1))
        end_s, after = ends[before - 1] if before else (start_s, None)
        # Seen from further along, the pause includes the way to the client and back.
        on_the_way_s = (first["client_rtt_s"] or 0.0) if before else 0.0
        chained.append(
            replace(stream, start_s=max(first["start_s"] - end_s - on_the_way_s, 0), after=after)
        )
    return chained
