"""Laying a topology out as the links and connections that the simulator runs."""

import math
import random
from collections.abc import Iterator, Mapping
from dataclasses import replace

from pathlens.path.controller import Controller
from pathlens.path.model import PathModel, Stream, Topology
from pathlens.path.scaling import Plan
from pathlens.path.wiring import (
    Batches,
    Connection,
    CrossTraffic,
    Jitter,
    Link,
    Policer,
    SendBuffer,
    Steps,
    Turn,
    Wiring,
)

#: Jitter in packet times at the bottleneck; without any, drop-tail queues favour some flows by
#: phase alone (Floyd and Jacobson 1992).
JITTER_PACKETS = 0.25
#: Streams that start together are spread over this share of a round trip.
START_SPREAD_RTTS = 0.5
#: Background traffic is this many sources, each on for half the time in periods of this length.
BACKGROUND_SOURCES = 4
BACKGROUND_PERIOD_S = 0.1
#: Short flows have Pareto sizes with this mean and shape, as objects on the web do (Crovella and
#: Bestavros 1997), up to this many times the mean. Beyond so many flows, they grow larger.
SHORT_FLOW_BYTES = 50_000
SHORT_FLOW_SHAPE = 1.4
LARGEST_SHORT_FLOW = 20
MOST_SHORT_FLOWS = 200
#: A full batch takes at least this share of the wait before it to send.
BATCH_AIRTIME = 0.3
#: ACKs leave in batches of any size, at a rate that is no limit.
ACK_LINK = Link(rate_mbps=1e6, buffer_packets=2**24)
#: Work may take this many times as long as it did, and this much more, before it is given up.
WORK_PATIENCE, WORK_PATIENCE_S = 100, 600
MAX_RUN_S = 18 * 3600


def to_wiring(topology: Topology, plan: Plan, seed: int) -> Wiring:
    """Link 0 is the first bottleneck. The transfer's flows come first, then the competing ones,
    then any others. Only the transfer's show in a capture."""
    dice = random.Random(seed)
    links: list[Link] = []
    own: list[Connection] = []
    competing: list[Connection] = []
    passing: list[Connection] = []
    sources: list[CrossTraffic] = []
    for place, path in enumerate(topology.paths):
        neck = len(links)
        links.append(_bottleneck(path, plan))
        shared_back = [len(links)] if path.return_flows else []
        links += [_return_bottleneck(path, plan) for _ in shared_back]
        ways_back = {}
        rival_ms = path.competing_rtt_ms or path.base_rtt_ms
        for rtt_ms in sorted({rival_ms, *(stream.base_rtt_ms for stream in path.streams)}):
            way_back = list(_way_back(path, plan, rtt_ms))
            ways_back[rtt_ms] = [*shared_back, *range(len(links), len(links) + len(way_back))]
            links += way_back
        forward, first = [0, neck] if place in topology.behind_first else [neck], len(own)
        for stream in path.streams:
            cc, options = _control(topology, path, len(own))
            flow = _connection(path, plan, stream, dice.random(), path.is_underway)
            after = None if stream.after is None else first + stream.after
            reverse = ways_back[stream.base_rtt_ms]
            own.append(
                replace(
                    flow, forward=forward, reverse=reverse, cc=cc, cc_options=options, after=after
                )
            )
        rival = Stream(rival_ms, path.others_from_s, path.others_until_s)
        for _ in range(path.competing_flows):
            flow = _unseen(path, plan, rival, dice.random(), [neck], ways_back[rival_ms])
            competing.append(replace(flow, cc=path.competing_cc))
        own_way_back = ways_back[path.base_rtt_ms]
        passing += [
            _unseen(path, plan, Stream(path.base_rtt_ms), dice.random(), own_way_back, [neck])
            for _ in range(path.return_flows)
        ]
        passing += _short_flows(path, plan, random.Random(dice.random()), neck, own_way_back)
        sources += _background(path, plan, neck)
    if parallel := topology.main.parallel:
        links = parallel.attach(links, plan.scale, topology.main.packet_bytes)
    duration_s = plan.warmup_s + plan.duration_s
    if topology.is_work:
        duration_s = min(WORK_PATIENCE * duration_s + WORK_PATIENCE_S, MAX_RUN_S)
    return Wiring(
        duration_s,
        links,
        own + competing + passing,
        sources,
        seed,
        plan.warmup_s,
        ends_with_work=topology.is_work,
    )


def _bottleneck(path: PathModel, plan: Plan) -> Link:
    scale = plan.scale
    link = Link(
        rate_mbps=path.capacity_mbps / scale,
        buffer_packets=max(1, round(path.buffer_packets / scale)),
        aqm="codel" if path.aqm == "fq-codel" else path.aqm,
        per_flow=path.aqm == "fq-codel",
        ecn=path.stack.ecn,
        # BBR ignores loss, so for it the share lost is what must be kept, not the rate of losses.
        loss=path.loss and path.loss.scaled(scale, keep_share=path.cc == "bbr"),
        policer=path.policer
        and Policer(
            path.policer.rate_mbps / scale,
            max(path.policer.burst_bytes / scale, 2 * path.packet_bytes),
        ),
        rate_factors=_squeezed(path.rate_factors, path, plan),
        burst_bytes=path.burst_bytes / scale,
        # Packets keep their order, so a fresh draw for each would add far more than the mean.
        jitter=Jitter(path.jitter_ms, hold_ms=2 * path.jitter_ms) if path.jitter_ms else None,
        reordering=path.reordering,
        mark_packets=path.mark_packets and max(1, round(path.mark_packets / scale)),
    )
    if not path.batch_wait_ms:
        return link
    # Waiting and sending together give the capacity.
    per_ms = path.packets_per_s / scale / 1e3
    packets = math.ceil((1 + BATCH_AIRTIME) * path.batch_wait_ms * per_ms)
    sending_share = 1 - path.batch_wait_ms * per_ms / packets
    batches = Batches(path.batch_wait_ms, packets)
    return replace(
        link,
        burst_bytes=0.0,
        rate_mbps=min(path.capacity_mbps / scale / sending_share, 1e6),
        batches=batches,
    )


def _return_bottleneck(path: PathModel, plan: Plan) -> Link:
    back = replace(path, capacity_mbps=path.return_mbps or path.capacity_mbps)
    packets = max(1, round((path.return_buffer_packets or back.usual_buffer_packets) / plan.scale))
    return Link(back.capacity_mbps / plan.scale, buffer_packets=packets)


def _way_back(path: PathModel, plan: Plan, rtt_ms: float) -> Iterator[Link]:
    """It holds the whole base round trip."""
    packet_ms = 1e3 / path.packets_per_s
    jitter = Jitter(0 if path.aqm == "fq-codel" else JITTER_PACKETS * packet_ms * plan.scale)
    # A scaled packet takes longer to send, which the wire gives back.
    delay_ms = max(rtt_ms - (plan.scale - 1) * packet_ms - jitter.mean_ms, rtt_ms / 2)
    extra_ms = _squeezed(path.ack_path.extra_delay_ms, path, plan)
    yield Link(delay_ms=delay_ms, jitter=jitter, extra_delay_ms=extra_ms)
    if path.detour_ms:
        yield Link(extra_delay_ms=_squeezed(path.detour_ms, path, plan))
    if wait_ms := path.ack_path.batch_wait_ms:
        yield replace(ACK_LINK, batches=Batches(wait_ms, ACK_LINK.buffer_packets))


def _squeezed(steps: Steps | None, path: PathModel, plan: Plan) -> Steps | None:
    """Into the time that is counted. The first step's value holds during the warm-up."""
    if steps is None:
        return None
    step_s = steps.step_s * plan.duration_s / path.duration_s
    return Steps(step_s, steps.values[:1] * round(plan.warmup_s / step_s) + steps.values)


def _control(
    topology: Topology, path: PathModel, index: int
) -> tuple[str | type[Controller], Mapping[str, float]]:
    """Hacker's schemes are Reno with slower growth: for every stream, or for all but the first."""
    match path.cc:
        case "fractional":
            return "reno", {"divisor": topology.most_streams_at_once}
        case "combined":
            return "reno", {
                "divisor": path.combined_j * topology.most_streams_at_once if index else 1
            }
        case "pert":
            return "pert", path.pert_options
        case "pert-pi":
            window = max(path.bdp_packets / (path.most_streams_at_once + path.competing_flows), 2)
            return "pert-pi", {"design_rtt_ms": path.base_rtt_ms, "design_window": window}
        case name:
            return name, {}


def _connection(
    path: PathModel, plan: Plan, stream: Stream, phase: float, is_underway: bool
) -> Connection:
    """`phase`, from 0 to 1, spreads starts. One that was under way runs during the warm-up."""
    scale, kept = plan.scale, plan.duration_s / path.duration_s
    # One scaled segment can exceed the initial window, which would skip rounds of slow start.
    skipped_rounds = max(0.0, math.log2(scale / path.stack.initial_window))
    spread = 0 if stream.exchanges else START_SPREAD_RTTS
    wait_s = (skipped_rounds + phase * spread) * stream.base_rtt_ms / 1e3
    if stream.start_s > stream.base_rtt_ms / 1e3 or not is_underway:
        wait_s += plan.warmup_s

    def scaled(size_bytes: int) -> int:
        return max(round(size_bytes / scale), path.mss_bytes)

    def in_segments(size_bytes: int) -> int:
        """A real sender fills the rest of a window with a short segment, now and then."""
        return round(size_bytes / path.mss_bytes) * path.mss_bytes

    buffer = stream.send_buffer
    return Connection(
        forward=[],
        reverse=[],
        stack=replace(path.stack, ack_every=max(2, round(path.stack.ack_every / scale)))
        if scale > 1
        else path.stack,
        mss_bytes=path.mss_bytes,
        start_s=stream.start_s * kept + wait_s,
        stop_s=stream.stop_s and plan.warmup_s + stream.stop_s * kept,
        size_bytes=stream.size_bytes and math.ceil(stream.size_bytes * kept / scale),
        turns=[
            Turn(
                it.wait_s + it.round_trips * stream.base_rtt_ms / 1e3,
                math.ceil(it.size_bytes / scale),
            )
            for it in stream.exchanges
        ],
        send_buffer=buffer
        and SendBuffer(scaled(buffer.size_bytes), int(buffer.wake_bytes / scale)),
        app_mbps=stream.app_mbps and stream.app_mbps / scale,
        window_bytes=stream.window_bytes and in_segments(scaled(stream.window_bytes)),
        scale=scale,
        pacing_mbps=stream.pacing_mbps and stream.pacing_mbps / scale,
    )


def _unseen(
    path: PathModel, plan: Plan, stream: Stream, phase: float, forward: list[int], back: list[int]
) -> Connection:
    flow = _connection(path, plan, stream, phase, path.is_underway or path.others_are_underway)
    return replace(flow, forward=forward, reverse=back, captured=False)


def _short_flows(
    path: PathModel, plan: Plan, dice: random.Random, neck: int, way_back: list[int]
) -> Iterator[Connection]:
    """Poisson arrivals, as a given number of flows that start at uniform times."""
    run_s = plan.warmup_s + plan.duration_s
    total_bytes = path.short_flows_mbps / 8e-6 / plan.scale * run_s
    count = min(math.ceil(total_bytes / SHORT_FLOW_BYTES), MOST_SHORT_FLOWS)
    most = LARGEST_SHORT_FLOW * SHORT_FLOW_SHAPE / (SHORT_FLOW_SHAPE - 1)
    sizes = [min(dice.paretovariate(SHORT_FLOW_SHAPE), most) for _ in range(count)]
    unit_bytes = total_bytes * path.mss_bytes / path.packet_bytes / max(sum(sizes), 1)
    for size in sizes:
        yield Connection(
            [neck],
            way_back,
            mss_bytes=path.mss_bytes,
            start_s=dice.uniform(0, run_s),
            size_bytes=math.ceil(size * unit_bytes),
            captured=False,
        )


def _background(path: PathModel, plan: Plan, neck: int) -> list[CrossTraffic]:
    if not path.background_mbps:
        return []
    kept = plan.duration_s / path.duration_s
    steady = CrossTraffic(
        [neck],
        path.background_mbps / plan.scale,
        packet_bytes=path.packet_bytes,
        start_s=path.others_from_s and plan.warmup_s + path.others_from_s * kept,
        stop_s=path.others_until_s and plan.warmup_s + path.others_until_s * kept,
    )
    if not path.background_pulses:
        return [steady]
    peak_mbps, period_s = 2 * steady.rate_mbps / BACKGROUND_SOURCES, BACKGROUND_PERIOD_S
    pulsing = replace(steady, rate_mbps=peak_mbps, mean_on_s=period_s, mean_off_s=period_s)
    return [pulsing] * BACKGROUND_SOURCES
