"""What varies in a round trip apart from the forward queue: the ACKs' path, and the route."""

from collections.abc import Sequence

import numpy as np

from pathlens.features import Flow
from pathlens.features.series import FlowSeries, floor_ms
from pathlens.path.model import AckPath
from pathlens.path.wiring import Steps
from pathlens.replay.calibration.steps import MAX_STEPS, Binned, fill_gaps

MIN_SAMPLES = 100
#: Forward delay is known to a tick, so scatter under both of these is not the path's.
NOISE_TICKS = 0.7
NOISE_MS = 0.7
#: Scatter is half the span of this share of the delays.
CENTRAL_SHARE = 0.68
#: A queue spans this much, and this many ticks, between these quantiles of the steps' delays.
QUEUE_MS = 5.0
QUEUE_TICKS = 3
QUEUE_QUANTILES = (0.05, 0.9)
STEP_S = 0.05


def detour_ms(flows: Sequence[Flow], span_s: tuple[float, float]) -> Steps | None:
    """What longer routes added to the base round trip, if the largest flow took any."""
    flow = max(flows, key=lambda each: each.data_bytes)
    edges_s, step_s = np.linspace(*span_s, MAX_STEPS, endpoint=False, retstep=True)
    extra_ms = np.zeros(MAX_STEPS) + floor_ms(flow, 0, edges_s + step_s / 2)
    return Steps(float(step_s), tuple(extra_ms.tolist())) if extra_ms.any() else None


def infer_ack_path(flows: Sequence[FlowSeries], span_s: tuple[float, float]) -> AckPath:
    """Others' traffic sets these delays, so they are replayed as they were."""
    series = max(flows, key=lambda each: each.flow.data_bytes)
    flow, own = series.flow, [each for each in flows if each.flow.id == series.flow.id]
    if flow.vantage not in ("sender", "both") or flow.rtt_min_ms is None:
        return AckPath()
    sent = np.hstack(
        [[it.time_s + it.queue_delay_ms / 1e3, it.rtt_ms - it.queue_delay_ms] for it in own]
    )
    time_s, back_ms = sent[:, np.isfinite(sent[1])]
    if len(time_s) < MIN_SAMPLES:
        return AckPath()
    back_ms = back_ms - floor_ms(flow, 0, time_s)
    tick_ms = flow.delay_resolution_ms or 0.0
    steps = Binned(time_s, span_s, STEP_S)
    levels_ms = fill_gaps(steps.quantile(back_ms, 0.5))
    low_ms, high_ms = np.quantile(levels_ms, QUEUE_QUANTILES)
    scatter_ms = (
        float(np.subtract(*np.quantile(back_ms, 0.5 + np.array([1, -1]) * CENTRAL_SHARE / 2))) / 2
    )
    if high_ms - low_ms > max(QUEUE_MS, QUEUE_TICKS * tick_ms):
        extra_ms = (levels_ms - flow.rtt_min_ms).clip(0).round(1)
        return AckPath(extra_delay_ms=Steps(steps.step_s, tuple(extra_ms.tolist())))
    is_noise = scatter_ms < max(NOISE_MS, NOISE_TICKS * tick_ms)
    return AckPath() if is_noise else AckPath(batch_wait_ms=scatter_ms / CENTRAL_SHARE)
