"""The cause of each loss. docs/methods/time.md describes the method."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pathlens.features.series import MARKS, Floats, Integers
from pathlens.features.traffic import Traffic
from pathlens.store import Flow
from pathlens.store.summarising import inferred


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
    judged = inferred(traffic.store, "loss_rows", [flow.id for flow in flows])
    rows = traffic.store.columns(
        f"""SELECT
            lost.flow_id, (lost.time_ns - {traffic.origin_ns}) / 1e9 AS time_s,
            coalesce(frame, 0) AS frame, coalesce(congestion, 0.5) AS congestion,
            coalesce(systemic, 0.5) AS systemic, coalesce(policer, 0) AS policer
        FROM (
            SELECT flow_id, time_ns, stream_offset, frame, row_number() OVER () AS place
            FROM segment_rows WHERE {traffic.condition(flows)} AND marks & {MARKS["lost"]} > 0
        ) lost
        ASOF LEFT JOIN {judged} judged ON judged.flow_id = lost.flow_id
            AND (judged.time_ns, judged.stream_offset) <= (lost.time_ns, lost.stream_offset)
        ORDER BY lost.flow_id, lost.time_ns, place"""
    )
    flow_ids = rows.pop("flow_id")

    def of(flow: Flow) -> Losses:
        own = slice(*np.searchsorted(flow_ids, [flow.id, flow.id + 1]))
        return Losses(**{name: column[own] for name, column in rows.items()})

    return [of(flow) for flow in flows]
