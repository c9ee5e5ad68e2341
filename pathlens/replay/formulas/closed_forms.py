"""The papers' closed forms, evaluated for a calibrated path. All of them describe Reno."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from pathlens.features import FlowSeries
from pathlens.path.bounds import PERT_PROBABILITY_RANGE, PERT_THRESHOLD_RANGE_MS
from pathlens.path.change import Change
from pathlens.path.model import PathModel
from pathlens.replay.calibration.evidence import Evidence
from pathlens.replay.formulas.pert_model import DECREASE, MIN_THRESHOLD_S, FluidModel

#: Mathis's constant for periodic loss, when the window grows by a segment in each round trip.
MATHIS_CONSTANT = math.sqrt(1.5)
#: Theorem 2 assumes a window far above 2 segments.
THEOREM_2_MIN_WINDOW_PACKETS = 10


@dataclass(frozen=True)
class HackerLaws:
    """Total goodput where systemic loss alone limits each stream, up to the link's capacity."""

    streams: int
    #: n times one stream's.
    standard_mbps: float
    #: √n times.
    fractional_mbps: float
    #: 1 + (n - 1)/√(jn) times.
    combined_mbps: float


@dataclass(frozen=True)
class SteadyPert:
    """Settings under which PERT's queue is stable, and deep enough to outlast a response."""

    pert_min_ms: float
    pert_max_ms: float
    pert_probability: float

    @property
    def change(self) -> Change:
        return Change(cc="pert", **vars(self))


@dataclass(frozen=True)
class PertFluid:
    """Where PERT's fluid model settles if every flow at the bottleneck uses PERT."""

    flows: int
    rtt_ms: float
    queue_delay_ms: float
    window_packets: float
    response_probability: float
    #: Whether that queue is stable and never runs empty. If not, settings under which it is.
    is_steady: bool
    steady: SteadyPert | None
    #: Theorem 1 (RED emulation) promises stability up to this round trip, and nothing beyond it.
    theorem_1_holds: bool
    theorem_1_max_rtt_ms: float
    #: The same boundary for the linearised model with its delays kept.
    exact_max_rtt_ms: float
    #: Theorem 2 (PI emulation): whether the window is large enough for it, and its K and m.
    theorem_2_holds: bool
    theorem_2_gain: float
    theorem_2_zero_per_s: float


@dataclass(frozen=True)
class ClosedForms:
    #: The measured inputs: loss events per segment, and the round trip with its queue.
    loss_event_rate: float | None
    rtt_ms: float
    #: For all the transfer's streams, whatever the capacity. None without loss.
    mathis_mbps: float | None
    padhye_mbps: float | None
    #: Empty without systemic loss: congestion grows with the streams, so the laws do not hold.
    hacker: list[HackerLaws]
    pert: PertFluid
    source: Literal["inferred"] = "inferred"


def mathis_packets_per_s(rtt_s: float, event_rate: float) -> float:
    """Mathis et al. 1997, equation 3."""
    return MATHIS_CONSTANT / (rtt_s * math.sqrt(event_rate))


def padhye_packets_per_s(rtt_s: float, event_rate: float, timeout_s: float) -> float:
    """Padhye et al. 1998 with b = 1: Mathis's law, less the time spent in timeouts."""
    timeout_share = min(1, 3 * math.sqrt(3 * event_rate / 8))
    waiting_s = timeout_s * timeout_share * event_rate * (1 + 32 * event_rate**2)
    return 1 / (1 / mathis_packets_per_s(rtt_s, event_rate) + waiting_s)


def hacker_laws(one_mbps: float, streams: int, j: float, ceiling_mbps: float) -> HackerLaws:
    """Equations 2, 5 and 6. The last covers only the slow streams, so the standard one is added."""
    multiples = streams, math.sqrt(streams), 1 + (streams - 1) / math.sqrt(j * streams)
    return HackerLaws(streams, *(min(times * one_mbps, ceiling_mbps) for times in multiples))


def _events_per_episode(flows: Sequence[FlowSeries], rtt_s: float) -> float:
    """An episode lasts while losses follow closely, and an event one round trip (RFC 5348)."""
    events = episodes = 0
    for series in flows:
        lost_s = series.time_s[series.lost]
        episodes += int(np.count_nonzero(np.diff(lost_s, prepend=-np.inf) > rtt_s))
        place = 0
        while place < len(lost_s):
            events, place = events + 1, int(np.searchsorted(lost_s, lost_s[place] + rtt_s, "right"))
    return events / episodes if episodes else 1.0


def closed_forms(path: PathModel, evidence: Evidence, counts: Iterable[int]) -> ClosedForms:
    """Hacker's laws are given for the transfer's own number of streams and for each of `counts`."""
    flows = evidence.flows
    streams, segment_mbit = path.most_streams_at_once, 8e-6 * path.mss_bytes
    segments = sum(flow.data_segments or 0 for flow in flows)
    queued_ms = sum((flow.queue_delay_ms or 0) * (flow.data_segments or 0) for flow in flows)
    rtt_s = (path.base_rtt_ms + queued_ms / max(segments, 1)) / 1e3
    is_known = segments and all(flow.loss_episodes is not None for flow in flows)
    per_episode = _events_per_episode(evidence.series, rtt_s)
    events = per_episode * sum(flow.loss_episodes or 0 for flow in flows)
    event_rate = events / segments if is_known else None

    mathis_mbps = padhye_mbps = None
    if event_rate:
        mathis_mbps = streams * segment_mbit * mathis_packets_per_s(rtt_s, event_rate)
        timeout_s = rtt_s + path.stack.min_rto_ms / 1e3
        windows = [(stream.window_bytes or math.inf) / path.mss_bytes for stream in path.streams]
        each = min(padhye_packets_per_s(rtt_s, event_rate, timeout_s), max(windows) / rtt_s)
        padhye_mbps = streams * segment_mbit * each

    hacker = []
    systemic = sum((flow.loss_episodes or 0) * (flow.systemic_share or 0) for flow in flows)
    if path.loss and systemic and segments:
        one_mbps = segment_mbit * mathis_packets_per_s(rtt_s, per_episode * systemic / segments)
        hacker = [
            hacker_laws(one_mbps, count, path.combined_j, path.max_goodput_mbps)
            for count in sorted({streams, *counts})
        ]
    return ClosedForms(event_rate, 1e3 * rtt_s, mathis_mbps, padhye_mbps, hacker, _pert(path))


def _fluid_model(path: PathModel) -> FluidModel:
    flows = path.most_streams_at_once + path.competing_flows
    return FluidModel.at_equilibrium(path.packets_per_s, flows, path.base_rtt_ms / 1e3)


def _is_steady(model: FluidModel, path: PathModel) -> bool:
    has_room = _sawtooth_ms(model, path) <= 1e3 * model.rtt_s - path.base_rtt_ms
    return has_room and model.phase_margin_deg(queue_slows=True) > 0


def _sawtooth_ms(model: FluidModel, path: PathModel) -> float:
    """The queue that a response drains, less for flows out of step (Appenzeller et al. 2004)."""
    return path.base_rtt_ms * DECREASE / (1 - DECREASE) / math.sqrt(model.flows)


def steady_pert(path: PathModel) -> SteadyPert | None:
    """None if the usual settings will do, or if the buffer is too short for any."""
    usual = _fluid_model(path)
    min_ms = math.ceil(max(_sawtooth_ms(usual, path), 1e3 * MIN_THRESHOLD_S))
    model = usual.steadied(path.base_rtt_ms / 1e3, min_ms / 1e3)
    queue_ms = 1e3 * model.rtt_s - path.base_rtt_ms
    max_ms = math.ceil(2 * queue_ms - min_ms)
    probability = float(f"{model.slope_per_s * (max_ms - min_ms) / 1e3:.2g}")
    fits = queue_ms < 1e3 * path.buffer_packets / path.packets_per_s
    least, most = PERT_PROBABILITY_RANGE
    can_be_set = least <= probability <= most and max_ms <= PERT_THRESHOLD_RANGE_MS[1]
    if _is_steady(usual, path) or not fits or not can_be_set:
        return None
    return SteadyPert(min_ms, max_ms, probability)


def _pert(path: PathModel) -> PertFluid:
    model = _fluid_model(path)
    return PertFluid(
        flows=model.flows,
        rtt_ms=1e3 * model.rtt_s,
        queue_delay_ms=1e3 * model.rtt_s - path.base_rtt_ms,
        window_packets=model.window_packets,
        response_probability=min(1.0, model.response_probability),
        is_steady=_is_steady(model, path),
        steady=steady_pert(path),
        theorem_1_holds=model.theorem_1_ratio <= 1,
        theorem_1_max_rtt_ms=1e3 * model.theorem_1_boundary_s(),
        exact_max_rtt_ms=1e3 * model.exact_boundary_s(),
        theorem_2_holds=model.window_packets >= THEOREM_2_MIN_WINDOW_PACKETS,
        theorem_2_gain=model.pi_gain,
        theorem_2_zero_per_s=model.zero_per_s,
    )
