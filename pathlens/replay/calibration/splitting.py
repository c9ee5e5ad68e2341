"""Parallel links for a replay: the paths that a sprayed capture shows, or the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from pathlens.features import Flow, Traffic, reordering
from pathlens.path.effort import Effort
from pathlens.path.model import PathModel, Topology
from pathlens.path.parallel import Parallel, ParallelLink
from pathlens.path.runs import replay
from pathlens.path.wiring import SplitMethod
from pathlens.replay.calibration.selection import Observed

#: Spraying is looked for where at least this share is reordered, in this many segments.
MIN_REORDERED_SHARE = 0.01
SEARCHED_SEGMENTS = 200_000
#: RACK's reordering window is at most the smoothed RTT, so it stops covering the gap between two
#: paths at about two round trips. Linux degrades gently around there and the simulator collapses,
#: so from the first of these on the gap that is replayed has to be fitted.
WIDE_GAP_RTTS, HOPELESS_GAP_RTTS = 1.25, 2.0
GAPS_TRIED = 7

NO_LINKS = (
    "no sign of parallel links: neither sprayed packets nor streams behind separate bottlenecks."
    " If there are such, give --links 100:10,100:12 (Mb/s:ms for each)"
)


@dataclass(frozen=True)
class Splitting:
    """The parallel links in the replay."""

    links: list[ParallelLink]
    source: Literal["inferred", "given"]
    #: How the baseline spreads packets; `spray` repeats the capture's own pattern.
    baseline_method: SplitMethod | Literal["spray"]
    #: Ji's ratio for the largest flow, measured. None unless the capture shows spraying.
    captured_path_oscillation: float | None

    @classmethod
    def of(cls, parallel: Parallel, source: Literal["inferred", "given"]) -> "Splitting":
        oscillation = parallel.spraying.switch_share if parallel.spraying else None
        return cls(list(parallel.links), source, parallel.method, oscillation)


def infer_parallel(traffic: Traffic, flows: Sequence[Flow]) -> Parallel | None:
    """The paths over which the largest flow's packets are sprayed, if they are."""
    flow = max(flows, key=lambda each: each.data_bytes)
    segments = flow.data_segments or 0
    if (flow.reordered_segments or 0) <= MIN_REORDERED_SHARE * segments:
        return None
    if segments > SEARCHED_SEGMENTS:
        until_s = flow.start_s + flow.duration_s * SEARCHED_SEGMENTS / segments
        traffic = traffic.between(None, until_s)
    found = reordering(traffic, flow)
    return Parallel.inferred(found.spraying) if found and found.spraying else None


def has_wide_gap(path: PathModel) -> bool:
    spraying = path.parallel and path.parallel.spraying
    return bool(spraying and spraying.delay_gap_ms > WIDE_GAP_RTTS * path.base_rtt_ms)


def fit_gap(path: PathModel, observed: Observed, effort: Effort, seed: int) -> Parallel:
    """The spraying with the gap, up to the real one, that comes closest to the captured goodput."""
    assert path.parallel and path.parallel.spraying
    widest_ms = min(path.parallel.spraying.delay_gap_ms, HOPELESS_GAP_RTTS * path.base_rtt_ms)
    gaps_ms = np.linspace(WIDE_GAP_RTTS * path.base_rtt_ms, widest_ms, GAPS_TRIED).tolist()
    tried = [replace(path.parallel, sprayed_gap_ms=gap_ms) for gap_ms in gaps_ms]
    runs = replay(
        [[Topology.of(replace(path, parallel=it))] * effort.trials for it in tried], effort, seed
    )
    mbps = np.mean([[run.goodput_mbps for run in group] for group in runs], axis=1)
    return tried[int(np.abs(mbps - observed.goodput_mbps).argmin())]
