"""Finds flows that several capture sets hold, so that each counts once.

Two captures from different points on the path are joined, for exact loss and one-way delay. Of two
from the same point, the fuller stands.
"""

import warnings

import numpy as np

from pathlens import _core
from pathlens.errors import PathlensWarning
from pathlens.store import Columns, Row, SetWriter, Store, queries

#: Both ends of a flow are held in memory while they are joined: about 2 GB at this size.
MAX_JOINED_SEGMENTS = 5_000_000
#: Clocks of two capture points can be a time zone apart, but not more than a day.
MAX_CLOCK_OFFSET_NS = 86_400 * 10**9
#: The resolution of delays that rest on capture clocks alone.
EXACT_NS = 1000
#: How far along the path each vantage is. An unknown one could be anywhere.
POSITIONS = {"sender": 0, "middle": 1, None: 1, "receiver": 2}

# The same endpoints with overlapping sequence numbers, or, through a NAT, the same first sequence
# number towards or from the same endpoint. `shift` takes b's offsets to a's.
_CANDIDATES = f"""
WITH open AS (
    SELECT *, CASE protocol WHEN 'rtp' THEN 65536 ELSE 4294967296 END AS modulus,
        CASE protocol WHEN 'tcp' THEN data_bytes ELSE data_segments END AS extent
    FROM flows
    WHERE first_seq IS NOT NULL AND protocol != 'quic' AND vantage IS DISTINCT FROM 'both'
), random AS (
    FROM open WHERE protocol = 'tcp' AND first_seq > 1
), pairs AS (
    SELECT a, b FROM open a JOIN open b USING (protocol, src, src_port, dst, dst_port)
    UNION SELECT a, b FROM random a JOIN random b USING (protocol, first_seq, dst_port)
    UNION SELECT a, b FROM random a JOIN random b USING (protocol, first_seq, src_port)
), shifted AS (
    SELECT a, b, (b.first_seq::BIGINT - a.first_seq + a.modulus * 3 // 2) % a.modulus
        - a.modulus // 2 AS shift
    FROM pairs
    WHERE a.set_id < b.set_id AND abs(a.start_ns - b.start_ns) < {MAX_CLOCK_OFFSET_NS}
)
SELECT a, b, shift FROM shifted WHERE shift < a.extent AND -shift < b.extent
ORDER BY abs(shift), abs(a.start_ns - b.start_ns), a.id, b.id
"""


def join_capture_points(store: Store) -> None:
    with store.transaction():
        replaced: dict[int, int] = {}
        for pair in store.rows(_CANDIDATES):
            a, b, shift = pair["a"], pair["b"], pair["shift"]
            if a["id"] in replaced or b["id"] in replaced:
                continue
            if POSITIONS[a["vantage"]] > POSITIONS[b["vantage"]]:
                a, b, shift = b, a, -shift
            if POSITIONS[a["vantage"]] == POSITIONS[b["vantage"]]:
                if a["start_ns"] <= b["end_ns"] and b["start_ns"] <= a["end_ns"]:
                    replaced |= _keep_fuller(a, b)
            elif a["data_segments"] > MAX_JOINED_SEGMENTS:
                _warn_too_large(a)
                replaced |= _keep_fuller(a, b)
            elif (joined_id := _join(store, a, b, shift)) is not None:
                replaced |= {a["id"]: joined_id, b["id"]: joined_id}
        if replaced:
            store.connection.execute(
                "INSERT INTO replacements SELECT unnest(?), unnest(?)",
                [list(replaced), list(replaced.values())],
            )


def _keep_fuller(a: Row, b: Row) -> dict[int, int]:
    return {a["id"]: b["id"]} if b["data_bytes"] > a["data_bytes"] else {b["id"]: a["id"]}


def _warn_too_large(flow: Row) -> None:
    message = (
        f"The flow from port {flow['src_port']} has over {MAX_JOINED_SEGMENTS:,} segments, so one "
        "end's capture stands for both. To join them, cut both captures shorter."
    )
    warnings.warn(message, PathlensWarning, stacklevel=1)


def _join(store: Store, upstream: Row, downstream: Row, shift: int) -> int | None:
    sent = queries.segment_columns(store, "*", f"flow_id = {upstream['id']}")
    shifted = f"* REPLACE (stream_offset + {shift} AS stream_offset)"
    received = queries.segment_columns(store, shifted, f"flow_id = {downstream['id']}")
    if (joined := _core.join(upstream["protocol"], sent, received)) is None:
        return None
    segments, clock_offset_ns, clock_skew_ppm = joined
    flow = upstream | {
        "id": 0,
        "vantage": "both",
        "delay_source": "both-ends",
        "delay_resolution_ns": EXACT_NS,
        "delay_floor_ns": _delay_floor_ns(upstream, segments),
    }
    writer = SetWriter(store, upstream["set_id"])
    writer.add("segment_rows", segments)
    writer.add(
        "flow_rows",
        {
            **_summarise(flow, segments),
            "clock_offset_ns": np.ma.array([clock_offset_ns or 0], mask=clock_offset_ns is None),
            "clock_skew_ppm": np.array([clock_skew_ppm]),
        },
    )
    return writer.first_ids["flow_rows"]


def _delay_floor_ns(upstream: Row, joined: Columns) -> int | None:
    """Below the flow's own lowest delay by the standing queue that the sender saw, if any."""
    delays_ns = np.ma.compressed(joined["forward_delay_ns"])
    lowest_ns, floor_ns = upstream["rtt_min_ns"], upstream["delay_floor_ns"]
    # Behind a queue on the ACK path the resolution is coarse, and the floor is no round trip.
    is_round_trip = (upstream["vantage"], upstream["delay_resolution_ns"]) == ("sender", EXACT_NS)
    if not is_round_trip or None in (lowest_ns, floor_ns) or not len(delays_ns):
        return None
    return int(delays_ns.min() - max(lowest_ns - floor_ns, 0))


def _summarise(flow: Row, segments: Columns) -> Columns:
    summarising = _core.Summarising([flow])
    summarising.add(segments)
    return summarising.finish()
