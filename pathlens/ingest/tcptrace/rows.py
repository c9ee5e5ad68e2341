"""Flow rows from totals and RTT samples. What they do not hold stays null."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from pathlens import _core
from pathlens.ingest.tcptrace.endpoints import Direction
from pathlens.ingest.tcptrace.round_trips import RoundTrips
from pathlens.ingest.tcptrace.totals import Totals
from pathlens.store import Columns, Row

MILLISECOND_NS = 1_000_000
#: A capture point with under this share of the round trip behind it is at that end.
NEAR_SHARE = 0.1
TIMESTAMP_OPTION_BYTES = 12
DELIVERED = 0x01
ACKNOWLEDGED = next(number for number, name, _ in _core.RULES if name == "acknowledged")


def flow_from_totals(totals: Totals) -> Row:
    segments, resent = _wire_segments(totals)
    sending_ns = round((totals.sending_s or 0) * 1e9)
    end_ns = min(totals.first_ns + sending_ns, totals.last_ns) if sending_ns else totals.last_ns
    return {
        **_identity(totals.direction),
        **_delays(totals),
        "start_ns": totals.first_ns,
        "end_ns": end_ns,
        "data_bytes": totals.unique_bytes,
        "data_segments": segments,
        "retransmitted_segments": resent,
        "mss_bytes": _segment_bytes(totals),
        "sack": totals.sack,
        "handshake_seen": totals.handshake_seen,
        "max_window_bytes": totals.max_window_bytes and min(totals.max_window_bytes, 1 << 30),
    }


def flow_from_samples(samples: RoundTrips) -> Row:
    rtts_ns = np.array(samples.rtts_ms) * float(MILLISECOND_NS)
    lowest_ns, mean_ns = round(rtts_ns.min()), round(rtts_ns.mean())
    sent_ns = _sent_ns(samples) if samples.times_ns else None
    return {
        **_identity(samples.direction),
        "start_ns": None if sent_ns is None else int(sent_ns.min()),
        "end_ns": None if sent_ns is None else int(sent_ns.max()),
        "data_bytes": samples.span_bytes,
        "rtt_min_ns": lowest_ns or None,
        "rtt_mean_ns": mean_ns or None,
        "delay_floor_ns": lowest_ns,
        "queue_delay_ns": mean_ns - lowest_ns,
        "delay_source": "rtt",
        "delay_resolution_ns": MILLISECOND_NS,
    }


def sample_segments(flow_id: int, samples: RoundTrips) -> Columns:
    """A row for each sampled segment. The graph tells neither its place nor its length."""
    sent_ns = _sent_ns(samples)
    order = np.argsort(sent_ns, kind="stable")
    rtts_ns = np.array(samples.rtts_ms)[order] * MILLISECOND_NS
    same = {"flow_id": flow_id, "stream_offset": 0, "length_bytes": 0}
    same |= {"marks": DELIVERED, "rule_id": ACKNOWLEDGED}
    return {
        **{name: np.full(len(order), value) for name, value in same.items()},
        "time_ns": sent_ns[order],
        "rtt_ns": rtts_ns,
        "forward_delay_ns": rtts_ns,
    }


def as_columns(rows: Sequence[Row], first_id: int) -> Columns:
    columns = {"id": np.arange(first_id, first_id + len(rows))}
    for name in sorted({name for row in rows for name, value in row.items() if value is not None}):
        values = [row.get(name) for row in rows]
        if any(isinstance(value, str) for value in values):
            columns[name] = np.array(values, dtype=object)
        else:
            unknown = [value is None for value in values]
            columns[name] = np.ma.array([value or 0 for value in values], mask=unknown)
    return columns


def _identity(direction: Direction) -> Row:
    (src, src_port), (dst, dst_port) = direction
    return {"protocol": "tcp", "src": src, "src_port": src_port, "dst": dst, "dst_port": dst_port}


def _sent_ns(samples: RoundTrips) -> NDArray[np.int64]:
    sent_ns: NDArray[np.int64] = np.array(samples.times_ns, dtype=np.int64)
    sent_ns -= np.array(samples.rtts_ms) * MILLISECOND_NS
    return sent_ns.clip(min=0)


def _segment_bytes(totals: Totals) -> int | None:
    """The largest payload on the wire. With offload, tcptrace reports larger frames."""
    largest = totals.largest_segment_bytes
    if totals.mss_bytes and largest and largest > totals.mss_bytes:
        largest = totals.mss_bytes - (TIMESTAMP_OPTION_BYTES if totals.timestamps else 0)
    return largest if largest and 0 < largest < 1 << 16 else None


def _wire_segments(totals: Totals) -> tuple[int, int | None]:
    """All, and resent. tcptrace counts frames, and its resends include copies, SYNs and FINs."""
    segment_bytes = _segment_bytes(totals) or math.inf
    segments = max(totals.data_packets, math.ceil(totals.data_bytes / segment_bytes))
    if totals.resent_packets is None:
        return segments, None
    repeated_bytes = max(totals.data_bytes - totals.unique_bytes, 0)
    resent = min(totals.resent_packets, repeated_bytes)
    resent = max(resent, math.ceil(min(totals.resent_bytes or 0, repeated_bytes) / segment_bytes))
    copies = min(totals.hardware_duplicates or 0, resent)
    return segments - copies, resent - copies


def _delays(totals: Totals) -> Row:
    """tcptrace times the path from the capture point onwards, so the rest is added to it."""
    ahead_ms, behind_ms = totals.rtt_min_ms, totals.reverse_rtt_min_ms or 0
    if ahead_ms is None or not (whole_ms := ahead_ms + behind_ms):
        return {}
    if behind_ms > NEAR_SHARE * whole_ms:
        vantage = "receiver" if ahead_ms < NEAR_SHARE * whole_ms else "middle"
        return {"vantage": vantage, "rtt_min_ns": round(whole_ms * MILLISECOND_NS)}
    row: Row = {"rtt_min_ns": round(ahead_ms * MILLISECOND_NS)}
    row["vantage"] = None if totals.reverse_rtt_min_ms is None else "sender"
    if totals.rtt_mean_ms is not None and totals.rtt_mean_ms >= ahead_ms:
        row["rtt_mean_ns"] = round(totals.rtt_mean_ms * MILLISECOND_NS)
        row["queue_delay_ns"] = row["rtt_mean_ns"] - row["rtt_min_ns"]
        row["delay_source"] = "rtt"
    return row
