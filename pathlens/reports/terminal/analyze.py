"""The first screen."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from pathlens.analysis.results import Analysis
from pathlens.analysis.verdict import TransferTotals
from pathlens.reports import summary
from pathlens.reports.terminal.console import labelled
from pathlens.wording import capitalised, harmless

MOST_HEALTH_FINDINGS = 2

Row = tuple[str, RenderableType]


def render(analysis: Analysis) -> RenderableType:
    transfer, verdict = analysis.transfer, analysis.verdict
    if transfer is None:
        rows: list[Row] = [("Why", capitalised(verdict.basis)), ("Next", verdict.advice or "")]
        return Group(Text(verdict.sentence, "bold"), labelled(*rows, *_closing(analysis)))
    heading = Text.assemble((summary.hosts(transfer), "bold"), "   ", summary.streams(transfer))
    return Group(heading, labelled(*_answers(analysis, transfer), *_closing(analysis)))


def _marked(text: str, mark: str, applies: object) -> Text:
    return Text.assemble(text, (f" [{mark}]" if applies else "", "dim"))


def _answers(analysis: Analysis, transfer: TransferTotals) -> Iterator[Row]:
    verdict, path, names = analysis.verdict, analysis.main_path, summary.names_in(analysis)
    if analysis.is_busy:
        yield "Among", f"{summary.extent(analysis.totals)}; this is the largest transfer"
    confidence = f"inferred, {verdict.confidence} confidence"
    if transfer.protocol == "tcp":
        yield "Limit", _marked(summary.limit(verdict), confidence, verdict.limit)
    if transfer.stragglers:
        yield "Streams", summary.stragglers(transfer, names)
    yield "Delay", summary.delay(transfer)
    yield "Loss", summary.loss(transfer, analysis.reordering)
    sharing = summary.sharing(analysis, names)
    yield "Sharing", _marked(sharing, "inferred", analysis.has_groups)
    yield "Model", _marked(summary.model(analysis), "inferred", path and path.model)
    yield "What if", _marked(summary.whatif(analysis), "simulated", not analysis.whatif.withheld)


def _closing(analysis: Analysis) -> Iterator[Row]:
    yield "Capture", summary.health(analysis.capture, analysis.main_flows, MOST_HEALTH_FINDINGS)
    if analysis.left_out:
        first, *others = analysis.left_out
        yield "Left out", first + f" The report lists {len(others)} more." * bool(others)
    if files := analysis.files:
        beside = ", ".join(path.name for path in (files.model, files.summary, files.store) if path)
        yield (
            "Report",
            Text.assemble(harmless(files.report), (f", beside {beside}" * bool(beside), "dim")),
        )
