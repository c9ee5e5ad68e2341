"""Replaying path models: each becomes a scenario, and each outcome the figures of a real run."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathlens.errors import UsageError
from pathlens.features.series import Floats
from pathlens.replay.simulation.effort import Effort
from pathlens.replay.simulation.path import Control, PathModel, Stream
from pathlens.replay.simulation.scaling import Plan, plan_replay
from pathlens.replay.simulation.scenario import (
    Connection,
    CrossTraffic,
    Jitter,
    Link,
    Policer,
    Scenario,
)
from pathlens.replay.simulation.simulator import FlowOutcome, Outcome, simulate_all

#: About half a minute's work for two cores.
MAX_PACKETS = 150e6
#: An even number, so that the second half of a run begins at a sample.
TIMELINE_SAMPLES = 60
#: Jitter in packet times at the bottleneck; without any, drop-tail queues favour some flows by
#: phase alone (Floyd and Jacobson 1992).
JITTER_PACKETS = 0.25
#: Streams that start together are spread over this share of a round trip.
START_SPREAD_RTTS = 0.5
#: Background traffic is this many sources, each on for half the time in periods of this length.
BACKGROUND_SOURCES = 4
BACKGROUND_PERIOD_S = 0.1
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
class Run:
    """One replay, at the path's real size and length. The figures are the transfer's."""

    plan: Plan
    goodput_mbps: float
    queue_delay_ms: float
    loss_rate: float
    loss_episodes: float
    fairness: float
    path_oscillation: float
    competing_goodput_mbps: float
    timeline: Timeline


def replay(groups: Sequence[Sequence[PathModel]], effort: Effort, seed: int) -> list[list[Run]]:
    """Replay each path with this effort.

    Paths at the same place in their groups have the same seed. The first of each group gets a
    timeline fine enough to plot.
    """
    paths = [(path, place) for group in groups for place, path in enumerate(group)]
    plans = [plan_replay(path, effort) for path, _ in paths]
    if (packets := sum(plan.packets for plan in plans)) > MAX_PACKETS:
        raise TooLargeError(
            f"This needs about {packets / 1e6:,.0f} million simulated packets even when scaled"
            f" down, and the limit is {MAX_PACKETS / 1e6:.0f} million. Ask for fewer streams, a"
            " lower capacity, a larger buffer or a shorter sweep."
        )
    scenarios = []
    for (path, place), plan in zip(paths, plans, strict=True):
        samples = TIMELINE_SAMPLES if place == 0 else 2
        # Rounded down, so that the last sample falls inside the run.
        sample_s = math.floor(plan.duration_s / samples * 1e9) / 1e9
        own_seed = random.Random(f"{seed} {place}").getrandbits(64)
        scenarios.append(replace(to_scenario(path, plan, own_seed), sample_s=sample_s))
    outcomes = simulate_all(scenarios)
    runs = map(_measure, (path for path, _ in paths), plans, outcomes)
    return [[next(runs) for _ in group] for group in groups]


def to_scenario(path: PathModel, plan: Plan, seed: int) -> Scenario:
    """Link 0 is the bottleneck; then comes one link back for each distinct round trip.

    The transfer's flows come first, and the competing ones after them.
    """
    scale = plan.scale
    packet_ms = 1e3 / path.packets_per_s
    # BBR ignores loss, so for it the share lost is what must be kept, not the rate of losses.
    loss = path.loss.scaled(scale, keep_share=path.cc == "bbr") if path.loss else None
    policer = path.policer and Policer(
        path.policer.rate_mbps / scale, max(path.policer.burst_bytes / scale, 2 * path.packet_bytes)
    )
    buffer_packets = max(1, round(path.buffer_packets / scale))
    links = [
        Link(path.capacity_mbps / scale, 0.0, buffer_packets, path.aqm, loss=loss, policer=policer)
    ]
    round_trips = sorted({stream.base_rtt_ms for stream in path.streams})
    jitter = Jitter(JITTER_PACKETS * packet_ms * scale)
    for rtt_ms in round_trips:
        # A scaled packet takes longer to send, which the wire gives back.
        delay_ms = max(rtt_ms - (scale - 1) * packet_ms - jitter.mean_ms, rtt_ms / 2)
        links.append(Link(delay_ms=delay_ms, jitter=jitter))

    if path.parallel:
        links = path.parallel.attach(links, scale, path.packet_bytes)

    dice = random.Random(seed)
    competitor = Stream(path.base_rtt_ms)
    senders = [(stream, *_control(path, index)) for index, stream in enumerate(path.streams)]
    senders += [(competitor, path.competing_cc, {})] * path.competing_flows
    flows = [
        replace(
            _connection(path, plan, stream, dice.random()),
            reverse=[1 + round_trips.index(stream.base_rtt_ms)],
            cc=cc,
            cc_options=options,
        )
        for stream, cc, options in senders
    ]
    return Scenario(plan.duration_s, links, flows, _background(path, scale), seed)


def _control(path: PathModel, index: int) -> tuple[Control, dict[str, float]]:
    """Hacker's schemes are Reno with slower growth: for every stream, or for all but the first."""
    count = len(path.streams)
    match path.cc:
        case "fractional":
            return "reno", {"divisor": count}
        case "combined":
            return "reno", {"divisor": path.combined_j * count if index else 1}
        case "pert-pi":
            window = max(path.bdp_packets / (path.most_streams_at_once + path.competing_flows), 2)
            return "pert-pi", {"design_rtt_ms": path.base_rtt_ms, "design_window": window}
        case name:
            return name, {}


def _connection(path: PathModel, plan: Plan, stream: Stream, phase: float) -> Connection:
    scale, kept = plan.scale, plan.duration_s / path.duration_s
    # One scaled segment can exceed the initial window, which would skip rounds of slow start.
    skipped_rounds = max(0.0, math.log2(scale / path.stack.initial_window))
    wait_s = (skipped_rounds + phase * START_SPREAD_RTTS) * stream.base_rtt_ms / 1e3
    window_bytes = stream.window_bytes and max(round(stream.window_bytes / scale), path.mss_bytes)
    return Connection(
        forward=[0],
        reverse=[],
        stack=replace(path.stack, ack_every=max(2, round(path.stack.ack_every / scale)))
        if scale > 1
        else path.stack,
        mss_bytes=path.mss_bytes,
        start_s=stream.start_s * kept + wait_s,
        stop_s=stream.stop_s and stream.stop_s * kept,
        size_bytes=stream.size_bytes and math.ceil(stream.size_bytes * kept / scale),
        app_mbps=stream.app_mbps and stream.app_mbps / scale,
        window_bytes=window_bytes,
        scale=scale,
    )


def _background(path: PathModel, scale: float) -> list[CrossTraffic]:
    if not path.background_mbps:
        return []
    peak_mbps = 2 * path.background_mbps / scale / BACKGROUND_SOURCES
    period_s = BACKGROUND_PERIOD_S
    source = CrossTraffic([0], peak_mbps, period_s, period_s, packet_bytes=path.packet_bytes)
    return [source] * BACKGROUND_SOURCES


def _measure(path: PathModel, plan: Plan, outcome: Outcome) -> Run:
    count = len(path.streams)
    own = outcome.flows[:count]
    steps = _steps(own)
    weights = _weights(path, plan, len(steps))
    delivered_bytes, arrived, queued_ms = weights @ steps
    competing_bytes = weights @ _steps(outcome.flows[count:])[:, 0] if path.competing_flows else 0.0
    finishes = [flow.finished_s or math.inf for flow in own]
    stretch = path.duration_s / plan.duration_s
    is_sized = all(stream.size_bytes for stream in path.streams)
    elapsed_s = min(path.duration_s, max(finishes) * stretch if is_sized else math.inf)
    events = sum(flow.loss_events for flow in own)
    # An event of one scaled segment is one real loss; any more are losses in proportion.
    lost = sum(flow.lost_segments for flow in own) - (
        0 if path.cc == "bbr" else events * (1 - 1 / plan.scale)
    )
    step_s = plan.duration_s / len(steps)
    return Run(
        plan=plan,
        goodput_mbps=float(8e-6 * delivered_bytes * plan.scale / elapsed_s),
        queue_delay_ms=float(queued_ms / max(arrived, 1)),
        loss_rate=lost / max(sum(flow.sent_segments for flow in own), 1),
        loss_episodes=stretch * sum(flow.loss_episodes for flow in own),
        fairness=outcome.fairness(slice(count)),
        path_oscillation=outcome.path_oscillation(slice(count)),
        competing_goodput_mbps=float(8e-6 * competing_bytes * plan.scale / path.duration_s),
        timeline=Timeline(
            np.linspace(step_s, plan.duration_s, len(steps)),
            8e-6 * steps[:, 0] * plan.scale / step_s,
            steps[:, 2] / np.where(steps[:, 1] > 0, steps[:, 1], np.nan),
        ),
    )


def _steps(flows: Sequence[FlowOutcome]) -> Floats:
    """Bytes delivered, segments arrived and milliseconds queued, in each step of the timeline."""
    totals = [
        [(at.delivered_bytes, at.arrived_segments, at.queued_ms) for at in flow.timeline]
        for flow in flows
    ]
    return np.asarray(np.diff(np.sum(totals, axis=0, dtype=float), axis=0, prepend=0))


def _weights(path: PathModel, plan: Plan, steps: int) -> Floats:
    """How often each step counts, so that a shortened run stands for the whole.

    Streams that run throughout have started up by half time, so the second half stands for all
    that was cut. Streams that come and go were squeezed in time, and every step stretches alike.
    """
    stretch = path.duration_s / plan.duration_s
    run_throughout = all(
        not stream.size_bytes
        and (stream.stop_s or path.duration_s) - stream.start_s >= THROUGHOUT * path.duration_s
        for stream in path.streams
    )
    halves = [1, 2 * stretch - 1] if run_throughout else [stretch, stretch]
    return np.repeat(halves, steps // 2).astype(float)
