"""Which flows ran side by side between two hosts, as the streams of one transfer."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np

from pathlens.store import Flow, Store, queries

#: A connection with less than this share of the largest stream's data is not one of its peers...
CONTROL_SHARE = 0.01
#: ...unless it is a stream that was starved: it sent this much, and had more to send.
BULK_BYTES = 100_000

_OF_SETS = "FROM flow_rows WHERE set_id BETWEEN $1 AND $2 AND vantage IS DISTINCT FROM 'both'"
#: The flows that may be in a transfer with others, so that the rest need never become objects.
_ACCOMPANIED = f"""
WITH own AS NOT MATERIALIZED ({_OF_SETS})
SELECT * REPLACE (start_ns - origin_ns AS start_ns, end_ns - origin_ns AS end_ns) FROM (
    FROM own WHERE (
        mptcp_token IS NOT NULL
        OR data_bytes >= {CONTROL_SHARE * BULK_BYTES:.0f} AND (set_id, src) IN (
            SELECT (set_id, src) FROM own WHERE data_bytes >= {BULK_BYTES}
        )
    )
) JOIN (SELECT id AS set_id, coalesce(first_ns, 0) AS origin_ns FROM capture_sets) USING (set_id)
WINDOW lane AS (PARTITION BY set_id, protocol, src, dst ORDER BY start_ns, id),
    earlier AS (lane ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
    later AS (lane ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)
QUALIFY mptcp_token IS NOT NULL
    OR max(if(data_bytes >= {BULK_BYTES}, end_ns, NULL)) OVER earlier > start_ns
    OR min(if(data_bytes >= {BULK_BYTES}, start_ns, NULL)) OVER later < end_ns
    OR data_bytes >= {BULK_BYTES}
        AND (max(end_ns) OVER earlier > start_ns OR min(start_ns) OVER later < end_ns)
"""


class Streams(NamedTuple):
    """Both are in the order of their ids."""

    flows: tuple[Flow, ...]
    control: tuple[Flow, ...]


def find_streams(flows: Iterable[Flow]) -> list[Streams]:
    """Each flow is in exactly one, as a stream or as its control."""
    between: defaultdict[tuple[str, str], list[list[Flow]]] = defaultdict(list)
    for subflows in _connections(flows):
        between[hosts(subflows[0])].append(subflows)
    return [streams for group in between.values() for streams in _gather(group)]


def store_transfers(store: Store, first_set_id: int, last_set_id: int) -> None:
    """Those that have a bulk stream, of these capture sets."""
    accompanied = queries.flows(store, _ACCOMPANIED, 0, [first_set_id, last_set_id])
    among = queries.among("id", [flow.id for flow in accompanied])
    query = f"SELECT id, set_id FROM flow_rows WHERE {among}"
    set_of = dict(store.execute(query))
    rows = [
        (set_id, flow.id, flows[0].id)
        for set_id, own in groupby(accompanied, lambda flow: set_of[flow.id])
        for flows, _ in find_streams(own)
        if any(flow.data_bytes >= BULK_BYTES for flow in flows)
        for flow in flows
    ]
    if rows:
        names = "set_id", "flow_id", "first_flow_id"
        store.insert("streams", dict(zip(names, np.transpose(rows), strict=True)))
    store.execute(
        f"""INSERT INTO streams SELECT set_id, id, id FROM ({_OF_SETS})
        WHERE data_bytes >= {BULK_BYTES}
        AND id NOT IN (SELECT flow_id FROM streams WHERE set_id >= $1)""",
        [first_set_id, last_set_id],
    )


def end_s(flow: Flow) -> float:
    return flow.start_s + flow.duration_s


@dataclass(slots=True)
class _Connection:
    """One direction of a connection, with all its subflows, and those that have joined it."""

    flows: list[Flow]
    start_s: float
    end_s: float
    data_bytes: int
    control: list[Flow] = field(default_factory=list)

    @classmethod
    def of(cls, subflows: list[Flow]) -> Self:
        start_s = min(flow.start_s for flow in subflows)
        data_bytes = sum(flow.data_bytes for flow in subflows)
        return cls(subflows, start_s, max(map(end_s, subflows)), data_bytes)

    def overlap_s(self, other: "_Connection") -> float:
        return min(self.end_s, other.end_s) - max(self.start_s, other.start_s)

    def runs_beside(self, other: "_Connection") -> bool:
        """For at least half of the shorter one's time. A mere handover does not count."""
        shorter_s = min(self.end_s - self.start_s, other.end_s - other.start_s)
        return self.overlap_s(other) > shorter_s / 2

    def is_dwarfed_by(self, leader: "_Connection") -> bool:
        had_more = self.flows[0].limit not in ("application", None)
        is_starved = had_more and self.data_bytes >= BULK_BYTES
        return self.data_bytes < CONTROL_SHARE * leader.data_bytes and not is_starved

    def controls(self, leader: "_Connection") -> bool:
        stays = self.overlap_s(leader) > (leader.end_s - leader.start_s) / 2
        return stays and self.is_dwarfed_by(leader)


class _Leaders:
    """The largest connection of each transfer of one protocol from one host to another."""

    def __init__(self) -> None:
        self._middles_s: list[float] = []
        self._leaders: list[_Connection] = []

    def add(self, leader: _Connection) -> None:
        middle_s = (leader.start_s + leader.end_s) / 2
        place = bisect(self._middles_s, middle_s)
        self._middles_s.insert(place, middle_s)
        self._leaders.insert(place, leader)

    def beside(self, connection: _Connection) -> list[_Connection]:
        """Leaders hardly overlap each other, so only the nearest on each side can."""
        place = bisect(self._middles_s, (connection.start_s + connection.end_s) / 2)
        return list(filter(connection.runs_beside, self._leaders[max(place - 1, 0) : place + 1]))


def hosts(flow: Flow) -> tuple[str, str]:
    return (flow.src, flow.dst) if flow.src < flow.dst else (flow.dst, flow.src)


def _by_id(flows: list[Flow]) -> tuple[Flow, ...]:
    return tuple(flows if len(flows) < 2 else sorted(flows, key=lambda flow: flow.id))


def _gather(group: list[list[Flow]]) -> list[Streams]:
    """Joins the connections between two hosts to the larger ones beside them."""
    if len(group) == 1:
        return [Streams(_by_id(group[0]), ())]
    leaders = []
    lanes: defaultdict[tuple[str, str], _Leaders] = defaultdict(_Leaders)
    for connection in sorted(map(_Connection.of, group), key=lambda it: -it.data_bytes):
        lane = lanes[connection.flows[0].protocol, connection.flows[0].src]
        peers = lane.beside(connection)
        anyone = (leader for each in lanes.values() for leader in each.beside(connection))
        if leader := next((it for it in peers if not connection.is_dwarfed_by(it)), None):
            leader.flows += connection.flows
        elif leader := next(filter(connection.controls, anyone), None):
            leader.control += connection.flows
        else:
            if not peers:
                lane.add(connection)
            leaders.append(connection)
    return [Streams(_by_id(leader.flows), _by_id(leader.control)) for leader in leaders]


def _connections(flows: Iterable[Flow]) -> Iterator[list[Flow]]:
    """Each direction of each connection, as its subflows."""
    subflows = defaultdict(list)
    for flow in flows:
        if flow.mptcp_token is None:
            yield [flow]
        else:
            subflows[flow.mptcp_token].append(flow)
    for both_ways in subflows.values():
        yield from filter(None, _directions(both_ways))


def _directions(subflows: list[Flow]) -> tuple[list[Flow], list[Flow]]:
    """A flow runs against the first if it starts at an address or port at which that one ends."""
    first = subflows[0]
    along: list[Flow] = []
    against: list[Flow] = []
    for flow in subflows:
        if flow.src == flow.dst or not {flow.src, flow.dst} & {first.src, first.dst}:
            is_against = flow.src_port == first.dst_port or flow.dst_port == first.src_port
        else:
            is_against = flow.src == first.dst or flow.dst == first.src
        (against if is_against else along).append(flow)
    return along, against
