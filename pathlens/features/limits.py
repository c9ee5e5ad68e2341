"""What held a flow back, over time. docs/methods/causes.md describes the method."""

from collections.abc import Sequence
from dataclasses import dataclass

from pathlens.features.judgement import Judgement, judgements
from pathlens.features.traffic import Traffic
from pathlens.store import Flow, Limit


@dataclass(frozen=True)
class Span:
    start_s: float
    end_s: float
    #: None where the capture does not show it.
    limit: Limit | None


@dataclass(frozen=True)
class Policer:
    """A token bucket that drops what exceeds it. Both figures count IP bytes."""

    rate_mbps: float
    burst_bytes: int


@dataclass(frozen=True)
class Limits:
    """All of it is inferred."""

    #: In order and without gaps. Neighbours differ in their limit.
    spans: tuple[Span, ...]
    policer: Policer | None


def limits(traffic: Traffic, flow: Flow) -> Limits:
    """The series behind a flow's `limit_shares`."""
    return limits_of(traffic, [flow])[0]


def limits_of(traffic: Traffic, flows: Sequence[Flow]) -> list[Limits]:
    """As `limits`, reading the store once for all the flows."""

    def seconds(time_ns: int) -> float:
        return (time_ns - traffic.origin_ns) / 1e9

    def of(flow: Flow, judgement: Judgement) -> Limits:
        spans = (Span(seconds(start), seconds(end), limit) for start, end, limit in judgement.spans)
        rate_mbps, burst_bytes = flow.policer_mbps, flow.policer_burst_bytes
        policer = Policer(rate_mbps, burst_bytes) if rate_mbps and burst_bytes else None
        return Limits(() if flow.is_outline else tuple(spans), policer)

    return list(map(of, flows, judgements(traffic, flows)))
