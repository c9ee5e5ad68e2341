"""Refuses a topology that a file or a user got wrong, before a simulator or a script meets it."""

from dataclasses import asdict, replace

from pathlens.errors import UsageError
from pathlens.path.bounds import (
    DURATION_RANGE_S,
    MAX_BUFFER_PACKETS,
    MAX_STREAMS,
    RATE_RANGE_MBPS,
    RTT_RANGE_MS,
    check_range,
)
from pathlens.path.model import PathModel, Topology
from pathlens.path.running import lay_out
from pathlens.path.simulator import simulate

#: No count, size or time of a real transfer comes near this, and every target reads it.
LARGEST_NUMBER = 1e15


def check_topology(topology: Topology) -> None:
    if not topology.paths or not all(path.streams for path in topology.paths):
        raise UsageError("A scenario needs a path, and each path a stream.")
    _check_numbers("scenario", asdict(topology))
    for place in topology.behind_first:
        check_range("behind_first", place, 1, len(topology.paths) - 1)
    for path in topology.paths:
        _check_path(path)
    # The simulator has rules of its own, which it applies before the first packet.
    simulate(replace(lay_out(topology, seed=0), duration_s=DURATION_RANGE_S[0]))


def _check_numbers(name: str, value: object) -> None:
    if isinstance(value, dict):
        for key, each in value.items():
            _check_numbers(key if key.isidentifier() else name, each)
    elif isinstance(value, list | tuple):
        for each in value:
            _check_numbers(name, each)
    elif isinstance(value, int | float):
        check_range(name, value, 0, LARGEST_NUMBER)


def _check_path(path: PathModel) -> None:
    check_range("duration_s", path.duration_s, *DURATION_RANGE_S)
    check_range("capacity_mbps", path.capacity_mbps, 1e-6, RATE_RANGE_MBPS[1])
    check_range("buffer_packets", path.buffer_packets, 1, MAX_BUFFER_PACKETS)
    check_range("competing_flows", path.competing_flows, 0, MAX_STREAMS)
    check_range("return_flows", path.return_flows, 0, MAX_STREAMS)
    check_range("mss_bytes", path.mss_bytes, 1, 65_000)
    check_range("initial_window", path.stack.initial_window, 1, MAX_BUFFER_PACKETS)
    for place, stream in enumerate(path.streams):
        check_range("base_rtt_ms", stream.base_rtt_ms, 1e-6, 10 * RTT_RANGE_MS[1])
        if stream.after is not None and stream.after >= place:
            raise UsageError("A stream can only start after an earlier one.")
    if parallel := path.parallel:
        if not len(parallel.losses) <= len(parallel.links) >= 2:
            raise UsageError("parallel needs two links or more, and at most one loss for each.")
        if parallel.spraying:
            check_range("slow_share", parallel.spraying.slow_share, 1e-9, 1 - 1e-9)
