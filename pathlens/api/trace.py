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
    """The flows of some input, as `load` returns them. Close it, or use it in a `with` block.

    Each command is a method, whose result prints as the command does.

    Examples
    --------
    >>> with pathlens.load("sample_traces/false-sharing.pcap.zst") as trace:
    ...     len(trace.flows())
    2
    """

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
        """Each flow's loss, reordering, delay and limit, and the capture's health.

        Parameters
        ----------
        events
            Also list each loss, spurious retransmission and reordering, with its frame.
        reordering
            Also measure reordering (RFC 4737, 5236), and look for spraying.

        Returns
        -------
        FlowListing

        Examples
        --------
        >>> with pathlens.load("sample_traces/rtp-calls.pcap.zst") as trace:
        ...     [flow.lost_segments for flow in trace.flows()]
        [21, 47, 59]
        """
        found = list_flows(self._traffic, with_events=events, with_reordering=reordering)
        return FlowListing._of(found)

    @_reads_store
    def explain(self, *, top: int = MOST_CONVERSATIONS) -> Explanation:
        """Where each conversation's time went, and whose fault that is.

        Parameters
        ----------
        top
            Of more conversations than this, diagnose those that stand out.

        Returns
        -------
        Explanation

        Examples
        --------
        >>> with pathlens.load("sample_traces/programs/slow-shop.pcap.zst") as trace:
        ...     first = trace.explain().conversations[0]
        >>> first.server_port, first.cause, first.side
        (8080, 'server-time', 'server')
        """
        return Explanation._of(explain(self._traffic, top))

    def series(self, flow: Flow | int) -> FlowSeries:
        """A flow's segments as NumPy arrays.

        Parameters
        ----------
        flow
            From `flows()`, or its id.

        Returns
        -------
        FlowSeries

        Examples
        --------
        >>> with pathlens.load("sample_traces/false-sharing.pcap.zst") as trace:
        ...     print(trace.series(1).lost.sum())
        39
        """
        return self.series_of([flow])[0]

    def losses(self, flow: Flow | int) -> Losses:
        """When each of a flow's losses was sent, and the probability of each cause.

        Parameters
        ----------
        flow
            From `flows()`, or its id.

        Returns
        -------
        Losses
            Arrays `time_s` and `frame`, and the probabilities `congestion`, `systemic`, `policer`.

        Examples
        --------
        >>> with pathlens.load("sample_traces/false-sharing.pcap.zst") as trace:
        ...     len(trace.losses(1).time_s)
        39
        """
        return self.losses_of([flow])[0]

    def limits(self, flow: Flow | int) -> Limits:
        """What held a flow back, from when to when.

        Parameters
        ----------
        flow
            From `flows()`, or its id.

        Returns
        -------
        Limits
            `spans`, each with `start_s`, `end_s` and `limit`; and any `policer`.

        Examples
        --------
        >>> with pathlens.load("sample_traces/both-ends-sender.pcap.zst") as trace:
        ...     trace.limits(1).spans[0].limit
        'slow-start'
        """
        return self.limits_of([flow])[0]

    @_reads_store
    def series_of(self, flows: Iterable[Flow | int]) -> list[FlowSeries]:
        """`series` for many flows, with one reading of the store.

        Parameters
        ----------
        flows
            From `flows()`, or their ids.

        Returns
        -------
        list of FlowSeries
            One for each flow, in the same order.

        Examples
        --------
        >>> with pathlens.load("sample_traces/false-sharing.pcap.zst") as trace:
        ...     [int(series.lost.sum()) for series in trace.series_of([1, 2])]
        [39, 37]
        """
        return list(map(FlowSeries._of, self._traffic.series_of(self._find(flows))))

    @_reads_store
    def losses_of(self, flows: Iterable[Flow | int]) -> list[Losses]:
        """`losses` for many flows, with one reading of the store.

        Parameters
        ----------
        flows
            From `flows()`, or their ids.

        Returns
        -------
        list of Losses
            One for each flow, in the same order.

        Examples
        --------
        >>> with pathlens.load("sample_traces/false-sharing.pcap.zst") as trace:
        ...     [len(losses.frame) for losses in trace.losses_of([1, 2])]
        [39, 37]
        """
        return list(map(Losses._of, features.losses_of(self._traffic, self._find(flows))))

    @_reads_store
    def limits_of(self, flows: Iterable[Flow | int]) -> list[Limits]:
        """`limits` for many flows, with one reading of the store.

        Parameters
        ----------
        flows
            From `flows()`, or their ids.

        Returns
        -------
        list of Limits
            One for each flow, in the same order.

        Examples
        --------
        >>> with pathlens.load("sample_traces/false-sharing.pcap.zst") as trace:
        ...     [limits.policer for limits in trace.limits_of([1, 2])]
        [None, None]
        """
        return list(map(Limits._of, features.limits_of(self._traffic, self._find(flows))))

    @_reads_store
    def between(self, from_s: Moment | None = None, until_s: Moment | None = None) -> "Trace":
        """The same flows for part of the time, without reading the input again.

        Parameters
        ----------
        from_s, until_s
            As for `load`.

        Returns
        -------
        Trace

        Examples
        --------
        >>> with pathlens.load("sample_traces/rtp-calls.pcap.zst") as trace:
        ...     round(trace.between(10, 15).flows()[0].duration_s)
        5
        """
        return Trace(self._traffic.between(from_s, until_s), self._is_anonymous)

    @_reads_store
    def only(self, *flows: Flow | int) -> "Trace":
        """Some of its flows, without reading the input again.

        Parameters
        ----------
        *flows
            From `flows()`, or their ids.

        Returns
        -------
        Trace

        Examples
        --------
        >>> with pathlens.load("sample_traces/false-sharing.pcap.zst") as trace:
        ...     print(trace.only(2))
        <Trace: 1 flow, 11.9 MB>
        """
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
        """Which flows share a bottleneck, and when.

        Parameters
        ----------
        tests
            The published tests to report beside the verdict, such as "rfc8382"; by default all.
        rtt_ratio
            Base round trips that are further apart than this are a mismatch.
        interval_level
            Of the intervals in Akella's tests.
        pairs_among
            So many of the largest flows get a verdict for every pair.
        max_flows
            So many of the largest flows are grouped.

        Returns
        -------
        Sharing

        Examples
        --------
        >>> with pathlens.load("sample_traces/false-sharing.pcap.zst") as trace:
        ...     (pair,) = trace.detect(tests=[]).pairs
        >>> pair.verdict, pair.kind
        ('false-shared', 'disjoint')
        """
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
        """A model of each path's loss.

        Parameters
        ----------
        losses
            "systemic" leaves out what queues and policers dropped; "all" keeps it.
        pool
            Take all flows for one path, whatever their hosts and round trips.
        by
            The keys of the labels that keep captures apart; by default all, or with `pool` none.
        path
            Fit only this path, counted from 1 in the order of their data.
        model
            Take this kind, such as "bernoulli" or "mmpp", whatever the comparison says.
        states
            Of an MMPP; by default BIC decides.
        split_s, hacker_states
            For Hacker's model: the gap that parts bursts, by default from the data; its states.
        seed
            Of the bootstrap.

        Returns
        -------
        FitResult
            A path with too few losses has no model, and says why.

        Examples
        --------
        >>> with pathlens.load("sample_traces/rtp-calls.pcap.zst", flows=":5003") as trace:
        ...     trace.fit().paths[0].model.kind
        'bernoulli'
        """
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
        """What each change would gain, from replays of the largest TCP transfer's path.

        Parameters
        ----------
        changes
            A `Change`, or several for a sweep. Without any, those worth trying are ranked.
        assume
            What you know of the path, in place of what would be inferred.
        links
            A file that describes parallel links, to balance the flows over.
        seed
            Of the simulations.

        Returns
        -------
        WhatIf

        Examples
        --------
        >>> with pathlens.load("sample_traces/both-ends-sender.pcap.zst") as trace:
        ...     more = trace.whatif(pathlens.Change(streams=4))
        >>> more.prediction.goodput_mbps > 5
        True
        """
        parallel = (
            None if links is None else replay.load_links(Path(links), anonymize=self._is_anonymous)
        )
        result = replay.whatif(self._traffic, changes, assume=assume, links=parallel, seed=seed)
        return WhatIf._of(result)

    @_reads_store
    def scenario(self, *, assume: replay.Assumptions | None = None, seed: int = 0) -> Scenario:
        """The likeliest path under the largest TCP transfer, to run, save or export.

        Parameters
        ----------
        assume, seed
            As for `whatif`.

        Returns
        -------
        Scenario

        Examples
        --------
        >>> with pathlens.load("sample_traces/both-ends-sender.pcap.zst") as trace:
        ...     trace.scenario(assume=pathlens.Assumptions(capacity_mbps=6)).save("path.json")
        """
        return replay.calibrate_scenario(self._traffic, assume=assume, seed=seed)

    @_reads_store
    def analyze(self, *, thorough: bool = False) -> Analysis:
        """Every stage, within a time budget. Nothing is written.

        Parameters
        ----------
        thorough
            Give each stage as much time as its own command takes.

        Returns
        -------
        Analysis

        Examples
        --------
        >>> with pathlens.load("sample_traces/programs/slow-shop.pcap.zst") as trace:
        ...     trace.analyze().conversations[0].cause
        'server-time'
        """
        return Analysis._of(analyze(self._traffic, thorough=thorough))

    @_reads_store
    def report(self, file: File, *, thorough: bool = False) -> Analysis:
        """Writes the HTML report.

        Parameters
        ----------
        file
            It may replace only an unchanged report.
        thorough
            Give each stage as much time as its own command takes.

        Returns
        -------
        Analysis
            What the report shows.

        Examples
        --------
        >>> with pathlens.load("sample_traces/programs/slow-shop.pcap.zst") as trace:
        ...     print(trace.report("shop.html").files.report)
        shop.html
        """
        check_output(Path(file), "report")
        analysis = analyze(self._traffic, thorough=thorough)
        return Analysis._of(write_report(analysis, Path(file), anonymize=self._is_anonymous))

    @_reads_store
    def sql(self, query: str) -> duckdb.DuckDBPyRelation:
        """Reads the store's views. They hold all the input, whatever is selected.

        Parameters
        ----------
        query
            In DuckDB's SQL. It can change nothing, and sees no file.

        Returns
        -------
        duckdb.DuckDBPyRelation
            Use its `fetchall()` or `df()` before the trace is closed.

        Examples
        --------
        >>> with pathlens.load("sample_traces/false-sharing.pcap.zst") as trace:
        ...     trace.sql("SELECT count(*) FROM losses").fetchall()
        [(76,)]
        """
        store = self._traffic.store
        if store.confined is None:
            store.confined = confine(open_copy(store) if self._is_anonymous else store)
        return run_query(store.confined, query)

    @_reads_store
    def save(self, file: File) -> None:
        """Writes all the input as a store, which every command takes in its place.

        Parameters
        ----------
        file
            It must not exist.

        Examples
        --------
        >>> with pathlens.load("sample_traces/rtp-calls.pcap.zst") as trace:
        ...     trace.save("calls.duckdb")
        """
        copy_store(self._traffic.store, Path(file))

    def close(self) -> None:
        """Frees its store, also for the traces that `between` and `only` made from it.

        Examples
        --------
        >>> trace = pathlens.load("sample_traces/rtp-calls.pcap.zst")
        >>> trace.close()
        >>> trace
        <Trace: closed>
        """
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
