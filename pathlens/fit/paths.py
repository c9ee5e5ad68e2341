"""From a capture's flows to a loss model for each path."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pathlens.errors import UsageError
from pathlens.features import Flow, Traffic
from pathlens.fit import packets, pooling
from pathlens.fit.checks.evidence import LEAST_CLUSTERS, cluster_sizes
from pathlens.fit.losses import fit_schedule
from pathlens.fit.options import FitOptions
from pathlens.fit.results import FitResult, FlowFit, LossFit, PathFit
from pathlens.ingest import Progress
from pathlens.store import queries
from pathlens.wording import counted, harmless

#: Losses put down to the wrong cause, for each cluster of a queue's drops on simulated paths.
_MISJUDGED_PER_CLUSTER = 0.23
_LONE_LOSS_PARAMETERS = {"loss_probability", "good_loss_probability", "loss_probabilities[0]"}


def fit(
    traffic: Traffic, options: FitOptions | None = None, progress: Progress | None = None
) -> FitResult:
    """Pool the flows of each path, and fit the paths that carried the most data."""
    options = options or FitOptions()
    groups, left_out = pooling.find_paths(traffic, options)
    chosen = _most_telling(groups, options) if options.quick else groups
    if options.path is not None:
        if not 1 <= options.path <= len(groups):
            number = options.path
            raise UsageError(f"there is no path {number} among {counted(len(groups), 'path')}")
        chosen = [groups[options.path - 1]]
    paths: list[PathFit] = []
    flow_fits: list[FlowFit] = []
    for flows in chosen:
        path, affected = _fit_path(traffic, flows, options)
        pooled = (flow for flow in flows if flow.id in path.flows)
        flow_fits += [_flow_fit(flow, len(paths), path, flow.id in affected) for flow in pooled]
        paths.append(path)
        if progress:
            progress(len(paths), len(chosen))
    left_out += len(groups) - len(paths)
    return FitResult(tuple(paths), tuple(flow_fits), left_out, traffic.origin_ns)


def fit_path(traffic: Traffic, flows: Sequence[Flow], options: FitOptions | None = None) -> PathFit:
    """One model for these flows, of which there must be at least one."""
    return _fit_path(traffic, flows, options or FitOptions())[0]


def _most_telling(groups: list[list[Flow]], options: FitOptions) -> list[list[Flow]]:
    """The largest path, and of the others first those that may have a model. In their order."""

    def has_too_few_losses(place: int) -> bool:
        lost = sum(pooling.modelled_losses(flow, options) for flow in groups[place])
        return place > 0 and lost < LEAST_CLUSTERS

    ranked = sorted(range(len(groups)), key=has_too_few_losses)
    return [groups[place] for place in sorted(ranked[: options.effort.most_paths])]


class _Capture(NamedTuple):
    start_s: float
    first_file: str
    labels: dict[str, str]


def _captures(traffic: Traffic, flows: Sequence[Flow]) -> list[_Capture]:
    """Those that have any of the flows, in time order."""
    among = queries.among("id", [flow.id for flow in flows])
    query = f"""SELECT (coalesce(first_ns, 0) - {traffic.origin_ns}) / 1e9 AS start_s, path, labels
        FROM capture_sets JOIN capture_files ON set_id = id AND position = 0
        JOIN captures USING (set_id)
        WHERE id IN (SELECT set_id FROM flow_rows WHERE {among}) ORDER BY start_s, id"""
    return [_Capture(*row) for row in traffic.store.execute(query)]


def _fit_path(
    traffic: Traffic, flows: Sequence[Flow], options: FitOptions
) -> tuple[PathFit, set[int]]:
    """Also the ids of the flows that met any of the modelled losses."""
    read = packets.read(traffic, flows, options)
    captures = _captures(traffic, read.flows)

    def when(time_s: float) -> str:
        """As --from counts it. In an archive that can be years, so its capture's time is added."""
        start_s, file = max((it[:2] for it in captures if it.start_s <= time_s), default=(0, ""))
        within = f" ({time_s - start_s:.1f} s into {harmless(Path(file).name)})"
        return f"{time_s:.1f} s{within if start_s else ''}"

    result = fit_schedule(
        read.sent, read.lost, options, read.round_trip_s, when, _breaks_s(read.flows, captures)
    )
    result = _mention_other_losses(replace(result, losses=options.losses), len(read.other_losses_s))
    result = _allowing_for_misjudged(result, read)
    if options.quick and result.process == "bursty":
        result = result.warn(
            f"No general MMPP of over {options.effort.most_states} states was tried, to save time. "
            "`pathlens fit` may choose one."
        )
    if len(read.flows) < len(flows):
        result = result.warn(f"Fitted to the largest {len(read.flows)} of {len(flows):,} flows.")
    if read.until_s:
        result = result.warn(
            f"Read up to {when(read.until_s)}; choose another stretch with --from."
        )
    elif result.model and (unlike := _unlike_flows(read)):
        result = result.warn(
            f"Flow {unlike[0]} loses far more than flow {unlike[1]}, so they may not share a path. "
            "Fit each with --flow."
        )
    path = PathFit(
        **vars(result),
        src=read.flows[0].src,
        dst=read.flows[0].dst,
        flows=tuple(sorted(flow.id for flow in read.flows)),
        base_rtt_ms=packets.base_rtt_ms(read.flows),
        captures=tuple(capture.first_file for capture in captures),
        labels=tuple(
            f"{key}={value}" if value else key
            for key, value in captures[0].labels.items()
            if all(capture.labels.get(key) == value for capture in captures)
        ),
    )
    return path, {flow_id for flow_id, times in read.loss_times_s.items() if len(times)}


def _breaks_s(flows: Sequence[Flow], captures: Sequence[_Capture]) -> list[float]:
    """A time in each silence between the flows of one capture and those of the next."""
    starts_s = sorted(flow.start_s for flow in flows)
    ends_s = sorted(flow.start_s + flow.duration_s for flow in flows)
    firsts = {bisect_left(starts_s, capture.start_s) for capture in captures} - {0, len(flows)}
    gaps_s = ((ends_s[first - 1], starts_s[first]) for first in sorted(firsts))
    return [(from_s + until_s) / 2 for from_s, until_s in gaps_s if from_s < until_s]


def _mention_other_losses(result: LossFit, others: int) -> LossFit:
    if not result.withheld or not others:
        return result
    reason = f"{result.withheld.reason}; {others:,} more may have other causes"
    if not result.lost_packets:
        reason = f"{counted(others, 'packet')} lost, none of them known to be systemic loss"
    reason += " (`fit --losses all` takes every loss)"
    return replace(result, withheld=replace(result.withheld, reason=reason))


def _allowing_for_misjudged(result: LossFit, read: packets.Packets) -> LossFit:
    """Widens the interval of lone losses, some of which may have been a queue's, or the reverse."""
    clusters = len(cluster_sizes(read.other_losses_s, read.round_trip_s))
    parameters = dict(result.parameters)
    for name in _LONE_LOSS_PARAMETERS & parameters.keys():
        doubt, known = _MISJUDGED_PER_CLUSTER * clusters / result.packets, parameters[name]
        # Chance and misjudgement are independent errors.
        below, above = (math.hypot(end - known.value, doubt) for end in (known.low, known.high))
        # Less than one loss is no evidence of any.
        low = max(known.value - below, 0.0) if known.value * result.packets >= 1 else 0.0
        parameters[name] = replace(known, low=low, high=min(known.value + above, 1.0))
    return replace(result, parameters=parameters)


def _unlike_flows(read: packets.Packets) -> tuple[int, int] | None:
    ranges = pooling.flow_ranges(read)
    worst = max(ranges, key=lambda id: ranges[id][0])
    best = min(ranges, key=lambda id: ranges[id][1])
    return (worst, best) if pooling.exceeds(ranges[worst], ranges[best]) else None


def _flow_fit(flow: Flow, index: int, path: PathFit, affected: bool) -> FlowFit:
    interval, length = path.burst_interval_s, path.burst_length_s
    return FlowFit(
        id=flow.id,
        src=flow.src,
        src_port=flow.src_port,
        dst=flow.dst,
        dst_port=flow.dst_port,
        data_bytes=flow.data_bytes,
        path=index,
        lost_segments=flow.lost_segments,
        systemic_share=flow.systemic_share,
        process=path.process if affected else None,
        burst_interval_s=interval.value if affected and interval else None,
        burst_length_s=length.value if affected and length else None,
    )
