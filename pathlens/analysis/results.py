"""What `analyze` finds. Its fields are the keys of summary.json."""

from dataclasses import dataclass, field
from pathlib import Path

from pathlens import detect, replay
from pathlens.analysis import focus
from pathlens.analysis.event_log import EventLog
from pathlens.analysis.findings import TransferFinding
from pathlens.analysis.timeline import SHORTEST_BIN_S, Span, Timeline
from pathlens.analysis.waterfall import Waterfall
from pathlens.diagnosis.diagnosis import Diagnosis
from pathlens.diagnosis.overview import Overview
from pathlens.diagnosis.terms import RATE_CAUSES
from pathlens.diagnosis.verdict import LimitVerdict, TransferTotals
from pathlens.features import Capture, Flow, Limits, Losses, Reordering, Totals
from pathlens.features.selection import Selection
from pathlens.fit import FitResult, ModelFile, PathFit
from pathlens.replay import NOTICEABLE

#: Less delay is no help at the cost of more than this share of the goodput.
TOLERABLE_COST = 0.2
MOST_ACTIONS = 3

_FOR_PLOTS = {"json": False}


@dataclass(frozen=True)
class Files:
    """What was written. A store that is the input is not copied, and a model may be withheld."""

    report: Path
    summary: Path | None = None
    model: Path | None = None
    store: Path | None = None


@dataclass(frozen=True, kw_only=True)
class Survey:
    """What needs no test, model or replay."""

    overview: Overview
    #: Those that stand out, failures and faults first.
    conversations: list[Diagnosis]
    #: On the largest transfer.
    verdict: LimitVerdict
    capture: Capture
    selection: Selection
    #: Of all the selected flows.
    totals: Totals
    transfer: TransferTotals | None = None
    #: Of the conversation in trouble, or else of that transfer.
    findings: list[TransferFinding] = field(default_factory=list)
    #: Of the transfer's most reordered flow.
    reordering: Reordering | None = None
    #: In the order of their ids.
    flows: list[Flow]
    #: What the time budget passed over, and how to ask for it.
    left_out: list[str] = field(default_factory=list)
    #: The conversations of the largest transfer, as one.
    subject: Diagnosis | None = field(default=None, metadata=_FOR_PLOTS)
    main_flows: list[Flow] = field(default_factory=list, metadata=_FOR_PLOTS)
    timeline: Timeline | None = field(default=None, metadata=_FOR_PLOTS)
    #: Both by flow id.
    losses: dict[int, Losses] = field(default_factory=dict, metadata=_FOR_PLOTS)
    limits: dict[int, Limits] = field(default_factory=dict, metadata=_FOR_PLOTS)
    #: By conversation id.
    waterfalls: dict[int, Waterfall] = field(default_factory=dict, metadata=_FOR_PLOTS)
    event_log: EventLog | None = field(default=None, metadata=_FOR_PLOTS)

    @property
    def span_s(self) -> Span:
        """The time that is charted."""
        if self.timeline:
            return self.timeline.from_s, self.timeline.until_s
        from_s = min((it.start_s for it in self.conversations), default=0.0)
        until_s = max((it.start_s + it.duration_s for it in self.conversations), default=1.0)
        return from_s, max(until_s, from_s + SHORTEST_BIN_S)

    @property
    def is_busy(self) -> bool:
        """Whether much of the data belongs to other transfers than the largest."""
        return self.transfer is not None and not focus.dominates(self.transfer, self.totals)

    @property
    def is_call(self) -> bool:
        own = self.transfer
        return own is not None and focus.is_call(own, own, self.totals)

    @property
    def is_bulk(self) -> bool:
        """Whether the capture is about one transfer, whose rate is the question, or one call."""
        own = self.subject
        if self.transfer is None or not self.conversations or self.is_call:
            return self.transfer is not None
        lasted_s = own.duration_s if own else self.transfer.duration_s
        is_outlasted = any(
            talk.lost_s > lasted_s and not talk.nothing_wrong for talk in self.conversations
        )
        if self.is_busy or is_outlasted:
            return False
        if own is None or (own.clues.is_sealed and own.cause == "unexplained"):
            return not (own and own.has_failed)
        is_held_back = own.cause in RATE_CAUSES and own.cause in own.faults
        return is_held_back and self.verdict.limit is not None and not own.has_failed

    @property
    def diagnosis(self) -> Diagnosis | None:
        """The conversation to lead with."""
        return self.subject if self.is_bulk else next(iter(self.conversations), None)


@dataclass(frozen=True, kw_only=True)
class Analysis(Survey):
    sharing: detect.Sharing
    fit: FitResult
    whatif: replay.WhatIf
    files: Files | None = None

    @property
    def has_groups(self) -> bool:
        """Whether sharing was decided for two flows or more."""
        grouped = sum(len(group.flows) for group in self.sharing.groups)
        return grouped > 1 or bool(self.sharing.timeline)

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
