"""The selected flows of a store: what every later stage takes as its input."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

from pathlens.errors import UsageError
from pathlens.features.selection import Moment, Selection
from pathlens.features.series import SERIES_COLUMNS, FlowSeries, split_by_flow
from pathlens.features.totals import FIELDS, Totals, add_up_columns
from pathlens.features.transfers import Transfer, find_transfers
from pathlens.features.window import narrow
from pathlens.ingest import Input, Keep, Progress, open_store
from pathlens.store import CaptureSet, Columns, Flow, Store, queries
from pathlens.store.flow_table import FlowTable
from pathlens.store.labels import Labels

#: As objects they take about 15 MB and a tenth of a second.
MOST_LEADING_FLOWS = 10_000
#: Enough for a 95th percentile that is good to a tenth of a percentile.
MOST_DELAY_SAMPLES = 200_000


class Traffic:
    """Close it, or use it in a `with` block, to release the store."""

    def __init__(self, store: Store, selection: Selection | None = None) -> None:
        self.store = store
        self.selection = (selection or Selection()).resolved(store)

    @cached_property
    def capture_sets(self) -> list[CaptureSet]:
        """Those that have the labels. Of those, the ones that the window meets, if it meets any."""
        ids, (from_ns, until_ns) = self.selection.set_ids, self.selection.bounds_ns(self.origin_ns)
        sets = [it for id, it in queries.capture_sets(self.store).items() if not ids or id in ids]
        met = [it for it in sets if (it.first_ns or 0) < until_ns and (it.last_ns or 0) >= from_ns]
        return met or sets

    @cached_property
    def origin_ns(self) -> int:
        """The time of the input's first packet, from which all seconds are counted."""
        return self.selection.origin_ns(self.store)

    @cached_property
    def flow_rows(self) -> str:
        """SQL for the selected rows of `flows`, with totals for the selected time."""
        selection = self.selection
        if selection.has_window:
            return narrow(self.store, self._ids, *selection.bounds_ns(self.origin_ns))
        return _among("flows", self._ids) if selection.flows or selection.labels else "flows"

    @cached_property
    def flow_count(self) -> int:
        return self.count("true")

    def count(self, condition: str) -> int:
        """How many of the selected flows meet a condition on the columns of `flows`."""
        return int(self.store.value(f"SELECT count(*) FROM {self.flow_rows} WHERE {condition}"))

    @cached_property
    def flows(self) -> list[Flow]:
        """All of them, at over 1 kB each. What must bear a million flows asks for fewer."""
        return self.flows_where("true")

    def flow_table(self) -> FlowTable:
        """All of them, in columns."""
        return queries.flow_table(self.store, f"FROM {self.flow_rows}", self.origin_ns)

    def flows_where(self, condition: str, parameters: Sequence[object] = ()) -> list[Flow]:
        """In the order of their ids."""
        source = f"FROM {self.flow_rows} WHERE {condition}"
        return queries.flows(self.store, source, self.origin_ns, parameters)

    def largest(self, count: int, where: str = "true", by: str = "data_bytes") -> list[Flow]:
        """Largest first. `by` names a column of `flows` that is also a field of `Flow`."""
        ranked = f"SELECT id FROM {self.flow_rows} WHERE {where} ORDER BY {by} DESC, id LIMIT ?"
        ids = self.store.columns(ranked, [min(count, self.flow_count)])["id"].tolist()
        flows = self.flows_where(queries.among("id", ids))
        return sorted(flows, key=lambda flow: -(getattr(flow, by) or 0))

    @cached_property
    def leading_flows(self) -> list[Flow]:
        """Largest first: all the flows, unless they are too many to look at one by one."""
        return self.largest(MOST_LEADING_FLOWS)

    @cached_property
    def transfers(self) -> list[Transfer]:
        """Those of the leading flows, largest first."""
        return find_transfers(sorted(self.leading_flows, key=lambda flow: flow.id))

    @cached_property
    def totals(self) -> Totals:
        totals = add_up_columns(
            queries.flow_figures(self.store, self.flow_rows, self.origin_ns, FIELDS)
        )
        stride = math.ceil((totals.data_segments or 1) / MOST_DELAY_SAMPLES)
        sampled = self.scan(
            "flow_id, time_ns, forward_delay_ns, rule_id", f"hash(time_ns) % {stride} = 0"
        )
        sample = queries.as_segments(sampled)
        p95_ms = self.store.value(f"SELECT quantile_cont(queue_delay_ns, 0.95) / 1e6 FROM {sample}")
        return replace(totals, queue_delay_p95_ms=p95_ms)

    def between(self, start: Moment | None, end: Moment | None) -> "Traffic":
        """The same flows during part of the selected time. It shares this one's store."""
        own = self.selection
        asked = replace(Selection.of(start, end), set_ids=own.set_ids).resolved(self.store)
        from_s = max((it for it in (asked.from_s, own.from_s) if it is not None), default=None)
        until_s = min((it for it in (asked.until_s, own.until_s) if it is not None), default=None)
        return Traffic(self.store, replace(own, from_s=from_s, until_s=until_s))

    def only(self, flows: Sequence[Flow]) -> "Traffic":
        """Some of these flows, during the same time. It shares this one's store."""
        ids = [flow.id for flow in flows]
        chosen = Traffic(
            self.store, replace(self.selection, flows=tuple(map(str, ids)), hosts=(), named=())
        )
        chosen._ids, chosen.flows = ids, list(flows)
        chosen.flow_rows = _among(self.flow_rows, ids)
        return chosen

    def series(self, flow: Flow) -> FlowSeries:
        """About 200 bytes a segment while it loads: narrow a huge flow with `between` first."""
        return self.series_of([flow])[0]

    def series_of(self, flows: Sequence[Flow]) -> list[FlowSeries]:
        rows = self.segment_columns(flows, SERIES_COLUMNS)
        return split_by_flow(rows, flows, self.origin_ns, self.delay_floors_ns(flows))

    def segment_columns(self, flows: Sequence[Flow], columns: str) -> Columns:
        """SQL expressions over these flows' selected `segment_rows`, each flow's in order."""
        during = self.selection.time_condition(self.origin_ns)
        return queries.segment_columns(self.store, [flow.id for flow in flows], columns, during)

    def condition(self, flows: Sequence[Flow] | None = None) -> str:
        """SQL that picks the selected `segment_rows`, of these flows or of all."""
        ids = self._ids if flows is None else [flow.id for flow in flows]
        during = self.selection.time_condition(self.origin_ns)
        return f"{queries.segments_among(self.store, ids)} AND {during}"

    def scan(self, columns: str, condition: str) -> str:
        """Names a table of the selected `segment_rows` that meet a condition, or of their sums.

        For a question of all the flows it is quicker than `condition`. Sums may come in parts.
        """
        during = self.selection.time_condition(self.origin_ns)
        query = f"SELECT {columns} FROM segment_rows WHERE {during} AND {condition}"
        return queries.scan_segments(self.store, self._ids, query)

    def delay_floors_ns(self, flows: Sequence[Flow]) -> dict[int, int | None]:
        source = _among("flows", [flow.id for flow in flows])
        query = f"SELECT id, delay_floor_ns FROM {source}"
        return dict(self.store.execute(query))

    @cached_property
    def _ids(self) -> Sequence[int]:
        """Of the flows that the selectors match, at whatever time they ran."""
        condition, parameters = self.selection.flow_condition()
        ids = self.store.columns(f"SELECT id FROM flows WHERE {condition}", parameters)["id"]
        if self.selection.flows and not ids.size and not self._matches_a_connection():
            wanted = " or ".join(self.selection.flows)
            raise UsageError(
                "No flow matches $selectors. Give an id, HOST, NAME, PREFIX, :PORT or HOST:PORT.",
                selectors=wanted,
            )
        return list(ids.tolist())

    def _matches_a_connection(self) -> bool:
        """One that failed may have no flow."""
        condition, parameters = self.selection.connection_condition()
        return bool(
            self.store.value(f"SELECT count(*) FROM exchanges WHERE {condition}", parameters)
        )

    def close(self) -> None:
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _among(flow_rows: str, ids: Sequence[int]) -> str:
    return f"(FROM {flow_rows} WHERE {queries.among('id', ids)})"


def open_traffic(
    inputs: Iterable[Input],
    *,
    from_s: Moment | None = None,
    until_s: Moment | None = None,
    flows: Iterable[str | int] = (),
    labels: Labels = (),
    servers: Iterable[str] = (),
    filter: str | None = None,
    keep: Keep = "segments",
    progress: Progress | None = None,
) -> Traffic:
    """Of a capture, rows finer than `keep` are kept only if the selection needs them."""
    selection = Selection.of(from_s, until_s, flows, labels, servers)
    if from_s is not None or until_s is not None:
        keep = "segments"
    elif keep == "flows" and selection.flows:
        keep = "connections"
    store = open_store(inputs, filter=filter, keep=keep, progress=progress)
    try:
        return Traffic(store, selection)
    except BaseException:
        store.close()
        raise
