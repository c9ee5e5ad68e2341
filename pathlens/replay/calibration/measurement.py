"""What a capture shows of its path directly."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pathlens.features import Flow, Traffic
from pathlens.fit import LossModel
from pathlens.path.bounds import MAX_STREAMS
from pathlens.path.chains import to_chain
from pathlens.path.model import AckPath, PathModel, Stream
from pathlens.path.wiring import HEADER_BYTES, Capture, LossChain, Policer
from pathlens.replay.calibration.ack_path import detour_ms, infer_ack_path
from pathlens.replay.calibration.assumptions import Assumptions
from pathlens.replay.calibration.conversation import Work
from pathlens.replay.calibration.course import Course, View
from pathlens.replay.calibration.departures import departures, is_coalesced
from pathlens.replay.calibration.evidence import Evidence, gather
from pathlens.replay.calibration.links import Link, possible_links, with_peak
from pathlens.replay.calibration.sender import infer_stack
from pathlens.replay.calibration.splitting import infer_parallel
from pathlens.replay.calibration.streams import (
    Observed,
    link_jitter_ms,
    observe,
    span_s,
    to_streams,
)
from pathlens.replay.calibration.systemic import SystemicLoss

MIN_SEGMENTS = 200
MIN_ROUND_TRIPS = 5
MAX_DURATION_S = 12 * 3600
ETHERNET_MSS_BYTES = 1448
#: Plausible loss models are random draws, and this many are enough to rank an ensemble by.
MOST_LOSS_MODELS = 40
#: Under short answers, a link that never showed is taken to be at least a slow access link.
UNTESTED_LINK_MBPS = 8.0
#: A full segment that takes under this share of its time on the wire passed a shaper, and the
#: smallest bucket lets this many go.
SHAPED_PACKET_TIMES = 0.2
SHAPED_BURST_PACKETS = 2


class Withheld(Exception):  # noqa: N818
    """The capture cannot support a prediction. The message says why, and what to do."""


@dataclass(frozen=True)
class Measurement:
    given: Assumptions
    evidence: Evidence
    observed: Observed
    course: Course
    view: View
    #: Where and how to capture a replay, so that it is measured as the transfer was.
    capture: Capture
    links: Sequence[Link]
    loss: LossModel
    #: The chains that the loss model's uncertainty allows, from the least lossy.
    plausible_losses: Sequence[LossChain]
    #: What is measured directly. The prior draws the rest.
    path: PathModel


def measure(traffic: Traffic, work: Work, loss: SystemicLoss, given: Assumptions) -> Measurement:
    """The flows of `work` cross one bottleneck."""
    flows, span = work.flows, work.span_s
    mss_bytes = ETHERNET_MSS_BYTES if work.is_chatty else mss_of(flows)
    stream_rtts_ms = [stream.base_rtt_ms for stream in work.streams]
    base_rtt_ms = min(stream_rtts_ms, default=0) or base_rtt_of(flows, given)
    start_s, end_s = span
    evidence, parallel = gather(traffic, flows), infer_parallel(traffic, flows)
    ack_path = infer_ack_path(evidence.series, span)
    links = _links(evidence, ack_path, work, mss_bytes, given, parallel is not None)
    observed = observe(flows, span)
    sent_per_s = observed.goodput_mbps / 8e-6 / mss_bytes
    # Few segments may be timed, and the link has at least carried them all.
    carried_mbps = 8e-6 * sent_per_s * (mss_bytes + HEADER_BYTES)
    links = [
        replace(link, tested_mbps=max(link.tested_mbps, carried_mbps)) if link.tested_mbps else link
        for link in links
    ]
    some = loss.plausible[:MOST_LOSS_MODELS]
    chains = filter(None, (to_chain(model, sent_per_s) for model in some))
    path = PathModel(
        duration_s=end_s - start_s,
        streams=tuple(_as_given(it, mss_bytes, given) for it in work.streams)
        or to_streams(evidence, span, base_rtt_ms, mss_bytes, given),
        capacity_mbps=links[0].mbps,
        buffer_packets=1,
        loss=to_chain(loss.model, sent_per_s),
        policer=find_policer(flows),
        stack=infer_stack(evidence.series),
        mss_bytes=mss_bytes,
        parallel=parallel,
        burst_bytes=_least_burst_bytes(evidence, links[0], mss_bytes),
        jitter_ms=link_jitter_ms(flows),
        detour_ms=detour_ms(flows, span),
        ack_path=ack_path,
        is_underway=evidence.is_underway and not work.streams,
    )
    plausible = sorted(chains, key=lambda chain: chain.episode_rate(sent_per_s))
    capture = _capture_like(max(flows, key=lambda flow: flow.data_bytes))
    has_one_rtt = len({stream.base_rtt_ms for stream in path.streams}) == 1
    view = View(capture.at == "receiver", path.base_rtt_ms, has_one_rtt)
    course = Course.captured(evidence.excerpts, observed.goodput_mbps, view)
    return Measurement(
        given, evidence, observed, course, view, capture, links, loss.model, plausible, path
    )


def _capture_like(flow: Flow) -> Capture:
    tick_ms = flow.delay_resolution_ms if flow.delay_source == "timestamps" else 1.0
    return Capture(
        "receiver" if flow.vantage == "receiver" else "sender",
        tsval_tick_ms=None if flow.delay_source == "rtt" else tick_ms,
    )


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


def base_rtt_of(flows: Sequence[Flow], given: Assumptions) -> float:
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


def _links(
    evidence: Evidence,
    ack_path: AckPath,
    work: Work,
    mss_bytes: int,
    given: Assumptions,
    is_sprayed: bool,
) -> list[Link]:
    trusts_acks = ack_path == AckPath()
    timed = [[departures(it, trusts_acks) for it in excerpt] for excerpt in evidence.excerpts]
    links = possible_links(
        timed,
        work.span_s,
        mss_bytes + HEADER_BYTES,
        is_sprayed,
        any(map(is_coalesced, evidence.series)),
    )
    if links:
        policer = find_policer(work.flows)
        links = with_peak(links, evidence.peak_mbps, policer.rate_mbps if policer else 0)
    if mbps := given.capacity_mbps:
        waits_ms = dict.fromkeys([0.0, *(link.batch_wait_ms for link in links)])
        return [Link(mbps, 0.0, batch_wait_ms=wait_ms) for wait_ms in waits_ms]
    if work.is_chatty:
        return [Link(max(UNTESTED_LINK_MBPS, *(link.tested_mbps or 0 for link in links), 0), None)]
    if work.streams and not links:
        return [Link(UNTESTED_LINK_MBPS, None)]
    if links:
        return links
    raise Withheld(
        "no segments can be timed, so the capacity is unknown. Capture both directions at the"
        " sender, or add --assume capacity-mbps=RATE"
    )


def _least_burst_bytes(evidence: Evidence, link: Link, mss_bytes: int) -> int:
    """A wire takes longer over a full segment than over a SYN. A shaper lets both go at once."""
    series = max(evidence.series, key=lambda each: each.flow.data_bytes)
    flow, packet_bytes = series.flow, mss_bytes + HEADER_BYTES
    full_ms = np.nanmin(series.rtt_ms[series.length_bytes >= mss_bytes], initial=np.inf)
    if flow.vantage != "sender" or not (flow.handshake_seen and flow.base_rtt_ms):
        return 0
    is_shaped = full_ms - flow.base_rtt_ms < SHAPED_PACKET_TIMES * 8e-3 * packet_bytes / link.mbps
    return SHAPED_BURST_PACKETS * packet_bytes if is_shaped else 0


def _as_given(stream: Stream, mss_bytes: int, given: Assumptions) -> Stream:
    window_bytes = given.window_bytes or stream.window_bytes
    return replace(
        stream,
        base_rtt_ms=given.base_rtt_ms or stream.base_rtt_ms,
        app_mbps=given.app_mbps or stream.app_mbps,
        window_bytes=window_bytes and max(window_bytes, mss_bytes),
    )
