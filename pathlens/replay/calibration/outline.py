"""A path from its flows' totals alone, where their segments are not kept or too many to read."""

from collections.abc import Sequence
from dataclasses import replace

from pathlens.features import Flow, Traffic, add_up
from pathlens.path.model import PathModel
from pathlens.path.wiring import LossChain
from pathlens.replay.calibration.assumptions import Assumptions
from pathlens.replay.calibration.conversation import Work
from pathlens.replay.calibration.evidence import MAX_SEGMENTS, outline_evidence
from pathlens.replay.calibration.measurement import (
    Withheld,
    base_rtt_of,
    find_policer,
    mss_of,
)
from pathlens.replay.calibration.streams import to_streams

#: Unless some trains passed this much faster than the flows ran, the link's rate is unknown.
TESTED_GAIN = 1.25


def has_segments_to_read(traffic: Traffic, flows: Sequence[Flow]) -> bool:
    if (add_up(flows).data_segments or 0) > MAX_SEGMENTS:
        return False
    first = f"FROM segment_rows WHERE {traffic.condition(flows)} LIMIT 1"
    return bool(traffic.store.value(f"SELECT count(*) FROM ({first})"))


def outline_path(traffic: Traffic, work: Work) -> PathModel:
    """CUBIC alone on a link as fast as its fastest trains. Raises `Withheld` if none outran it."""
    flows, (start_s, end_s), given = work.flows, work.span_s, Assumptions()
    totals, mss_bytes = add_up(flows), mss_of(flows)
    goodput_mbps = 8e-6 * totals.data_bytes / (end_s - start_s)
    evidence = outline_evidence(traffic, flows)
    if (peak_mbps := evidence.peak_mbps or 0) < TESTED_GAIN * goodput_mbps:
        raise Withheld("the link's rate was never tested")
    streams = work.streams or to_streams(
        evidence, work.span_s, base_rtt_of(flows, given), mss_bytes, given
    )
    path = PathModel(end_s - start_s, streams, peak_mbps, 1, mss_bytes=mss_bytes)
    loss = None
    if lost := sum((flow.lost_segments or 0) * (flow.systemic_share or 0) for flow in flows):
        run_packets = (totals.lost_segments or 1) / (totals.loss_episodes or 1)
        loss = LossChain.runs(min(lost / (totals.data_segments or 1), 0.5), run_packets)
    return replace(
        path,
        buffer_packets=path.usual_buffer_packets,
        loss=loss,
        policer=find_policer(flows),
        tested_mbps=goodput_mbps,
    )
