"""Parallel links, and the way a router spreads packets over them."""

import math
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal

from pathlens.features import Spraying
from pathlens.path.wiring import Link, LossChain, Split, SplitMethod, SplitPolicy

#: Ji's queues hold a link's delay's worth of packets, and at least this many (section 5.1).
MIN_BUFFER_PACKETS = 40
#: A capture cannot show what each sprayed path could carry, so each is given this many times the
#: bottleneck's rate: enough never to queue.
SPARE_CAPACITY = 100
MAX_RATE_MBPS = 1e6


@dataclass(frozen=True)
class ParallelLink:
    name: str
    #: In IP bytes. None for an inferred path, which is taken not to be the bottleneck.
    capacity_mbps: float | None
    #: One way. For an inferred path, what it adds to the fastest.
    delay_ms: float
    loss_rate: float = 0.0
    #: Ji's rule unless given.
    buffer_packets: int | None = None

    def buffer(self, packet_bytes: int) -> int:
        in_flight = (self.capacity_mbps or 0) / 8e-3 * self.delay_ms / packet_bytes
        return self.buffer_packets or max(MIN_BUFFER_PACKETS, round(in_flight))


@dataclass(frozen=True)
class Parallel:
    """Links that the user gave are the bottleneck themselves; inferred ones lie behind it."""

    links: tuple[ParallelLink, ...]
    #: `spray` repeats `spraying`, the pattern in the capture.
    method: SplitMethod | Literal["spray"]
    policy: SplitPolicy = "biased"
    spraying: Spraying | None = None
    #: `spray` is replayed with at most this gap between the paths' delays.
    sprayed_gap_ms: float | None = None
    #: Each link's fitted loss, where it is known more closely than by its rate.
    losses: tuple[LossChain | None, ...] = ()

    @classmethod
    def inferred(cls, spraying: Spraying) -> "Parallel":
        links = ParallelLink("fast", None, 0.0), ParallelLink("slow", None, spraying.delay_gap_ms)
        return cls(links, "spray", spraying=spraying)

    @property
    def is_bottleneck(self) -> bool:
        return all(link.capacity_mbps for link in self.links)

    def attach(self, links: list[Link], scale: float, packet_bytes: int) -> list[Link]:
        """Puts the router behind the first of `links`, the bottleneck, and its own links last.

        Round trips already include the fastest link's delay, so each adds only its excess.
        """
        first, *rest = links
        places = range(len(links), len(links) + len(self.links))
        split = Split(list(places), self.method, self.policy, self._steps())
        fastest_ms = min(link.delay_ms for link in self.links)
        spare_mbps = min(SPARE_CAPACITY * (first.rate_mbps or 0), MAX_RATE_MBPS)
        most_ms = (self.method == "spray" and self.sprayed_gap_ms) or math.inf
        own = [
            Link(
                link.capacity_mbps / scale if link.capacity_mbps else spare_mbps,
                min(link.delay_ms - fastest_ms, most_ms),
                max(1, round(link.buffer(packet_bytes) / scale)),
                loss=(loss or LossChain.independent(link.loss_rate)).scaled(
                    scale, keep_share=False
                ),
            )
            for link, loss in zip_longest(self.links, self.losses)
        ]
        return [
            replace(Link(jitter=first.jitter) if self.is_bottleneck else first, split=split),
            *rest,
            *own,
        ]

    def _steps(self) -> list[list[float]]:
        """The two-state chain with the capture's share of slow packets and of switches."""
        if self.spraying is None:
            return []
        slow, each_way = self.spraying.slow_share, self.spraying.switch_share / 2
        leave_fast, leave_slow = min(1, each_way / (1 - slow)), min(1, each_way / slow)
        return [[1 - leave_fast, leave_fast], [leave_slow, 1 - leave_slow]]
