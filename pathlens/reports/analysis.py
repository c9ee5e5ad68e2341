"""Every stage on one input, within a time budget: what `analyze` and `report` are made from."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path

from pathlens import detect, replay
from pathlens.features import (
    Capture,
    Flow,
    Limits,
    Losses,
    Reordering,
    Traffic,
    describe_capture,
    limits_of,
    losses_of,
    reordering,
)
from pathlens.features.selection import Selection
from pathlens.fit import FitOptions, FitResult, ModelFile, PathFit, fit
from pathlens.ingest import Progress
from pathlens.replay.prediction import NOTICEABLE
from pathlens.reports import focus
from pathlens.reports.findings import Finding, find
from pathlens.reports.timeline import Timeline, read_timeline
from pathlens.reports.totals import Totals, add_up
from pathlens.reports.verdict import Verdict, judge, without_flows
from pathlens.reports.wording import counted

#: Announces a step of the work by name, and may take its progress.
Steps = Callable[[str], AbstractContextManager[Progress | None]]

#: Causes and limits are charted for this many lossy flows and segments: about a second's work.
MOST_EXAMINED_FLOWS = 32
MOST_EXAMINED_SEGMENTS = 2_000_000
#: Spraying shows in the start of a flow as well as in all of it.
MOST_REORDERING_SEGMENTS = 100_000
#: A transfer with this share of all the data is what the capture is about.
DOMINANT_SHARE = 0.8
#: Less delay is no help at the cost of more than this share of the goodput.
TOLERABLE_COST = 0.2
MOST_ACTIONS = 3

_FOR_PLOTS = {"json": False}


@dataclass(frozen=True)
class MainTransfer(Totals):
    """The largest transfer: the streams from one host to another."""

    protocol: str
    src: str
    dst: str
    flows: list[int]
    #: Streams far slower than the rest, or that kept the transfer waiting.
    stragglers: list[int]


@dataclass(frozen=True)
class Files:
    """What was written. A store that is the input is not copied, and a model may be withheld."""

    report: Path
    summary: Path | None = None
    model: Path | None = None
    store: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Analysis:
    verdict: Verdict
    capture: Capture
    selection: Selection
    #: Of all the selected flows.
    totals: Totals
    transfer: MainTransfer | None = None
    findings: list[Finding] = field(default_factory=list)
    #: Of the transfer's most reordered flow.
    reordering: Reordering | None = None
    #: In the order of their ids.
    flows: list[Flow]
    sharing: detect.Sharing
    fit: FitResult
    whatif: replay.WhatIf
    #: What the time budget passed over, and how to ask for it.
    left_out: list[str] = field(default_factory=list)
    files: Files | None = None
    main_flows: list[Flow] = field(default_factory=list, metadata=_FOR_PLOTS)
    timeline: Timeline | None = field(default=None, metadata=_FOR_PLOTS)
    #: Both by flow id.
    losses: dict[int, Losses] = field(default_factory=dict, metadata=_FOR_PLOTS)
    limits: dict[int, Limits] = field(default_factory=dict, metadata=_FOR_PLOTS)

    @property
    def is_busy(self) -> bool:
        """Whether much of the data belongs to other transfers than the largest."""
        return self.transfer is not None and _is_busy(self.transfer, self.totals)

    @property
    def has_groups(self) -> bool:
        """Whether sharing was decided for two flows or more."""
        return sum(len(group.flows) for group in self.sharing.groups) > 1

    @property
    def main_path(self) -> PathFit | None:
        """The fit to show: one that has a model if any does, and then the largest transfer's."""
        return min(
            self.fit.paths,
            key=lambda path: (path.model is None, not self.is_own(path)),
            default=None,
        )

    def is_own(self, path: PathFit) -> bool:
        """Whether the largest transfer takes this path."""
        return self.transfer is not None and not set(path.flows).isdisjoint(self.transfer.flows)

    @property
    def model_file(self) -> ModelFile | None:
        """The main path's loss model, with the rest of the path if that is the one replayed."""
        path, replayed = self.main_path, self.whatif.path
        if path is None:
            return None
        if replayed is None or not any(flow.id in path.flows for flow in self.whatif.flows):
            return path.model_file()
        return path.model_file(replayed.path_settings())

    @property
    def actions(self) -> list[replay.Suggestion]:
        """The changes that help most: those that can be deployed today, then a research one."""
        helpful = list(filter(self.would_help, self.whatif.suggestions))
        research = [each for each in helpful if not each.deployable]
        return [*(each for each in helpful if each.deployable), *research[:1]][:MOST_ACTIONS]

    def would_help(self, suggestion: replay.Suggestion) -> bool:
        """It must beat the capture too, and not only a replay that fell short of the capture."""
        effect, observed = suggestion.prediction, self.whatif.observed
        if effect is None or observed is None:
            return False
        if effect.verdict in ("faster", "uncertain"):
            return effect.goodput_mbps > (1 + NOTICEABLE) * observed.goodput_mbps
        is_cheap = effect.goodput_mbps > (1 - TOLERABLE_COST) * observed.goodput_mbps
        is_cut = effect.queue_delay_range_ms[1] < (observed.queue_delay_ms or 0.0)
        return effect.verdict == "less-delay" and is_cheap and is_cut


def silently(_: str) -> AbstractContextManager[None]:
    return nullcontext()


def analyze(traffic: Traffic, *, thorough: bool = False, steps: Steps = silently) -> Analysis:
    """Summarises every flow, and looks into the largest transfers.

    With `thorough`, each stage does as much as its own command would.
    """
    with steps("Testing for shared bottlenecks"):
        sharing = detect.detect(traffic, None if thorough else detect.QUICK)
    with steps("Fitting loss models"):
        fitted = fit(traffic, FitOptions(quick=not thorough))
    with steps("Replaying changes"):
        whatif = replay.whatif(traffic, quick=not thorough, sharing=sharing)
    with steps("Summarising"):
        capture, totals = describe_capture(traffic), add_up(traffic, traffic.flows)
        analysis = Analysis(
            verdict=without_flows(capture),
            capture=capture,
            selection=traffic.selection,
            totals=totals,
            flows=focus.listed(traffic.flows),
            sharing=sharing,
            fit=fitted,
            whatif=whatif,
        )
        return _with_transfer(analysis, traffic) if traffic.transfers else analysis


def summarise(traffic: Traffic, capture: Capture, totals: Totals) -> tuple[MainTransfer, Verdict]:
    """The largest transfer, of which there must be one, and what held it back."""
    largest = traffic.transfers[0]
    is_all = len(largest.flows) == len(traffic.flows)
    first = largest.flows[0]
    transfer = MainTransfer(
        **vars(totals if is_all else add_up(traffic, largest.flows)),
        protocol=first.protocol,
        src=first.src,
        dst=first.dst,
        flows=[flow.id for flow in largest.flows],
        # Streams that wait for their application lag for no fault of the network.
        stragglers=[it.id for it in largest.stragglers if it.limit not in ("application", None)],
    )
    noun = "transfer" if first.protocol == "tcp" else "stream"
    subject = f"The largest {noun}" if _is_busy(transfer, totals) else f"The {noun}"
    return transfer, judge(largest, transfer, capture, subject)


def _with_transfer(analysis: Analysis, traffic: Traffic) -> Analysis:
    transfer, verdict = summarise(traffic, analysis.capture, analysis.totals)
    own = traffic.transfers[0].flows
    beside = focus.around(own, traffic.flows, analysis.totals.duration_s)
    main = focus.main_flows(own, beside)
    lossy = focus.largest_first([flow for flow in own if flow.lost_segments])[:MOST_EXAMINED_FLOWS]
    examined = list({flow.id: flow for flow in (*main, *lossy)}.values())
    until_s = focus.time_of_segment(examined, MOST_EXAMINED_SEGMENTS)
    start = traffic if until_s is None else traffic.between(None, until_s)
    losses = dict(zip((flow.id for flow in examined), losses_of(start, examined), strict=True))
    span = beside if _is_busy(transfer, analysis.totals) else [*own, *main]
    return replace(
        analysis,
        verdict=verdict,
        transfer=transfer,
        findings=find(traffic, own, losses),
        reordering=_reordering(traffic, own),
        left_out=list(_left_out(analysis, traffic, until_s)),
        main_flows=main,
        timeline=read_timeline(traffic, main, span) if _has_segments(traffic, main) else None,
        losses=losses,
        limits=dict(zip((flow.id for flow in main), limits_of(start, main), strict=True)),
    )


def _has_segments(traffic: Traffic, flows: Sequence[Flow]) -> bool:
    query = f"SELECT true FROM segment_rows WHERE {traffic.condition(flows)} LIMIT 1"
    return bool(traffic.store.value(query))


def _reordering(traffic: Traffic, flows: Sequence[Flow]) -> Reordering | None:
    flow = max(flows, key=lambda flow: flow.reordered_segments or 0)
    if not flow.reordered_segments:
        return None
    if (until_s := focus.time_of_segment([flow], MOST_REORDERING_SEGMENTS)) is not None:
        traffic = traffic.between(None, until_s)
    return reordering(traffic, flow)


def _is_busy(transfer: Totals, everything: Totals) -> bool:
    return transfer.data_bytes < DOMINANT_SHARE * everything.data_bytes


def _left_out(
    analysis: Analysis, traffic: Traffic, examined_until_s: float | None
) -> Iterator[str]:
    floor_bytes = focus.RIVAL_SHARE * traffic.transfers[0].data_bytes
    if others := sum(each.data_bytes >= floor_bytes for each in traffic.transfers[1:]):
        yield (
            f"{counted(others, 'smaller transfer')} got no verdict or prediction;"
            " choose one with --flow."
        )
    if unlisted := len(traffic.flows) - len(analysis.flows):
        yield f"{counted(unlisted, 'small flow')} counted but not listed; `pathlens flows` has all."
    if examined_until_s is not None:
        yield (
            f"Causes of loss and limits are charted up to {examined_until_s:,.1f} s;"
            " --from chooses a later stretch."
        )
    yield from analysis.sharing.left_out
