"""What the user knows about the path, which replaces what the capture suggests."""

from dataclasses import dataclass
from typing import get_args

from pathlens.fit import LossModel
from pathlens.replay.bounds import (
    MAX_BUFFER_PACKETS,
    MAX_STREAMS,
    MAX_WINDOW_BYTES,
    RATE_RANGE_MBPS,
    RTT_RANGE_MS,
    check_choice,
    check_range,
)
from pathlens.replay.simulation.path import Control, Discipline


@dataclass(frozen=True)
class Assumptions:
    """Facts about the path as it was during the capture. Whatever is None is inferred."""

    capacity_mbps: float | None = None
    base_rtt_ms: float | None = None
    buffer_packets: int | None = None
    aqm: Discipline | None = None
    #: Systemic loss: `Bernoulli(0)` for none.
    loss: LossModel | None = None
    competing_flows: int | None = None
    #: The mean rate of unseen traffic that does not respond to loss.
    background_mbps: float | None = None
    cc: Control | None = None
    #: Each stream's receive window.
    window_bytes: int | None = None
    #: The most that the application offers, over all streams.
    app_mbps: float | None = None

    def __post_init__(self) -> None:
        check_range("capacity-mbps", self.capacity_mbps, *RATE_RANGE_MBPS)
        check_range("base-rtt-ms", self.base_rtt_ms, *RTT_RANGE_MS)
        check_range("buffer-packets", self.buffer_packets, 1, MAX_BUFFER_PACKETS)
        check_choice("aqm", self.aqm, get_args(Discipline))
        check_range("competing-flows", self.competing_flows, 0, MAX_STREAMS)
        check_range("background-mbps", self.background_mbps, 0, RATE_RANGE_MBPS[1])
        check_choice("cc", self.cc, get_args(Control))
        check_range("window-bytes", self.window_bytes, 1, MAX_WINDOW_BYTES)
        check_range("app-mbps", self.app_mbps, *RATE_RANGE_MBPS)
