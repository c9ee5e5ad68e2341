"""A send buffer, or an application's own window, from the ACKs that the sender left unanswered."""

from collections.abc import Sequence

import numpy as np

from pathlens.features import Flow, Traffic
from pathlens.features.series import Floats, FlowSeries
from pathlens.path.wiring import SendBuffer
from pathlens.store import queries

#: In a stall the flight falls by this many segments and this share, over at least this long.
MIN_FALL_SEGMENTS = 4
MIN_FALL_SHARE = 0.2
MIN_STALL_S = 0.003
#: The writer was woken by an ACK if it sends this soon after one.
PROMPT_S = 0.001
#: An ACK and what it releases may bear one timestamp, give or take rounding.
CLOCK_S = 1e-7
#: A pause lasts this share of a round trip, which pacing does not. A writer with its own clock ends
#: over this share of the paused time unprompted; behind a buffer it is a few per cent.
PAUSE_RTTS = 0.125
UNPROMPTED_SHARE = 0.3
#: A buffer is the limit if it stalls the sender this often, once in this many round trips...
MIN_STALLS = 5
MOST_RTTS_APART = 6
#: ...and half the stalls end within this share of one flight, or within two segments.
SAME_LEVEL = 0.1
#: The least that Linux allows (`SOCK_MIN_SNDBUF`).
LEAST_BYTES = 4608
#: Where no stalls show, a buffer is the limit if this share of the time went to one.
BUFFERED_SHARE = 0.5


def buffered_flows(traffic: Traffic, flows: Sequence[Flow]) -> set[int]:
    """The ids of those whose connection mostly waited for a send buffer, as `explain` has it."""
    waits = queries.of_connections("waits", "SELECT connection_id FROM flow")
    rows = traffic.store.rows(
        f"""WITH flow AS (FROM {traffic.only(flows).flow_rows})
        SELECT flow.id FROM flow JOIN {waits} waits USING (connection_id) GROUP BY flow.id
        HAVING weighted_avg((cause = 'send-buffer')::INTEGER, waits.end_ns - waits.start_ns) > ?""",
        [BUFFERED_SHARE],
    )
    return {row["id"] for row in rows}


def buffer_for(goodput_mbps: float, rtt_ms: float) -> SendBuffer:
    """The buffer that gives this goodput, if every ACK refills it."""
    size_bytes = max(round(goodput_mbps / 8e-3 * rtt_ms), LEAST_BYTES)
    return SendBuffer(size_bytes, size_bytes - 1)


def keeps_own_time(excerpts: Sequence[FlowSeries]) -> bool:
    """Takes one flow's excerpts. Its pauses end by the writer's own clock, and not with an ACK."""
    flow = excerpts[0].flow
    if flow.vantage not in ("sender", "both") or not flow.rtt_mean_ms:
        return False
    paused_s = unprompted_s = 0.0
    for series in excerpts:
        acks_s, gaps_s = np.append(-np.inf, _acks_s(series)), np.diff(series.time_s)
        is_pause = (gaps_s > PAUSE_RTTS * flow.rtt_mean_ms / 1e3) & ~series.resent[1:]
        ends_s = series.time_s[1:][is_pause]
        since_ack_s = ends_s - acks_s[np.searchsorted(acks_s, ends_s + CLOCK_S) - 1]
        paused_s += gaps_s[is_pause].sum()
        unprompted_s += gaps_s[is_pause][since_ack_s >= PROMPT_S].sum()
    return unprompted_s > UNPROMPTED_SHARE * paused_s


def _acks_s(series: FlowSeries) -> Floats:
    return np.sort((series.time_s + series.rtt_ms / 1e3)[np.isfinite(series.rtt_ms)])


def infer_send_buffer(excerpts: Sequence[FlowSeries]) -> SendBuffer | None:
    """Takes one flow's excerpts. A buffer wakes its writer at one level, and a window does not."""
    flow = excerpts[0].flow
    if flow.vantage not in ("sender", "both") or not (flow.mss_bytes and flow.rtt_mean_ms):
        return None
    levels, refills = np.hstack([_stalls(series, flow.mss_bytes) for series in excerpts])
    rtts = sum(np.ptp(series.time_s) for series in excerpts) / (flow.rtt_mean_ms / 1e3)
    if len(levels) < max(MIN_STALLS, rtts / MOST_RTTS_APART):
        return None
    level = float(np.median(levels))
    if np.median(np.abs(levels - level)) > max(SAME_LEVEL * level, 2 * flow.mss_bytes):
        return None
    # A recovery hides stalls, so the longest refills are really several.
    refill = refills[refills <= 2.5 * np.median(refills)].mean()
    return SendBuffer(round(level + max(refill, flow.mss_bytes)), round(level))


def _stalls(series: FlowSeries, mss_bytes: int) -> Floats:
    """The flight at the end of each stall, and what was then sent before the next."""
    time_s, flight = series.time_s, series.in_flight_bytes
    acks_s = _acks_s(series)
    if not len(acks_s):
        return np.empty((2, 0))
    level = flight[1:] - series.length_bytes[1:]
    first, beyond = (
        np.searchsorted(acks_s, time_s[:-1]),
        np.searchsorted(acks_s, time_s[1:], "right"),
    )
    first_s, last_s = acks_s[first.clip(max=len(acks_s) - 1)], acks_s[beyond - 1]
    stalls = 1 + np.flatnonzero(
        (
            flight[:-1] - level
            >= np.maximum(MIN_FALL_SEGMENTS * mss_bytes, MIN_FALL_SHARE * flight[:-1])
        )
        & (last_s - first_s > MIN_STALL_S)
        & (time_s[1:] - last_s < PROMPT_S)
        & ~(series.window_free_bytes[:-1] < mss_bytes)
        & ~series.resent[1:]
    )
    return np.array([level[stalls[:-1] - 1], np.diff(series.offset[stalls]).clip(0)])
