"""Captures that were taken at different times, whose flows never met."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from pathlens.detect.analysis import detect
from pathlens.detect.results import Sharing
from pathlens.detect.settings import Settings
from pathlens.features import Traffic
from pathlens.wording import counted

_JOINED_FIELDS = ("flows", "pairs", "groups", "undecided", "timeline", "left_out", "overlays")


def detect_by_capture(
    traffic: Traffic, settings: Settings, tests: Iterable[str] | None = None
) -> Sharing:
    """As `detect`, with a budget for each capture. Simultaneous ones are examined together."""
    tests = None if tests is None else list(tests)
    occasions = list(_occasions(traffic))
    plural = [(sets, flow_count) for sets, flow_count in occasions if flow_count > 1]
    if len(occasions) < 2 or not plural:
        return detect(traffic, settings, tests)
    parts, notes = [], []
    for sets, flow_count in plural:
        flows = traffic.largest(settings.max_flows, f"set_id IN {sets}")
        parts.append(detect(traffic.only(flows), settings, tests))
        if flow_count > len(flows):
            notes.append(f"Only a capture's largest {len(flows):,} flows were examined.")
    if lone := len(occasions) - len(plural):
        notes.append(f"{counted(lone, 'capture')} held a single flow.")
    joined: dict[str, Any] = {
        name: tuple(it for part in parts for it in vars(part)[name]) for name in _JOINED_FIELDS
    }
    whole = Sharing(**joined)
    return replace(
        whole, left_out=tuple(dict.fromkeys([*notes, *whole.left_out])), origin_ns=traffic.origin_ns
    )


def _occasions(traffic: Traffic) -> Iterator[tuple[list[int], int]]:
    """The ids of capture sets whose flows overlap in time, and the number of those flows."""
    rows = traffic.store.rows(
        f"""SELECT
            set_id, count(*) AS flows,
            coalesce(min(start_ns), 0) AS first_ns, coalesce(max(end_ns), 0) AS last_ns
        FROM {traffic.flow_rows} GROUP BY set_id ORDER BY first_ns, set_id"""
    )
    sets: list[int] = []
    flow_count = end_ns = 0
    for row in rows:
        if sets and row["first_ns"] > end_ns:
            yield sets, flow_count
            sets, flow_count = [], 0
        sets.append(row["set_id"])
        flow_count, end_ns = flow_count + row["flows"], max(end_ns, row["last_ns"])
    yield sets, flow_count
