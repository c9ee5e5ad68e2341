"""Calibration: measure what can be, replay to choose the rest, and draw plausible paths."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from pathlens.features import Flow, Traffic
from pathlens.fit import Bernoulli, FitOptions, LossModel, fit_path
from pathlens.replay.calibration.assumptions import Assumptions
from pathlens.replay.calibration.capacity import Capacity, backlogged_mbps, estimate_capacity
from pathlens.replay.calibration.evidence import Evidence, gather
from pathlens.replay.calibration.findings import Findings, describe
from pathlens.replay.calibration.loss import find_policer, to_chain
from pathlens.replay.calibration.queue import Queue, plausible_queues
from pathlens.replay.calibration.selection import Choices, Observed, Reading, weigh_readings
from pathlens.replay.calibration.sender import infer_stack, plausible_controls
from pathlens.replay.calibration.splitting import infer_parallel, less_detours
from pathlens.replay.calibration.streams import observe, span_s, to_streams
from pathlens.replay.change import MAX_STREAMS, RATE_RANGE_MBPS
from pathlens.replay.effort import Effort
from pathlens.replay.path import PathModel

MIN_SEGMENTS = 200
MIN_ROUND_TRIPS = 5
MAX_DURATION_S = 12 * 3600
ETHERNET_MSS_BYTES = 1448
#: A capacity that never showed is taken as up to this many times its lower bound.
UNSEEN_CAPACITY_FACTOR = 4.0
#: A buffer that never overflowed is log-normal around the rule of thumb, a bandwidth-delay product
#: or a little more (Villamizar and Song 1994), and never less than it was seen to hold.
USUAL_BUFFER_BDPS = 1.25
USUAL_BUFFER_SPREAD = 0.45
MIN_UNSEEN_BUFFER_PACKETS = 20
#: The standard deviation of the logarithm of a buffer that did overflow.
SEEN_BUFFER_SPREAD = 0.02
#: A transfer that gets this share of the link whenever it has a backlog is alone on it.
ALONE = 0.92

_NORMAL = NormalDist()


class Withheld(Exception):  # noqa: N818
    """The capture cannot support a prediction. The message says why, and what to do."""


@dataclass(frozen=True)
class Calibration:
    observed: Observed
    findings: Findings
    #: The likeliest path, and a sample of the plausible ones.
    path: PathModel
    members: list[PathModel]
    evidence: Evidence


@dataclass(frozen=True)
class _Measured:
    """What the capture shows directly. `path` holds the middle of each estimate."""

    path: PathModel
    capacity: Capacity
    given: Assumptions

    def to_path(
        self, reading: Reading, capacity_rank: float = 0.5, buffer_rank: float = 0.5
    ) -> PathModel:
        """The path under one reading. A rank is the quantile to take of an estimate's doubt."""
        path = replace(
            self.path,
            capacity_mbps=_capacity_at(self.capacity, capacity_rank),
            aqm=reading.queue.aqm,
            cc=reading.cc,
            competing_flows=reading.competing_flows,
            competing_cc="reno" if reading.cc == "reno" else "cubic",
            background_mbps=reading.background_mbps,
        )
        packets = self.given.buffer_packets or _buffer_at(path, reading.queue, buffer_rank)
        return replace(path, buffer_packets=packets)


def calibrate(
    traffic: Traffic, flows: Sequence[Flow], given: Assumptions, effort: Effort, seed: int
) -> Calibration:
    """Raises `Withheld` if the flows say too little."""
    base_rtt_ms = given.base_rtt_ms or min(
        filter(None, (f.base_rtt_ms for f in flows)), default=None
    )
    mss_bytes = max(flow.mss_bytes or 0 for flow in flows) or ETHERNET_MSS_BYTES
    base_rtt_ms = _check(flows, base_rtt_ms, mss_bytes)
    start_s, end_s = span_s(flows)
    parallel = infer_parallel(traffic, flows)
    evidence = gather(traffic, flows)
    observed = less_detours(observe(evidence.flows), parallel)
    capacity = (
        Capacity(given.capacity_mbps, 0.0)
        if given.capacity_mbps
        else estimate_capacity(evidence.excerpts)
    )
    if capacity is None:
        raise Withheld(
            "no segments can be timed, so the capacity is unknown. Capture both directions at the"
            " sender, or add --assume capacity-mbps=RATE"
        )
    best_loss, plausible_losses = _loss_models(traffic, flows, given)
    sent_per_s = observed.goodput_mbps / 8e-6 / mss_bytes
    path = PathModel(
        duration_s=end_s - start_s,
        streams=to_streams(evidence.flows, base_rtt_ms, mss_bytes, given),
        capacity_mbps=capacity.mbps,
        buffer_packets=1,
        loss=to_chain(best_loss, sent_per_s),
        policer=find_policer(flows),
        stack=infer_stack(evidence.series),
        mss_bytes=mss_bytes,
        parallel=parallel,
    )
    measured = _Measured(path, capacity, given)
    backlog_mbps = backlogged_mbps(evidence.excerpts)
    is_alone = (
        backlog_mbps is not None
        and capacity.spread is not None
        and backlog_mbps > ALONE * capacity.mbps
    )
    choices = Choices(
        controls=[given.cc] if given.cc else plausible_controls(evidence.series, path.stack),
        queues=plausible_queues(evidence.congestion_losses(), given.aqm),
        competing_flows=given.competing_flows or 0 if is_alone else given.competing_flows,
        background_mbps=given.background_mbps or 0 if is_alone else given.background_mbps,
    )
    weights = weigh_readings(choices, measured.to_path, observed, effort, seed)
    best = max(weights, key=weights.__getitem__)
    members = [
        replace(member, loss=to_chain(plausible_losses[index % len(plausible_losses)], sent_per_s))
        for index, member in enumerate(_draw(measured, weights, effort.members, seed))
    ]
    likeliest = measured.to_path(best)
    findings = describe(likeliest, members, given, capacity, weights, best_loss)
    return Calibration(observed, findings, likeliest, members, evidence)


def _check(flows: Sequence[Flow], base_rtt_ms: float | None, mss_bytes: int) -> float:
    start_s, end_s = span_s(flows)
    if any(flow.is_outline for flow in flows):
        raise Withheld(
            "tcptrace's totals do not show single segments. Give the capture, or the graphs of"
            " tcptrace -nS"
        )
    if (segments := sum(flow.data_bytes for flow in flows) // mss_bytes) < MIN_SEGMENTS:
        raise Withheld(
            f"the largest TCP transfer has only {segments} full segments. Capture a bulk transfer"
            " of 10 s or more"
        )
    if base_rtt_ms is None:
        raise Withheld(
            "the round trip is unknown. Capture both directions from the handshake on, or add"
            " --assume base-rtt-ms=RTT"
        )
    if end_s - start_s < MIN_ROUND_TRIPS * base_rtt_ms / 1e3:
        raise Withheld(
            f"the transfer lasts under {MIN_ROUND_TRIPS} round trips. Capture a longer one"
        )
    if len(flows) > MAX_STREAMS or end_s - start_s > MAX_DURATION_S:
        raise Withheld(
            f"a replay holds at most {MAX_STREAMS:,} flows and {MAX_DURATION_S // 3600} hours."
            " Narrow the transfer with --from, --until or --flow"
        )
    return base_rtt_ms


def _loss_models(
    traffic: Traffic, flows: Sequence[Flow], given: Assumptions
) -> tuple[LossModel, Sequence[LossModel]]:
    """The best model of systemic loss, and others that its uncertainty allows."""
    if given.loss is not None:
        return given.loss, [given.loss]
    fitted = fit_path(traffic, flows, FitOptions(quick=True))
    best = fitted.model or Bernoulli(fitted.loss_rate or 0.0)
    return best, fitted.plausible_models or [best]


def _draw(
    measured: _Measured, weights: dict[Reading, float], count: int, seed: int
) -> list[PathModel]:
    """A Latin hypercube over the readings, the capacity and the buffer."""
    rng = np.random.default_rng(seed)
    ranks = (np.arange(count) + 0.5) / count
    readings = sorted(weights, key=weights.__getitem__, reverse=True)
    chosen = np.searchsorted(np.cumsum([weights[reading] for reading in readings]), ranks)
    draws = zip(
        chosen, rng.permutation(ranks).tolist(), rng.permutation(ranks).tolist(), strict=True
    )
    return [measured.to_path(readings[index], *rest) for index, *rest in draws]


def _capacity_at(capacity: Capacity, rank: float) -> float:
    if capacity.spread is None:
        mbps = capacity.mbps * math.pow(UNSEEN_CAPACITY_FACTOR, rank)
    else:
        mbps = capacity.mbps * math.exp(capacity.spread * _NORMAL.inv_cdf(rank))
    return min(mbps, RATE_RANGE_MBPS[1])


def _buffer_at(path: PathModel, queue: Queue, rank: float) -> int:
    seen = max(1.0, queue.buffer_ms / 1e3 * path.packets_per_s)
    if not queue.is_lower_bound:
        return max(1, round(seen * math.exp(SEEN_BUFFER_SPREAD * _NORMAL.inv_cdf(rank))))
    usual = max(USUAL_BUFFER_BDPS * path.bdp_packets, MIN_UNSEEN_BUFFER_PACKETS, seen)
    prior = NormalDist(math.log(usual), USUAL_BUFFER_SPREAD)
    ruled_out = prior.cdf(math.log(seen))
    return round(math.exp(prior.inv_cdf(ruled_out + rank * (1 - ruled_out))))
