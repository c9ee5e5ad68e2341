"""The sender's congestion control and the habits of the two hosts."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from pathlens.features.series import Floats, FlowSeries
from pathlens.path.model import Control
from pathlens.path.wiring import CLASSIC, LINUX, Stack

#: In order of how common they are.
CONTROLS: tuple[Control, ...] = ("cubic", "reno", "bbr")
#: Linux sets PSH at the end of each write and of each offloaded burst: at least this often.
MIN_PUSHED_SHARE = 0.002
MAX_ACK_EVERY = 64
#: CUBIC's constants (RFC 9438), and its growth in a round trip where it mimics Reno.
CUBIC_BETA = 0.7
CUBIC_C = 0.4
CUBIC_FRIENDLY_GROWTH = 0.53
#: A window kept in bytes counts the whole ACK that ends a recovery, which adds two segments.
BYTE_WINDOW_BONUS = 2.0
MAX_RECOVERIES = 200
#: A miss counts as at most this, in the logarithm, since a timeout fits no curve.
MAX_MISS = 0.3
#: A control is ruled out when it misses by this many standard errors more than the best.
RULED_OUT = 3.0
#: Pacing is judged over this share of a round trip, if that is longer than an offloaded burst.
PACED_RTTS = 1 / 16
MIN_PACED_S = 0.001
#: BBR paces at up to 2/ln 2 times its rate, and sends its initial window at once.
BBR_STARTUP_GAIN = 2.89
UNPACED_SEGMENTS = 10
UNPACED_SHARE = 0.02


def infer_stack(flows: Sequence[FlowSeries]) -> Stack:
    """Linux, unless nothing shows its offloaded bursts and PSH; with the ACK rate that was seen."""
    segments = sum(len(series.time_s) for series in flows)
    marked = sum(int((series.pushed | series.coalesced).sum()) for series in flows)
    stack = LINUX if marked >= MIN_PUSHED_SHARE * segments else CLASSIC
    steps = np.concatenate([[], *(np.diff(np.flatnonzero(np.isfinite(s.rtt_ms))) for s in flows)])
    ack_every = int(np.clip(np.median(steps), 2, MAX_ACK_EVERY)) if len(steps) else 2
    ecn = any(series.ce_marked.any() for series in flows)
    return replace(stack, ack_every=ack_every, ecn=ecn, paws=stack == LINUX)


def plausible_controls(flows: Sequence[FlowSeries], stack: Stack) -> list[Control]:
    """Those that the data in flight after each loss, and any bursts, leave open. Best first."""
    misses = [miss for series in flows for miss in _misses(series, stack)][:MAX_RECOVERIES]
    controls = _closest(misses) if len(misses) >= 3 else list(CONTROLS)
    if any(map(_is_unpaced, flows)):
        return [cc for cc in controls if cc != "bbr"] or list(CONTROLS[:2])
    return controls


def _is_unpaced(series: FlowSeries) -> bool:
    """It often sends at once more than BBR's highest gain would release."""
    flow = series.flow
    if flow.vantage not in ("sender", "both") or not (flow.rtt_min_ms and flow.mss_bytes):
        return False
    sent = series.length_bytes.cumsum()
    step_s = PACED_RTTS * flow.rtt_min_ms / 1e3
    in_step = sent - sent[np.searchsorted(series.time_s, series.time_s - step_s)]
    flight = np.nanmax(series.in_flight_bytes, initial=0)
    allowed = BBR_STARTUP_GAIN * PACED_RTTS * flight + UNPACED_SEGMENTS * flow.mss_bytes
    return bool(step_s > MIN_PACED_S and (in_step > allowed).mean() > UNPACED_SHARE)


def _closest(misses: Sequence[Floats]) -> list[Control]:
    table = np.array(misses)
    order = table.mean(axis=0).argsort()
    worse = table - table[:, order[:1]]
    margins = RULED_OUT * worse.std(axis=0, ddof=1) / np.sqrt(len(table))
    return [CONTROLS[index] for index in order if worse[:, index].mean() <= margins[index]]


def _recoveries(series: FlowSeries) -> list[int]:
    """The first retransmission of each window of data that needed any."""
    highest = np.maximum.accumulate(series.offset)
    starts: list[int] = []
    for index in np.flatnonzero(series.resent & ~series.spurious).tolist():
        if not starts or series.offset[index] > highest[starts[-1]]:
            starts.append(index)
            if len(starts) > MAX_RECOVERIES:
                break
    return starts


def _misses(series: FlowSeries, stack: Stack) -> list[Floats]:
    """For each stretch between two recoveries, how far each control's curve is from the flight."""
    timed = np.isfinite(series.rtt_ms)
    if not timed.any() or series.flow.vantage not in ("sender", "both"):
        return []
    time_s, mss_bytes = series.time_s, series.flow.mss_bytes or series.length_bytes.max()
    flight = np.nan_to_num(series.in_flight_bytes) / mss_bytes
    rtt_s = np.interp(time_s, time_s[timed], series.rtt_ms[timed]).clip(1e-3) / 1e3
    rounds = np.cumsum(np.diff(time_s, prepend=time_s[0]) / rtt_s)

    def window_at(index: int) -> float:
        return float(flight[np.searchsorted(rounds, rounds[index] - 1) : index + 1].max())

    misses, starts = [], _recoveries(series)
    # The first recovery ends slow start, when the flight is no guide to the window.
    for start, end in pairwise(starts[1:]):
        before = window_at(start - 1)
        is_held = np.any(series.window_free_bytes[start:end] < mss_bytes)
        if rounds[end] - rounds[start] < 3 or before < 4 or is_held:
            continue
        probes = np.searchsorted(rounds, np.linspace(rounds[start] + 2.5, rounds[end - 1], 4))
        probes = probes.clip(max=end - 1)
        seen = np.array([window_at(index) for index in probes]).clip(1)
        # The first round trip goes on the recovery itself.
        growth_rounds = rounds[probes] - rounds[start] - 1
        curves = _curves(before, growth_rounds, time_s[probes] - time_s[start], stack)
        misses.append(np.abs(np.log(curves / seen)).clip(max=MAX_MISS).mean(axis=1))
    return misses


def _curves(before: float, rounds: Floats, elapsed_s: Floats, stack: Stack) -> Floats:
    """The window that each of `CONTROLS` would have."""
    plateau_s = np.cbrt(before * (1 - CUBIC_BETA) / CUBIC_C)
    cubic = np.maximum(
        before + CUBIC_C * (elapsed_s - plateau_s) ** 3,
        CUBIC_BETA * before + CUBIC_FRIENDLY_GROWTH * rounds,
    )
    reno = before / 2 + rounds + BYTE_WINDOW_BONUS * stack.byte_window
    # Windows are whole segments, so on average half a segment is rounded away.
    return np.array([cubic - 0.5, reno - 0.5, np.full(len(rounds), before)])
