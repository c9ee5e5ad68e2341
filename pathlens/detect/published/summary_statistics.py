"""Shared bottleneck detection by summary statistics: RFC 8382, with its section 4 enhancements.

Flows behind one queue have delays of like skewness, variability and rate of oscillation.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from pathlens.detect.published.sequential import Samples, settled
from pathlens.detect.results import Outcome
from pathlens.detect.settings import Settings
from pathlens.features.series import Flags, Floats, FlowSeries, Integers

# The parameters, under the RFC's names and with its values. It gives none for p_l.
T_S = 0.35
N, M, F = 50, 30, 20
C_S, C_H = 0.1, 0.3
P_F, P_MAD, P_S, P_D, P_V, P_L = 0.1, 0.1, 0.15, 0.1, 0.7, 0.1
#: Section 4.1: the weight of each of the last M intervals, newest first.
WEIGHTS = np.minimum(np.arange(M, 0, -1), M - F + 1).astype(np.float64)
#: An hour. Grouping runs once in each interval, so this bounds the cost.
MAX_INTERVALS = 10_000


class Summary(NamedTuple):
    """One flow's statistics at the end of one interval."""

    skew_est: float
    var_est: float
    freq_est: float
    pkt_loss: float


def run(flows: Sequence[FlowSeries], settings: Settings) -> Iterator[Outcome]:
    spans_s = [flow.time_s[[0, -1]] for flow in flows if len(flow.time_s)] or [np.zeros(2)]
    edges_s = np.min(spans_s) + T_S * np.arange(min(np.ptp(spans_s) // T_S, MAX_INTERVALS) + 1)
    histories = [summarise(flow, edges_s) for flow in flows]
    labels = np.full((len(flows), len(edges_s) - 1), -1)
    is_ready = np.array([history.is_ready for history in histories])
    for k in np.flatnonzero(is_ready.any(axis=0)):
        congested = {
            flow: Summary(*history.summaries[k])
            for flow, history in enumerate(histories)
            if history.is_ready[k] and history.is_congested[k]
        }
        for label, members in enumerate(group(congested)):
            labels[members, k] = label
    for a, b in combinations(range(len(flows)), 2):
        votes = is_ready[a] & is_ready[b] & (np.maximum(labels[a], labels[b]) >= 0)
        yield _majority(edges_s[1:][votes], (labels[a] == labels[b])[votes])


def _majority(time_s: Floats, is_together: Flags) -> Outcome:
    """The RFC regroups in every interval; the pair's verdict is what most groupings said."""
    return settled(
        time_s,
        np.sign(np.cumsum(np.where(is_together, 1, -1))),
        {"groupings": len(time_s), "together": int(is_together.sum())},
        "the groupings are evenly split" if len(time_s) else "needs 21 s behind a bottleneck",
    )


class History(NamedTuple):
    """One row for each interval."""

    summaries: Floats
    #: Step 1 of the grouping: the flow passes a bottleneck.
    is_congested: Flags
    #: It has had 2M intervals of samples, and is still sending.
    is_ready: Flags


def summarise(flow: FlowSeries, edges_s: Floats) -> History:
    delays = Samples.known(flow.time_s, flow.queue_delay_ms)
    size = len(edges_s) - 1
    interval = np.searchsorted(edges_s, delays.time_s, side="right") - 1
    interval, delay_ms = interval[interval < size], delays.value[interval < size]
    if not len(interval):
        return History(np.zeros((size, 4)), np.zeros(size, np.bool_), np.zeros(size, np.bool_))

    def totals(values: Floats) -> Floats:
        return np.bincount(interval, values, size).astype(np.float64)

    count = totals(np.ones_like(delay_ms))
    latest = np.maximum.accumulate(np.where(count > 0, np.arange(size), interval[0]))
    mean_ms = totals(delay_ms)[latest] / count[latest]
    previous_ms = np.r_[mean_ms[0], mean_ms[:-1]]
    has_begun = (np.arange(size) > interval[0]).astype(np.float64)
    mean_delay_ms = _moving_ratio(previous_ms * has_begun, has_begun, np.ones(M))

    skew_base = totals(np.sign(mean_delay_ms[interval] - delay_ms))
    skew_est = _moving_ratio(skew_base * has_begun, count * has_begun, WEIGHTS)
    sent, lost = (np.histogram(t, edges_s)[0] for t in (flow.time_s, flow.time_s[flow.lost]))
    pkt_loss = _moving_ratio(lost, sent, np.ones(N))
    is_congested = _with_hysteresis((skew_est < C_S) | (pkt_loss > P_L), skew_est < C_H)

    # Section 4.2: away from a bottleneck, variation and oscillation are only noise.
    var_base = totals(np.abs(delay_ms - previous_ms[interval]))
    var_est = _moving_ratio(var_base * is_congested, count * is_congested, WEIGHTS)
    excursion_ms = (mean_ms - mean_delay_ms) * has_begun * is_congested
    freq_est = _crossing_rate(np.sign(excursion_ms) * (np.abs(excursion_ms) > P_V * var_est))

    is_ready = (np.arange(size) >= interval[0] + 2 * M - 1) & (np.arange(size) <= interval[-1])
    return History(np.c_[skew_est, var_est, freq_est, pkt_loss], is_congested, is_ready)


def _moving_ratio(above: Floats | Integers, below: Floats | Integers, weights: Floats) -> Floats:
    top, bottom = (np.convolve(each, weights)[: len(each)] for each in (above, below))
    return np.asarray(top / np.where(bottom > 0, bottom, np.inf), np.float64)


def _with_hysteresis(enters: Flags, stays: Flags) -> Flags:
    last_entry, last_exit = (
        np.maximum.accumulate(np.where(event, np.arange(len(event)), -1))
        for event in (enters, ~enters & ~stays)
    )
    return np.greater(last_entry, last_exit)


def _crossing_rate(side: Floats) -> Floats:
    """`side` is 1 or -1 where the mean is significantly high or low, and otherwise 0."""
    outside = np.flatnonzero(side)
    crossings = np.zeros(len(side))
    crossings[outside[1:]] = np.diff(side[outside]) != 0
    return np.asarray(np.convolve(crossings, np.ones(N))[: len(side)] / N, np.float64)


def group(flows: dict[int, Summary]) -> list[list[int]]:
    """Steps 2 to 5 of section 3.3.1, for flows that passed step 1."""

    def split(members: list[int], name: str, absolute: float, relative: float) -> list[list[int]]:
        ranked = sorted((getattr(flows[member], name), member) for member in members)
        parts = [[ranked[0][1]]]
        for (low, _), (high, member) in pairwise(ranked):
            # Rounded, since freq_est moves in steps that meet p_f exactly.
            if high > low and round(high - low, 9) >= absolute + relative * high:
                parts.append([])
            parts[-1].append(member)
        return parts

    groups = [list(flows)] if flows else []
    for step in (("freq_est", P_F, 0), ("var_est", 0, P_MAD), ("skew_est", P_S, 0)):
        groups = [part for members in groups for part in split(members, *step)]
    result = []
    for members in groups:
        is_lossy = any(flows[member].pkt_loss > P_L for member in members)
        result += split(members, "pkt_loss", 0, P_D) if is_lossy else [members]
    return result
