"""A topology in words."""

from collections.abc import Iterator

from pathlens.path.model import PathModel, Topology
from pathlens.wording import counted, duration, number, percent, rate, size


def describe(topology: Topology) -> list[str]:
    """A sentence for the transfer, and one for each bottleneck."""
    main, streams = topology.main, counted(len(topology.streams), "stream")
    length = f"for {duration(main.duration_s)}"
    if topology.is_work:
        length = f"with {size(sum(it.work_bytes or 0 for it in topology.streams))} to send"
    lines = [f"{streams} of {main.cc} {length}."]
    for place, path in enumerate(topology.paths):
        name = "Bottleneck"
        if len(topology.paths) > 1:
            behind = ", behind the first" if place in topology.behind_first else ""
            name += f" {place + 1} ({counted(len(path.streams), 'stream')}{behind})"
        lines.append(f"{name}: {', '.join(_traits(path))}.")
    return lines


def _traits(path: PathModel) -> Iterator[str]:
    yield rate(path.capacity_mbps) + (" on average" if path.rate_factors else "")
    yield f"{number(path.base_rtt_ms)} ms round trip"
    yield f"{path.aqm} queue of {counted(path.buffer_packets, 'packet')}"
    if path.loss:
        kind = "independent" if len(path.loss.drop_probabilities) == 1 else "bursty"
        yield f"{percent(path.loss.loss_rate)} {kind} loss"
    if path.policer:
        yield f"policer of {rate(path.policer.rate_mbps)} and {size(path.policer.burst_bytes)}"
    if path.jitter_ms:
        yield f"{number(path.jitter_ms)} ms of jitter"
    if path.parallel:
        yield counted(len(path.parallel.links), "parallel link")
    if path.competing_flows:
        yield counted(path.competing_flows, "competing flow")
    if path.background_mbps:
        yield f"{rate(path.background_mbps)} of background traffic"
