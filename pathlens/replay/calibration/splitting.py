"""Parallel links for a replay: the paths that a sprayed capture shows, or the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pathlens.features import Flow, Traffic, reordering
from pathlens.path.parallel import Parallel, ParallelLink
from pathlens.path.wiring import SplitMethod

#: Spraying is looked for where at least this share is reordered, in this many segments.
MIN_REORDERED_SHARE = 0.01
SEARCHED_SEGMENTS = 200_000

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
