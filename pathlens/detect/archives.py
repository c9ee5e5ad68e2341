"""Captures that were taken at different times, whose flows never met."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from typing import Any

from pathlens.detect.analysis import detect, examine, known_tests
from pathlens.detect.results import Sharing
from pathlens.detect.settings import Settings
from pathlens.features import Flow, Traffic
from pathlens.ingest import Progress
from pathlens.store import queries
from pathlens.wording import counted

#: For each occasion, its flows, largest first.
Groups = list[list[Flow]]

_JOINED_FIELDS = ("flows", "pairs", "groups", "undecided", "timeline", "left_out", "overlays")


def detect_by_capture(
    traffic: Traffic,
    settings: Settings,
    tests: Iterable[str] | None = None,
    progress: Progress | None = None,
) -> Sharing:
    """As `detect`, with a budget for each capture. Simultaneous ones are examined together."""
    names = known_tests(tests)
    occasions = _occasions(traffic)
    plural = [flow_ids for flow_ids in occasions if len(flow_ids) > 1]
    if len(occasions) < 2 or not plural:
        return detect(traffic, settings, names)
    examined = [flow_ids[: settings.max_flows] for flow_ids in plural]
    flows = traffic.flows_where(queries.among("id", list(chain.from_iterable(examined))))
    by_id = {flow.id: flow for flow in flows}
    groups = [[by_id[flow_id] for flow_id in flow_ids] for flow_ids in examined]
    parts = []
    for batch in _batches(groups, min(settings.max_segments, queries.CHUNK_SEGMENTS)):
        parts += _examine(traffic, batch, settings, names)
        if progress:
            progress(len(parts), len(groups))
    notes = []
    if examined != plural:
        notes.append(f"Only a capture's largest {settings.max_flows:,} flows were examined.")
    if lone := len(occasions) - len(plural):
        notes.append(f"{counted(lone, 'capture')} held a single flow.")
    joined: dict[str, Any] = {
        name: tuple(item for part in parts for item in vars(part)[name]) for name in _JOINED_FIELDS
    }
    whole = Sharing(**joined)
    return replace(
        whole, left_out=tuple(dict.fromkeys([*notes, *whole.left_out])), origin_ns=traffic.origin_ns
    )


def _occasions(traffic: Traffic) -> list[list[int]]:
    """The flows' ids, largest first, for each run of capture sets whose flows overlap in time."""
    rows = traffic.store.execute(
        f"""WITH sets AS (
            SELECT set_id,
                coalesce(min(start_ns), 0) AS first_ns, coalesce(max(end_ns), 0) AS last_ns
            FROM {traffic.flow_rows} GROUP BY set_id
        ), marked AS (
            SELECT *, first_ns > max(last_ns) OVER (
                ORDER BY first_ns, set_id ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            ) AS follows_gap FROM sets
        ), numbered AS (
            SELECT set_id,
                count(*) FILTER (follows_gap) OVER (ORDER BY first_ns, set_id) AS occasion
            FROM marked
        )
        SELECT list(id ORDER BY data_bytes DESC, id)
        FROM {traffic.flow_rows} JOIN numbered USING (set_id) GROUP BY occasion ORDER BY occasion"""
    )
    return [flow_ids for (flow_ids,) in rows]


def _batches(groups: Groups, most_segments: int) -> Iterator[Groups]:
    """Runs of groups that can be read together. A larger group is a batch by itself."""
    batch: Groups = []
    batch_segments = 0
    for flows in groups:
        segments = sum(flow.data_segments or 0 for flow in flows)
        if batch and batch_segments + segments > most_segments:
            yield batch
            batch, batch_segments = [], 0
        batch.append(flows)
        batch_segments += segments
    yield batch


def _examine(
    traffic: Traffic, batch: Groups, settings: Settings, tests: Sequence[str]
) -> list[Sharing]:
    """One query serves them all, because a query costs more than a small capture's tests."""
    if len(batch) == 1:
        return [detect(traffic.only(batch[0]), settings, tests)]
    series = iter(traffic.series_of(list(chain.from_iterable(batch))))
    return [examine(list(islice(series, len(flows))), settings, tests) for flows in batch]
