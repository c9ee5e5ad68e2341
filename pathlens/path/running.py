"""Running a topology packet for packet."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pathlens.errors import UsageError
from pathlens.files import replacing
from pathlens.path import simulator
from pathlens.path.bounds import checked
from pathlens.path.change import Change
from pathlens.path.effort import Effort
from pathlens.path.layout import to_wiring
from pathlens.path.model import Topology
from pathlens.path.runs import MAX_PACKETS
from pathlens.path.scaling import Plan, plan_replay
from pathlens.path.wiring import Capture, Wiring

_UNSCALED = Effort(members=1, packets=math.inf)
#: A recording holds every packet's fate in memory: about a gigabyte.
MAX_RECORDED_PACKETS = 10e6


@dataclass(frozen=True)
class Run:
    """One simulated run. The figures are those of the scenario's own streams together.

    Attributes
    ----------
    change, seed
        What a sweep changed for this run, and its seed.
    duration_s
        For a transfer of fixed size, the time that it took.
    goodput_mbps, loss_rate, queue_delay_ms, sent_segments
    fairness, stream_goodputs_mbps, competing_goodput_mbps
        Jain's index of the streams, each one's goodput, and that of the competing flows.
    congestion_losses, systemic_losses, policer_losses
        Segments lost, by cause.

    Examples
    --------
    >>> from pathlens import Scenario
    >>> Scenario(capacity_mbps=20, rtt_ms=40, duration_s=5).run().systemic_losses
    0
    """

    change: Change
    seed: int
    duration_s: float
    goodput_mbps: float
    loss_rate: float
    queue_delay_ms: float
    fairness: float
    stream_goodputs_mbps: tuple[float, ...]
    competing_goodput_mbps: float
    sent_segments: int
    congestion_losses: int
    systemic_losses: int
    policer_losses: int


def lay_out(topology: Topology, seed: int) -> Wiring:
    """At full size and length."""
    return to_wiring(topology, Plan(1, topology.main.duration_s, 0), checked("seed", seed))


def run_all(cases: Sequence[tuple[Topology, Change, int]]) -> list[Run]:
    """Each case is a topology, the change that it came from, and a seed."""
    _check_size([topology for topology, _, _ in cases], MAX_PACKETS)
    outcomes = simulator.simulate_all([lay_out(topology, seed) for topology, _, seed in cases])
    return [_measure(outcome, *case) for outcome, case in zip(outcomes, cases, strict=True)]


def record(topology: Topology, seed: int, file: Path, capture: Capture) -> Run:
    _check_size([topology], MAX_RECORDED_PACKETS)
    with replacing(file, "recording") as draft:
        outcome, _ = simulator.record(lay_out(topology, seed), {draft: capture})
    return _measure(outcome, topology, Change(), seed)


def _check_size(topologies: Sequence[Topology], most_packets: float) -> None:
    packets = sum(plan_replay(topology, _UNSCALED).packets for topology in topologies)
    if packets > most_packets:
        raise UsageError(
            f"This needs about {packets / 1e6:,.0f} million simulated packets, and the limit is "
            f"{most_packets / 1e6:.0f} million. Ask for fewer runs, a shorter duration or a lower "
            "capacity."
        )


def _measure(outcome: simulator.Outcome, topology: Topology, change: Change, seed: int) -> Run:
    count = len(topology.streams)
    own, flows = slice(count), outcome.flows[:count]
    if topology.is_work:
        finished_s = max(flow.finished_s or outcome.duration_s for flow in flows)
        outcome = replace(outcome, duration_s=finished_s)
    return Run(
        change=change,
        seed=seed,
        duration_s=outcome.duration_s,
        goodput_mbps=outcome.goodput_mbps(own),
        loss_rate=outcome.loss_rate(own),
        queue_delay_ms=outcome.queue_delay_ms(own),
        fairness=outcome.fairness(own),
        stream_goodputs_mbps=tuple(outcome.goodput_mbps(slice(it, it + 1)) for it in range(count)),
        competing_goodput_mbps=outcome.goodput_mbps(slice(count, count + topology.competing_flows)),
        sent_segments=sum(flow.sent_segments for flow in flows),
        congestion_losses=sum(flow.congestion_losses for flow in flows),
        systemic_losses=sum(flow.systemic_losses for flow in flows),
        policer_losses=sum(flow.policer_losses for flow in flows),
    )
