"""The packets worth opening in Wireshark: losses, resends, resets, closed windows and the like."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pathlens.features import Flow, Traffic
from pathlens.features.series import MARKS, Floats
from pathlens.store import Columns, queries

#: About 1.5 MB of the report, if each is of another flow.
MOST_EVENTS = 20_000
#: Of too many, each kind keeps its first in each of this many stretches, so every burst has some.
STRETCHES = 500
#: And each main flow keeps this many times as many as all the others together.
MAIN_FLOWS_FAVOUR = 8

#: Conditions on `segments`. The view `connection_events` names the other kinds.
_KINDS = {
    "lost": "fate = 'lost'",
    "resent": "resent",
    "timeout": "trigger = 'timeout'",
    "spurious": "spurious",
    "reordered": "reordered",
    "ce-marked": "ce_marked",
}
_MARKED = sum(MARKS[it] for it in ("lost", "resent", "spurious", "reordered", "ce_marked"))

_EVENTS = """
WITH events AS (
    SELECT time_ns, frame, flow_id, NULL AS connection_id, NULL AS from_client,
        unnest(list_filter([{kinds}], lambda kind: kind IS NOT NULL)) AS kind
    FROM {segments}
    UNION ALL
    SELECT time_ns, frame, NULL, connection_id, from_client, event FROM event_rows
    WHERE {during} AND connection_id IN (SELECT id FROM connections WHERE {connections})
), kept AS (
    SELECT *, row_number() OVER (alike ORDER BY time_ns, frame, flow_id, connection_id) AS place,
        count(*) OVER alike AS alike_count
    FROM (
        SELECT *, (time_ns - {origin_ns}) // {stretch_ns} AS stretch,
            if(flow_id IN ({main}), flow_id, 0) AS lane
        FROM events
    )
    WINDOW alike AS (PARTITION BY kind, stretch, lane)
    ORDER BY place / if(lane > 0, {favour}, 1), time_ns, frame, kind, flow_id, connection_id
    LIMIT {most}
)
SELECT (time_ns - {origin_ns}) / 1e9 AS time_s, kind, coalesce(frame, 0) AS frame,
    coalesce(flow_id, 0) AS flow, coalesce(protocol, 'tcp') AS protocol,
    coalesce(src, if(kept.from_client, client, server)) AS src,
    coalesce(src_port, if(kept.from_client, client_port, server_port)) AS src_port,
    coalesce(dst, if(kept.from_client, server, client)) AS dst,
    coalesce(dst_port, if(kept.from_client, server_port, client_port)) AS dst_port,
    stretch, count(*) OVER (PARTITION BY kind, stretch, lane) < alike_count AS is_thinned
FROM kept
LEFT JOIN flow_rows ON flow_rows.id = flow_id
LEFT JOIN connection_rows ON connection_rows.id = kept.connection_id
ORDER BY time_ns, frame, kind, flow, src, src_port"""


@dataclass(frozen=True)
class EventLog:
    #: In time order: `time_s`, `kind`, `frame` and `flow` (0 for none), `protocol` and both ends.
    events: Columns
    #: The starts of the stretches that had more events than were kept.
    thinned_from_s: Floats
    stretch_s: float


def read_event_log(
    traffic: Traffic, main_flows: Sequence[Flow], span: tuple[float, float]
) -> EventLog:
    """Of all the selected time. `span` is the part that is charted."""
    connections, parameters = traffic.selection.connection_condition()
    stretch_ns = max(round((span[1] - span[0]) * 1e9 / STRETCHES), 1000)
    query = _EVENTS.format(
        kinds=", ".join(f"if({condition}, '{kind}', NULL)" for kind, condition in _KINDS.items()),
        segments=queries.of_segments(f"marks & {_MARKED} > 0 AND {traffic.condition()}"),
        during=traffic.selection.time_condition(traffic.origin_ns),
        connections=connections,
        origin_ns=traffic.origin_ns,
        stretch_ns=stretch_ns,
        main=", ".join(map(str, [0, *(flow.id for flow in main_flows)])),
        favour=MAIN_FLOWS_FAVOUR,
        most=MOST_EVENTS,
    )
    events = traffic.store.columns(query, parameters)
    thinned = np.unique(events.pop("stretch")[events.pop("is_thinned")])
    return EventLog(events, thinned * stretch_ns / 1e9, stretch_ns / 1e9)
