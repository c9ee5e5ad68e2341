"""What the report leads with: a transfer, a conversation, or the overview of many."""

from collections import Counter
from collections.abc import Mapping
from typing import Literal, NamedTuple

from pathlens.analysis.diagnosis import CAUSE_NAMES, Diagnosis
from pathlens.analysis.focus import RIVAL_SHARE
from pathlens.analysis.results import Analysis
from pathlens.features.conversations import Cause
from pathlens.features.overview import Overview
from pathlens.replay import Suggestion
from pathlens.reports.charts.palette import CAUSE_COLOURS
from pathlens.reports.conversations import LEAST_SHOWN_SHARE
from pathlens.wording import capitalised, counted, duration, number, share

#: With more conversations than this, no one of them speaks for the capture.
FEW_CONVERSATIONS = 3
#: Link-layer retries hold back a few percent of the segments at most.
NOTABLE_REORDERING = 0.05
WATERFALL_PX = 200


class Slice(NamedTuple):
    """One cause's part of a bar."""

    cause: Cause
    name: str
    colour: str
    seconds: float
    share: float


def subject(analysis: Analysis) -> Literal["transfer", "conversation", "overview", "nothing"]:
    if analysis.is_bulk:
        return "transfer"
    if analysis.diagnosis is None:
        return "nothing"
    return "overview" if analysis.overview.conversations > FEW_CONVERSATIONS else "conversation"


def budget(seconds: Mapping[Cause, float]) -> list[Slice]:
    """Without the causes that would be a hairline."""
    whole_s = sum(seconds.values())
    return [
        Slice(cause, CAUSE_NAMES[cause], CAUSE_COLOURS[cause], spent_s, spent_s / whole_s)
        for cause, spent_s in seconds.items()
        if spent_s > LEAST_SHOWN_SHARE * whole_s
    ]


def transfer_conversations(analysis: Analysis) -> list[Diagnosis]:
    """Streams to several ports are several conversations."""
    assert analysis.transfer and analysis.diagnosis
    hosts = {analysis.transfer.src, analysis.transfer.dst}
    least_bytes = RIVAL_SHARE * analysis.diagnosis.data_bytes
    return [
        it
        for it in analysis.conversations
        if {it.client, it.server} == hosts and it.data_bytes >= least_bytes
    ]


def transfer_seconds(analysis: Analysis) -> dict[Cause, float]:
    """The mean of its conversations."""
    own = [it.seconds for it in transfer_conversations(analysis)]
    total = sum(map(Counter, own), Counter[Cause]())
    return {cause: spent_s / len(own) for cause, spent_s in total.most_common()}


def headline(overview: Overview, is_anything_wrong: bool) -> str:
    conversations = counted(overview.conversations, "conversation")
    if not is_anything_wrong:
        return f"Nothing stands out in {conversations}."
    parts = []
    if failed := sum(overview.failed.values()):
        parts.append(f"{failed:,} of {counted(overview.connections, 'connection')} failed")
    if overview.lost_s:
        cause, lost_s = next(iter(overview.lost_seconds.items()))
        parts.append(
            f"{conversations} lost {duration(overview.lost_s)} in all,"
            f" {share(lost_s / overview.lost_s)} of it to {CAUSE_NAMES[cause]}"
        )
    return capitalised(". ".join(parts)) + "."


def actions(analysis: Analysis) -> list[Suggestion]:
    """The helpful changes. A slow conversation gets only those that surely make it faster."""
    lead, transfer = analysis.diagnosis, analysis.transfer
    if analysis.is_bulk or not (lead and transfer):
        return analysis.actions
    is_replayed = {lead.client, lead.server} == {transfer.src, transfer.dst}
    if not is_replayed or lead.outcome != "completed" or lead.nothing_wrong:
        return []
    return [it for it in analysis.actions if it.prediction and it.prediction.verdict == "faster"]


def plotted_first(analysis: Analysis) -> int:
    """The flow of the first finding, or else the largest."""
    found = [it.flow for it in analysis.findings[:1]]
    return max(analysis.main_flows, key=lambda it: (it.id in found, it.data_bytes)).id


def evidence(analysis: Analysis) -> list[str]:
    """A bulk transfer's plain limits need none: the Delay and Loss lines give their figures."""
    lead = analysis.diagnosis
    is_plain = analysis.is_bulk and lead and lead.cause in ("congestion", "systemic-loss")
    return lead.evidence if lead and not is_plain else []


def remedies(analysis: Analysis) -> list[str]:
    """A diagnosis has figures, and so comes before the verdict's general advice."""
    lead, verdict = analysis.diagnosis, analysis.verdict
    if lead and lead.remedies:
        return lead.remedies
    if not analysis.is_bulk:
        return ["Nothing needs to change."] if lead and lead.nothing_wrong else []
    return [verdict.advice] if verdict.limit and verdict.advice else []


def reordered(analysis: Analysis) -> str | None:
    """A second sentence for the verdict, which knows only limits."""
    found = analysis.reordering
    if found is None or found.ratio < NOTABLE_REORDERING:
        return None
    if found.spraying is None:
        return f"{share(found.ratio)} of its segments arrived out of order."
    gap = f"{number(found.spraying.delay_gap_ms, 2)} ms"
    return f"{share(found.ratio)} of its segments were reordered, by paths {gap} apart."
