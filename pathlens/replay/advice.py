"""The changes worth trying on a path, ranked by what they would gain."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pathlens.replay.calibration.splitting import NO_LINKS
from pathlens.replay.change import MAX_WINDOW_BYTES, Change
from pathlens.replay.path import PathModel
from pathlens.replay.prediction import DELAY_CUT_MS, NOTICEABLE, Effect, Prediction

#: Streams are suggested in the numbers that people use, up to the largest.
STREAM_COUNTS = (2, 4, 8, 16, 32, 64)
SWEEP_POINTS = 5
#: iperf3 runs for as long as the capture, within these bounds.
CONFIRM_RANGE_S = (10, 60)
#: A buffer under this share of the bandwidth-delay product keeps a flow from filling the link.
SHALLOW_BDPS = 0.5
_VERDICT_ORDER = ("faster", "uncertain", "less-delay", "no-gain", "slower", None)


@dataclass(frozen=True)
class Suggestion:
    #: `streams`, `window`, `buffer`, `codel`, `static`, `dch`, or the name of a congestion control.
    name: str
    title: str
    #: Whether it can be had today with a stock kernel or router.
    deployable: bool
    #: The command that would confirm it, run on the sender unless it says otherwise.
    confirm_with: str | None = None
    #: None where it does not apply, and `reason` says why.
    prediction: Effect | None = None
    reason: str | None = None


def candidates(
    path: PathModel, baseline: Prediction, receiver: str
) -> Iterator[tuple[Suggestion, Change]]:
    """The papers' schemes on any path, and the plain changes that might matter on this one."""
    own = path.most_streams_at_once
    seconds = round(min(max(path.duration_s, CONFIRM_RANGE_S[0]), CONFIRM_RANGE_S[1]))

    def iperf3(streams: int = own, more: str = "") -> str:
        return f"iperf3 -c {receiver} -t {seconds} -P {streams} {more}".rstrip()

    count = _enough_streams(path, baseline)
    if count > own:
        yield Suggestion("streams", f"{count} streams", True, iperf3(count)), Change(streams=count)
    window_bytes = min(
        MAX_WINDOW_BYTES, 2 ** math.ceil(math.log2(2 * max(path.bdp_packets, 1) * path.mss_bytes))
    )
    if any((stream.window_bytes or math.inf) < window_bytes / 2 for stream in path.streams):
        size = f"{window_bytes // 1024}K" if window_bytes < 2**20 else f"{window_bytes // 2**20}M"
        suggestion = Suggestion("window", f"{size}iB window", True, iperf3(more=f"-w {size}"))
        yield suggestion, Change(window_bytes=window_bytes)
    for change in (Change(cc="bbr"), Change(cc="cubic")):
        if change.cc and change.cc != path.cc:
            command = iperf3(more=f"-C {change.cc}")
            yield Suggestion(change.cc, change.cc.upper(), True, command), change
    at_bottleneck = "at the bottleneck: tc qdisc replace dev DEV root"
    if baseline.queue_delay_ms > 2 * DELAY_CUT_MS and path.aqm != "codel":
        yield Suggestion("codel", "CoDel", True, f"{at_bottleneck} codel"), Change(aqm="codel")
    if path.buffer_packets < SHALLOW_BDPS * path.bdp_packets:
        packets = round(path.bdp_packets)
        command = f"{at_bottleneck} pfifo limit {packets}"
        suggestion = Suggestion("buffer", f"{packets:,}-packet buffer", True, command)
        yield suggestion, Change(buffer_packets=packets)
    yield Suggestion("pert", "PERT", False), Change(cc="pert")
    yield Suggestion("fractional", f"{count} fractional", False), Change(count, "fractional")
    yield Suggestion("combined", f"{count} combined", False), Change(count, "combined")
    if path.parallel:
        command = "at the router that sprays: hash by flow (on a Linux bond, mode balance-xor)"
        yield Suggestion("static", "Pin flows to paths", True, command), Change(split="static")
        yield Suggestion("dch", "DCH", False), Change(split="dch")


def inapplicable(path: PathModel) -> list[Suggestion]:
    return [] if path.parallel else [Suggestion("dch", "DCH", False, reason=NO_LINKS)]


def stream_counts(path: PathModel, baseline: Prediction) -> list[int]:
    """A few counts that show the rise, up to twice what fills the link."""
    most = max(2 * _enough_streams(path, baseline), STREAM_COUNTS[SWEEP_POINTS - 2])
    return [count for count in (1, *STREAM_COUNTS) if count <= most][-SWEEP_POINTS:]


def _enough_streams(path: PathModel, baseline: Prediction) -> int:
    """Goodput grows about in proportion to the streams until the link is full (Hacker)."""
    own = path.most_streams_at_once
    is_paced = all(stream.app_mbps for stream in path.streams)
    room = 1 if is_paced else path.max_goodput_mbps / max(baseline.goodput_mbps, 1e-6)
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
