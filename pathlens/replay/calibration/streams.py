"""The transfer's flows as streams to replay, with the limits that their ends put on them."""

from collections.abc import Sequence
from dataclasses import dataclass

from pathlens.features import Flow, add_up
from pathlens.path.model import Stream
from pathlens.path.wiring import SendBuffer
from pathlens.replay.calibration.assumptions import Assumptions
from pathlens.replay.calibration.evidence import Evidence
from pathlens.replay.calibration.send_buffer import buffer_for, infer_send_buffer, keeps_own_time
from pathlens.replay.calibration.sender import pacing_cap_mbps

#: A window that held a flow back for this share of the time is a setting, not a passing state:
#: receivers that tune their window raise it as the flow grows.
WINDOW_BOUND_SHARE = 0.25
#: A window that passes this many times less than its largest size would has closed, because the
#: receiving application fell behind. In fewer round trips it may only have been growing.
CLOSED_WINDOW_FACTOR = 2.0
GROWN_WINDOW_RTTS = 50
#: Base round trips within this factor of the lowest belong to its path: handshakes vary as much.
SAME_PATH = 1.1
#: A flow that ends this near the end of the transfer runs to the end.
END_SHARE = 0.05


@dataclass(frozen=True)
class Observed:
    """The transfer in the capture. These figures are measured."""

    goodput_mbps: float
    queue_delay_ms: float | None
    loss_rate: float | None
    loss_episodes: int | None
    duration_s: float
    ce_marked_segments: int | None


def span_s(flows: Sequence[Flow]) -> tuple[float, float]:
    return min(f.start_s for f in flows), max(f.start_s + f.duration_s for f in flows)


def link_jitter_ms(flows: Sequence[Flow]) -> float:
    """The mean over the flows' data."""
    total = sum(flow.data_bytes * (flow.link_jitter_ms or 0.0) for flow in flows)
    return total / max(sum(flow.data_bytes for flow in flows), 1)


def observe(
    flows: Sequence[Flow], span: tuple[float, float], with_jitter: bool = False
) -> Observed:
    """`with_jitter` counts what was taken for a link's jitter as time in the queue."""
    totals, (start_s, end_s) = add_up(flows), span
    goodput_mbps = 8e-6 * totals.data_bytes / (end_s - start_s)
    marks = [flow.ce_marked_segments for flow in flows if flow.ce_marked_segments is not None]
    queue_ms = totals.queue_delay_ms
    return Observed(
        goodput_mbps,
        None if queue_ms is None else queue_ms + with_jitter * link_jitter_ms(flows),
        totals.loss_rate,
        totals.loss_episodes,
        end_s - start_s,
        sum(marks) if marks else None,
    )


def _window_share(flow: Flow) -> float:
    return flow.limit_shares.get("receive-window", 0.0)


def _has_slow_reader(flow: Flow) -> bool:
    if not (flow.max_window_bytes and flow.base_rtt_ms and flow.goodput_mbps):
        return False
    rtt_s = (flow.base_rtt_ms + (flow.queue_delay_ms or 0.0)) / 1e3
    open_mbps = _window_share(flow) * 8e-6 * flow.max_window_bytes / rtt_s
    return (
        _window_share(flow) >= WINDOW_BOUND_SHARE
        and flow.duration_s > GROWN_WINDOW_RTTS * rtt_s
        and open_mbps > CLOSED_WINDOW_FACTOR * flow.goodput_mbps
    )


def _send_buffer(evidence: Evidence, flow: Flow, base_rtt_ms: float) -> SendBuffer | None:
    own = [series for series in evidence.series if series.flow.id == flow.id]
    if own and keeps_own_time(own):
        return None
    found = infer_send_buffer(own) if own else None
    if not found and flow.id in evidence.buffered and flow.goodput_mbps:
        return buffer_for(flow.goodput_mbps, flow.base_rtt_ms or base_rtt_ms)
    return found


def to_streams(
    evidence: Evidence,
    span: tuple[float, float],
    base_rtt_ms: float,
    mss_bytes: int,
    given: Assumptions,
) -> tuple[Stream, ...]:
    flows, (start_s, end_s) = evidence.flows, span
    running = sum(flow.duration_s for flow in flows) / (end_s - start_s)

    def stream(flow: Flow) -> Stream:
        stop_s = flow.start_s + flow.duration_s
        is_short = flow.limit == "slow-start"
        buffer = None if given.app_mbps else _send_buffer(evidence, flow, base_rtt_ms)
        is_paced = (flow.limit == "application" and not buffer) or _has_slow_reader(flow)
        app_mbps = flow.goodput_mbps if is_paced and not given.window_bytes else None
        own = [series for series in evidence.series if series.flow.id == flow.id]
        pacing_mbps = pacing_cap_mbps(own[-1]) if app_mbps and own and not given.app_mbps else None
        app_mbps = None if pacing_mbps else app_mbps
        is_bound = not is_paced and _window_share(flow) >= WINDOW_BOUND_SHARE
        window_bytes = given.window_bytes or (flow.max_window_bytes if is_bound else None)
        own_ms = flow.base_rtt_ms or base_rtt_ms
        stops_early = end_s - stop_s > END_SHARE * (end_s - start_s)
        return Stream(
            base_rtt_ms=given.base_rtt_ms
            or (own_ms if own_ms > SAME_PATH * base_rtt_ms else base_rtt_ms),
            start_s=flow.start_s - start_s,
            stop_s=stop_s - start_s if stops_early and not is_short else None,
            size_bytes=flow.data_bytes if is_short else None,
            app_mbps=given.app_mbps / max(running, 1) if given.app_mbps else app_mbps,
            window_bytes=window_bytes and max(window_bytes, mss_bytes),
            send_buffer=buffer,
            pacing_mbps=pacing_mbps,
        )

    return tuple(map(stream, flows))
