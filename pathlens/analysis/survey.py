"""What the packets show by themselves: the diagnosis, the verdict and the course of events."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pathlens.analysis import focus
from pathlens.analysis.event_log import read_event_log
from pathlens.analysis.findings import find
from pathlens.analysis.results import Survey
from pathlens.analysis.timeline import Span, read_timeline, span_of
from pathlens.analysis.waterfall import read_waterfalls
from pathlens.diagnosis.diagnosis import Diagnosis
from pathlens.diagnosis.explanation import Explanation, explain
from pathlens.diagnosis.verdict import without_flows
from pathlens.features import Flow, Reordering, Traffic, Transfer, limits_of, losses_of, reordering
from pathlens.features.traffic import MOST_LEADING_FLOWS
from pathlens.wording import counted

MOST_CONVERSATIONS = 40
#: Causes and limits are charted for this many lossy flows and segments: about a second's work.
MOST_EXAMINED_FLOWS = 32
MOST_EXAMINED_SEGMENTS = 2_000_000
#: Spraying shows in the start of a flow as well as in all of it.
MOST_REORDERING_SEGMENTS = 100_000


def explain_with_subject(traffic: Traffic) -> Explanation:
    transfer = focus.subject(traffic)
    return explain(traffic, MOST_CONVERSATIONS, transfer.flows if transfer else (), replays=False)


def survey(traffic: Traffic, explained: Explanation | None = None) -> Survey:
    """`explained` is the answer of `explain_with_subject`, if that is at hand."""
    transfer, explained = focus.subject(traffic), explained or explain_with_subject(traffic)
    found = Survey(
        **vars(explained),
        verdict=without_flows(explained.capture),
        selection=traffic.selection,
        totals=traffic.totals,
        flows=focus.listed(traffic),
    )
    if transfer:
        figures, verdict = focus.assess(traffic, transfer, explained.subject)
        found = _with_flows(replace(found, verdict=verdict, transfer=figures), traffic, transfer)
    if found.conversations:
        lead = found.diagnosis or found.conversations[0]
        found = replace(found, waterfalls=read_waterfalls(traffic, found.conversations, lead))
    return replace(found, event_log=read_event_log(traffic, found.main_flows, found.span_s))


def _with_flows(found: Survey, traffic: Traffic, transfer: Transfer) -> Survey:
    """Looks into the flows of the conversation in trouble, or else of the largest transfer."""
    lead = found.diagnosis
    is_troubled = not found.is_bulk and lead and not lead.nothing_wrong
    troubled = _flows_of(traffic, lead) if lead and is_troubled else []
    own = troubled or transfer.flows
    beside = focus.around(own, [*traffic.leading_flows, *troubled], traffic.totals.duration_s)
    main = _stalled_first(troubled, lead) if lead and troubled else focus.main_flows(own, beside)
    span = span_of([*own, *main] if found.is_bulk and not found.is_busy else beside)

    lossy = focus.largest_first([flow for flow in own if flow.lost_segments])[:MOST_EXAMINED_FLOWS]
    examined = list({flow.id: flow for flow in (*main, *lossy)}.values())
    until_s = focus.time_of_segment(examined, MOST_EXAMINED_SEGMENTS)
    start = traffic if until_s is None else traffic.between(None, until_s)
    losses = dict(zip((flow.id for flow in examined), losses_of(start, examined), strict=True))
    return replace(
        found,
        flows=_including(found.flows, [*main, *own[:MOST_EXAMINED_FLOWS]]),
        findings=find(traffic, own, losses, lead),
        reordering=_reordering(traffic, transfer.flows),
        left_out=[*found.left_out, *_left_out(found, traffic, transfer, until_s)],
        main_flows=main,
        timeline=read_timeline(traffic, main, _reaching(span, lead)),
        losses=losses,
        limits=dict(zip((flow.id for flow in main), limits_of(start, main), strict=True)),
    )


def _flows_of(traffic: Traffic, conversation: Diagnosis) -> list[Flow]:
    """Largest first."""
    connections = f"""SELECT own.id FROM connection_rows own
        JOIN connection_rows first USING (set_id, client, server, server_port)
        WHERE first.id = {conversation.id}"""
    return traffic.largest(MOST_LEADING_FLOWS, f"connection_id IN ({connections})")


def _stalled_first(flows: Sequence[Flow], conversation: Diagnosis) -> list[Flow]:
    """The main flows: the larger direction of each connection that stalled, then the largest."""
    stalled = (
        next((flow for flow in flows if stall.client_port in (flow.src_port, flow.dst_port)), None)
        for stall in conversation.stalls
    )
    ranked = {flow.id: flow for flow in (*filter(None, stalled), *flows)}
    return sorted([*ranked.values()][: focus.MOST_MAIN_FLOWS], key=lambda flow: flow.id)


def _reaching(span: Span, conversation: Diagnosis | None) -> Span:
    """Widened to the conversation's waits, unless a long silence lies between."""
    if conversation is None:
        return span
    from_s = min(span[0], conversation.start_s)
    until_s = max(span[1], conversation.start_s + conversation.duration_s)
    busy_s = span[1] - span[0] + conversation.duration_s
    return (from_s, until_s) if until_s - from_s <= focus.LONGEST_SILENCE * busy_s else span


def _including(listed: Sequence[Flow], wanted: Sequence[Flow]) -> list[Flow]:
    """A flow that the report speaks of takes the place of the least of those listed."""
    ranked = sorted(listed, key=lambda flow: (not flow.lost_segments, -flow.data_bytes))
    kept = [*{flow.id: flow for flow in (*wanted, *ranked)}.values()][: len(listed)]
    return sorted(kept, key=lambda flow: flow.id)


def _reordering(traffic: Traffic, flows: Sequence[Flow]) -> Reordering | None:
    flow = max(flows, key=lambda flow: flow.reordered_segments or 0)
    if not flow.reordered_segments:
        return None
    if (until_s := focus.time_of_segment([flow], MOST_REORDERING_SEGMENTS)) is not None:
        traffic = traffic.between(None, until_s)
    return reordering(traffic, flow)


def _left_out(
    found: Survey, traffic: Traffic, transfer: Transfer, examined_until_s: float | None
) -> Iterator[str]:
    if found.is_bulk and (rivals := focus.rivals(transfer, traffic.transfers)):
        more = "At least " if traffic.flow_count > len(traffic.leading_flows) else ""
        yield (
            f"{more}{counted(len(rivals), 'other transfer')} got no verdict or prediction;"
            " choose one with --flow."
        )
    if unlisted := traffic.flow_count - len(found.flows):
        yield f"{counted(unlisted, 'small flow')} counted but not listed; `pathlens flows` has all."
    if examined_until_s is not None:
        yield (
            f"Causes of loss and limits are charted up to {examined_until_s:,.1f} s;"
            " --from chooses a later stretch."
        )
