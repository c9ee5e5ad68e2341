"""The answer of `detect`: groups first, then each pair with its evidence."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import get_args

from rich.console import Group as Lines
from rich.console import RenderableType

from pathlens.detect import Group, Outcome, Pair, Sharing, Stretch
from pathlens.detect.results import SharingVerdict
from pathlens.reports.terminal.console import labelled, table
from pathlens.wording import counted, flow_size, number, percent, route

#: More pairs than this, those of four flows, are shown as a matrix.
MAX_PAIRS_IN_FULL = 6
MAX_IDS_LISTED = 24
MAX_GROUPS_LISTED = 40
MAX_PAIRS_LISTED = 100
SYMBOLS = {
    "shared": "S",
    "rtt-mismatch": "R",
    "partial": "P",
    "separate-queues": "Q",
    "disjoint": "D",
    "inconclusive": "?",
}

_ADVICE = {"share": "one window would suit them", "split": "keep their windows apart"}

Row = tuple[str, RenderableType]


def render(sharing: Sharing) -> RenderableType:
    if not sharing.pairs:
        return f"Found {counted(len(sharing.flows), 'flow')}; it takes two to share a bottleneck."
    parts = [_flows(sharing), labelled(*_overview(sharing))]
    paired = {flow for pair in sharing.pairs for flow in pair.flows}
    if len(sharing.pairs) < math.comb(len(paired), 2):
        parts = [_listing(sharing), *(labelled(("Left out", note)) for note in sharing.left_out)]
    elif len(sharing.pairs) <= MAX_PAIRS_IN_FULL:
        parts += [labelled(*_pair(pair)) for pair in sharing.pairs]
    else:
        parts += [_matrix(sharing.pairs), _tally(sharing.pairs)]
    return Lines(*[line for part in parts for line in ("", part)][1:])


def _flows(sharing: Sharing) -> RenderableType:
    paired = {flow for pair in sharing.pairs for flow in pair.flows}
    rows = table(">Flow", "Route", ">Data", ">Mb/s", ">Base RTT ms", ">Queue ms")
    for flow in sorted(sharing.flows, key=lambda flow: flow.id):
        if flow.id in paired:
            figures = flow.goodput_mbps, flow.base_rtt_ms, flow.queue_delay_ms
            rows.add_row(
                str(flow.id), route(flow), flow_size(flow.data_bytes), *map(number, figures)
            )
    return rows


def _listing(sharing: Sharing) -> RenderableType:
    """Of several captures, whose flows met only those of their own."""
    flows = {flow.id: flow for flow in sharing.flows}
    rows = table(">Flows", "Ports", "Verdict", ">Confidence", ">Changes")
    for pair in sharing.pairs[:MAX_PAIRS_LISTED]:
        rows.add_row(
            "{} and {}".format(*pair.flows),
            " ".join(f":{flows[id].dst_port}" for id in pair.flows),
            f"{pair.verdict}, {pair.kind}" if pair.kind else pair.verdict,
            percent(pair.confidence, 3),
            str(len(pair.stretches[1:])),
        )
    more = len(sharing.pairs) - MAX_PAIRS_LISTED
    unlisted = f"--json and --save give {counted(more, 'more pair')}. " if more > 0 else ""
    return Lines(rows, f"{unlisted}For a pair's evidence and cost, add --flow ID --flow ID.")


def _overview(sharing: Sharing) -> Iterator[Row]:
    for index, group in enumerate(sharing.groups[:MAX_GROUPS_LISTED], 1):
        shares = "share a bottleneck" if len(group.flows) > 1 else "has its own bottleneck"
        yield f"Group {index}", f"{_flow_list(group.flows)} {shares}"
    if unlisted := sharing.groups[MAX_GROUPS_LISTED:]:
        yield "", f"and {counted(len(unlisted), 'more group')}, which --json lists"
    by_reason = defaultdict(list)
    for each in sharing.undecided:
        by_reason[each.reason].append(each.flow)
    for reason, flows in by_reason.items():
        yield "Undecided", f"{_flow_list(flows)}: {reason}"
    for period in sharing.timeline:
        yield "Timeline", f"{period.from_s:.1f} to {period.until_s:.1f} s: {_sets(period.groups)}"
    for note in sharing.left_out:
        yield "Left out", note


def _flow_list(flows: Sequence[int]) -> str:
    listed = " ".join(map(str, flows[:MAX_IDS_LISTED]))
    more = f" and {len(flows) - MAX_IDS_LISTED:,} more" if len(flows) > MAX_IDS_LISTED else ""
    return f"{'flow' if len(flows) == 1 else 'flows'} {listed}{more}"


def _sets(groups: Iterable[Group]) -> str:
    return " | ".join(_flow_list(group.flows) for group in groups) or "no groups"


def _pair(pair: Pair) -> Iterator[Row]:
    yield f"{pair.flows[0]} and {pair.flows[1]}", _verdict(pair)
    yield "Evidence", pair.evidence
    if pair.stretches:
        spans = ((f"{it.from_s:.1f} to {it.until_s:.1f} s", it) for it in pair.stretches)
        yield "Over time", labelled(*((span, _stretch(it)) for span, it in spans))
    if cost := pair.cost:
        alone = " and ".join(map(number, cost.alone_mbps))
        shared = f"about {number(cost.shared_state_mbps)} each under one congestion window"
        yield "Cost", f"{alone} Mb/s alone, {shared}. Advice: {_ADVICE[cost.advice]}."
    if subflows := pair.uncoupling:
        coupled, uncoupled = number(subflows.coupled_mbps), number(subflows.uncoupled_mbps)
        gain = percent(subflows.gain)
        yield "MPTCP", f"About {coupled} Mb/s coupled, {uncoupled} uncoupled: {gain} more."
    yield "Tests", labelled(*((name, _outcome(each)) for name, each in pair.tests.items()))


def _verdict(found: Pair | Stretch) -> str:
    verdict = f"{found.verdict}, {found.kind}" if found.kind else found.verdict
    if found.confidence is None:
        return verdict
    return f"{verdict} (inferred, confidence {percent(found.confidence, 3)})"


def _stretch(stretch: Stretch) -> str:
    return _verdict(stretch) + ("" if stretch.confidence else f": {stretch.evidence}")


def _outcome(outcome: Outcome) -> str:
    since = "" if outcome.decided_at_s is None else f" from {number(outcome.decided_at_s)} s"
    return outcome.verdict + since + (f": {outcome.note}" if outcome.note else "")


def _matrix(pairs: Sequence[Pair]) -> RenderableType:
    symbols = {frozenset(pair.flows): SYMBOLS[pair.kind or pair.verdict] for pair in pairs}
    ids = sorted({flow for pair in pairs for flow in pair.flows})
    matrix = table(">Flow", *(f">{flow}" for flow in ids))
    for a in ids:
        matrix.add_row(str(a), *(symbols.get(frozenset((a, b)), "") for b in ids))
    shown = set(symbols.values())
    legend = ", ".join(f"{symbol} {name}" for name, symbol in SYMBOLS.items() if symbol in shown)
    return Lines(matrix, f"{legend}. For a pair's evidence and cost, add --flow ID --flow ID.")


def _tally(pairs: Sequence[Pair]) -> RenderableType:
    verdicts = get_args(SharingVerdict)
    tally = table("Pairs by test", *(f">{verdict}" for verdict in verdicts))
    for name in pairs[0].tests:
        counts = Counter(pair.tests[name].verdict for pair in pairs)
        tally.add_row(name, *(str(counts[verdict]) for verdict in verdicts))
    return tally
