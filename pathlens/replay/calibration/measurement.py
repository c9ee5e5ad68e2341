"""What a capture shows of its path directly, and the path under each hypothesis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

from pathlens.features import Flow, Traffic
from pathlens.fit import Bernoulli, FitOptions, LossModel, fit_path
from pathlens.replay.bounds import MAX_STREAMS, RATE_RANGE_MBPS
from pathlens.replay.calibration.assumptions import Assumptions
from pathlens.replay.calibration.capacity import Capacity, estimate_capacity
from pathlens.replay.calibration.evidence import Evidence, gather
from pathlens.replay.calibration.loss import find_policer, to_chain
from pathlens.replay.calibration.queue import Queue
from pathlens.replay.calibration.selection import Hypothesis, Observed
from pathlens.replay.calibration.sender import infer_stack
from pathlens.replay.calibration.splitting import infer_parallel
from pathlens.replay.calibration.streams import observe, span_s, to_streams
from pathlens.replay.simulation.path import PathModel
from pathlens.replay.simulation.scenario import LossChain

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

_NORMAL = NormalDist()


class Withheld(Exception):  # noqa: N818
    """The capture cannot support a prediction. The message says why, and what to do."""


@dataclass(frozen=True)
class Measurement:
    given: Assumptions
    evidence: Evidence
    observed: Observed
    capacity: Capacity
    loss: LossModel
    #: The chains that the loss model's uncertainty allows, from the least lossy.
    plausible_losses: Sequence[LossChain]
    #: Complete but for what a `Hypothesis` chooses.
    path: PathModel

    def to_path(self, hypothesis: Hypothesis, ranks: Sequence[float] | None = None) -> PathModel:
        """The likeliest path, or that at these quantiles of the capacity, buffer and loss."""
        capacity_rank, buffer_rank, loss_rank = ranks or (0.5, 0.5, None)
        loss = self.path.loss
        if loss_rank is not None and self.plausible_losses:
            loss = self.plausible_losses[int(loss_rank * len(self.plausible_losses))]
        path = replace(
            self.path,
            capacity_mbps=_capacity_at(self.capacity, capacity_rank),
            aqm=hypothesis.queue.aqm,
            loss=None if hypothesis.queue.causes_all_loss else loss,
            cc=hypothesis.cc,
            competing_flows=hypothesis.competing_flows,
            competing_cc="reno" if hypothesis.cc == "reno" else "cubic",
            background_mbps=hypothesis.background_mbps,
        )
        packets = self.given.buffer_packets or _buffer_at(path, hypothesis.queue, buffer_rank)
        return replace(path, buffer_packets=packets)


def measure(traffic: Traffic, flows: Sequence[Flow], given: Assumptions) -> Measurement:
    mss_bytes = max(flow.mss_bytes or 0 for flow in flows) or ETHERNET_MSS_BYTES
    _check_size(flows, mss_bytes)
    base_rtt_ms = _base_rtt_ms(flows, given)
    start_s, end_s = span_s(flows)
    evidence, parallel = gather(traffic, flows), infer_parallel(traffic, flows)
    capacity = _capacity(evidence, given)
    observed = observe(evidence.flows)
    loss, others = _loss_models(traffic, flows, given)
    sent_per_s = observed.goodput_mbps / 8e-6 / mss_bytes
    chains = filter(None, (to_chain(model, sent_per_s) for model in others))
    path = PathModel(
        duration_s=end_s - start_s,
        streams=to_streams(evidence.flows, base_rtt_ms, mss_bytes, given),
        capacity_mbps=capacity.mbps,
        buffer_packets=1,
        loss=to_chain(loss, sent_per_s),
        policer=find_policer(flows),
        stack=infer_stack(evidence.series),
        mss_bytes=mss_bytes,
        parallel=parallel,
    )
    plausible = sorted(chains, key=lambda chain: chain.episode_rate(sent_per_s))
    return Measurement(given, evidence, observed, capacity, loss, plausible, path)


def _check_size(flows: Sequence[Flow], mss_bytes: int) -> None:
    start_s, end_s = span_s(flows)
    if any(flow.is_outline for flow in flows):
        raise Withheld(
            "tcptrace's totals do not show single segments. Give the capture, or the graphs of"
            " tcptrace -nS"
        )
    if sum(flow.data_bytes for flow in flows) < MIN_SEGMENTS * mss_bytes:
        raise Withheld(
            f"the largest TCP transfer has under {MIN_SEGMENTS} full segments. Capture a bulk"
            " transfer of 10 s or more"
        )
    if len(flows) > MAX_STREAMS or end_s - start_s > MAX_DURATION_S:
        raise Withheld(
            f"a replay holds at most {MAX_STREAMS:,} flows and {MAX_DURATION_S // 3600} hours."
            " Narrow the transfer with --from, --until or --flow"
        )


def _base_rtt_ms(flows: Sequence[Flow], given: Assumptions) -> float:
    known_ms = filter(None, (flow.base_rtt_ms for flow in flows))
    base_rtt_ms = given.base_rtt_ms or min(known_ms, default=None)
    if base_rtt_ms is None:
        raise Withheld(
            "the round trip is unknown. Capture both directions from the handshake on, or add"
            " --assume base-rtt-ms=RTT"
        )
    start_s, end_s = span_s(flows)
    if end_s - start_s < MIN_ROUND_TRIPS * base_rtt_ms / 1e3:
        raise Withheld(
            f"the transfer lasts under {MIN_ROUND_TRIPS} round trips. Capture a longer one"
        )
    return base_rtt_ms


def _capacity(evidence: Evidence, given: Assumptions) -> Capacity:
    if given.capacity_mbps:
        return Capacity(given.capacity_mbps, 0.0)
    if capacity := estimate_capacity(evidence.excerpts):
        return capacity
    raise Withheld(
        "no segments can be timed, so the capacity is unknown. Capture both directions at the"
        " sender, or add --assume capacity-mbps=RATE"
    )


def _loss_models(
    traffic: Traffic, flows: Sequence[Flow], given: Assumptions
) -> tuple[LossModel, Sequence[LossModel]]:
    """The best model of systemic loss, and others that its uncertainty allows."""
    if given.loss is not None:
        return given.loss, []
    fitted = fit_path(traffic, flows, FitOptions(quick=True))
    if fitted.model:
        return fitted.model, fitted.plausible_models
    rate, (low, high) = fitted.loss_rate or 0.0, fitted.loss_rate_range or (0.0, 0.0)
    return Bernoulli(rate), [
        Bernoulli(each) for each in (low, rate, rate, rate, high)
    ] if rate else []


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
