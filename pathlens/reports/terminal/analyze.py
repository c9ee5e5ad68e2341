"""The first screen."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from pathlens.analysis.results import Analysis
from pathlens.reports import conversations, summary
from pathlens.reports.first_screen import FirstScreen, first_screen
from pathlens.reports.terminal import explain
from pathlens.reports.terminal.console import labelled
from pathlens.reports.terminal.explain import Row, marked
from pathlens.wording import harmless


def render(analysis: Analysis) -> RenderableType:
    screen = first_screen(analysis)
    parts: list[RenderableType] = []
    if screen.headline:
        parts += [Text(screen.headline, "bold"), ""]
    if screen.ends:
        parts.append(explain.heading(screen.ends, screen.extent))
    return Group(*parts, labelled(*_rows(analysis, screen), *_closing(analysis, screen)))


def _rows(analysis: Analysis, screen: FirstScreen) -> Iterator[Row]:
    label = "Limit" if screen.subject == "transfer" and analysis.verdict.limit else "Finding"
    yield from explain.finding(screen.finding, label)
    if screen.stall:
        yield "Stall", conversations.stall(screen.stall)
    if screen.failed:
        yield "Failed", screen.failed
    for index, talk in enumerate(screen.others):
        yield "" if index else "Also", conversations.brief(talk)
    for line in screen.lines:
        yield line.label, marked(line.text, line.source if line.source != "measured" else None)
    if screen.actions:
        outlooks = " | ".join(map(summary.outlook, screen.actions))
        yield "What if", marked(outlooks, "simulated")


def _closing(analysis: Analysis, screen: FirstScreen) -> Iterator[Row]:
    yield "Capture", screen.capture
    if analysis.left_out:
        first, *others = analysis.left_out
        yield "Left out", f"{first} The report lists {len(others)} more." if others else first
    if files := analysis.files:
        beside = ", ".join(path.name for path in (files.model, files.summary, files.store) if path)
        besides = f", beside {beside}" if beside else ""
        yield "Report", Text.assemble(harmless(files.report), (besides, "dim"))
