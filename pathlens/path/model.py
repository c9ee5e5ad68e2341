"""A transfer and the paths under it, as the simulator replays them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import fmean
from typing import TYPE_CHECKING, Literal

from pathlens.path.controller import Controller
from pathlens.path.parallel import Parallel
from pathlens.path.wiring import (
    HEADER_BYTES,
    LINUX,
    LossChain,
    Policer,
    Reordering,
    SendBuffer,
    Stack,
    Steps,
)

#: The congestion controls that a transfer can be found to use, or be given.
ControlName = Literal[
    "reno",
    "cubic",
    "bbr",
    "dctcp",
    "pert",
    "pert-pi",
    "fractional",
    "combined",
    "lia",
    "lia-tr",
    "lia-si",
    "macroflow",
]
if TYPE_CHECKING:
    Control = ControlName | type[Controller]
else:
    # Files and data frames are read by these types, and hold only names.
    Control = ControlName
DELAY_BASED: tuple[Control, ...] = ("pert", "pert-pi")
#: `fq-codel` gives each flow a CoDel queue of its own.
Discipline = Literal["droptail", "red", "codel", "fq-codel", "pie"]

#: Answers that fit an initial window take their round trips on almost any link.
CHATTY_BYTES = 14_600
#: The rule of thumb for a buffer is a bandwidth-delay product or a little more (Villamizar and
#: Song 1994).
USUAL_BUFFER_BDPS = 1.25
MIN_USUAL_BUFFER_PACKETS = 20


@dataclass(frozen=True)
class Exchange:
    """An answer, which follows the last one after its request's round trip and any further wait."""

    wait_s: float
    round_trips: int
    size_bytes: int
    #: The part of the wait that the server took.
    server_s: float = 0.0


@dataclass(frozen=True)
class Stream:
    """One connection of the transfer. A limit that is None does not apply."""

    base_rtt_ms: float
    start_s: float = 0.0
    stop_s: float | None = None
    size_bytes: int | None = None
    app_mbps: float | None = None
    window_bytes: int | None = None
    send_buffer: SendBuffer | None = None
    #: The answers that it writes, in place of one size.
    exchanges: tuple[Exchange, ...] = ()
    #: `start_s` counts from when this earlier stream finishes.
    after: int | None = None
    #: It paces, and never faster than this, in IP bytes.
    pacing_mbps: float | None = None

    @property
    def work_bytes(self) -> int | None:
        """All that it has to send; None if it sends for a time instead."""
        return sum(exchange.size_bytes for exchange in self.exchanges) or self.size_bytes


def are_chatty(streams: Sequence[Stream]) -> bool:
    sizes = [exchange.size_bytes for stream in streams for exchange in stream.exchanges]
    return bool(sizes) and fmean(sizes) < CHATTY_BYTES


@dataclass(frozen=True)
class AckPath:
    """What the way back adds to the base round trip."""

    batch_wait_ms: float = 0.0
    extra_delay_ms: Steps | None = None


@dataclass(frozen=True)
class PathModel:
    """One bottleneck, the transfer that crosses it, and whatever else does."""

    duration_s: float
    streams: tuple[Stream, ...]
    #: In IP bytes; the mean, where it varies.
    capacity_mbps: float
    buffer_packets: int
    aqm: Discipline = "droptail"
    #: Systemic loss: what neither the queue nor the policer causes.
    loss: LossChain | None = None
    policer: Policer | None = None
    #: Unseen long flows.
    competing_flows: int = 0
    competing_cc: Control = "cubic"
    #: The mean rate of unseen traffic that does not respond to loss.
    background_mbps: float = 0.0
    cc: Control = "cubic"
    #: Under `combined`, each of s streams but the first grows j·s times slower than Reno.
    combined_j: float = 2.0
    stack: Stack = LINUX
    mss_bytes: int = 1448
    #: Where these links are the bottleneck, the capacity and the buffer are their sums.
    parallel: Parallel | None = None
    #: Multiples of the capacity over time, a shaper's bucket, and the mean wait for a batch.
    rate_factors: Steps | None = None
    burst_bytes: float = 0.0
    batch_wait_ms: float = 0.0
    #: The mean of a delay that varies whatever the load.
    jitter_ms: float = 0.0
    #: What a longer route adds over time.
    detour_ms: Steps | None = None
    ack_path: AckPath = AckPath()
    #: The streams that start first were already running, so a replay leaves out their slow start.
    is_underway: bool = False
    #: Settings of PERT, by their names in the simulator.
    pert_options: Mapping[str, float] = field(default_factory=dict)
    #: Where the capture never filled the link, the most that it sustained, in IP bytes.
    tested_mbps: float | None = None
    #: The competing flows' round trip, if it is not the transfer's.
    competing_rtt_ms: float | None = None
    #: Background traffic comes in pulses, or else at a steady rate.
    background_pulses: bool = True
    #: The mean load of unseen flows that arrive at random and soon end.
    short_flows_mbps: float = 0.0
    #: When the competing flows and the background traffic are there.
    others_from_s: float = 0.0
    others_until_s: float | None = None
    #: The competing flows had built their queue before the transfer began.
    others_are_underway: bool = False
    #: What even the quickest round trip of the capture spent in that queue.
    hidden_queue_ms: float = 0.0
    #: Long flows that go the other way and share a queue with the ACKs, at this rate or the link's.
    return_flows: int = 0
    return_mbps: float | None = None
    return_buffer_packets: int | None = None
    reordering: Reordering | None = None
    #: The queue marks ECN-capable packets from this length on.
    mark_packets: int | None = None

    @property
    def base_rtt_ms(self) -> float:
        return min(stream.base_rtt_ms for stream in self.streams)

    @property
    def most_streams_at_once(self) -> int:
        edges = [(stream.start_s, 1) for stream in self.streams if stream.after is None]
        edges += [(stream.stop_s, -1) for stream in self.streams if stream.stop_s is not None]
        return max(1, *accumulate(step for _, step in sorted(edges)))

    @property
    def has_others(self) -> bool:
        return bool(self.competing_flows or self.background_mbps or self.short_flows_mbps)

    @property
    def has_own_controller(self) -> bool:
        return not isinstance(self.cc, str) or not isinstance(self.competing_cc, str)

    @property
    def packet_bytes(self) -> int:
        return self.mss_bytes + HEADER_BYTES

    @property
    def packets_per_s(self) -> float:
        """The capacity in full packets."""
        return self.capacity_mbps / 8e-6 / self.packet_bytes

    @property
    def bdp_packets(self) -> float:
        return self.packets_per_s * self.base_rtt_ms / 1e3

    @property
    def usual_buffer_packets(self) -> int:
        return max(round(USUAL_BUFFER_BDPS * self.bdp_packets), MIN_USUAL_BUFFER_PACKETS)

    @property
    def max_goodput_mbps(self) -> float:
        return self.capacity_mbps * self.mss_bytes / self.packet_bytes

    @property
    def systemic_loss_rate(self) -> float:
        return self.loss.loss_rate if self.loss else 0.0


@dataclass(frozen=True)
class Topology:
    """A transfer's bottlenecks, each with the streams that it holds back."""

    paths: tuple[PathModel, ...]
    #: The paths whose streams cross the first one's bottleneck before their own.
    behind_first: frozenset[int] = frozenset()

    @classmethod
    def of(cls, path: PathModel) -> "Topology":
        return cls((path,))

    @property
    def main(self) -> PathModel:
        """It stands for all in what they have in common: the hosts, the sender and the time."""
        return self.paths[0]

    @property
    def streams(self) -> list[Stream]:
        return [stream for path in self.paths for stream in path.streams]

    @property
    def most_streams_at_once(self) -> int:
        return sum(path.most_streams_at_once for path in self.paths)

    @property
    def competing_flows(self) -> int:
        return sum(path.competing_flows for path in self.paths)

    @property
    def is_work(self) -> bool:
        """It runs until its work is done, rather than for a time."""
        return all(stream.work_bytes for stream in self.streams)

    @property
    def exchanges(self) -> int:
        return sum(len(stream.exchanges) for stream in self.streams)

    @property
    def is_chatty(self) -> bool:
        return are_chatty(self.streams)

    @property
    def is_side_by_side(self) -> bool:
        return len(self.paths) > 1 and not self.behind_first

    @property
    def max_goodput_mbps(self) -> float:
        return sum(path.max_goodput_mbps for path in self._outermost)

    @property
    def tested_goodput_mbps(self) -> float:
        """Beyond this, the capture does not show that the paths have room."""
        return sum(
            path.max_goodput_mbps * min(1, (path.tested_mbps or math.inf) / path.capacity_mbps)
            for path in self._outermost
        )

    @property
    def _outermost(self) -> list[PathModel]:
        return [path for place, path in enumerate(self.paths) if place not in self.behind_first]
