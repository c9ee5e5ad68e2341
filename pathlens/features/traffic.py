"""The selected flows of a store: what every later stage takes as its input."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

from pathlens import _core
from pathlens.errors import UsageError
from pathlens.features.selection import Selection
from pathlens.features.series import SERIES_COLUMNS, FlowSeries, split_by_flow
from pathlens.features.transfers import Transfer, find_transfers
from pathlens.ingest import Input, Progress, open_store
from pathlens.store import CaptureSet, Columns, Flow, Store, queries

#: What a window leaves as the whole flow has it. The rest is summarised again.
_WHOLE_FLOW_COLUMNS = "id, src, dst, dscp, clock_offset_ns, clock_skew_ppm"


class Traffic:
    """Close it, or use it in a `with` block, to release the store."""

    def __init__(self, store: Store, selection: Selection | None = None) -> None:
        self.store = store
        self.selection = selection or Selection()

    @cached_property
    def capture_sets(self) -> list[CaptureSet]:
        return list(queries.capture_sets(self.store).values())

    @cached_property
    def origin_ns(self) -> int:
        """The time of the input's first packet, from which all seconds are counted."""
        starts = (each.first_ns for each in self.capture_sets if each.first_ns is not None)
        return min(starts, default=0)

    @cached_property
    def flows(self) -> list[Flow]:
        """In the order of their ids, with totals for the selected time."""
        whole = queries.flows(self.store, "FROM flows", self.origin_ns)
        chosen = [flow for flow in whole if self.selection.includes(flow)]
        if self.selection.flows and not chosen:
            wanted = " or ".join(self.selection.flows)
            raise UsageError(f"No flow matches {wanted}. Give an id, HOST, :PORT or HOST:PORT.")
        return self._summarised_again(chosen) if self.selection.has_window else chosen

    @cached_property
    def transfers(self) -> list[Transfer]:
        """Largest first."""
        return find_transfers(self.flows)

    def between(self, from_s: float | None, until_s: float | None) -> "Traffic":
        """The same flows during part of the selected time. It shares this one's store."""
        own = self.selection
        from_s = max((it for it in (from_s, own.from_s) if it is not None), default=None)
        until_s = min((it for it in (until_s, own.until_s) if it is not None), default=None)
        return Traffic(self.store, replace(own, from_s=from_s, until_s=until_s))

    def only(self, flows: Sequence[Flow]) -> "Traffic":
        """Some of these flows, during the same time. It shares this one's store."""
        chosen = Traffic(
            self.store, replace(self.selection, flows=tuple(str(it.id) for it in flows))
        )
        chosen.flows = list(flows)
        return chosen

    def series(self, flow: Flow) -> FlowSeries:
        """About 200 bytes a segment while it loads: narrow a huge flow with `between` first."""
        return self.series_of([flow])[0]

    def series_of(self, flows: Sequence[Flow]) -> list[FlowSeries]:
        rows = self.segment_columns(flows, SERIES_COLUMNS)
        return split_by_flow(rows, flows, self.origin_ns, self.delay_floors_ns)

    def segment_columns(self, flows: Sequence[Flow], columns: str) -> Columns:
        """SQL expressions over these flows' selected `segment_rows`, each flow's in order."""
        return queries.segment_columns(self.store, columns, self.condition(flows))

    def condition(self, flows: Sequence[Flow]) -> str:
        """SQL that picks these flows' selected rows from `segment_rows` or a view of it."""
        among = queries.among("flow_id", [flow.id for flow in flows])
        return f"{among} AND {self.selection.time_condition(self.origin_ns)}"

    @cached_property
    def delay_floors_ns(self) -> dict[int, int | None]:
        return dict(
            self.store.connection.execute("SELECT id, delay_floor_ns FROM flows").fetchall()
        )

    def _summarised_again(self, flows: Sequence[Flow]) -> list[Flow]:
        among = queries.among("id", [flow.id for flow in flows])
        summarising = _core.Summarising(self.store.rows(f"FROM flows WHERE {among}"))
        for chunk in queries.segment_chunks(self.store, self.condition(flows)):
            summarising.add(chunk)
        summaries = summarising.finish()
        if not len(summaries["id"]):
            return []
        source = f"""SELECT * FROM (SELECT * EXCLUDE (src, dst, dscp) FROM batch)
            JOIN (SELECT {_WHOLE_FLOW_COLUMNS} FROM flows) USING (id)"""
        with self.store.registered(summaries):
            narrowed = queries.flows(self.store, source, self.origin_ns)
        outlines = {flow.id: flow for flow in flows if flow.is_outline}
        return [outlines[it.id].with_delays_of(it) if it.id in outlines else it for it in narrowed]

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def open_traffic(
    inputs: Iterable[Input],
    *,
    from_s: float | None = None,
    until_s: float | None = None,
    flows: Iterable[str | int] = (),
    filter: str | None = None,
    totals_only: bool = False,
    progress: Progress | None = None,
) -> Traffic:
    """With `totals_only`, a capture's segments may not be kept, so there are no series."""
    selection = Selection(from_s, until_s, tuple(map(str, flows)))
    totals_only = totals_only and not selection.has_window
    store = open_store(inputs, filter=filter, totals_only=totals_only, progress=progress)
    return Traffic(store, selection)
