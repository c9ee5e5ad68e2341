"""The first screen."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from pathlens.analysis.diagnosis import by_bytes
from pathlens.analysis.results import Analysis
from pathlens.analysis.verdict import TransferTotals
from pathlens.features import Totals
from pathlens.reports import conversations, flow_lines, summary
from pathlens.reports.terminal import explain
from pathlens.reports.terminal.console import labelled
from pathlens.reports.terminal.explain import Row, marked
from pathlens.wording import capitalised, duration, harmless, size

MOST_HEALTH_FINDINGS = 2

#: On these, a bulk transfer's Limit line says all that its conversation's diagnosis would.
_PLAIN_LIMITS = ("congestion", "systemic-loss")
#: On these, the diagnosis says more than the limit that they fall under.
_BROADER_LIMITS = {"send-buffer": "application", "slow-reader": "receive-window"}
RANKED_ROWS = 2


def render(analysis: Analysis) -> RenderableType:
    transfer, diagnosis, verdict = analysis.transfer, analysis.diagnosis, analysis.verdict
    if transfer and analysis.is_bulk:
        heading = Text.assemble((summary.hosts(transfer), "bold"), "   ", summary.streams(transfer))
        rows = [*_transfer(analysis, transfer), *_figures(analysis, transfer)]
        return Group(heading, labelled(*rows, *_closing(analysis)))
    if diagnosis is None:
        rows = [("Why", capitalised(verdict.basis)), ("Next", verdict.advice or "")]
        return Group(Text(verdict.sentence, "bold"), labelled(*rows, *_closing(analysis)))
    overview: list[RenderableType] = []
    if analysis.overview.conversations > 1:
        overview = [*explain.overview(analysis.overview, *_rankings(analysis)), ""]
    rows = [explain.cause(diagnosis), *explain.grounds(diagnosis)]
    rows += [("Stall", conversations.stall(it)) for it in diagnosis.stalls[:1]]
    rows += _figures(analysis, analysis.totals) if transfer else []
    return Group(*overview, explain.heading(diagnosis), labelled(*rows, *_closing(analysis)))


def _rankings(analysis: Analysis) -> Iterator[Row]:
    overview = analysis.overview
    if overview.conversations <= RANKED_ROWS:
        return
    slowest = [it for it in analysis.conversations if it.lost_s][:RANKED_ROWS]
    largest = [it for it in by_bytes(analysis.conversations) if it.data_bytes][:RANKED_ROWS]
    lines = {
        "Slowest": [
            f"{conversations.ends(it)}, {duration(it.lost_s)} lost, {conversations.main_cause(it)}"
            for it in slowest
        ],
        "Largest": [
            f"{conversations.ends(it)}, {size(it.data_bytes)}, {conversations.main_cause(it)}"
            for it in largest
        ],
    }
    if 1 < overview.servers < overview.conversations:
        lines["Servers"] = [
            f"{conversations.server(it)}, {size(it.data_bytes)}, {duration(it.lost_s)} lost"
            for it in conversations.leading_servers(overview, 1)
        ]
    yield from ((label, "\n".join(each)) for label, each in lines.items() if each)


def _transfer(analysis: Analysis, transfer: TransferTotals) -> Iterator[Row]:
    verdict, diagnosis = analysis.verdict, analysis.diagnosis
    if analysis.is_busy:
        yield "Among", f"{summary.extent(analysis.totals)}; this is the largest transfer"
    is_refined = diagnosis and _BROADER_LIMITS.get(diagnosis.cause, "") == verdict.limit
    if transfer.protocol in ("tcp", "quic") and not is_refined:
        confidence = f"inferred, {verdict.confidence} confidence"
        yield "Limit", marked(summary.limit(verdict), confidence, verdict.limit)
    if diagnosis:
        is_said = diagnosis.cause == verdict.limit and not diagnosis.has_failed
        if diagnosis.nothing_wrong or not is_said:
            yield explain.cause(diagnosis)
        if not (is_said and verdict.limit in _PLAIN_LIMITS):
            yield from explain.grounds(diagnosis)
    if set(analysis.overview.failed) - {"reset"}:
        yield "Failed", conversations.failures(analysis.overview)
    if transfer.stragglers:
        yield "Streams", summary.stragglers(transfer, summary.names_in(analysis))


def _figures(analysis: Analysis, totals: Totals) -> Iterator[Row]:
    is_all = totals is analysis.totals and analysis.overview.conversations > 1
    scope = " (all flows)" if is_all else ""
    yield "Delay", summary.delay(totals) + scope
    if path := flow_lines.path_delays(analysis.main_flows):
        yield "Path", marked(path, "inferred")
    if media := flow_lines.media(analysis.main_flows):
        yield "Media", media
    yield "Loss", summary.loss(totals, analysis.reordering) + scope
    lines, silent = summary.stages(analysis, summary.names_in(analysis))
    yield from ((it.label, marked(it.text, it.mark or "", it.mark)) for it in lines)
    if silent:
        yield "No answer", silent


def _closing(analysis: Analysis) -> Iterator[Row]:
    yield "Capture", flow_lines.health(analysis.capture, analysis.main_flows, MOST_HEALTH_FINDINGS)
    if analysis.left_out:
        first, *others = analysis.left_out
        yield "Left out", first + f" The report lists {len(others)} more." * bool(others)
    if files := analysis.files:
        beside = ", ".join(path.name for path in (files.model, files.summary, files.store) if path)
        yield (
            "Report",
            Text.assemble(harmless(files.report), (f", beside {beside}" * bool(beside), "dim")),
        )
