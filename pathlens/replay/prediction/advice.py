"""The changes worth trying on a path, ranked by what they would gain."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from pathlens.replay.bounds import MAX_WINDOW_BYTES
from pathlens.replay.calibration.splitting import NO_LINKS
from pathlens.replay.prediction import commands
from pathlens.replay.prediction.change import Change
from pathlens.replay.prediction.commands import Step
from pathlens.replay.prediction.ensemble import DELAY_CUT_MS, NOTICEABLE, Effect, Prediction
from pathlens.replay.simulation.path import PathModel

#: Streams are suggested in the numbers that people use, up to the largest.
STREAM_COUNTS = (2, 4, 8, 16, 32, 64)
SWEEP_POINTS = 5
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
    #: What would confirm it, in order, and the last of those commands.
    confirm_steps: list[Step] = field(default_factory=list)
    confirm_with: str | None = field(init=False)
    #: None where it does not apply, and `reason` says why.
    prediction: Effect | None = None
    reason: str | None = None

    def __post_init__(self) -> None:
        last = self.confirm_steps[-1].command if self.confirm_steps else None
        object.__setattr__(self, "confirm_with", last)


def candidates(
    path: PathModel, baseline: Prediction, receiver: str
) -> Iterator[tuple[Suggestion, Change]]:
    """The papers' schemes on any path, and the plain changes that might matter on this one."""
    own = path.most_streams_at_once

    def iperf3(streams: int = own, cc: str | None = None) -> list[Step]:
        return commands.iperf3(receiver, path.duration_s, streams, cc)

    count = _enough_streams(path, baseline)
    if count > own:
        yield Suggestion("streams", f"{count} streams", True, iperf3(count)), Change(streams=count)
    window_bytes = min(
        MAX_WINDOW_BYTES, 2 ** math.ceil(math.log2(2 * max(path.bdp_packets, 1) * path.mss_bytes))
    )
    if any((stream.window_bytes or math.inf) < window_bytes / 2 for stream in path.streams):
        size = f"{window_bytes // 1024}K" if window_bytes < 2**20 else f"{window_bytes // 2**20}M"
        steps = commands.allow_window(window_bytes) + iperf3()
        suggestion = Suggestion("window", f"{size}iB window", True, steps)
        yield suggestion, Change(window_bytes=window_bytes)
    for change in (Change(cc="bbr"), Change(cc="cubic")):
        if change.cc and change.cc != path.cc:
            steps = iperf3(cc=change.cc)
            yield Suggestion(change.cc, change.cc.upper(), True, steps), change
    if baseline.queue_delay_ms > 2 * DELAY_CUT_MS and path.aqm != "codel":
        yield Suggestion("codel", "CoDel", True, commands.set_queue("codel")), Change(aqm="codel")
    if path.buffer_packets < SHALLOW_BDPS * path.bdp_packets:
        packets = round(path.bdp_packets)
        steps = commands.set_queue(f"pfifo limit {packets}")
        suggestion = Suggestion("buffer", f"{packets:,}-packet buffer", True, steps)
        yield suggestion, Change(buffer_packets=packets)
    yield Suggestion("pert", "PERT", False), Change(cc="pert")
    yield Suggestion("fractional", f"{count} fractional", False), Change(count, "fractional")
    yield Suggestion("combined", f"{count} combined", False), Change(count, "combined")
    if path.parallel:
        steps = commands.hash_by_flow()
        yield Suggestion("static", "Pin flows to paths", True, steps), Change(split="static")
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
