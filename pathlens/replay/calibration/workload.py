"""The capture's flows as the workload of parallel links that the user describes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, replace

from pathlens.errors import UsageError
from pathlens.features import Flow, Traffic
from pathlens.path.bounds import MAX_STREAMS
from pathlens.path.model import PathModel, Stream
from pathlens.path.parallel import Parallel, ParallelLink
from pathlens.path.wiring import HEADER_BYTES
from pathlens.replay.calibration.assumptions import Assumptions
from pathlens.replay.calibration.evidence import Evidence, gather
from pathlens.replay.calibration.measurement import (
    MAX_DURATION_S,
    MIN_ROUND_TRIPS,
    MIN_SEGMENTS,
    Withheld,
    mss_of,
)
from pathlens.replay.calibration.sender import infer_stack
from pathlens.replay.calibration.splitting import infer_parallel
from pathlens.replay.calibration.streams import span_s, to_streams

#: What `--assume` can still say once the links describe the network.
FACTS_OF_THE_ENDS = ("base_rtt_ms", "cc", "window_bytes", "app_mbps")
MIN_RTT_MS = 0.01


def workload(flows: Sequence[Flow]) -> list[Flow]:
    """The largest TCP flows, each going the way that most data goes between its two hosts."""
    flows = [flow for flow in flows if flow.protocol == "tcp" and flow.data_bytes]
    sent: Counter[tuple[str, str]] = Counter()
    for flow in flows:
        sent[flow.src, flow.dst] += flow.data_bytes
    onward = [flow for flow in flows if sent[flow.src, flow.dst] >= sent[flow.dst, flow.src]]
    return sorted(onward, key=lambda flow: -flow.data_bytes)[:MAX_STREAMS]


def over_links(
    traffic: Traffic, flows: Sequence[Flow], links: Sequence[ParallelLink], given: Assumptions
) -> PathModel:
    """The flows on these links, split as routers do today: by a static hash, or else in turn."""
    for field in fields(given):
        if getattr(given, field.name) is not None and field.name not in FACTS_OF_THE_ENDS:
            fact = field.name.replace("_", "-")
            raise UsageError(f"The links describe the network, so --assume {fact} does not apply.")
    mss_bytes = mss_of(flows)
    if sum(flow.data_bytes for flow in flows) < MIN_SEGMENTS * mss_bytes:
        raise Withheld(f"the flows hold under {MIN_SEGMENTS} full segments. Capture for longer")
    least_rtt_ms = max(2 * min(link.delay_ms for link in links), MIN_RTT_MS)
    start_s, end_s = span_s(flows)
    if not MIN_ROUND_TRIPS * least_rtt_ms / 1e3 <= end_s - start_s <= MAX_DURATION_S:
        raise Withheld(
            f"the flows last {end_s - start_s:,.3g} s, and a replay needs from {MIN_ROUND_TRIPS}"
            f" round trips to {MAX_DURATION_S // 3600} hours"
        )
    evidence = gather(traffic, flows)
    series = evidence.series
    stack, sprayed = infer_stack(series), infer_parallel(traffic, flows)
    parallel = Parallel(tuple(links), "static")
    if sprayed:
        parallel = replace(parallel, method="round-robin", spraying=sprayed.spraying)
    return PathModel(
        duration_s=end_s - start_s,
        streams=_streams(evidence, least_rtt_ms, mss_bytes, given),
        capacity_mbps=sum(link.capacity_mbps or 0 for link in links),
        buffer_packets=sum(link.buffer(mss_bytes + HEADER_BYTES) for link in links),
        cc=given.cc or "cubic",
        stack=stack,
        mss_bytes=mss_bytes,
        parallel=parallel,
    )


def _streams(
    evidence: Evidence, least_rtt_ms: float, mss_bytes: int, given: Assumptions
) -> tuple[Stream, ...]:
    """Each keeps its own round trip, unless the fastest link alone needs more."""

    def settle(flow: Flow, stream: Stream) -> Stream:
        rtt_ms = max(given.base_rtt_ms or flow.base_rtt_ms or 0, least_rtt_ms)
        if flow.data_bytes < MIN_SEGMENTS * mss_bytes and not stream.app_mbps:
            stream = replace(stream, size_bytes=flow.data_bytes, stop_s=None)
        return replace(stream, base_rtt_ms=rtt_ms)

    streams = to_streams(evidence, span_s(evidence.flows), least_rtt_ms, mss_bytes, given)
    return tuple(map(settle, evidence.flows, streams))
