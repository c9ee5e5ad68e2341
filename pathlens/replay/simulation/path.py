"""A transfer and the path under it, as the simulator replays them."""

from dataclasses import dataclass
from itertools import accumulate
from typing import Literal

from pathlens.replay.simulation.parallel import Parallel
from pathlens.replay.simulation.scenario import HEADER_BYTES, LINUX, Aqm, LossChain, Policer, Stack

#: The congestion controls that a transfer can be found to use, or be given.
Control = Literal["reno", "cubic", "bbr", "pert", "pert-pi", "fractional", "combined"]


@dataclass(frozen=True)
class Stream:
    """One connection of the transfer. A limit that is None does not apply."""

    base_rtt_ms: float
    start_s: float = 0.0
    stop_s: float | None = None
    size_bytes: int | None = None
    app_mbps: float | None = None
    window_bytes: int | None = None


@dataclass(frozen=True)
class PathModel:
    """One bottleneck, the transfer that crosses it, and whatever else does."""

    duration_s: float
    streams: tuple[Stream, ...]
    #: In IP bytes.
    capacity_mbps: float
    buffer_packets: int
    aqm: Aqm = "droptail"
    #: Systemic loss: what neither the queue nor the policer causes.
    loss: LossChain | None = None
    policer: Policer | None = None
    #: Unseen long flows with the transfer's round trip.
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

    @property
    def base_rtt_ms(self) -> float:
        return min(stream.base_rtt_ms for stream in self.streams)

    @property
    def most_streams_at_once(self) -> int:
        edges = [(stream.start_s, 1) for stream in self.streams]
        edges += [(stream.stop_s, -1) for stream in self.streams if stream.stop_s is not None]
        return max(1, *accumulate(step for _, step in sorted(edges)))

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
    def max_goodput_mbps(self) -> float:
        return self.capacity_mbps * self.mss_bytes / self.packet_bytes

    @property
    def systemic_loss_rate(self) -> float:
        return self.loss.loss_rate if self.loss else 0.0
