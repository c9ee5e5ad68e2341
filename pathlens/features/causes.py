"""The cause of each loss. docs/methods/causes.md describes the method."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pathlens.features.judgement import judgements
from pathlens.features.series import MARKS, Floats, Integers
from pathlens.features.traffic import Traffic
from pathlens.store import Flow, queries


@dataclass(frozen=True)
class Losses:
    """One element for each lost segment, in the order of the flow's series.

    The three probabilities are inferred and add up to 1. Where the flow's `systemic_share` is
    None, the capture holds no evidence, and congestion and systemic loss have even odds.
    """

    time_s: Floats
    #: 0 for a segment that was inferred and never seen.
    frame: Integers
    congestion: Floats
    systemic: Floats
    policer: Floats


def losses(traffic: Traffic, flow: Flow) -> Losses:
    """When each of a flow's lost segments was sent, and what dropped it."""
    return losses_of(traffic, [flow])[0]


def losses_of(traffic: Traffic, flows: Sequence[Flow]) -> list[Losses]:
    """As `losses`, reading the store once for all the flows."""
    condition = f"{traffic.condition(flows)} AND marks & {MARKS['lost']} > 0"
    rows = queries.segment_columns(traffic.store, "flow_id, time_ns, frame", condition)
    by_flow = np.argsort(rows["flow_id"], kind="stable")
    flow_ids, frames = rows["flow_id"][by_flow], np.ma.filled(rows["frame"], 0)

    mixed = [flow for flow in flows if flow.lost_segments and not _has_one_cause(flow)]
    judged = dict(zip((flow.id for flow in mixed), judgements(traffic, mixed), strict=True))

    def of(flow: Flow) -> Losses:
        own = by_flow[slice(*np.searchsorted(flow_ids, [flow.id, flow.id + 1]))]
        share = flow.systemic_share or 0.0
        alike = np.tile([1 - share, share, 0], (len(own), 1))
        causes = judged[flow.id].causes if flow.id in judged else alike
        order = np.argsort(rows["time_ns"][own], kind="stable")
        time_s = (rows["time_ns"][own[order]] - traffic.origin_ns) / 1e9
        return Losses(time_s, frames[own[order]], *causes[order].T)

    return [of(flow) for flow in flows]


def _has_one_cause(flow: Flow) -> bool:
    """Then its summary says all there is to say, and its other segments need not be read."""
    return flow.systemic_share in (0, 1) and flow.policer_mbps is None
