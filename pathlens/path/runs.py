"""Replaying topologies: each becomes a wiring, and each outcome the figures of a real run."""

import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathlens.errors import UsageError
from pathlens.features.series import Floats
from pathlens.path.effort import Effort
from pathlens.path.layout import to_wiring
from pathlens.path.model import Topology
from pathlens.path.scaling import Plan, plan_replay
from pathlens.path.simulator import FlowOutcome, Outcome, Sample, simulate_all

#: About half a minute's work for two cores.
MAX_PACKETS = 150e6
#: Even numbers, so that the second half of a run begins at a sample.
TIMELINE_SAMPLES, COARSE_SAMPLES = 60, 8
#: A stream that covers this share of the run counts as running throughout.
THROUGHOUT = 0.8


class TooLargeError(UsageError):
    """A simulation that would not finish in good time."""


@dataclass(frozen=True)
class Timeline:
    """The transfer's goodput and queueing delay in the interval that ends at each time."""

    time_s: Floats
    goodput_mbps: Floats
    queue_delay_ms: Floats


@dataclass(frozen=True)
class Replay:
    """One replay, at the path's real size and length. The figures are the transfer's."""

    plan: Plan
    duration_s: float
    goodput_mbps: float
    #: Above the least that the capture showed, as the capture's own is.
    queue_delay_ms: float
    loss_rate: float
    loss_episodes: float
    ce_marked_segments: float
    fairness: float
    #: Of the data that was delivered.
    stream_shares: Floats
    path_oscillation: float
    competing_goodput_mbps: float
    #: One step for a run that lasts until its work is done.
    timeline: Timeline

    def time_for(self, megabits: float) -> float:
        """How long it takes to deliver so much, going on as in its second half if need be."""
        steps_mbps = self.timeline.goodput_mbps
        late_mbps = max(steps_mbps[len(steps_mbps) // 2 :].mean(), 1e-6)
        left = megabits - self.goodput_mbps * self.duration_s
        delivered = np.append(0, steps_mbps.cumsum() * self.timeline.time_s[0])
        if megabits < delivered[-1]:
            return float(np.interp(megabits, delivered, np.append(0, self.timeline.time_s)))
        return float(self.duration_s + left / late_mbps)


def replay(groups: Sequence[Sequence[Topology]], effort: Effort, seed: int) -> list[list[Replay]]:
    """Replay each topology with this effort.

    Those at the same place in their groups have the same seed. The first of each group gets a
    timeline fine enough to plot.
    """
    placed = [(topology, place) for group in groups for place, topology in enumerate(group)]
    plans = [plan_replay(topology, effort) for topology, _ in placed]
    if (packets := sum(plan.packets for plan in plans)) > MAX_PACKETS:
        raise TooLargeError(
            f"This needs about {packets / 1e6:,.0f} million simulated packets even when scaled"
            f" down, and the limit is {MAX_PACKETS / 1e6:.0f} million. Ask for fewer streams, a"
            " lower capacity, a larger buffer or a shorter sweep."
        )
    wirings = []
    for (topology, place), plan in zip(placed, plans, strict=True):
        samples = TIMELINE_SAMPLES if place == 0 else COARSE_SAMPLES
        # A nanosecond short, so that the last sample falls inside the run.
        sample_s = None if topology.is_work else plan.duration_s / samples - 1e-9
        own_seed = random.Random(f"{seed} {place}").getrandbits(64)
        wirings.append(replace(to_wiring(topology, plan, own_seed), sample_s=sample_s))
    runs = map(_measure, (topology for topology, _ in placed), plans, simulate_all(wirings))
    return [[next(runs) for _ in group] for group in groups]


def _measure(topology: Topology, plan: Plan, outcome: Outcome) -> Replay:
    count = len(topology.streams)
    own, competing = outcome.flows[:count], outcome.flows[count : count + topology.competing_flows]
    stretch = topology.main.duration_s / plan.duration_s
    simulated_s = plan.duration_s
    if topology.is_work:
        simulated_s = max(flow.finished_s or outcome.duration_s for flow in own)
        if not topology.exchanges:
            # A flow's time leaves out the handshake and the last ACK.
            simulated_s = max(simulated_s - 2e-3 * topology.main.base_rtt_ms, simulated_s / 2)
    steps = _steps(own)
    weights = _weights(topology, stretch, len(steps))
    delivered_bytes, arrived, queued_ms = weights @ steps
    if topology.is_work:
        # The simulator rounds each write up to whole segments.
        work_bytes = sum(stream.work_bytes or 0 for stream in topology.streams)
        delivered_bytes = min(delivered_bytes, work_bytes / plan.scale)
    competing_bytes = weights @ _steps(competing)[:, 0] if competing else 0.0
    # An event of one scaled segment is one real loss; any more are losses in proportion.
    events = 0 if topology.main.cc == "bbr" else sum(flow.loss_events for flow in own)
    lost = sum(flow.lost_segments for flow in own) - events * (1 - 1 / plan.scale)
    delivered = np.array([flow.delivered_bytes for flow in own])
    step_s, duration_s = simulated_s / len(steps), stretch * simulated_s
    return Replay(
        plan=plan,
        duration_s=duration_s,
        goodput_mbps=float(8e-6 * delivered_bytes * plan.scale / duration_s),
        queue_delay_ms=max(float(queued_ms / max(arrived, 1)) - topology.main.hidden_queue_ms, 0),
        loss_rate=lost / max(sum(flow.sent_segments for flow in own), 1),
        loss_episodes=stretch * sum(flow.loss_episodes for flow in own),
        ce_marked_segments=stretch * sum(flow.ce_marked_segments for flow in own),
        fairness=outcome.fairness(slice(count)),
        stream_shares=delivered / max(delivered.sum(), 1),
        path_oscillation=outcome.path_oscillation(slice(count)),
        competing_goodput_mbps=float(8e-6 * competing_bytes * plan.scale / duration_s),
        timeline=Timeline(
            np.linspace(step_s, simulated_s, len(steps)),
            8e-6 * steps[:, 0] * plan.scale / step_s,
            steps[:, 2] / np.where(steps[:, 1] > 0, steps[:, 1], np.nan),
        ),
    )


def _steps(flows: Sequence[FlowOutcome]) -> Floats:
    """Bytes delivered, segments arrived and milliseconds queued, in each step of the timeline."""
    samples: list[Sequence[Sample | FlowOutcome]] = [flow.timeline or (flow,) for flow in flows]
    totals = [
        [(at.delivered_bytes, at.arrived_segments, at.queued_ms) for at in own] for own in samples
    ]
    return np.asarray(np.diff(np.sum(totals, axis=0, dtype=float), axis=0, prepend=0))


def _weights(topology: Topology, stretch: float, steps: int) -> Floats:
    """How often each step counts, so that a shortened run stands for the whole.

    Streams that run throughout have started up by half time, so the second half stands for all
    that was cut. Whatever comes, goes or varies was squeezed, and every step stretches alike.
    """
    duration_s = topology.main.duration_s
    varies = any(
        path.rate_factors or path.detour_ms or path.others_from_s or path.others_until_s
        for path in topology.paths
    )
    is_steady = not varies and all(
        not stream.work_bytes
        and (stream.stop_s or duration_s) - stream.start_s >= THROUGHOUT * duration_s
        for stream in topology.streams
    )
    return np.repeat([1, 2 * stretch - 1], steps // 2) if is_steady else np.full(steps, stretch)
