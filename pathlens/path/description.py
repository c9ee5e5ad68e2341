"""A topology in words."""

from collections.abc import Iterator

from pathlens.path.controller import name_of
from pathlens.path.model import PathModel, Topology
from pathlens.wording import counted, duration, number, percent, rate, size

JUMBO_BYTES = 2000


def describe(topology: Topology) -> list[str]:
    """A sentence for the transfer, and one for each bottleneck."""
    main, streams = topology.main, counted(len(topology.streams), "stream")
    length = f"for {duration(main.duration_s)}"
    if topology.is_work:
        length = f"with {size(sum(it.work_bytes or 0 for it in topology.streams))} to send"
    lines = [f"{streams} of {', '.join(_habits(main))} {length}."]
    for place, path in enumerate(topology.paths):
        name = "Bottleneck"
        if len(topology.paths) > 1:
            behind = ", behind the first" if place in topology.behind_first else ""
            name += f" {place + 1} ({counted(len(path.streams), 'stream')}{behind})"
        lines.append(f"{name}: {', '.join(_traits(path))}.")
    return lines


def _habits(path: PathModel) -> Iterator[str]:
    yield name_of(path.cc)
    if cap_mbps := path.streams[0].pacing_mbps:
        yield f"each paced at up to {rate(cap_mbps)}"
    elif path.stack.pacing:
        yield "paced"
    if path.stack.ecn:
        yield "with ECN"
    if path.packet_bytes > JUMBO_BYTES:
        yield f"in packets of {path.packet_bytes:,} bytes"


def _traits(path: PathModel) -> Iterator[str]:
    yield rate(path.capacity_mbps) + (" on average" if path.rate_factors else "")
    yield f"{number(path.base_rtt_ms)} ms round trip"
    yield f"{path.aqm} queue of {counted(path.buffer_packets, 'packet')}"
    if path.mark_packets:
        yield f"marks from {counted(path.mark_packets, 'packet')}"
    if path.loss:
        kind = "independent" if len(path.loss.drop_probabilities) == 1 else "bursty"
        yield f"{percent(path.loss.loss_rate)} {kind} loss"
    if path.policer:
        yield f"policer of {rate(path.policer.rate_mbps)} and {size(path.policer.burst_bytes)}"
    if path.jitter_ms:
        yield f"{number(path.jitter_ms)} ms of jitter"
    if path.parallel:
        yield counted(len(path.parallel.links), "parallel link")
    if held := path.reordering:
        yield f"{percent(held.probability)} of packets {number(held.delay_ms)} ms late"
    when = f" from {duration(path.others_from_s)}" if path.others_from_s else ""
    when += f" until {duration(path.others_until_s)}" if path.others_until_s else ""
    if path.competing_flows:
        kind = (
            "competing flow"
            if path.competing_cc == "cubic"
            else f"competing {name_of(path.competing_cc)} flow"
        )
        yield counted(path.competing_flows, kind) + when
    if path.background_mbps:
        yield f"{rate(path.background_mbps)} of background traffic{when}"
    if path.short_flows_mbps:
        yield f"{rate(path.short_flows_mbps)} of short flows"
    if path.return_flows:
        yield f"{counted(path.return_flows, 'flow')} the other way"
