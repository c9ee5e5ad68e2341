"""Every stage on one input, within a time budget: what `analyze` and `report` are made from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from pathlens import detect, replay
from pathlens.analysis import focus
from pathlens.analysis.explanation import explain
from pathlens.analysis.findings import find
from pathlens.analysis.results import Analysis
from pathlens.analysis.timeline import read_timeline
from pathlens.analysis.verdict import assess, without_flows
from pathlens.features import (
    Flow,
    Reordering,
    Traffic,
    Transfer,
    limits_of,
    losses_of,
    reordering,
)
from pathlens.fit import FitOptions, fit
from pathlens.ingest import Progress
from pathlens.ingest.streams import BULK_BYTES
from pathlens.wording import counted

#: Announces a step of the work by name, and may take its progress.
Steps = Callable[[str], AbstractContextManager[Progress | None]]

MOST_CONVERSATIONS = 40
#: Causes and limits are charted for this many lossy flows and segments: about a second's work.
MOST_EXAMINED_FLOWS = 32
MOST_EXAMINED_SEGMENTS = 2_000_000
#: Spraying shows in the start of a flow as well as in all of it.
MOST_REORDERING_SEGMENTS = 100_000


def silently(_: str) -> AbstractContextManager[None]:
    return nullcontext()


def analyze(traffic: Traffic, *, thorough: bool = False, steps: Steps = silently) -> Analysis:
    """Summarises every flow, and looks into one transfer.

    With `thorough`, each stage does as much as its own command would.
    """
    transfer = focus.subject(traffic)
    with steps("Dividing the time among causes"):
        explained = explain(traffic, MOST_CONVERSATIONS)
    with steps("Testing for shared bottlenecks"):
        sharing = detect.detect(traffic, None if thorough else detect.QUICK)
    with steps("Fitting loss models"):
        fitted = fit(traffic, FitOptions(quick=not thorough))
    with steps("Replaying changes"):
        replayed = transfer if transfer and transfer.flows[0].protocol == "tcp" else None
        whatif = replay.whatif(
            traffic, quick=not thorough, sharing=sharing, transfer=replayed, fitted=fitted
        )
    with steps("Summarising"):
        capture = explained.capture
        analysis = Analysis(
            overview=explained.overview,
            conversations=explained.conversations,
            left_out=explained.left_out,
            verdict=without_flows(capture),
            capture=capture,
            selection=traffic.selection,
            totals=traffic.totals,
            flows=focus.listed(traffic),
            sharing=sharing,
            fit=fitted,
            whatif=whatif,
        )
        return _with_transfer(analysis, traffic, transfer) if transfer else analysis


def _with_transfer(analysis: Analysis, traffic: Traffic, transfer: Transfer) -> Analysis:
    figures, verdict = assess(traffic, transfer, analysis.capture)
    own = transfer.flows
    beside = focus.around(own, traffic.leading_flows, traffic.totals.duration_s)
    main = focus.main_flows(own, beside)
    lossy = focus.largest_first([flow for flow in own if flow.lost_segments])[:MOST_EXAMINED_FLOWS]
    examined = list({flow.id: flow for flow in (*main, *lossy)}.values())
    until_s = focus.time_of_segment(examined, MOST_EXAMINED_SEGMENTS)
    start = traffic if until_s is None else traffic.between(None, until_s)
    losses = dict(zip((flow.id for flow in examined), losses_of(start, examined), strict=True))
    span = [*own, *main] if focus.dominates(figures, traffic.totals) else beside
    return replace(
        analysis,
        verdict=verdict,
        transfer=figures,
        findings=find(traffic, own, losses),
        reordering=_reordering(traffic, own),
        left_out=[*analysis.left_out, *_left_out(analysis, traffic, transfer, until_s)],
        main_flows=main,
        timeline=read_timeline(traffic, main, span),
        losses=losses,
        limits=dict(zip((flow.id for flow in main), limits_of(start, main), strict=True)),
    )


def _reordering(traffic: Traffic, flows: Sequence[Flow]) -> Reordering | None:
    flow = max(flows, key=lambda flow: flow.reordered_segments or 0)
    if not flow.reordered_segments:
        return None
    if (until_s := focus.time_of_segment([flow], MOST_REORDERING_SEGMENTS)) is not None:
        traffic = traffic.between(None, until_s)
    return reordering(traffic, flow)


def _left_out(
    analysis: Analysis, traffic: Traffic, transfer: Transfer, examined_until_s: float | None
) -> Iterator[str]:
    rivals = focus.rivals(transfer, traffic.transfers)
    if rivals and (transfer.data_bytes >= BULK_BYTES or not analysis.conversations):
        more = "At least " if traffic.flow_count > len(traffic.leading_flows) else ""
        yield (
            f"{more}{counted(len(rivals), 'other transfer')} got no verdict or prediction;"
            " choose one with --flow."
        )
    if unlisted := traffic.flow_count - len(analysis.flows):
        yield f"{counted(unlisted, 'small flow')} counted but not listed; `pathlens flows` has all."
    if examined_until_s is not None:
        yield (
            f"Causes of loss and limits are charted up to {examined_until_s:,.1f} s;"
            " --from chooses a later stretch."
        )
    yield from analysis.sharing.left_out
