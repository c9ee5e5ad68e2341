"""What a capture shows of its path directly, and the path under each hypothesis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from pathlens.features import Flow, Traffic
from pathlens.fit import LossModel
from pathlens.path.bounds import MAX_STREAMS, RATE_RANGE_MBPS
from pathlens.path.chains import to_chain
from pathlens.path.model import AckPath, PathModel, Stream
from pathlens.path.wiring import HEADER_BYTES, LossChain, Policer
from pathlens.replay.calibration.ack_path import detour_ms, infer_ack_path
from pathlens.replay.calibration.assumptions import Assumptions
from pathlens.replay.calibration.capacity import Capacity, estimate_capacity
from pathlens.replay.calibration.conversation import Work
from pathlens.replay.calibration.departures import departures
from pathlens.replay.calibration.evidence import Evidence, gather
from pathlens.replay.calibration.queue import MIN_OVERFLOWS, Queue
from pathlens.replay.calibration.selection import Hypothesis, Observed
from pathlens.replay.calibration.sender import infer_stack
from pathlens.replay.calibration.spacing import MODE_WIDTH
from pathlens.replay.calibration.splitting import infer_parallel
from pathlens.replay.calibration.streams import link_jitter_ms, observe, span_s, to_streams
from pathlens.replay.calibration.systemic import SystemicLoss

MIN_SEGMENTS = 200
MIN_ROUND_TRIPS = 5
MAX_DURATION_S = 12 * 3600
ETHERNET_MSS_BYTES = 1448
#: Plausible loss models are random draws, and this many are enough to rank an ensemble by.
MOST_LOSS_MODELS = 40
#: A capacity that never showed is taken as this many times its lower bound: any less would have
#: made a queue. Under short answers, the bound is first raised to an ordinary access link's rate.
UNSEEN_CAPACITY_FACTORS = (1.5, 6.0)
UNTESTED_LINK_MBPS = 20.0
#: A buffer that never overflowed is log-normal around the rule of thumb, a bandwidth-delay product
#: or a little more (Villamizar and Song 1994), and never less than it was seen to hold.
USUAL_BUFFER_SPREAD = 0.45
#: The standard deviation of the logarithm of a buffer that did overflow.
SEEN_BUFFER_SPREAD = 0.02

#: A full segment that takes under this share of its time on the wire passed a shaper, and the
#: smallest bucket lets this many go.
SHAPED_PACKET_TIMES = 0.2
SHAPED_BURST_PACKETS = 2

_NORMAL = NormalDist()


class Withheld(Exception):  # noqa: N818
    """The capture cannot support a prediction. The message says why, and what to do."""


@dataclass(frozen=True)
class Measurement:
    given: Assumptions
    evidence: Evidence
    start_s: float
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


def measure(traffic: Traffic, work: Work, loss: SystemicLoss, given: Assumptions) -> Measurement:
    """The flows of `work` cross one bottleneck."""
    flows, span = work.flows, work.span_s
    mss_bytes = ETHERNET_MSS_BYTES if work.is_chatty else mss_of(flows)
    stream_rtts_ms = [stream.base_rtt_ms for stream in work.streams]
    base_rtt_ms = min(stream_rtts_ms, default=0) or _base_rtt_ms(flows, given)
    start_s, end_s = span
    evidence, parallel = gather(traffic, flows), infer_parallel(traffic, flows)
    ack_path = infer_ack_path(evidence.series, span)
    capacity = _capacity(evidence, ack_path, work, mss_bytes, given, parallel is not None)
    observed = observe(flows, span, capacity.mimics_jitter)
    sent_per_s = observed.goodput_mbps / 8e-6 / mss_bytes
    # Few segments may be timed, and the link has at least carried them all.
    carried_mbps = 8e-6 * sent_per_s * (mss_bytes + HEADER_BYTES)
    tested_mbps = capacity.tested_mbps and max(capacity.tested_mbps, carried_mbps)
    some = loss.plausible[:MOST_LOSS_MODELS]
    chains = filter(None, (to_chain(model, sent_per_s) for model in some))
    path = PathModel(
        duration_s=end_s - start_s,
        streams=tuple(_as_given(it, mss_bytes, given) for it in work.streams)
        or to_streams(evidence, span, base_rtt_ms, mss_bytes, given),
        capacity_mbps=capacity.mbps,
        buffer_packets=1,
        loss=to_chain(loss.model, sent_per_s),
        policer=find_policer(flows),
        stack=infer_stack(evidence.series),
        mss_bytes=mss_bytes,
        parallel=parallel,
        rate_factors=capacity.factors,
        burst_bytes=capacity.burst_bytes or _least_burst_bytes(evidence, capacity, mss_bytes),
        batch_wait_ms=capacity.batch_wait_ms,
        jitter_ms=0.0 if capacity.mimics_jitter else link_jitter_ms(flows),
        detour_ms=detour_ms(flows, span),
        ack_path=ack_path,
        is_underway=evidence.is_underway and not work.streams,
        tested_mbps=None if work.is_chatty else tested_mbps,
    )
    plausible = sorted(chains, key=lambda chain: chain.episode_rate(sent_per_s))
    return Measurement(given, evidence, start_s, observed, capacity, loss.model, plausible, path)


def find_policer(flows: Sequence[Flow]) -> Policer | None:
    """The fastest that any of the flows met. One that they share shows in each in full."""
    found = [(f.policer_mbps, f.policer_burst_bytes) for f in flows]
    buckets = [(rate_mbps, burst) for rate_mbps, burst in found if rate_mbps and burst]
    return Policer(*max(buckets)) if buckets else None


def mss_of(flows: Sequence[Flow]) -> int:
    return max((flow.mss_bytes or 0 for flow in flows), default=0) or ETHERNET_MSS_BYTES


def check_size(flows: Sequence[Flow]) -> None:
    start_s, end_s = span_s(flows)
    if any(flow.is_outline for flow in flows):
        raise Withheld(
            "tcptrace's totals do not show single segments. Give the capture, or the graphs of"
            " tcptrace -nS"
        )
    if sum(flow.data_bytes for flow in flows) < MIN_SEGMENTS * mss_of(flows):
        raise Withheld(
            f"the transfer has under {MIN_SEGMENTS} full segments. Capture a bulk"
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


def _capacity(
    evidence: Evidence,
    ack_path: AckPath,
    work: Work,
    mss_bytes: int,
    given: Assumptions,
    is_sprayed: bool,
) -> Capacity:
    trusts_acks = ack_path == AckPath()
    timed = [[departures(it, trusts_acks) for it in excerpt] for excerpt in evidence.excerpts]
    waited_s = evidence.overflows[0]
    full_queue_s = float(np.median(waited_s)) if len(waited_s) >= MIN_OVERFLOWS else math.inf
    capacity = estimate_capacity(
        timed,
        work.span_s,
        mss_bytes + HEADER_BYTES,
        ack_path.batch_wait_ms > 0,
        full_queue_s,
        is_sprayed,
    )
    if given.capacity_mbps:
        # What the transfer left of a link that is known to be faster may have gone to others.
        is_shared = (
            not capacity or capacity.is_shared or MODE_WIDTH * capacity.mbps < given.capacity_mbps
        )
        known = Capacity(given.capacity_mbps, 0.0, is_shared=is_shared)
        return replace(known, batch_wait_ms=capacity.batch_wait_ms) if capacity else known
    if work.is_chatty or (work.streams and (capacity is None or capacity.spread is None)):
        # Short answers hardly test a link, so what they sustained would be far too low a guess.
        tested_mbps = capacity.tested_mbps if capacity else None
        return Capacity(max(UNTESTED_LINK_MBPS, tested_mbps or 0), None, tested_mbps)
    if capacity:
        return capacity
    raise Withheld(
        "no segments can be timed, so the capacity is unknown. Capture both directions at the"
        " sender, or add --assume capacity-mbps=RATE"
    )


def _least_burst_bytes(evidence: Evidence, capacity: Capacity, mss_bytes: int) -> int:
    """A wire takes longer over a full segment than over a SYN. A shaper lets both go at once."""
    series = max(evidence.series, key=lambda each: each.flow.data_bytes)
    flow, packet_bytes = series.flow, mss_bytes + HEADER_BYTES
    full_ms = np.nanmin(series.rtt_ms[series.length_bytes >= mss_bytes], initial=np.inf)
    if flow.vantage != "sender" or not (flow.handshake_seen and flow.base_rtt_ms):
        return 0
    is_shaped = (
        full_ms - flow.base_rtt_ms < SHAPED_PACKET_TIMES * 8e-3 * packet_bytes / capacity.mbps
    )
    return SHAPED_BURST_PACKETS * packet_bytes if is_shaped else 0


def _as_given(stream: Stream, mss_bytes: int, given: Assumptions) -> Stream:
    window_bytes = given.window_bytes or stream.window_bytes
    return replace(
        stream,
        base_rtt_ms=given.base_rtt_ms or stream.base_rtt_ms,
        app_mbps=given.app_mbps or stream.app_mbps,
        window_bytes=window_bytes and max(window_bytes, mss_bytes),
    )


def _capacity_at(capacity: Capacity, rank: float) -> float:
    if capacity.spread is None:
        least, most = UNSEEN_CAPACITY_FACTORS
        mbps = capacity.mbps * least * math.pow(most / least, rank)
    else:
        mbps = capacity.mbps * math.exp(capacity.spread * _NORMAL.inv_cdf(rank))
    return min(mbps, RATE_RANGE_MBPS[1])


def _buffer_at(path: PathModel, queue: Queue, rank: float) -> int:
    seen = max(1.0, queue.buffer_ms / 1e3 * path.packets_per_s)
    if not queue.is_lower_bound:
        return max(1, round(seen * math.exp(SEEN_BUFFER_SPREAD * _NORMAL.inv_cdf(rank))))
    usual = max(path.usual_buffer_packets, seen)
    prior = NormalDist(math.log(usual), USUAL_BUFFER_SPREAD)
    ruled_out = prior.cdf(math.log(seen))
    return round(math.exp(prior.inv_cdf(ruled_out + rank * (1 - ruled_out))))
