"""The changes worth trying on a path, ranked by what they would gain."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pathlens.features import Flow
from pathlens.path.bounds import MAX_WINDOW_BYTES, RTT_RANGE_MS
from pathlens.path.change import Change
from pathlens.path.model import ControlName, Topology
from pathlens.replay.calibration.splitting import NO_LINKS
from pathlens.replay.formulas.closed_forms import steady_pert
from pathlens.replay.prediction import commands
from pathlens.replay.prediction.commands import Step
from pathlens.replay.prediction.results import Effect, Prediction
from pathlens.replay.prediction.verdicts import DELAY_CUT_MS, NOTICEABLE

#: Streams are suggested in the numbers that people use, up to the largest.
STREAM_COUNTS = (2, 4, 8, 16, 32, 64)
SWEEP_POINTS, BRIEF_SWEEP_POINTS = 5, 3
#: A buffer under this share of the bandwidth-delay product keeps a flow from filling the link.
SHALLOW_BDPS = 0.5
_STOCK_CONTROLS: tuple[ControlName, ...] = ("bbr", "cubic")
#: Ways for streams behind several bottlenecks to share their congestion state, or not.
_COUPLINGS: dict[ControlName, str] = {
    "reno": "Uncoupled MPTCP",
    "lia": "Coupled MPTCP",
    "lia-tr": "Coupled by trend line",
    "lia-si": "Coupled where shared",
    "macroflow": "One shared window",
}
_VERDICT_ORDER = ("faster", "uncertain", "less-delay", "no-gain", "slower", None)


@dataclass(frozen=True)
class Suggestion:
    #: `streams`, `rtt`, `window`, `send-buffer`, `pacing`, `buffer`, or a scheme's name.
    name: str
    title: str
    #: Whether it can be had today with a stock kernel or router.
    deployable: bool
    #: What would confirm it, in order.
    confirm_steps: list[Step] = field(default_factory=list)
    #: None where it does not apply, and `reason` says why.
    prediction: Effect | None = None
    reason: str | None = None


def candidates(
    topology: Topology, baseline: Prediction, flows: Sequence[Flow]
) -> Iterator[tuple[Suggestion, Change]]:
    """The papers' schemes on any path, and the plain changes that might matter on this one."""
    path, own = topology.main, topology.most_streams_at_once

    def iperf3(streams: int = own, cc: str | None = None) -> list[Step]:
        if topology.exchanges or not flows:
            return []
        return commands.iperf3(flows[0].dst, path.duration_s, streams, cc)

    count = _enough_streams(topology, baseline)
    if topology.exchanges:
        # Whether requests could run side by side, or a server move, is not for a capture to say.
        rtt_ms = max(path.base_rtt_ms / 2, RTT_RANGE_MS[0])
        yield Suggestion("rtt", "Half the round trip", True), Change(rtt_ms=rtt_ms)
    elif count > own:
        yield Suggestion("streams", f"{count} streams", True, iperf3(count)), Change(streams=count)
    window_bytes = min(
        MAX_WINDOW_BYTES, 2 ** math.ceil(math.log2(2 * max(path.bdp_packets, 1) * path.mss_bytes))
    )
    size = f"{window_bytes // 1024}K" if window_bytes < 2**20 else f"{window_bytes // 2**20}M"
    if any((stream.window_bytes or math.inf) < window_bytes / 2 for stream in topology.streams):
        steps = commands.allow_window(window_bytes) + iperf3()
        suggestion = Suggestion("window", f"{size}iB window", True, steps)
        yield suggestion, Change(window_bytes=window_bytes)
    if any(
        stream.send_buffer and stream.send_buffer.wake_bytes < window_bytes / 2
        for stream in topology.streams
    ):
        steps = commands.allow_window(window_bytes)[1:] + iperf3()
        suggestion = Suggestion("send-buffer", f"{size}iB send buffer", True, steps)
        yield suggestion, Change(send_buffer_bytes=window_bytes)
    if any(stream.pacing_mbps for stream in topology.streams):
        yield Suggestion("pacing", "No cap on pacing", True), Change(pacing_mbps=0)
    for cc in _STOCK_CONTROLS:
        if cc != path.cc:
            yield Suggestion(cc, cc.upper(), True, iperf3(cc=cc)), Change(cc=cc)
    if baseline.queue_delay_ms > 2 * DELAY_CUT_MS and path.aqm not in ("codel", "fq-codel"):
        yield Suggestion("codel", "CoDel", True, commands.set_queue("codel")), Change(aqm="codel")
    if path.competing_flows and path.aqm != "fq-codel":
        steps = commands.set_queue("fq_codel")
        yield Suggestion("fq-codel", "FQ-CoDel", True, steps), Change(aqm="fq-codel")
    if path.buffer_packets < SHALLOW_BDPS * path.bdp_packets:
        packets = round(path.bdp_packets)
        steps = commands.set_queue(f"pfifo limit {packets}")
        suggestion = Suggestion("buffer", f"{packets:,}-packet buffer", True, steps)
        yield suggestion, Change(buffer_packets=packets)
    yield Suggestion("pert", "PERT", False), Change(cc="pert")
    if not topology.exchanges:
        yield Suggestion("fractional", f"{count} fractional", False), Change(count, "fractional")
    if path.parallel:
        steps = commands.hash_by_flow()
        yield Suggestion("static", "Pin flows to paths", True, steps), Change(split="static")
    if path.parallel or topology.is_side_by_side:
        yield Suggestion("dch", "DCH", False), Change(split="dch")


def variants(
    topology: Topology, baseline: Prediction, flows: Sequence[Flow]
) -> Iterator[tuple[Suggestion, Change]]:
    """The rivals of those schemes, which a first screen leaves out."""
    if not topology.exchanges:
        count = _enough_streams(topology, baseline)
        yield Suggestion("combined", f"{count} combined", False), Change(count, "combined")
    is_alone = len(topology.paths) == 1 and not topology.competing_flows
    if (
        is_alone
        and baseline.queue_delay_ms > DELAY_CUT_MS
        and (steady := steady_pert(topology.main))
    ):
        yield Suggestion("steady-pert", "PERT, steadied", False), steady.change
    if topology.is_side_by_side:
        yield Suggestion("bbh", "Bucket hashing", False), Change(split="bbh")
        yield Suggestion("nh", "No hashing", False), Change(split="nh")
    is_mptcp = len(flows) > 1 and all(flow.mptcp_token for flow in flows)
    if len(topology.paths) > 1 or is_mptcp:
        for name, title in _COUPLINGS.items():
            if name != topology.main.cc:
                yield Suggestion(name, title, False), Change(cc=name)


def inapplicable(topology: Topology) -> list[Suggestion]:
    has_links = topology.main.parallel or topology.is_side_by_side
    return [] if has_links else [Suggestion("dch", "DCH", False, reason=NO_LINKS)]


def stream_counts(topology: Topology, baseline: Prediction, is_brief: bool) -> list[int]:
    """A few counts that show the rise, up to twice what fills the link."""
    if topology.exchanges:
        return []
    points = BRIEF_SWEEP_POINTS if is_brief else SWEEP_POINTS
    most = max(2 * _enough_streams(topology, baseline), STREAM_COUNTS[points - 2])
    return [count for count in (1, *STREAM_COUNTS) if count <= most][-points:]


def _enough_streams(topology: Topology, baseline: Prediction) -> int:
    """Goodput grows about in proportion to the streams until the link is full (Hacker)."""
    own = topology.most_streams_at_once
    is_paced = all(stream.app_mbps for stream in topology.streams)
    room = 1 if is_paced else topology.max_goodput_mbps / max(baseline.goodput_mbps, 1e-6)
    wanted = max(own + 1, own * room)
    return next((count for count in STREAM_COUNTS if count >= wanted), max(own, STREAM_COUNTS[-1]))


def rank(suggestions: Sequence[Suggestion]) -> list[Suggestion]:
    """Gains first, largest first; then cuts in delay; then what will not help or does not apply."""

    def place(suggestion: Suggestion) -> tuple[int, float]:
        effect = suggestion.prediction
        # What can be had today wins a near tie.
        worth = effect.gain * (1 + NOTICEABLE * suggestion.deployable) if effect else 0.0
        return _VERDICT_ORDER.index(effect and effect.verdict), -worth

    return sorted(suggestions, key=place)
