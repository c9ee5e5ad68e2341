"""Each loss, spurious retransmission and reordering, with its frame and its rule."""

from dataclasses import dataclass
from typing import Literal

from pathlens.features.traffic import Traffic


@dataclass(frozen=True, slots=True)
class Event:
    flow: int
    time_s: float
    event: Literal["lost", "spurious retransmission", "reordered"]
    #: None for a segment that was lost before it reached the capture point.
    frame: int | None
    #: For a loss, the next frame that carried the same data.
    resent_in_frame: int | None
    #: For TCP, Wireshark's relative sequence number less 1.
    stream_offset: int
    length_bytes: int
    rule: str


def events(traffic: Traffic) -> list[Event]:
    """Those of the selected flows, in time order."""
    rows = traffic.store.rows(
        f"""SELECT
            event.flow_id AS flow,
            (event.time_ns - {traffic.origin_ns}) / 1e9 AS time_s,
            CASE WHEN fate = 'lost' THEN 'lost' WHEN spurious THEN 'spurious retransmission'
                ELSE 'reordered' END AS event,
            event.frame,
            CASE WHEN fate = 'lost' THEN resend.frame END AS resent_in_frame,
            event.stream_offset, length_bytes, rule
        FROM (
            FROM segments
            WHERE {traffic.condition()} AND (fate = 'lost' OR spurious OR reordered)
        ) event
        ASOF LEFT JOIN (
            SELECT flow_id, stream_offset, time_ns, frame FROM segments
            WHERE resent AND frame IS NOT NULL
        ) resend
            ON resend.flow_id = event.flow_id AND resend.stream_offset = event.stream_offset
            AND event.time_ns < resend.time_ns
        ORDER BY event.time_ns, flow, event.stream_offset"""
    )
    return [Event(**row) for row in rows]
