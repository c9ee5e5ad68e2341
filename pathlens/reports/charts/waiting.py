"""Where the time went: a conversation's waterfall, and budgets side by side."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pathlens.analysis.waterfall import Waterfall
from pathlens.diagnosis.terms import CAUSE_NAMES, Cause
from pathlens.features.series import Integers
from pathlens.reports.charts import palette
from pathlens.reports.charts.chart import AXIS_PX, Chart, Layer, height_for
from pathlens.reports.charts.palette import CAUSE_COLOURS
from pathlens.reports.conversations import LEAST_SHOWN_SHARE
from pathlens.wording import counted

#: With more connections than this, those that follow one another share a row.
MOST_ROWS = 30
#: Many rows are as thin as their labels, and few are thick enough to tap.
ROW_RANGE_PX = (14, 40)
USUAL_HEIGHT_PX = 200


def waterfall(it: Waterfall, most_px: int | None = None) -> Chart:
    """Rows that `most_px` makes too thin for their names go without."""
    waits = it.waits
    row, names, unplaced = _rows(waits)
    layers = []
    for cause, colour in CAUSE_COLOURS.items():
        own = (waits["cause"] == cause) & (row >= 0)
        layers.append(
            Layer(
                "spans", colour, waits["from_s"][own], row[own] + 0.3, CAUSE_NAMES[cause],
                base=row[own] - 0.3, x_end=waits["until_s"][own], ports=waits["client_port"][own],
                frames=waits["first_frame"][own], last_frames=waits["last_frame"][own],
            )
        )  # fmt: skip
    begins = np.ma.filled(waits["begins_turn"], False) & (row >= 0)
    time_s, top = waits["from_s"][begins], row[begins] - 0.46
    layers.append(Layer("ticks", palette.BLACK, time_s, top + 0.16, "request", top, width=1))
    has_failed = waits["ends_in_failure"] & (row >= 0)
    for outcome in sorted(set(waits["outcome"][has_failed])):
        own = has_failed & (waits["outcome"] == outcome)
        layers.append(
            Layer(
                "dots", palette.RED, waits["until_s"][own], row[own], outcome, marker="x",
                frames=waits["last_frame"][own],
            )
        )  # fmt: skip
    row_px = int(np.clip(USUAL_HEIGHT_PX / max(len(names), 1), *ROW_RANGE_PX))
    height_px = AXIS_PX + row_px * len(names)
    is_squeezed = most_px is not None and height_px > AXIS_PX + most_px
    return Chart(
        "What each connection waited for",
        ("inferred",),
        "",
        layers,
        height_px=AXIS_PX + most_px if most_px and is_squeezed else height_px,
        rows=[""] * len(names) if is_squeezed else names,
        note=" ".join(_notes(it, names, unplaced)) or None,
        why_empty="It ended too soon to wait for anything.",
    )


def budgets(by_name: Mapping[str, Mapping[Cause, float]]) -> Chart:
    """A bar for each."""
    layers, rows = [], np.arange(len(by_name))
    reached_s = np.zeros(len(by_name))
    longest_s = max((sum(it.values()) for it in by_name.values()), default=0.0)
    for cause, colour in CAUSE_COLOURS.items():
        spent_s = np.array([seconds.get(cause, 0.0) for seconds in by_name.values()])
        is_seen = (spent_s > LEAST_SHOWN_SHARE * longest_s).any()
        row, from_s, until_s = (it[spent_s > 0] for it in (rows, reached_s, reached_s + spent_s))
        label = CAUSE_NAMES[cause] if is_seen else None
        layers.append(Layer("spans", colour, from_s, row + 0.35, label, row - 0.35, until_s))
        reached_s = reached_s + spent_s
    return Chart(
        "Where the time went",
        ("inferred",),
        "",
        layers,
        x_label="seconds",
        height_px=height_for(len(by_name) + 2),
        rows=list(by_name),
        why_empty="There is no TCP conversation to time.",
    )


def _rows(waits: Mapping[str, NDArray[Any]]) -> tuple[Integers, list[str], int]:
    """Each wait's row or -1, the rows' names, and how many connections found no room."""
    _, firsts, connection = np.unique(
        waits["connection_id"], return_index=True, return_inverse=True
    )
    by_start = np.argsort(firsts)
    if len(firsts) <= MOST_ROWS:
        names = [f":{port}" for port in waits["client_port"][firsts[by_start]]]
        return np.argsort(by_start)[connection], names, 0
    ends_s = np.full(len(firsts), -np.inf)
    np.maximum.at(ends_s, connection, waits["until_s"])
    free_from_s, rows = np.full(MOST_ROWS, -np.inf), np.full(len(firsts), -1)
    for each in by_start:
        if (is_free := free_from_s <= waits["from_s"][firsts[each]]).any():
            rows[each] = is_free.argmax()
            free_from_s[rows[each]] = ends_s[each]
    return rows[connection], [""] * (rows.max() + 1), int((rows < 0).sum())


def _notes(it: Waterfall, names: list[str], unplaced: int) -> Iterator[str]:
    if "" in names:
        yield "Connections that follow one another share a row."
    if left_out := it.connections_left_out + unplaced:
        yield f"{counted(left_out, 'connection')} not shown."
    if it.waits_left_out:
        yield f"The shortest {it.waits_left_out:,} waits are not shown."
