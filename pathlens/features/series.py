"""A flow's segments as NumPy arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pathlens.store import Columns, Flow

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

#: The bits of the stored `marks` column.
MARKS = {
    "delivered": 0x01,
    "lost": 0x02,
    "resent": 0x04,
    "spurious": 0x08,
    "reordered": 0x10,
    "ce_marked": 0x20,
    "pushed": 0x40,
    "coalesced": 0x80,
}
#: What `split_by_flow` needs of `segment_rows`.
SERIES_COLUMNS = "* EXCLUDE (ip_id, tsval, rule_id)"


@dataclass(frozen=True)
class FlowSeries:
    """One element for each transmission of a wire segment, in time order. Unknown is NaN."""

    flow: Flow
    #: When it passed the capture point (or would have), in seconds from the input's first packet.
    time_s: Floats
    #: Its frame number; 0 for a segment that was inferred and never seen.
    frame: Integers
    #: Its place in the stream: bytes for TCP, datagrams otherwise.
    offset: Integers
    length_bytes: Integers
    delivered: Flags
    lost: Flags
    resent: Flags
    spurious: Flags
    reordered: Flags
    ce_marked: Flags
    pushed: Flags
    #: Captured in one offloaded frame with the segment before it.
    coalesced: Flags
    #: Known for the segment that triggered an ACK, which passed at `time_s` plus this.
    rtt_ms: Floats
    #: Forward delay above its route's floor, with clock drift removed. Any link jitter is in it.
    queue_delay_ms: Floats
    in_flight_bytes: Floats
    window_free_bytes: Floats


def floor_ms(flow: Flow, lowest_ns: int | None, time_s: Floats) -> Floats | float:
    """The forward delay without a queue at these times, given that of the shortest route."""
    lowest_ms = np.nan if lowest_ns is None else lowest_ns / 1e6
    if not flow.routes:
        return lowest_ms
    route = np.searchsorted([it.start_s for it in flow.routes[1:]], time_s, side="right")
    floors_ms: Floats = np.array([lowest_ms + it.extra_ms for it in flow.routes])[route]
    return floors_ms


def split_by_flow(
    rows: Columns, flows: Sequence[Flow], origin_ns: int, delay_floors_ns: Mapping[int, int | None]
) -> list[FlowSeries]:
    order = np.lexsort((rows["time_ns"], rows["flow_id"]))
    flow_ids = rows["flow_id"][order]
    starts = np.searchsorted(flow_ids, [flow.id for flow in flows], side="left")
    ends = np.searchsorted(flow_ids, [flow.id for flow in flows], side="right")

    def floats(name: str) -> Floats:
        column: Floats = np.ma.filled(rows[name].astype(np.float64), np.nan)
        return column[order]

    marks = rows["marks"][order]
    columns = {
        "time_s": (rows["time_ns"][order] - origin_ns) / 1e9,
        "frame": np.ma.filled(rows["frame"], 0)[order],
        "offset": rows["stream_offset"][order],
        "length_bytes": rows["length_bytes"][order].astype(np.int64),
        "rtt_ms": floats("rtt_ns") / 1e6,
        "in_flight_bytes": floats("in_flight_bytes"),
        "window_free_bytes": floats("window_free_bytes"),
        **{name: marks & bit > 0 for name, bit in MARKS.items()},
    }
    forward_delay_ms = floats("forward_delay_ns") / 1e6
    return [
        FlowSeries(
            flow=flow,
            queue_delay_ms=forward_delay_ms[start:end]
            - floor_ms(flow, delay_floors_ns[flow.id], columns["time_s"][start:end]),
            **{name: column[start:end] for name, column in columns.items()},
        )
        for flow, start, end in zip(flows, starts, ends, strict=True)
    ]
