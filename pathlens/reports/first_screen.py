"""What an analysis leads with. It is decided here once, and the terminal and the report draw it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pathlens.analysis.results import Analysis
from pathlens.diagnosis.conversation import Stall
from pathlens.diagnosis.diagnosis import OUTAGE_S, Diagnosis
from pathlens.diagnosis.terms import CAUSE_NAMES, RATE_CAUSES, Cause
from pathlens.features import Totals
from pathlens.replay import Suggestion
from pathlens.reports import conversations, flow_lines, summary
from pathlens.reports.conversations import Finding
from pathlens.wording import capitalised, counted, duration, share

#: With more conversations than this, no one of them speaks for the capture.
FEW_CONVERSATIONS = 3
MOST_OTHERS = 2
MOST_HEALTH_FINDINGS = 2

Subject = Literal["transfer", "conversation", "overview", "nothing"]


class Line(NamedTuple):
    label: str
    text: str
    #: How its figures are known. None where it has none.
    source: Literal["measured", "inferred", "simulated"] | None


@dataclass(frozen=True)
class FirstScreen:
    subject: Subject
    #: The two ends that the finding is about, and what passed between them.
    ends: str
    extent: str
    finding: Finding
    #: The conversation behind the finding: for a transfer, all of its conversations as one.
    diagnosis: Diagnosis | None
    #: Of many conversations: what befell them all.
    headline: str | None
    #: The failures that the finding leaves out.
    failed: str | None
    #: The next few conversations with a failure or a fault.
    others: list[Diagnosis]
    #: The time to divide among causes: of the subject, or that which many conversations lost.
    seconds: dict[Cause, float]
    #: The longest that is worth a look.
    stall: Stall | None
    #: Delay, loss, and whatever the later stages have to add.
    lines: list[Line]
    capture: str
    #: The simulated changes that would help.
    actions: list[Suggestion] = field(default_factory=list)


def first_screen(analysis: Analysis) -> FirstScreen:
    subject, lead, overview = _subject(analysis), analysis.diagnosis, analysis.overview
    ends = extent = ""
    if subject == "transfer" and analysis.transfer:
        ends, extent = summary.hosts(analysis.transfer), summary.streams(analysis.transfer)
    elif lead:
        ends, extent = conversations.ends(lead), conversations.extent(lead)
    has_other_failures = sum(overview.failed.values()) > (lead.failed_connections if lead else 0)
    return FirstScreen(
        subject=subject,
        ends=ends,
        extent=extent,
        finding=_finding(analysis, subject),
        diagnosis=lead,
        headline=_headline(analysis) if subject == "overview" else None,
        failed=conversations.failures(overview) if has_other_failures else None,
        seconds=overview.lost_seconds if subject == "overview" else lead.seconds if lead else {},
        others=_others(analysis),
        stall=_stall(lead) if lead else None,
        lines=list(_lines(analysis, subject)),
        capture=flow_lines.health(analysis.capture, analysis.main_flows, MOST_HEALTH_FINDINGS),
        actions=_actions(analysis),
    )


def _subject(analysis: Analysis) -> Subject:
    if analysis.is_bulk:
        return "transfer"
    if analysis.diagnosis is None:
        return "nothing"
    return "overview" if analysis.overview.conversations > FEW_CONVERSATIONS else "conversation"


def _finding(analysis: Analysis, subject: Subject) -> Finding:
    lead, verdict = analysis.diagnosis, analysis.verdict
    if lead is None:
        advice = [verdict.advice] if verdict.advice else []
        evidence = [f"{capitalised(verdict.basis)}."]
        return Finding(verdict.sentence, verdict.confidence, evidence=evidence, remedies=advice)
    finding = conversations.finding(lead)
    if subject != "transfer":
        return finding
    stall = _stall(lead)
    if stall is None or stall.duration_s < OUTAGE_S:
        return finding._replace(sentence=verdict.sentence)
    outage = f"It stood still for {duration(stall.duration_s)}, due to {CAUSE_NAMES[stall.cause]}."
    return finding._replace(sentence=f"{verdict.sentence} {outage}")


def _stall(lead: Diagnosis) -> Stall | None:
    """A cause that only sets a rate leaves short gaps all along, which say nothing."""
    own = (stall for stall in lead.stalls if stall.cause in lead.faults and not stall.is_idle)
    return next(
        (stall for stall in own if stall.cause not in RATE_CAUSES or stall.duration_s >= OUTAGE_S),
        None,
    )


def _others(analysis: Analysis) -> list[Diagnosis]:
    lead = analysis.diagnosis
    troubled = [talk for talk in analysis.conversations if talk.has_failed or talk.faults]
    if analysis.is_bulk and lead:
        others = [talk for talk in troubled if talk.client_ports[0] not in lead.client_ports]
    else:
        others = troubled[1:]
    return others[:MOST_OTHERS]


def _headline(analysis: Analysis) -> str:
    overview = analysis.overview
    everything = counted(overview.conversations, "conversation")
    if not any(talk.faults or talk.has_failed for talk in analysis.conversations):
        return f"Nothing stands out in {everything}."
    parts = []
    if failed := sum(overview.failed.values()):
        parts.append(f"{failed:,} of {counted(overview.connections, 'connection')} failed.")
    if overview.lost_s:
        cause, lost_s = next(iter(overview.lost_seconds.items()))
        parts.append(
            f"{everything} lost {duration(overview.lost_s)} in all,"
            f" {share(lost_s / overview.lost_s)} of it to {CAUSE_NAMES[cause]}."
        )
    return " ".join(parts) or f"Nothing failed in {everything}."


def _lines(analysis: Analysis, subject: Subject) -> Iterator[Line]:
    transfer, names = analysis.transfer, summary.names_in(analysis)
    if transfer is None:
        return
    totals: Totals = transfer if subject == "transfer" else analysis.totals
    is_of_many = subject != "transfer" and analysis.overview.conversations > 1
    scope = " (all flows)" if is_of_many else ""
    if subject == "transfer" and transfer.stragglers:
        yield Line("Streams", summary.stragglers(transfer, names), "measured")
    is_timed = totals.base_rtt_ms is not None or totals.queue_delay_ms is not None
    yield Line("Delay", summary.delay(totals) + scope, "measured" if is_timed else None)
    if path := flow_lines.path_delays(analysis.main_flows):
        yield Line("Path", path, "inferred")
    if media := flow_lines.media(analysis.main_flows):
        yield Line("Media", media, "measured")
    lost = summary.loss(totals, analysis.reordering) + scope
    yield Line("Loss", lost, None if totals.lost_segments is None else "measured")
    if analysis.has_groups:
        yield Line("Sharing", summary.sharing(analysis, names), "inferred")
    elif subject == "transfer" and len(analysis.main_flows) > 1:
        yield Line("Sharing", summary.sharing(analysis, names), None)
    if analysis.main_path and analysis.main_path.model:
        yield Line("Model", summary.model(analysis), "inferred")


def _actions(analysis: Analysis) -> list[Suggestion]:
    """A slow conversation gets only the changes that surely make it faster."""
    lead = analysis.diagnosis
    if analysis.is_bulk:
        is_own = analysis.transfer and analysis.transfer.protocol == "tcp"
        return analysis.actions if is_own and not (lead and lead.nothing_wrong) else []
    is_replayed = lead and analysis.subject and lead.id == analysis.subject.id
    if not (lead and is_replayed and lead.faults) or lead.has_failed:
        return []
    return [
        action
        for action in analysis.actions
        if action.prediction and action.prediction.verdict == "faster"
    ]
