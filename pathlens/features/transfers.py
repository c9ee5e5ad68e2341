"""Parallel streams between two hosts, seen as one transfer."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median
from typing import Self

from pathlens.features.totals import Totals, add_up
from pathlens.store import Flow, Limit

#: A connection with less than this share of the largest stream's data is not one of its peers...
CONTROL_SHARE = 0.01
#: ...unless it is a stream that was starved: it sent this much, and had more to send.
BULK_BYTES = 100_000
#: A straggler has less than this share of the median stream's goodput...
STRAGGLER_GOODPUT_SHARE = 0.5
#: ...or takes this many times as long, and ends last.
STRAGGLER_DURATION_RATIO = 1.5


@dataclass(frozen=True)
class Transfer:
    """Its figures cover `flows` alone."""

    #: Its streams, in the order of their ids.
    flows: tuple[Flow, ...]
    #: Flows between the same hosts, either way, that lasted about as long but carried little.
    control: tuple[Flow, ...] = ()

    @property
    def src(self) -> str:
        return self.flows[0].src

    @property
    def dst(self) -> str:
        return self.flows[0].dst

    @property
    def start_s(self) -> float:
        return min(flow.start_s for flow in self.flows)

    @property
    def data_bytes(self) -> int:
        return _data_bytes(self.flows)

    @cached_property
    def totals(self) -> Totals:
        return add_up(self.flows)

    @property
    def limit_shares(self) -> dict[Limit, float]:
        """The share of all its streams' time under each limit."""
        whole_s = sum(flow.duration_s for flow in self.flows)
        shares: defaultdict[Limit, float] = defaultdict(float)
        for flow in self.flows:
            for limit, share in flow.limit_shares.items():
                shares[limit] += share * flow.duration_s / (whole_s or 1)
        return {limit: round(share, 4) for limit, share in shares.items()}

    @property
    def limit(self) -> Limit | None:
        """What held it back for longest, unless more time than that is unexplained."""
        shares = self.limit_shares
        longest = max(shares, key=shares.__getitem__, default=None)
        return longest if longest and shares[longest] > 1 - sum(shares.values()) else None

    @property
    def systemic_share(self) -> float | None:
        """Of the losses whose cause could be judged."""
        judged = [
            (flow.systemic_share, flow.lost_segments)
            for flow in self.flows
            if flow.systemic_share is not None and flow.lost_segments
        ]
        lost = sum(count for _, count in judged)
        return round(sum(share * count for share, count in judged) / lost, 4) if lost else None

    @property
    def stragglers(self) -> tuple[Flow, ...]:
        """Streams far slower than the rest, or that kept the transfer waiting."""
        if max(flow.data_bytes for flow in self.flows) < BULK_BYTES:
            return ()
        goodputs_mbps = sorted(flow.goodput_mbps or 0 for flow in self.flows)
        # Of two streams, the faster is the yardstick for speed and the shorter for time.
        slow_mbps = STRAGGLER_GOODPUT_SHARE * goodputs_mbps[len(self.flows) // 2]
        durations_s = sorted(flow.duration_s for flow in self.flows)
        long_s = STRAGGLER_DURATION_RATIO * durations_s[(len(self.flows) - 1) // 2]
        usual_end_s = median(map(_end_s, self.flows))
        usual_bytes = median(flow.data_bytes for flow in self.flows)

        def straggles(flow: Flow) -> bool:
            is_late = flow.duration_s > long_s and _end_s(flow) > usual_end_s
            had_no_more = flow.data_bytes < STRAGGLER_DURATION_RATIO * usual_bytes
            return (flow.goodput_mbps or 0) < slow_mbps or (is_late and had_no_more)

        return tuple(filter(straggles, self.flows))


def _end_s(flow: Flow) -> float:
    return flow.start_s + flow.duration_s


def _data_bytes(flows: Iterable[Flow]) -> int:
    return sum(flow.data_bytes for flow in flows)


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
        return cls(subflows, start_s, max(map(_end_s, subflows)), _data_bytes(subflows))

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


def find_transfers(flows: Iterable[Flow]) -> list[Transfer]:
    """Largest first. Each flow is in exactly one, as a stream or as its control."""
    between: defaultdict[tuple[str, str], list[list[Flow]]] = defaultdict(list)
    for subflows in _connections(flows):
        between[_hosts(subflows[0])].append(subflows)
    transfers = [transfer for group in between.values() for transfer in _gather(group)]
    return sorted(transfers, key=lambda transfer: (-transfer.data_bytes, transfer.flows[0].id))


def parallel_transfers(flows: Sequence[Flow]) -> list[Transfer]:
    """Those of several streams, one of them bulk. Quick where nearly all flows are small."""
    busy = {_hosts(flow) for flow in flows if flow.data_bytes >= BULK_BYTES}
    near = (flow for flow in flows if flow.mptcp_token is not None or _hosts(flow) in busy)
    return [
        transfer
        for transfer in find_transfers(near)
        if len(transfer.flows) > 1 and any(it.data_bytes >= BULK_BYTES for it in transfer.flows)
    ]


def _hosts(flow: Flow) -> tuple[str, str]:
    return (flow.src, flow.dst) if flow.src < flow.dst else (flow.dst, flow.src)


def _by_id(flows: list[Flow]) -> tuple[Flow, ...]:
    return tuple(flows if len(flows) < 2 else sorted(flows, key=lambda flow: flow.id))


def _gather(group: list[list[Flow]]) -> list[Transfer]:
    """Joins the connections between two hosts to the larger ones beside them."""
    if len(group) == 1:
        return [Transfer(_by_id(group[0]))]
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
    return [Transfer(_by_id(leader.flows), _by_id(leader.control)) for leader in leaders]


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
