"""What held a flow back over time, as its waits have it. docs/methods/time.md has the method."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from pathlens.features.traffic import Traffic
from pathlens.store import Flow, Limit
from pathlens.store.schema import VIEWS
from pathlens.store.summarising import inferred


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
    waits = inferred(traffic.store, "wait_rows", [flow.id for flow in flows])
    rows = traffic.store.execute(
        f"""WITH wait_rows AS (FROM {waits})
        SELECT flow_id, (start_ns - $1) / 1e9, (least(end_ns, $2) - $1) / 1e9, limited_by
        FROM ({VIEWS["limit_spans"]}) ORDER BY start_ns""",
        [traffic.origin_ns, traffic.selection.bounds_ns(traffic.origin_ns)[1]],
    )
    limited = defaultdict(list)
    for flow_id, *span in rows:
        limited[flow_id].append(Span(*span))

    def of(flow: Flow) -> Limits:
        rate_mbps, burst_bytes = flow.policer_mbps, flow.policer_burst_bytes
        policer = Policer(rate_mbps, burst_bytes) if rate_mbps and burst_bytes else None
        return Limits(() if flow.is_outline else tuple(_filling(flow, limited[flow.id])), policer)

    return [of(flow) for flow in flows]


def _filling(flow: Flow, limited: Iterable[Span]) -> Iterator[Span]:
    """These spans, cut to the flow's selected time, and one without a limit in each gap."""
    reached_s, end_s = flow.start_s, flow.start_s + flow.duration_s
    for span in limited:
        from_s, until_s = max(span.start_s, reached_s), min(span.end_s, end_s)
        if until_s > from_s:
            if from_s > reached_s:
                yield Span(reached_s, from_s, None)
            yield Span(from_s, until_s, span.limit)
            reached_s = until_s
    if end_s > reached_s:
        yield Span(reached_s, end_s, None)
