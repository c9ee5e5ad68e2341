"""The traffic over time, reduced inside DuckDB to what a chart can show."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pathlens.features import Flow, Traffic
from pathlens.features.series import MARKS, Floats
from pathlens.store import Columns

#: About two to a pixel on a laptop, so that zooming in shows more.
MOST_BINS = 2400
SHORTEST_BIN_S = 1e-5
#: The axis starts at a round time: a multiple of this many bins.
MARGIN_BINS = 10
#: For all time-sequence plots together: about 1.5 MB of the report.
MOST_SEQUENCE_POINTS = 50_000
#: Of each kind of event in each of those plots.
MOST_SEQUENCE_MARKS = 2000

_MEASURES = {
    "data_bytes": f"sum(length_bytes) FILTER (marks & {MARKS['resent']} = 0)",
    "lost": f"count(*) FILTER (marks & {MARKS['lost']} > 0)",
    "reordered": f"count(*) FILTER (marks & {MARKS['reordered']} > 0)",
    **{f"rtt_{name}": f"{name}(rtt_ns) / 1e6" for name in ("min", "avg", "max")},
    **{f"delay_{name}": f"{name}(forward_delay_ns) / 1e6" for name in ("min", "avg", "max")},
}


@dataclass(frozen=True)
class Envelope:
    """Each bin's lowest, mean and highest sample, so that no peak is lost. NaN without any."""

    low: Floats
    mean: Floats
    high: Floats


@dataclass(frozen=True)
class Lane:
    """A main flow, or with `flow` None all the others. One element for each bin."""

    flow: Flow | None
    data_bytes: Floats
    lost: Floats
    reordered: Floats
    rtt_ms: Envelope
    queue_delay_ms: Envelope


@dataclass(frozen=True)
class TimeSequence:
    """Some of a flow's segments, as `time_s`, `place` in the stream, `frame` and `rtt_s`."""

    flow: Flow
    sent: Columns
    #: By the name of their mark.
    events: Mapping[str, Columns]
    #: One in this many is kept: of first transmissions, and of the most thinned kind of event.
    stride: int
    event_stride: int


@dataclass(frozen=True)
class Timeline:
    from_s: float
    until_s: float
    bin_s: float
    lanes: list[Lane]
    sequences: list[TimeSequence]
    #: How many flows ran wholly before or after.
    flows_outside: int

    @property
    def time_s(self) -> Floats:
        """The middle of each bin."""
        return self.from_s + self.bin_s * (np.arange(len(self.lanes[0].lost)) + 0.5)

    def count(self, time_s: Floats) -> Floats:
        """How many of these times fall in each bin."""
        bins = len(self.lanes[0].lost)
        places = np.floor((time_s - self.from_s) / self.bin_s).astype(np.int64)
        return np.bincount(places[(places >= 0) & (places < bins)], minlength=bins).astype(float)


def read_timeline(
    traffic: Traffic, main_flows: Sequence[Flow], span: Sequence[Flow]
) -> Timeline | None:
    """The time that the flows of `span` cover, with a lane for each main flow, if any has rows."""
    if not traffic.store.value(
        f"SELECT true FROM segment_rows WHERE {traffic.condition(main_flows)} LIMIT 1"
    ):
        return None
    from_s = min(flow.start_s for flow in span)
    until_s = max(flow.start_s + flow.duration_s for flow in span)
    bin_s = round_up(max((until_s - from_s) / MOST_BINS, SHORTEST_BIN_S))
    from_s = math.floor(from_s / (MARGIN_BINS * bin_s)) * MARGIN_BINS * bin_s
    bins = math.floor((until_s - from_s) / bin_s) + 1
    from_ns = traffic.origin_ns + round(from_s * 1e9)
    ids = ", ".join(str(flow.id) for flow in main_flows)
    measures = ", ".join(f"({sql})::DOUBLE AS {name}" for name, sql in _MEASURES.items())
    rows = traffic.store.columns(
        f"""SELECT CASE WHEN flow_id IN ({ids}) THEN flow_id ELSE 0 END AS lane,
            (time_ns - {from_ns}) // {round(bin_s * 1e9)} AS bin, {measures}
        FROM segment_rows
        WHERE {traffic.condition()} AND time_ns >= {from_ns} AND bin < {bins}
        GROUP BY lane, bin"""
    )
    lanes = [_lane(traffic, rows, flow, bins) for flow in main_flows]
    if traffic.flow_count > len(main_flows):
        lanes.append(_lane(traffic, rows, None, bins))
    points = MOST_SEQUENCE_POINTS // len(main_flows)
    sequences = [_time_sequence(traffic, flow, points) for flow in main_flows]
    outside = traffic.count(
        f"end_ns < {from_ns} OR start_ns > {from_ns + round(bins * bin_s * 1e9)}"
    )
    return Timeline(from_s, from_s + bins * bin_s, bin_s, lanes, sequences, outside)


def round_up(value: float) -> float:
    """To 1, 2 or 5 times a power of ten."""
    power = 10.0 ** math.floor(math.log10(value))
    return next(step * power for step in (1, 2, 5, 10) if step * power >= value * (1 - 1e-9))


def _lane(traffic: Traffic, rows: Columns, flow: Flow | None, bins: int) -> Lane:
    own = rows["lane"] == (flow.id if flow else 0)

    def spread(name: str, empty: float) -> Floats:
        values = np.full(bins, empty)
        values[rows["bin"][own]] = np.ma.filled(rows[name][own], empty)
        return values

    def envelope(stem: str, floor: float) -> Envelope:
        return Envelope(*(spread(f"{stem}_{it}", np.nan) - floor for it in ("min", "avg", "max")))

    floor_ms = (traffic.delay_floors_ns([flow])[flow.id] or 0) / 1e6 if flow else np.nan
    counts = {name: spread(name, 0.0) for name in ("data_bytes", "lost", "reordered")}
    return Lane(
        flow, **counts, rtt_ms=envelope("rtt", 0.0), queue_delay_ms=envelope("delay", floor_ms)
    )


def _time_sequence(traffic: Traffic, flow: Flow, most_points: int) -> TimeSequence:
    counts = {
        "lost": flow.lost_segments,
        "resent": flow.retransmitted_segments,
        "reordered": flow.reordered_segments,
    }
    stride = math.ceil((flow.data_segments or 1) / most_points)
    strides = {mark: math.ceil((it or 1) / MOST_SEQUENCE_MARKS) for mark, it in counts.items()}
    # Chosen by a hash, so that no rhythm of the flow's own can hide from the sample.
    wanted = {
        mark: f"marks & {MARKS[mark]} > 0 AND hash(stream_offset) % {step} = 0"
        for mark, step in strides.items()
    }
    wanted["sent"] = f"marks & {MARKS['resent']} = 0 AND hash(stream_offset) % {stride} = 0"
    height = "stream_offset + length_bytes" if flow.protocol == "tcp" else "stream_offset"
    rows = traffic.store.columns(
        f"""SELECT (time_ns - {traffic.origin_ns}) / 1e9 AS time_s, {height} AS place,
            coalesce(frame, 0) AS frame, coalesce(rtt_ns / 1e9, 'NaN') AS rtt_s,
            {", ".join(f"{sql} AS {name}" for name, sql in wanted.items())}
        FROM segment_rows WHERE {traffic.condition([flow])} AND ({" OR ".join(wanted.values())})
        ORDER BY time_ns, stream_offset"""
    )
    chosen = {kind: {name: it[rows[kind]] for name, it in rows.items()} for kind in wanted}
    return TimeSequence(flow, chosen.pop("sent"), chosen, stride, max(strides.values()))
