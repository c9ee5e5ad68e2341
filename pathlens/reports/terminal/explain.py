"""Conversations: the overview, the rankings, and each one's diagnosis."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from pathlens.diagnosis.diagnosis import Diagnosis, by_bytes
from pathlens.diagnosis.explanation import Explanation
from pathlens.diagnosis.overview import Overview
from pathlens.reports import conversations, flow_lines
from pathlens.reports.conversations import Finding
from pathlens.reports.terminal.console import labelled, table
from pathlens.wording import UNKNOWN, capitalised, duration, number, size

RANKED_ROWS = 3
SHOWN_STALLS = 3

Row = tuple[str, RenderableType]


def render(result: Explanation, most: int) -> RenderableType:
    """Shows the `most` urgent conversations in full."""
    parts: list[RenderableType] = []
    if result.overview.conversations > 1:
        parts += [*_overview(result.overview), "", _servers(result.overview), ""]
    elif not result.conversations:
        parts.append("There is no conversation to explain.")
    for talk in result.conversations[:most]:
        rows = labelled(*finding(conversations.finding(talk), "Finding"), *_details(talk))
        parts += [heading(conversations.ends(talk), conversations.extent(talk)), rows, ""]
    if len(result.conversations) > most:
        parts += [_ranking(result), "--top N explains more, and --flow chooses one.", ""]
    notes = (("Left out", note) for note in result.left_out)
    return Group(*parts, labelled(("Capture", flow_lines.health(result.capture, [], 2)), *notes))


def marked(text: str, mark: str | None) -> Text:
    return Text.assemble(text, (f" [{mark}]" if mark else "", "dim"))


def heading(ends: str, extent: str) -> Text:
    return Text.assemble((ends, "bold"), "   ", extent)


def finding(found: Finding, label: str) -> Iterator[Row]:
    mark = f"inferred, {found.confidence} confidence" if found.confidence else None
    yield label, marked(found.sentence, mark)
    rows = {
        "Doubts": f"{capitalised(found.doubts)}." if found.doubts else None,
        "Side": found.side,
        "Evidence": "\n".join(found.evidence),
        "Remedy": "\n".join(found.remedies),
    }
    yield from ((name, text) for name, text in rows.items() if text)


def _overview(overview: Overview) -> Iterator[RenderableType]:
    yield Text(conversations.totals(overview), "bold")
    causes = conversations.shares(overview.lost_seconds)
    lost = f"{duration(overview.lost_s)} between them: {causes}" if overview.lost_s else "None"
    failed = conversations.failures(overview) if overview.failed else "None"
    yield labelled(("Failed", failed), ("Time lost", lost))


def _details(talk: Diagnosis) -> Iterator[Row]:
    if len(talk.seconds) > 1:
        yield "Time", conversations.shares(talk.seconds)
    if talk.is_multiplexed:
        yield "Turns", "Requests are multiplexed, so single ones cannot be timed."
    elif talk.turns and talk.turns.count > 1:
        for index, (name, times) in enumerate(conversations.turn_times(talk.turns)):
            key = "" if index else " (median / p95 / longest)"
            yield "" if index else "Turns", f"{name:<8} {conversations.percentiles(times)}{key}"
    for index, stall in enumerate(talk.stalls[:SHOWN_STALLS]):
        wanted = f"\n  {stall.wireshark_filter}" if stall.wireshark_filter else ""
        yield "" if index else "Stalls", Text.assemble(conversations.stall(stall), (wanted, "dim"))


def _servers(overview: Overview) -> RenderableType:
    grid = table("server", ">connections", ">failed", ">data", ">time lost", "mostly to")
    for each in conversations.leading_servers(overview, RANKED_ROWS):
        counts = map(number, (each.connections, each.failed_connections))
        figures = size(each.data_bytes), duration(each.lost_s), each.cause or UNKNOWN
        grid.add_row(conversations.server(each), *counts, *figures)
    return grid


def _ranking(result: Explanation) -> RenderableType:
    grid = table("most", "conversation", ">data", ">lasted", ">time lost", "cause")
    for label, ranked in (
        ("pressing", result.conversations),
        ("data", by_bytes(result.conversations)),
    ):
        for index, talk in enumerate(ranked[:RANKED_ROWS]):
            figures = size(talk.data_bytes), duration(talk.duration_s), duration(talk.lost_s)
            grid.add_row(
                "" if index else label,
                conversations.ends(talk),
                *figures,
                conversations.main_cause(talk),
            )
    return grid
