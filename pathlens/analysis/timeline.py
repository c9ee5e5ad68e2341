"""The traffic over time, reduced inside DuckDB to what a chart can show."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from pathlens.analysis.sequence import TimeSequence, read_sequences
from pathlens.features import Flow, Traffic
from pathlens.features.series import MARKS, Floats, floor_ms
from pathlens.store import Columns

Span = tuple[float, float]

#: About two to a pixel on a laptop, so that zooming in shows more.
MOST_BINS = 2400
SHORTEST_BIN_S = 1e-5
#: The axis starts at a round time: a multiple of this many bins.
MARGIN_BINS = 10
#: A flow that lasts under this share of the axis is a few pixels wide, and gets bins of its own.
BRIEF_SHARE = 0.05

#: What each lane adds up, in SQL.
_COUNTS = {
    "data_bytes": f"if(marks & {MARKS['resent']} = 0, length_bytes, 0)",
    "lost": f"(marks & {MARKS['lost']} > 0)::INTEGER",
    "reordered": f"(marks & {MARKS['reordered']} > 0)::INTEGER",
}
_ENVELOPE = ("min", "avg", "max")
#: Only a main flow's are drawn.
_DELAYS = ", ".join(
    f"{function}({column})::DOUBLE AS {column}_{function}"
    for column in ("rtt_ns", "forward_delay_ns")
    for function in _ENVELOPE
)


@dataclass(frozen=True)
class Bins:
    from_s: float
    width_s: float
    count: int

    @classmethod
    def over(cls, from_s: float, until_s: float) -> Self:
        width_s = round_up(max((until_s - from_s) / MOST_BINS, SHORTEST_BIN_S))
        from_s = math.floor(from_s / (MARGIN_BINS * width_s)) * MARGIN_BINS * width_s
        return cls(from_s, width_s, math.floor(max(until_s - from_s, 0) / width_s) + 1)

    @property
    def until_s(self) -> float:
        return self.from_s + self.count * self.width_s

    @property
    def middles_s(self) -> Floats:
        return self.from_s + self.width_s * (np.arange(self.count) + 0.5)

    def tally(self, time_s: Floats) -> Floats:
        """How many of these times fall in each bin."""
        places = np.floor((time_s - self.from_s) / self.width_s).astype(np.int64)
        within = places[(places >= 0) & (places < self.count)]
        return np.bincount(within, minlength=self.count).astype(float)


@dataclass(frozen=True)
class Envelope:
    """Each bin's lowest, mean and highest sample, so that no peak is lost. NaN without any."""

    low: Floats
    mean: Floats
    high: Floats


@dataclass(frozen=True)
class Lane:
    """A main flow, or with `flow` None all the others, without delays. One element for each bin."""

    flow: Flow | None
    bins: Bins
    data_bytes: Floats
    lost: Floats
    reordered: Floats
    rtt_ms: Envelope
    queue_delay_ms: Envelope


@dataclass(frozen=True)
class Timeline:
    bins: Bins
    lanes: list[Lane]
    #: The lanes of brief flows again, in finer bins, by flow id.
    close_ups: dict[int, Lane]
    sequences: list[TimeSequence]
    #: How many flows ran wholly before or after.
    flows_outside: int

    @property
    def from_s(self) -> float:
        return self.bins.from_s

    @property
    def until_s(self) -> float:
        return self.bins.until_s

    @property
    def finest_lanes(self) -> list[Lane]:
        return [self.close_ups.get(lane.flow.id if lane.flow else 0, lane) for lane in self.lanes]


def span_of(flows: Sequence[Flow]) -> Span:
    return min(it.start_s for it in flows), max(it.start_s + it.duration_s for it in flows)


def read_timeline(traffic: Traffic, main_flows: Sequence[Flow], span: Span) -> Timeline | None:
    """With a lane for each main flow, if any has rows."""
    if not traffic.store.value(
        f"SELECT true FROM segment_rows WHERE {traffic.condition(main_flows)} LIMIT 1"
    ):
        return None
    bins = Bins.over(*span)
    rows = _binned(traffic, bins, main_flows)
    lanes = [_lane(traffic, rows, flow, bins) for flow in main_flows]
    if traffic.flow_count > len(main_flows):
        lanes.append(_lane(traffic, rows, None, bins))
    brief = (it for it in main_flows if it.duration_s < BRIEF_SHARE * (span[1] - span[0]))
    close_ups = {flow.id: _close_up(traffic, flow) for flow in brief}
    from_ns, until_ns = (traffic.origin_ns + round(it * 1e9) for it in (bins.from_s, bins.until_s))
    outside = traffic.count(f"end_ns < {from_ns} OR start_ns > {until_ns}")
    return Timeline(bins, lanes, close_ups, read_sequences(traffic, main_flows), outside)


def round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= value * (1 - 1e-9))


def _close_up(traffic: Traffic, flow: Flow) -> Lane:
    bins = Bins.over(*span_of([flow]))
    return _lane(traffic, _binned(traffic.only([flow]), bins, [flow]), flow, bins)


def _binned(traffic: Traffic, bins: Bins, main_flows: Sequence[Flow]) -> Columns:
    """A row for each bin of each main flow, and of the others together as lane 0."""
    from_ns = traffic.origin_ns + round(bins.from_s * 1e9)
    counts = ", ".join(f"sum({value})::DOUBLE AS {name}" for name, value in _COUNTS.items())
    columns = f"(time_ns - {from_ns}) // {round(bins.width_s * 1e9)} AS bin, {counts}"
    within = f"time_ns >= {from_ns} AND bin < {bins.count}"
    query = f"""SELECT flow_id AS lane, {columns}, {_DELAYS} FROM segment_rows
        WHERE {traffic.condition(main_flows)} AND {within} GROUP BY lane, bin"""
    if traffic.flow_count > len(main_flows):
        ids = ", ".join(str(flow.id) for flow in main_flows)
        parts = traffic.scan(columns, f"flow_id NOT IN ({ids}) AND {within} GROUP BY bin")
        sums = ", ".join(f"sum({name}) AS {name}" for name in _COUNTS)
        query += f" UNION ALL BY NAME SELECT 0 AS lane, bin, {sums} FROM {parts} GROUP BY bin"
    return traffic.store.columns(query)


def _lane(traffic: Traffic, rows: Columns, flow: Flow | None, bins: Bins) -> Lane:
    own = rows["lane"] == (flow.id if flow else 0)

    def spread(name: str, empty: float) -> Floats:
        values = np.full(bins.count, empty)
        values[rows["bin"][own]] = np.ma.filled(rows[name][own], empty)
        return values

    def envelope(column: str, floor: Floats | float) -> Envelope:
        values_ns = (spread(f"{column}_{function}", np.nan) for function in _ENVELOPE)
        return Envelope(*((each_ns / 1e6 - floor).clip(min=0) for each_ns in values_ns))

    data_bytes, lost, reordered = (spread(name, 0.0) for name in _COUNTS)
    delays = (
        envelope("rtt_ns", 0.0),
        envelope("forward_delay_ns", _floors_ms(traffic, flow, bins) if flow else np.nan),
    )
    return Lane(flow, bins, data_bytes, lost, reordered, *delays)


def _floors_ms(traffic: Traffic, flow: Flow, bins: Bins) -> Floats:
    """A bin in which the route changed gets the higher floor, so that the change is no queue."""
    edges_s = bins.from_s + bins.width_s * np.arange(bins.count + 1)
    lowest_ns = traffic.delay_floors_ns([flow])[flow.id]
    at_edges = np.broadcast_to(floor_ms(flow, lowest_ns, edges_s), edges_s.shape)
    floors_ms: Floats = np.maximum(at_edges[:-1], at_edges[1:])
    return floors_ms
