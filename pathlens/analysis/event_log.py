"""The packets worth opening in Wireshark: losses, resends, resets, closed windows and the like."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pathlens import _core
from pathlens.features import Flow, Traffic
from pathlens.features.series import MARKS, Floats
from pathlens.store import Columns, queries

#: About 1.5 MB of the report, if each is of another flow.
MOST_EVENTS = 20_000
#: Of too many, each kind keeps its first in each of this many stretches, so every burst has some.
STRETCHES = 500
#: And each main flow keeps this many times as many as all the others together.
MAIN_FLOWS_FAVOUR = 8

_MARKED_KINDS = ("lost", "resent", "spurious", "reordered", "ce_marked")
#: Conditions on `segment_rows`. The view `connection_events` names the other kinds.
_KINDS = {
    **{mark.replace("_", "-"): f"marks & {MARKS[mark]} > 0" for mark in _MARKED_KINDS},
    "timeout": f"trigger_id = {_core.TRIGGERS.index('timeout')}",
}
_MARKED = sum(MARKS[mark] for mark in _MARKED_KINDS)

_ALL_EVENTS = """(
SELECT *, (time_ns - {origin_ns}) // {stretch_ns} AS stretch,
    if(flow_id IN ({main}), flow_id, 0) AS lane
FROM (
    {segments} UNION ALL
    SELECT time_ns, frame, NULL, connection_id, from_client, event FROM event_rows
    WHERE {during} AND connection_id IN (SELECT id FROM connections WHERE {connections})
))"""
_OF_KIND = """SELECT time_ns, frame, flow_id, NULL AS connection_id, NULL AS from_client,
    '{kind}' AS kind FROM {marked} WHERE {condition}"""

#: Only those up to each group's `depth` are put in order, since no later one can be kept.
_KEPT_EVENTS = """
WITH groups AS (
    SELECT kind, stretch, lane, count(*) AS alike_count, min(time_ns, {depth})[-1] AS last_ns
    FROM {events} GROUP BY ALL
), kept AS (
    SELECT *, row_number() OVER (
        PARTITION BY kind, stretch, lane ORDER BY time_ns, frame, flow_id, connection_id
    ) AS place
    FROM {events} JOIN groups USING (kind, stretch, lane) WHERE time_ns <= last_ns
    ORDER BY place / if(lane > 0, {favour}, 1), time_ns, frame, kind, flow_id, connection_id
    LIMIT {most}
)
SELECT (time_ns - {origin_ns}) / 1e9 AS time_s, kind, coalesce(frame, 0) AS frame,
    coalesce(flow_rows.set_id, connection_rows.set_id) AS set_id,
    coalesce(flow_id, 0) AS flow,
    coalesce(flow_rows.protocol, connection_rows.protocol, 'tcp') AS protocol,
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
    #: In time order: `time_s`, `kind`, `set_id`, `frame` and `flow` (0 for none), `protocol`
    #: and both ends.
    events: Columns
    #: The starts of the stretches that had more events than were kept.
    thinned_from_s: Floats
    stretch_s: float
    #: The files of each capture set, across which its frames are counted.
    files: dict[int, list[str]]
    #: The capture set of each main flow.
    set_ids: dict[int, int]


def read_event_log(
    traffic: Traffic, main_flows: Sequence[Flow], span: tuple[float, float]
) -> EventLog:
    """Of all the selected time. `span` is the part that is charted."""
    connections, parameters = traffic.selection.connection_condition()
    stretch_ns = max(round((span[1] - span[0]) * 1e9 / STRETCHES), 1000)
    marked = traffic.scan("flow_id, time_ns, frame, marks, trigger_id", f"marks & {_MARKED} > 0")
    all_events = _ALL_EVENTS.format(
        segments=" UNION ALL ".join(
            _OF_KIND.format(kind=kind, marked=marked, condition=condition)
            for kind, condition in _KINDS.items()
        ),
        during=traffic.selection.time_condition(traffic.origin_ns),
        connections=connections,
        origin_ns=traffic.origin_ns,
        stretch_ns=stretch_ns,
        main=", ".join(map(str, [0, *(flow.id for flow in main_flows)])),
    )
    query = f"SELECT lane, count(*) AS events FROM {all_events} GROUP BY kind, stretch, lane"
    query = _KEPT_EVENTS.format(
        events=all_events,
        depth=_depth(traffic.store.columns(query, parameters)),
        origin_ns=traffic.origin_ns,
        favour=MAIN_FLOWS_FAVOUR,
        most=MOST_EVENTS,
    )
    events = traffic.store.columns(query, parameters * 2)
    traffic.store.execute(f"DROP TABLE {marked}")
    thinned = np.unique(events.pop("stretch")[events.pop("is_thinned")])
    sets = queries.capture_sets(traffic.store)
    files = {set_id: [file.path for file in each.files] for set_id, each in sets.items()}
    main = queries.among("id", [flow.id for flow in main_flows])
    owners = traffic.store.execute(f"SELECT id, set_id FROM flow_rows WHERE {main}")
    return EventLog(events, thinned * stretch_ns / 1e9, stretch_ns / 1e9, files, dict(owners))


def _depth(groups: Columns) -> int:
    """The most that any group keeps, when all are cut back alike until few enough are left."""
    favour = np.where(groups["lane"] > 0, MAIN_FLOWS_FAVOUR, 1)
    places = bisect_left(
        range(MOST_EVENTS),
        MOST_EVENTS,
        key=lambda places: np.minimum(groups["events"], places * favour).sum(),
    )
    return int(np.minimum(groups["events"], places * favour).max(initial=1))
