"""An opened input, and the questions that can be asked of it."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from pathlib import Path
from typing import Concatenate, ParamSpec, Self, TypeVar

import duckdb

from pathlens import detect, features, fit, replay
from pathlens.analysis.stages import analyze
from pathlens.api.figures import panels_of
from pathlens.api.outputs import write_report
from pathlens.api.results import (
    Analysis,
    Explanation,
    File,
    FitResult,
    FlowListing,
    FlowSeries,
    Limits,
    Losses,
    Plotted,
    Sharing,
    WhatIf,
)
from pathlens.diagnosis.explanation import MOST_CONVERSATIONS, explain
from pathlens.errors import UsageError
from pathlens.features import Flow, Traffic
from pathlens.features.listing import list_flows
from pathlens.features.selection import Moment
from pathlens.features.withholding import withholding
from pathlens.files import check_output
from pathlens.fit import WhichLosses
from pathlens.path import Scenario
from pathlens.reports.figures.catalogue import Panel
from pathlens.store import copy_store
from pathlens.store.copy import open_copy
from pathlens.store.user_queries import confine, run_query
from pathlens.wording import counted, size

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def _reads_store(
    method: Callable[Concatenate["Trace", Arguments], Result],
) -> Callable[Concatenate["Trace", Arguments], Result]:
    """Whatever has become of the store is raised as a `PathlensError`."""

    @wraps(method)
    def guarded(trace: "Trace", /, *given: Arguments.args, **named: Arguments.kwargs) -> Result:
        if trace._traffic.store.is_closed:
            raise UsageError("This Trace is closed. Ask it within its `with` block, or load again.")
        with withholding((), when=trace._is_anonymous), trace._traffic.store.explaining_failures():
            return method(trace, *given, **named)

    return guarded


class Trace(Plotted):
    """The flows of some input, as `load` returns them. Close it, or use it in a `with` block."""

    _FIGURE = "time-sequence"

    def __init__(self, _traffic: Traffic, _is_anonymous: bool) -> None:
        self._traffic, self._is_anonymous = _traffic, _is_anonymous

    def __repr__(self) -> str:
        if self._traffic.store.is_closed:
            return "<Trace: closed>"
        totals = self._traffic.totals
        return f"<Trace: {counted(totals.flow_count, 'flow')}, {size(totals.data_bytes)}>"

    @_reads_store
    def flows(self, *, events: bool = False, reordering: bool = False) -> FlowListing:
        """Each flow's loss, reordering, delay and limit, and the capture's health."""
        found = list_flows(self._traffic, with_events=events, with_reordering=reordering)
        return FlowListing._of(found)

    @_reads_store
    def explain(self, *, top: int = MOST_CONVERSATIONS) -> Explanation:
        """Where each conversation's time went. Of more than `top`, those that stand out."""
        return Explanation._of(explain(self._traffic, top))

    def series(self, flow: Flow | int) -> FlowSeries:
        """A flow's segments as NumPy arrays."""
        return self.series_of([flow])[0]

    def losses(self, flow: Flow | int) -> Losses:
        """When each of a flow's losses was sent, and the probability of each cause."""
        return self.losses_of([flow])[0]

    def limits(self, flow: Flow | int) -> Limits:
        """What held a flow back, from when to when."""
        return self.limits_of([flow])[0]

    @_reads_store
    def series_of(self, flows: Iterable[Flow | int]) -> list[FlowSeries]:
        """`series` for many flows, with one reading of the store.

        Parameters
        ----------
        flows
            Flows from `flows()`, or their ids.

        Returns
        -------
        list of FlowSeries
            One for each flow, in the same order.

        Examples
        --------
        ``sum(series.lost.sum() for series in trace.series_of(trace.flows()))``
        """
        return list(map(FlowSeries._of, self._traffic.series_of(self._find(flows))))

    @_reads_store
    def losses_of(self, flows: Iterable[Flow | int]) -> list[Losses]:
        """`losses` for many flows. It takes and orders them as `series_of` does."""
        return list(map(Losses._of, features.losses_of(self._traffic, self._find(flows))))

    @_reads_store
    def limits_of(self, flows: Iterable[Flow | int]) -> list[Limits]:
        """`limits` for many flows. It takes and orders them as `series_of` does."""
        return list(map(Limits._of, features.limits_of(self._traffic, self._find(flows))))

    @_reads_store
    def between(self, from_s: Moment | None = None, until_s: Moment | None = None) -> "Trace":
        """The same flows for part of the time, without reading the input again."""
        return Trace(self._traffic.between(from_s, until_s), self._is_anonymous)

    @_reads_store
    def only(self, *flows: Flow | int) -> "Trace":
        """Some of its flows, without reading the input again."""
        if not flows:
            raise UsageError("Give at least one flow from flows(), or its id.")
        return Trace(self._traffic.only(self._find(flows)), self._is_anonymous)

    @_reads_store
    def detect(
        self,
        *,
        tests: Iterable[str] | None = None,
        rtt_ratio: float = detect.Settings.rtt_ratio,
        interval_level: float = detect.Settings.interval_level,
        pairs_among: int = detect.Settings.pairs_among,
        max_flows: int = detect.Settings.max_flows,
    ) -> Sharing:
        """Which flows share a bottleneck."""
        settings = detect.Settings(
            rtt_ratio=rtt_ratio,
            interval_level=interval_level,
            pairs_among=pairs_among,
            max_flows=max_flows,
        )
        return Sharing._of(detect.detect_by_capture(self._traffic, settings, tests))

    @_reads_store
    def fit(
        self,
        *,
        losses: WhichLosses = "systemic",
        pool: bool = False,
        by: str | Iterable[str] = (),
        path: int | None = None,
        model: str | None = None,
        states: int | None = None,
        split_s: float | None = None,
        hacker_states: int = fit.FitOptions.hacker_states,
        seed: int = 0,
    ) -> FitResult:
        """A model of each path's loss."""
        options = fit.FitOptions(
            losses=losses,
            pool=pool,
            by=(by,) if isinstance(by, str) else tuple(by),
            path=path,
            model=model,
            states=states,
            split_s=split_s,
            hacker_states=hacker_states,
            seed=seed,
        )
        return FitResult._of(fit.fit(self._traffic, options))

    @_reads_store
    def whatif(
        self,
        changes: replay.Change | Sequence[replay.Change] = (),
        *,
        assume: replay.Assumptions | None = None,
        links: File | None = None,
        seed: int = 0,
    ) -> WhatIf:
        """What each change would gain; without any, the changes worth trying."""
        parallel = (
            None if links is None else replay.load_links(Path(links), anonymize=self._is_anonymous)
        )
        result = replay.whatif(self._traffic, changes, assume=assume, links=parallel, seed=seed)
        return WhatIf._of(result)

    @_reads_store
    def scenario(self, *, assume: replay.Assumptions | None = None, seed: int = 0) -> Scenario:
        """The likeliest path under the largest TCP transfer, to run, save or export."""
        return replay.calibrate_scenario(self._traffic, assume=assume, seed=seed)

    @_reads_store
    def analyze(self, *, thorough: bool = False) -> Analysis:
        """Every stage, within a time budget. Nothing is written."""
        return Analysis._of(analyze(self._traffic, thorough=thorough))

    @_reads_store
    def report(self, file: File, *, thorough: bool = False) -> Analysis:
        """Writes the HTML report, and returns what it shows."""
        check_output(Path(file), "report")
        analysis = analyze(self._traffic, thorough=thorough)
        return Analysis._of(write_report(analysis, Path(file), anonymize=self._is_anonymous))

    @_reads_store
    def sql(self, query: str) -> duckdb.DuckDBPyRelation:
        """Reads the store's views. They hold all the input, whatever is selected."""
        store = self._traffic.store
        if store.confined is None:
            store.confined = confine(open_copy(store) if self._is_anonymous else store)
        return run_query(store.confined, query)

    @_reads_store
    def save(self, file: File) -> None:
        """Writes all the input as a new store."""
        copy_store(self._traffic.store, Path(file))

    def close(self) -> None:
        """Also closes the traces that `between` and `only` made from this one."""
        self._traffic.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @_reads_store
    def _panel(self, figure: str) -> Panel:
        return panels_of(self._traffic, [figure])[0]

    def _find(self, flows: Iterable[Flow | int]) -> list[Flow]:
        wanted = [flow.id if isinstance(flow, Flow) else flow for flow in flows]
        among = "id::VARCHAR IN (SELECT unnest(?::JSON::VARCHAR[]))"
        found = self._traffic.flows_where(among, [json.dumps(list(map(str, wanted)))])
        by_id = {str(flow.id): flow for flow in found}
        if missing := [flow_id for flow_id in wanted if str(flow_id) not in by_id]:
            raise UsageError(
                f"There is no flow {missing[0]!r} here. Give a flow from flows(), or its id."
            )
        return [by_id[str(flow_id)] for flow_id in wanted]
