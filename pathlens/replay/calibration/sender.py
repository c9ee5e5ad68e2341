"""The habits of the two hosts, and a cap on the sender's pacing."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pathlens.features.series import FlowSeries
from pathlens.path.wiring import CLASSIC, HEADER_BYTES, LINUX, Stack

#: Linux sets PSH at the end of each write and of each offloaded burst: at least this often.
MIN_PUSHED_SHARE = 0.002
MAX_ACK_EVERY = 64
#: Segments this close are one burst. Linux paces bursts of two segments or of about a millisecond.
SAME_BURST_S = 20e-6
PACED_BURST_SEGMENTS, PACED_BURST_S = 2, 0.002
#: For this share of the time, a pacer keeps its bursts within this share of one rate.
PACED_SHARE, PACED_TOLERANCE = 0.8, 0.05


def infer_stack(flows: Sequence[FlowSeries]) -> Stack:
    """Linux, unless nothing shows its offloaded bursts and PSH; with the ACK rate that was seen."""
    segments = sum(len(series.time_s) for series in flows)
    marked = sum(int((series.pushed | series.coalesced).sum()) for series in flows)
    stack = LINUX if marked >= MIN_PUSHED_SHARE * segments else CLASSIC
    steps = np.concatenate([[], *(np.diff(np.flatnonzero(np.isfinite(s.rtt_ms))) for s in flows)])
    ack_every = int(np.clip(np.median(steps), 2, MAX_ACK_EVERY)) if len(steps) else 2
    ecn = any(series.ce_marked.any() for series in flows)
    return replace(stack, ack_every=ack_every, ecn=ecn, paws=stack == LINUX)


def pacing_cap_mbps(series: FlowSeries) -> float | None:
    """In IP bytes, if each small burst of full segments is followed by its time at one rate.

    An application that limits itself writes in larger blocks, or in sizes of its own. One that
    pauses spends most of its time there, however regular its other bursts are.
    """
    firsts = np.flatnonzero(np.diff(series.time_s, prepend=-np.inf) > SAME_BURST_S)
    if series.flow.vantage not in ("sender", "both") or len(firsts) < 2:
        return None
    gaps_s, segments = np.diff(series.time_s[firsts]), np.diff(firsts)
    mbps = 8e-6 * np.add.reduceat(series.length_bytes + HEADER_BYTES, firsts)[:-1] / gaps_s
    usual_mbps = float(np.median(mbps))
    is_paced = (
        ((segments <= PACED_BURST_SEGMENTS) | (gaps_s <= PACED_BURST_S))
        & (abs(mbps / usual_mbps - 1) < PACED_TOLERANCE)
        & (series.length_bytes[firsts[:-1]] == series.flow.mss_bytes)
    )
    return usual_mbps if np.average(is_paced, weights=gaps_s) > PACED_SHARE else None
