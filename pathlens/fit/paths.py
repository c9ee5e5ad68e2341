"""From a capture's flows to a loss model for each path."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathlens.features import Flow, Traffic, losses_of
from pathlens.features.series import MARKS, Flags, Floats
from pathlens.fit.checks import evidence
from pathlens.fit.losses import DEFAULT_ROUND_TRIP_S, fit_losses
from pathlens.fit.options import FitOptions
from pathlens.fit.results import FitResult, FlowFit, LossFit, PathFit

#: Flows between two hosts took different paths if their base round trips differ by this factor,
#: and by more than queueing and jitter explain.
_OTHER_PATH_RATIO, _JITTER_MS = 1.5, 5.0
#: Of the largest path's data. A smaller path is most often a request or a control connection.
_MINOR_SHARE = 0.01
#: A loss is modelled as systemic when that is more likely than not.
_LIKELY = 0.5
#: On a shorter path, losses this close still belong together.
_LEAST_ROUND_TRIP_S = 0.001
#: Flows disagree if their loss rates' ranges are apart by this factor.
_UNLIKE_RATES = 2.0


@dataclass(frozen=True)
class _Packets:
    """A path's packets in time order, less those that were lost for a cause not being modelled."""

    time_s: Floats
    lost: Flags
    #: For each flow's id, the times of its modelled losses.
    loss_times_s: dict[int, Floats]
    other_losses: int


def fit(traffic: Traffic, options: FitOptions | None = None) -> FitResult:
    """Pool the flows of each path, and fit the paths that carried the most data."""
    options = options or FitOptions()
    leading = traffic.leading_flows
    groups = [leading] if options.pool and leading else _by_path(leading)
    paths: list[PathFit] = []
    flow_fits: list[FlowFit] = []
    for flows in _worth_fitting(groups)[: options.effort.most_paths]:
        path, affected = _fit_path(traffic, flows, options)
        pooled = (flow for flow in flows if flow.id in path.flows)
        flow_fits += [_flow_fit(flow, len(paths), path, flow.id in affected) for flow in pooled]
        paths.append(path)
    return FitResult(tuple(paths), tuple(flow_fits), len(groups) - len(paths))


def fit_path(traffic: Traffic, flows: Sequence[Flow], options: FitOptions | None = None) -> PathFit:
    """One model for these flows, of which there must be at least one."""
    return _fit_path(traffic, flows, options or FitOptions())[0]


def _worth_fitting(paths: list[list[Flow]]) -> list[list[Flow]]:
    """Largest first, without those that carried next to nothing and lost too little to model."""
    sized = [(sum(flow.data_bytes for flow in flows), flows) for flows in paths]
    sized.sort(key=lambda entry: -entry[0])
    return [
        flows
        for data_bytes, flows in sized
        if data_bytes >= _MINOR_SHARE * sized[0][0]
        or sum(flow.lost_segments or 0 for flow in flows) >= evidence.LEAST_CLUSTERS
    ]


def _by_path(flows: Sequence[Flow]) -> list[list[Flow]]:
    between = defaultdict(list)
    for flow in flows:
        between[flow.src, flow.dst].append(flow)
    return [path for pair in between.values() for path in _split_by_round_trip(pair)]


def _split_by_round_trip(flows: list[Flow]) -> Iterator[list[Flow]]:
    path: list[Flow] = []
    most_ms = 0.0
    for flow in sorted(flows, key=lambda flow: flow.base_rtt_ms or 0.0):
        rtt_ms = flow.base_rtt_ms or 0.0
        if 0 < most_ms < rtt_ms:
            yield path
            path, most_ms = [], 0.0
        path.append(flow)
        if rtt_ms:
            # A flow that starts behind this one's queue takes that for part of the path.
            peak_queue_ms = 2 * (flow.queue_delay_ms or 0.0)
            most_ms = max(most_ms, rtt_ms * _OTHER_PATH_RATIO, rtt_ms + peak_queue_ms + _JITTER_MS)
    yield path


def _fit_path(
    traffic: Traffic, flows: Sequence[Flow], options: FitOptions
) -> tuple[PathFit, set[int]]:
    """Also the ids of the flows that met any of the modelled losses."""
    largest = sorted(flows, key=lambda flow: -flow.data_bytes)[: options.effort.most_flows_per_path]
    judged = [flow for flow in largest if flow.lost_segments is not None]
    round_trips_ms = [flow.base_rtt_ms for flow in judged if flow.base_rtt_ms]
    round_trip_s = DEFAULT_ROUND_TRIP_S
    if round_trips_ms:
        round_trip_s = max(min(round_trips_ms) / 1e3, _LEAST_ROUND_TRIP_S)
    until_s = _affordable_until_s(judged, options.effort.most_packets)
    packets = _read(traffic.between(None, until_s) if until_s else traffic, judged, options)

    result = fit_losses(packets.time_s, packets.lost, options, round_trip_s)
    result = _mention_other_losses(replace(result, losses=options.losses), packets.other_losses)
    if len(largest) < len(flows):
        result = result.warn(f"Fitted to the largest {len(largest)} of {len(flows):,} flows.")
    if until_s:
        result = result.warn(f"Read up to {until_s:.1f} s; choose another stretch with --from.")
    elif result.model and (unlike := _unlike_flows(judged, packets, round_trip_s)):
        result = result.warn(
            f"Flow {unlike[0]} loses far more than flow {unlike[1]}, so they may not share a path. "
            "Fit each with --flow."
        )
    ids = tuple(sorted(flow.id for flow in largest))
    path = PathFit(**vars(result), src=largest[0].src, dst=largest[0].dst, flows=ids)
    return path, {flow_id for flow_id, times in packets.loss_times_s.items() if len(times)}


def _affordable_until_s(flows: Sequence[Flow], most_packets: int) -> float | None:
    """When the flows have sent `most_packets`, if each sends steadily; None if they never do."""
    if sum(flow.data_segments or 0 for flow in flows) <= most_packets:
        return None
    spans = [(flow.start_s, flow.start_s + flow.duration_s) for flow in flows]
    times_s = np.unique(spans)
    sent = sum(
        np.interp(times_s, span, (0, flow.data_segments or 0))
        for flow, span in zip(flows, spans, strict=True)
    )
    return float(np.interp(most_packets, sent, times_s))


def _read(traffic: Traffic, flows: Sequence[Flow], options: FitOptions) -> _Packets:
    columns = (
        f"flow_id, (time_ns - {traffic.origin_ns}) / 1e9 AS time_s, "
        f"marks & {MARKS['lost']} > 0 AS lost"
    )
    rows = traffic.segment_columns(flows, columns)
    time_s, lost = rows["time_s"], rows["lost"]
    losses = np.flatnonzero(lost)
    losses = losses[np.argsort(time_s[losses], kind="stable")]
    owners, wanted = rows["flow_id"][losses], np.ones(len(losses), dtype=bool)
    if options.losses == "systemic":
        for flow, causes in zip(flows, losses_of(traffic, flows), strict=True):
            wanted[owners == flow.id] = causes.systemic > _LIKELY
    loss_times_s = {flow.id: time_s[losses[wanted & (owners == flow.id)]] for flow in flows}
    if not wanted.all():
        # Whether the path would have lost these too is unknown, so they are no trials at all.
        time_s, lost = np.delete(time_s, losses[~wanted]), np.delete(lost, losses[~wanted])
    if (time_s[1:] < time_s[:-1]).any():
        order = np.argsort(time_s, kind="stable")
        time_s, lost = time_s[order], lost[order]
    return _Packets(time_s, lost, loss_times_s, int((~wanted).sum()))


def _mention_other_losses(result: LossFit, others: int) -> LossFit:
    if not result.withheld or not others:
        return result
    reason = (
        f"{result.withheld.reason}; {others:,} more are not known to be systemic (see --losses)"
    )
    return replace(result, withheld=replace(result.withheld, reason=reason))


def _unlike_flows(
    flows: Sequence[Flow], packets: _Packets, round_trip_s: float
) -> tuple[int, int] | None:
    ranges = {
        flow.id: evidence.rate_range(
            packets.loss_times_s[flow.id], flow.data_segments, round_trip_s
        )
        for flow in flows
        if flow.data_segments
    }
    worst, best = (
        max(ranges, key=lambda id: ranges[id][0]),
        min(ranges, key=lambda id: ranges[id][1]),
    )
    return (worst, best) if ranges[worst][0] > _UNLIKE_RATES * ranges[best][1] else None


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
