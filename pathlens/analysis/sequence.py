"""A flow's time-sequence graph, as tcptrace draws it: data, ACKs, SACKs and the window."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pathlens.features import Flow, Traffic
from pathlens.features.series import MARKS, Flags, Floats, Integers
from pathlens.store import Columns

#: For all graphs together: about 2 MB of the report.
MOST_SEGMENTS = 50_000
#: Of each kind, in each graph.
MOST_MARKS = 2000

#: The place of `timeout` among the triggers of the view `segments`.
_TIMEOUT = 9
#: ACK times are stored in whole microseconds.
_GRAIN_S = 2e-6

#: Each kind of mark: its condition on `segment_rows`, and the field of `Flow` that counts it.
_MARKS = {
    "reordered": (f"marks & {MARKS['reordered']} > 0", "reordered_segments"),
    "resent": (f"marks & {MARKS['resent']} > 0", "retransmitted_segments"),
    "lost": (f"marks & {MARKS['lost']} > 0", "lost_segments"),
    "timeout": (f"trigger_id = {_TIMEOUT}", None),
}


class Points(NamedTuple):
    """Places in the stream are bytes for TCP, and otherwise datagrams."""

    time_s: Floats
    place: Floats
    #: 0 for a segment that was never seen.
    frame: Integers | None = None


class Stretches(NamedTuple):
    """Parts of the stream, each from one time to another."""

    from_s: Floats
    until_s: Floats
    start: Floats
    end: Floats


@dataclass(frozen=True)
class TimeSequence:
    flow: Flow
    #: First transmissions, by their ends, and their lengths.
    sent: Points
    lengths: Floats
    #: Each holds until the next. The window's edge is as the sender knew it.
    acknowledged: Points
    window_edge: Points
    #: What the receiver held beyond a hole, from its SACK until the hole was filled.
    sacked: Stretches
    #: By the keys of `_MARKS`, and `zero-window` and `window-probe`.
    marks: Mapping[str, Points]
    #: In bytes, after each segment: what was in flight, and the most that the window allowed.
    in_flight: Points
    allowed: Points
    #: One in this many is kept: of first transmissions, and of the most thinned kind of mark.
    stride: int
    mark_stride: int


def read_sequences(traffic: Traffic, flows: Sequence[Flow]) -> list[TimeSequence]:
    """All the flows are thinned alike."""
    stride = math.ceil(sum(flow.data_segments or 1 for flow in flows) / MOST_SEGMENTS)
    return [_sequence(traffic, flow, stride) for flow in flows]


def _sequence(traffic: Traffic, flow: Flow, stride: int) -> TimeSequence:
    strides = {
        mark: math.ceil(((counter and getattr(flow, counter)) or 1) / MOST_MARKS)
        for mark, (_, counter) in _MARKS.items()
    }
    rows = _segments(traffic, flow, stride, strides)

    def points(chosen: Flags, place: Floats = rows["end"]) -> Points:
        return Points(rows["time_s"][chosen], place[chosen], rows["frame"][chosen])

    acknowledged, sacked = _feedback(rows, flow)
    signals = _window_signals(traffic, flow, acknowledged)
    # The room in the window counts from the highest byte sent, which only new data shows.
    is_new = (rows["end"] == np.maximum.accumulate(rows["end"])) & ~rows["is_resend"]
    shows_window = is_new & np.isfinite(rows["free"]) & (flow.protocol == "tcp")
    allowed = points(np.isfinite(rows["flight"] + rows["free"]), rows["flight"] + rows["free"])
    return TimeSequence(
        flow=flow,
        sent=points(rows["sent"]),
        lengths=(rows["end"] - rows["start"])[rows["sent"]],
        acknowledged=acknowledged,
        window_edge=_changes(points(shows_window, rows["end"] + rows["free"])),
        sacked=sacked,
        marks={mark: points(rows[mark]) for mark in _MARKS} | signals,
        in_flight=points(np.isfinite(rows["flight"]), rows["flight"]),
        allowed=_changes(_closed_at(allowed, signals["zero-window"].time_s)),
        stride=stride,
        mark_stride=max(strides.values()),
    )


def _segments(traffic: Traffic, flow: Flow, stride: int, strides: Mapping[str, int]) -> Columns:
    # Chosen by a hash, so that no rhythm of the flow's own can hide from the sample.
    wanted = {
        mark: f"coalesce({_MARKS[mark][0]}, false) AND hash(stream_offset) % {step} = 0"
        for mark, step in strides.items()
    }
    wanted["sent"] = f"marks & {MARKS['resent']} = 0 AND hash(stream_offset) % {stride} = 0"
    rows = traffic.store.columns(
        f"""SELECT (time_ns - {traffic.origin_ns}) / 1e9 AS time_s, coalesce(frame, 0) AS frame,
            stream_offset::DOUBLE AS start, marks & {MARKS["resent"]} > 0 AS is_resend,
            (stream_offset + {"length_bytes" if flow.protocol == "tcp" else 1})::DOUBLE AS "end",
            coalesce(time_s + acked_after_us / 1e6, 'Infinity') AS acked_s,
            coalesce(time_s + rtt_ns / 1e9, 'Infinity') AS answered_s,
            coalesce(in_flight_bytes::DOUBLE, 'NaN') AS flight,
            coalesce(window_free_bytes::DOUBLE, 'NaN') AS free,
            {", ".join(f'{sql} AS "is {name}"' for name, sql in wanted.items())}
        FROM segment_rows WHERE {traffic.condition([flow])} AND ({" OR ".join(wanted.values())})
        ORDER BY time_ns, stream_offset"""
    )
    return {name.removeprefix("is "): column for name, column in rows.items()}


def _feedback(rows: Columns, flow: Flow) -> tuple[Points, Stretches]:
    """The cumulative ACK passes a segment once it, and all before it, have been acknowledged."""
    order = np.argsort(rows["end"], kind="stable")
    start, end, acked_s = (rows[name][order] for name in ("start", "end", "acked_s"))
    # Older stores have only round trips, which at the sender say when some ACKs came.
    is_timed = np.isfinite(acked_s).any()
    if not is_timed and flow.vantage == "sender":
        acked_s = rows["answered_s"][order]
    # QUIC resends under a new number, so a lost packet leaves no hole to wait for.
    known = np.isfinite(acked_s) | (is_timed & rows["lost"][order] & (flow.protocol == "tcp"))
    start, end, acked_s = start[known], end[known], acked_s[known]
    passed_s = np.maximum.accumulate(acked_s)
    is_passed = np.isfinite(passed_s)
    # What lies beyond a hole that was never filled is held to the end.
    passed_s = np.minimum(passed_s, acked_s[np.isfinite(acked_s)].max(initial=0.0))
    is_last = np.diff(passed_s[is_passed], append=np.inf) > _GRAIN_S
    is_held = is_timed & (acked_s < passed_s - _GRAIN_S)
    # Among thinned rows, a segment stands for those since the last.
    follows = is_held & np.append(False, is_held[:-1])
    start = np.where(follows, np.roll(end, 1), start)
    sacked = Stretches(*(it[is_held & (start < end)] for it in (acked_s, passed_s, start, end)))
    return Points(passed_s[is_passed][is_last], end[is_passed][is_last]), sacked


def _window_signals(traffic: Traffic, flow: Flow, acknowledged: Points) -> dict[str, Points]:
    """Each lies on the line of ACKs."""
    rows = traffic.store.columns(
        f"""SELECT (time_ns - {traffic.origin_ns}) / 1e9 AS time_s, coalesce(frame, 0) AS frame,
            event = 'zero-window' AS is_zero
        FROM event_rows JOIN flows USING (connection_id)
        WHERE id = {flow.id} AND {traffic.selection.time_condition(traffic.origin_ns)}
            AND event IN ('zero-window', 'window-probe')
            AND is_zero = (event_rows.from_client <> flows.from_client)
        ORDER BY time_ns LIMIT {2 * MOST_MARKS}"""
    )
    # An ACK that closes the window passes at the very time of its mark.
    latest = np.searchsorted(acknowledged.time_s, rows["time_s"] + _GRAIN_S)
    place = np.append(0.0, acknowledged.place)[latest]
    return {
        name: Points(rows["time_s"][chosen], place[chosen], rows["frame"][chosen])
        for name, chosen in (("zero-window", rows["is_zero"]), ("window-probe", ~rows["is_zero"]))
    }


def _closed_at(allowed: Points, closed_s: Floats) -> Points:
    """No segment is sent into a closed window, so none shows it."""
    places = np.searchsorted(allowed.time_s, closed_s, side="right")
    return Points(np.insert(allowed.time_s, places, closed_s), np.insert(allowed.place, places, 0))


def _changes(steps: Points) -> Points:
    kept = np.diff(steps.place, prepend=np.nan) != 0
    kept[-1:] = True
    return Points(steps.time_s[kept], steps.place[kept])
