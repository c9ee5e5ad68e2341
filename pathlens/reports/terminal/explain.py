"""Conversations: the overview, the rankings, and each one's diagnosis."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from pathlens.analysis.diagnosis import Diagnosis, by_bytes, by_urgency
from pathlens.analysis.explanation import Explanation
from pathlens.features.overview import Overview
from pathlens.reports import conversations, flow_lines
from pathlens.reports.terminal.console import labelled, table
from pathlens.wording import UNKNOWN, capitalised, duration, number, size

RANKED_ROWS = 3
SHOWN_STALLS = 3

Row = tuple[str, RenderableType]


def render(result: Explanation, most: int) -> RenderableType:
    """Shows the `most` urgent conversations in full."""
    parts: list[RenderableType] = []
    if result.overview.conversations > 1:
        parts += [*overview(result.overview), "", _servers(result.overview), ""]
    elif not result.conversations:
        parts.append("There is no TCP conversation to explain.")
    for it in by_urgency(result.conversations)[:most]:
        parts += [heading(it), labelled(cause(it), *grounds(it), *_details(it)), ""]
    if len(result.conversations) > most:
        parts += [_ranking(result), "--top N explains more, and --flow chooses one.", ""]
    notes = (("Left out", note) for note in result.left_out)
    return Group(*parts, labelled(("Capture", flow_lines.health(result.capture, [], 2)), *notes))


def marked(text: str, mark: str, applies: object = True) -> Text:
    return Text.assemble(text, (f" [{mark}]" if applies else "", "dim"))


def heading(it: Diagnosis) -> Text:
    return Text.assemble((conversations.ends(it), "bold"), "   ", conversations.extent(it))


def overview(it: Overview, *more: Row) -> Iterator[RenderableType]:
    yield Text(conversations.totals(it), "bold")
    causes = conversations.shares(it.lost_seconds)
    lost = f"{duration(it.lost_s)} between them: {causes}" if it.lost_s else "None"
    yield labelled(("Failed", conversations.failures(it)), ("Time lost", lost), *more)


def cause(it: Diagnosis) -> Row:
    # The confidence is that of the main cause, which this sentence may pass over.
    sure = f", {it.confidence} confidence" * (it.cause != "client-time" or it.nothing_wrong)
    return "Cause", marked(it.sentence, f"inferred{sure}", it.seconds)


def grounds(it: Diagnosis) -> Iterator[Row]:
    if owner := conversations.owner(it):
        yield "Side", capitalised(owner)
    if it.evidence:
        yield "Evidence", "\n".join(it.evidence)
    if it.remedies:
        yield "Remedy", "\n".join(it.remedies)


def _details(it: Diagnosis) -> Iterator[Row]:
    if len(it.seconds) > 1:
        yield "Time", conversations.shares(it.seconds)
    if it.turns and it.turns.count > 1:
        for index, (name, times) in enumerate(conversations.turn_times(it.turns)):
            key = "" if index else " (median / p95 / longest)"
            yield "" if index else "Turns", f"{name:<8} {conversations.percentiles(times)}{key}"
    for index, stall in enumerate(it.stalls[:SHOWN_STALLS]):
        wanted = f"\n  {stall.wireshark_filter}" if stall.wireshark_filter else ""
        yield "" if index else "Stalls", Text.assemble(conversations.stall(stall), (wanted, "dim"))


def _servers(it: Overview) -> RenderableType:
    grid = table("server", ">connections", ">failed", ">data", ">time lost", "mostly to")
    for each in conversations.leading_servers(it, RANKED_ROWS):
        counts = map(number, (each.connections, each.failed_connections))
        figures = size(each.data_bytes), duration(each.lost_s), each.cause or UNKNOWN
        grid.add_row(conversations.server(each), *counts, *figures)
    return grid


def _ranking(result: Explanation) -> RenderableType:
    grid = table("most", "conversation", ">data", ">lasted", ">time lost", "cause")
    for label, ranked in (
        ("time lost", result.conversations),
        ("data", by_bytes(result.conversations)),
    ):
        for index, it in enumerate(ranked[:RANKED_ROWS]):
            figures = size(it.data_bytes), duration(it.duration_s), duration(it.lost_s)
            grid.add_row(
                "" if index else label,
                conversations.ends(it),
                *figures,
                conversations.main_cause(it),
            )
    return grid
