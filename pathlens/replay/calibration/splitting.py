"""Parallel links for a replay: the paths that a sprayed capture shows, or the user's own."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from pathlens.features import Flow, Traffic, reordering
from pathlens.replay.calibration.selection import Observed
from pathlens.replay.parallel import Parallel, ParallelLink
from pathlens.replay.scenario import SplitMethod

#: Spraying is looked for where at least this share is reordered, in this many segments.
MIN_REORDERED_SHARE = 0.01
SEARCHED_SEGMENTS = 200_000

NO_LINKS = "no sign of packets sprayed over several paths. If there are such, give --links FILE"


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
    def of(cls, parallel: Parallel) -> "Splitting":
        source: Literal["inferred", "given"] = "given" if parallel.is_bottleneck else "inferred"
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


def less_detours(observed: Observed, parallel: Parallel | None) -> Observed:
    """Delay above the lowest counts the slower path's extra length, which is no queue."""
    if not parallel or not parallel.spraying or observed.queue_delay_ms is None:
        return observed
    detour_ms = parallel.spraying.slow_share * parallel.spraying.delay_gap_ms
    return replace(observed, queue_delay_ms=max(0.0, observed.queue_delay_ms - detour_ms))
