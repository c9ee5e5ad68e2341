"""The tables of flows, conversations and servers, as data for static/tables.js."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from pathlens.diagnosis.diagnosis import Diagnosis
from pathlens.diagnosis.overview import MOST_SERVERS, Overview, Server
from pathlens.diagnosis.terms import CAUSE_NAMES, Cause
from pathlens.features import Flow
from pathlens.reports import conversations
from pathlens.reports.html.budget import slices

#: A conversation can be found by this many of its client ports.
MOST_PORTS = 200


class Column(NamedTuple):
    heading: str
    #: One of the formats in tables.js. An `end` is a host, followed by its ports.
    format: str
    value: Callable[[Any], object]


class Table(NamedTuple):
    noun: str
    columns: Sequence[Column]
    sorted_by: str
    #: Each is its cells, the other words that find it, its id, and when it began and ended.
    rows: list[list[object]]
    #: Of the rows that the input has, whether or not they are here.
    total: int


def _loss_percent(flow: Flow) -> float | None:
    if flow.lost_segments is None or not flow.data_segments:
        return None
    return 100 * flow.lost_segments / flow.data_segments


_FLOWS = (
    Column("Flow", "flow", lambda flow: flow.id),
    Column("From", "end", lambda flow: (flow.src, flow.src_port)),
    Column("To", "end", lambda flow: (flow.dst, flow.dst_port)),
    Column("Data", "bytes", lambda flow: flow.data_bytes or None),
    Column("Mb/s", "number", lambda flow: flow.goodput_mbps),
    Column("Limit", "text", lambda flow: flow.limit),
    Column("Lost", "count", lambda flow: flow.lost_segments),
    Column("Lost %", "number", _loss_percent),
    Column("RTT ms", "number", lambda flow: flow.base_rtt_ms),
    Column("Queue ms", "number", lambda flow: flow.queue_delay_ms),
    Column("Resent", "count", lambda flow: flow.retransmitted_segments),
    Column("Spurious", "count", lambda flow: flow.spurious_retransmissions),
    Column("Reordered", "count", lambda flow: flow.reordered_segments),
    Column("Kind", "kind", lambda flow: flow.protocol if flow.mptcp_token is None else "mptcp"),
    Column("Start s", "number", lambda flow: flow.start_s),
    Column("For s", "number", lambda flow: flow.duration_s),
)
_SERVER = Column("Server", "end", lambda it: (it.server, it.server_port))
_NAME = Column("Name", "text", lambda it: it.server_name)
_COUNTS = (
    Column("Connections", "count", lambda it: it.connections),
    Column("Failed", "count", lambda it: it.failed_connections),
    Column("Data", "bytes", lambda it: it.data_bytes),
)
_LOST = Column("Lost s", "number", lambda it: it.lost_s)
_CONVERSATIONS = (
    Column("Client", "end", lambda it: (it.client, *it.client_ports[:MOST_PORTS])),
    _SERVER,
    _NAME,
    _LOST,
    Column("For s", "number", lambda it: it.duration_s),
    Column("Main cause", "text", conversations.main_cause),
    Column(
        "Time", "budget", lambda it: [(s.colour, round(s.share, 3)) for s in slices(it.seconds)]
    ),
    *_COUNTS,
)
_SERVERS = (
    _SERVER,
    _NAME,
    _LOST,
    Column("Mostly to", "text", lambda it: it.cause),
    Column("Clients", "count", lambda it: it.conversations),
    *_COUNTS,
)


def of_flows(flows: Sequence[Flow], count: int) -> Table:
    ranked = sorted(flows, key=lambda flow: -flow.data_bytes)
    return Table("flow", _FLOWS, "Data", _timed_rows(_FLOWS, ranked), count)


def of_conversations(listed: Sequence[Diagnosis], overview: Overview) -> Table:
    columns = _known(_CONVERSATIONS, listed)
    return Table(
        "conversation", columns, _LOST.heading, _timed_rows(columns, listed), overview.conversations
    )


def of_servers(overview: Overview) -> Table:
    ranked = sorted(
        conversations.leading_servers(overview, MOST_SERVERS), key=lambda it: -it.lost_s
    )
    columns = _known(_SERVERS, ranked)
    rows: list[list[object]] = [[_cells(columns, it), _other_words(it)] for it in ranked]
    return Table("server", columns, _LOST.heading, rows, overview.servers)


def _known(columns: Sequence[Column], items: Sequence[Diagnosis | Server]) -> Sequence[Column]:
    has_names = any(it.server_name for it in items)
    return [column for column in columns if has_names or column is not _NAME]


def _timed_rows(columns: Sequence[Column], items: Iterable[Flow | Diagnosis]) -> list[list[object]]:
    return [
        [_cells(columns, it), _other_words(it), it.id, *(round(at_s, 6) for at_s in _span_s(it))]
        for it in items
    ]


def _span_s(item: Flow | Diagnosis) -> tuple[float, float]:
    return item.start_s, item.start_s + item.duration_s


def _other_words(item: Flow | Diagnosis | Server) -> str:
    """What the rest of the page calls its causes and its failures."""
    causes: list[Cause | None]
    if isinstance(item, Flow):
        causes = [item.limit]
    elif isinstance(item, Server):
        causes = [item.cause]
    else:
        causes = [part.cause for part in slices(item.seconds)]
    words = [f"{cause} {CAUSE_NAMES[cause]}" for cause in causes if cause]
    if not isinstance(item, Flow) and item.failed_connections:
        words.append("failed")
    return " ".join(words)


def _cells(columns: Sequence[Column], item: object) -> list[object]:
    values = (column.value(item) for column in columns)
    return [round(it, 6 if it < 1 else 3) if isinstance(it, float) else it for it in values]
