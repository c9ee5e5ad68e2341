"""A topology as the tree of nodes and links that a program builds.

    sender - edge - (loss, policer, queue) - far router - (delay) - receiver

Bottlenecks branch off the edge router, or off the first one's far router. Streams that differ in
round trip end at different receivers. Competing traffic joins just before its bottleneck.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pathlens.exports.job import Job
from pathlens.fit import LossModel
from pathlens.path.model import PathModel, Topology
from pathlens.path.running import lay_out
from pathlens.path.wiring import Connection, CrossTraffic, Link, Steps

FIRST_PORT = 5001
#: Round trips this close share a receiver: measured ones always differ a little.
SAME_RTT = 1.03
#: A stream that lasted this share of the run stops only when the program does.
TO_THE_END = 0.98
#: Socket buffers hold this many times what the path does, so that they never limit a stream.
ROOM_FACTOR = 4
BUFFER_RANGE_BYTES = (1 << 20, 1 << 30)
#: Each step is a number in the program's text.
MOST_STEPS = 10_000


@dataclass(frozen=True)
class Bottleneck:
    #: The bottleneck that its packets cross first, if any.
    behind: int | None
    path: PathModel
    #: Its rate is that of sending; with batches, the capacity is lower.
    link: Link
    loss: LossModel | None

    @property
    def is_shaped(self) -> bool:
        """Its bucket lets more than a packet pair through at once."""
        return self.path.burst_bytes > 2 * self.path.packet_bytes and not self.path.batch_wait_ms


@dataclass(frozen=True)
class Route:
    """From a bottleneck to a receiver, and back."""

    bottleneck: int
    rtt_ms: float
    #: Further delays on the way back. Both jitters are uniform, from 0 to twice this mean. The
    #: first only upsets the flows' phases. The second is the path's, and a draw holds for as long.
    jitter_ms: float
    held_jitter_ms: float
    extra_delay_ms: Steps | None
    batch_wait_ms: float


@dataclass(frozen=True)
class Flow:
    connection: Connection
    route: int
    port: int
    #: False for a competing flow.
    is_own: bool


@dataclass(frozen=True)
class Network:
    bottlenecks: list[Bottleneck]
    routes: list[Route]
    flows: list[Flow]
    #: Each with the route that it takes.
    sources: list[tuple[CrossTraffic, int]]
    #: The run ends when all that has a size is delivered, and otherwise after `duration_s`.
    is_work: bool
    duration_s: float
    socket_buffer_bytes: int

    @classmethod
    def of(cls, topology: Topology, job: Job) -> Self:
        topology = replace(topology, paths=tuple(map(_tidied, topology.paths)))
        laid_out = lay_out(topology, job.seed)
        links, own = laid_out.links, len(topology.streams)
        necks = list(dict.fromkeys(flow.forward[-1] for flow in laid_out.flows))
        ways = list(dict.fromkeys((it.forward[-1], *it.reverse) for it in laid_out.flows))
        firsts = {way[0]: place for place, way in reversed(list(enumerate(ways)))}
        bottlenecks = [
            Bottleneck(
                0 if place in topology.behind_first else None, path, links[neck], job.loss_of(path)
            )
            for place, (path, neck) in enumerate(zip(topology.paths, necks, strict=True))
        ]
        flows = [
            Flow(it, ways.index((it.forward[-1], *it.reverse)), FIRST_PORT + place, place < own)
            for place, it in enumerate(laid_out.flows)
        ]
        room = max((it.bdp_packets + it.buffer_packets) * it.packet_bytes for it in topology.paths)
        least, most = BUFFER_RANGE_BYTES
        return cls(
            bottlenecks,
            [
                _route(necks.index(neck), links[neck], [links[it] for it in back])
                for neck, *back in ways
            ],
            flows,
            [(source, firsts[source.forward[-1]]) for source in laid_out.sources],
            topology.is_work,
            job.given_duration_s or laid_out.duration_s,
            min(max(round(ROOM_FACTOR * room), least), most),
        )

    @property
    def main(self) -> PathModel:
        return self.bottlenecks[0].path


def _tidied(path: PathModel) -> PathModel:
    shared_ms: dict[float, float] = {}
    least_ms = 0.0
    for rtt_ms in sorted(stream.base_rtt_ms for stream in path.streams):
        least_ms = least_ms if rtt_ms <= SAME_RTT * least_ms else rtt_ms
        shared_ms[rtt_ms] = least_ms
    streams = (
        replace(
            stream,
            base_rtt_ms=shared_ms[stream.base_rtt_ms],
            stop_s=None if (stream.stop_s or 0) >= TO_THE_END * path.duration_s else stream.stop_s,
        )
        for stream in path.streams
    )
    return replace(path, streams=tuple(streams))


def _route(bottleneck: int, neck: Link, way_back: list[Link]) -> Route:
    jitters = [link.jitter for link in (neck, *way_back) if link.jitter]
    return Route(
        bottleneck,
        rtt_ms=sum(link.delay_ms for link in way_back),
        jitter_ms=sum(it.mean_ms for it in jitters if not it.hold_ms),
        held_jitter_ms=sum(it.mean_ms for it in jitters if it.hold_ms),
        extra_delay_ms=_added([link.extra_delay_ms for link in way_back if link.extra_delay_ms]),
        batch_wait_ms=sum(link.batches.mean_wait_ms for link in way_back if link.batches),
    )


def _added(series: list[Steps]) -> Steps | None:
    """In the shortest of their steps."""
    if len(series) < 2:
        return next(iter(series), None)
    end_s = max(it.step_s * len(it.values) for it in series)
    step_s = max(min(it.step_s for it in series), end_s / MOST_STEPS)
    middles_s = np.arange(step_s / 2, end_s, step_s)
    return Steps(step_s, tuple(np.sum([it.at(middles_s) for it in series], axis=0).tolist()))
