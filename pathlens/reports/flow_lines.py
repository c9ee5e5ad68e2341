"""Lines on flows and their capture. `flows` and `explain` load no later stage for them."""

from collections.abc import Sequence
from itertools import pairwise

from pathlens.features import Capture, Flow, Route
from pathlens.wording import capitalised, counted, harmless, number

MOST_NAMED_FLOWS = 8
MOST_ROUTE_CHANGES = 3
#: A route change that is timed less well than this is given as a span.
SURE_MOMENT_S = 0.2
_VANTAGES = {
    "sender": "taken at the sender",
    "receiver": "taken at the receiver",
    "middle": "taken along the path",
    "both": "taken at both ends",
}


def media(flows: Sequence[Flow]) -> str | None:
    """The source and jitter of each real-time stream."""
    streams = [
        ("" if it.ssrc is None else f"SSRC 0x{it.ssrc:08X}, ")
        + f"{number(it.jitter_ms, 2)} ms jitter"
        for it in flows
        if it.jitter_ms is not None
    ]
    return f"{'; '.join(streams[:MOST_NAMED_FLOWS])} (RFC 3550)" if streams else None


def path_delays(flows: Sequence[Flow]) -> str | None:
    """What the largest flow's delay holds besides propagation and queues."""
    flow = max(flows, key=lambda it: it.data_bytes, default=None)
    if flow is None:
        return None
    parts = [
        f"the route changed {_moment(new)}, by {new.extra_ms - old.extra_ms:+,.1f} ms"
        for old, new in pairwise(flow.routes[: MOST_ROUTE_CHANGES + 1])
    ]
    if later := len(flow.routes[MOST_ROUTE_CHANGES + 1 :]):
        parts.append(f"it changed {counted(later, 'more time')}")
    if flow.link_jitter_ms:
        parts.append(f"a link's jitter adds {number(flow.link_jitter_ms, 2)} ms at any load")
    return capitalised("; ".join(parts)) if parts else None


def _moment(route: Route) -> str:
    if route.within_s < SURE_MOMENT_S:
        return f"at {route.start_s:,.1f} s"
    first_s, last_s = route.start_s - route.within_s, route.start_s + route.within_s
    return f"between {first_s:,.1f} and {last_s:,.1f} s"


def health(capture: Capture, main_flows: Sequence[Flow], most_findings: int) -> str:
    """What limits the answers comes first."""
    vantage = max(main_flows, key=lambda flow: flow.data_bytes).vantage if main_flows else None
    findings = sorted(capture.health, key=lambda finding: not finding.limits_answers)
    parts = [_VANTAGES[vantage]] if vantage else []
    parts += [finding.what for finding in findings[:most_findings]]
    if more := len(findings[most_findings:]):
        parts.append(f"`pathlens flows` lists {more} more")
    if skipped := sum(capture.skipped.values()):
        commonest = next(iter(capture.skipped))
        why = commonest if len(capture.skipped) == 1 else f"mostly {commonest}"
        parts.append(f"{counted(skipped, 'packet')} skipped ({why})")
    else:
        parts.append("nothing skipped")
    return harmless(capitalised("; ".join(parts)))
