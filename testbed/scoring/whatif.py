"""Predictions for a change, against runs that really made it."""

from statistics import median
from typing import NamedTuple

from testbed.lab.answers import Json
from testbed.scoring.cases import (
    ALL,
    Recorded,
    ask,
    grouped,
    mean,
    noise,
    relative_error,
    rows_of,
    worst_families,
)
from testbed.scoring.floor import simulated_mbps
from testbed.tables import percent, table

QUEUE_FLOOR_MS = 10
HEADER = [
    "predictions",
    "goodput error",
    "guessing no change",
    "the simulator, told the path",
    "the key's noise",
    "queueing error",
    "90% range covers",
    "median range width",
]


class Prediction(NamedTuple):
    family: str
    point: str
    change: str
    goodput_error: float
    guess_error: float
    floor_error: float
    noise: float | None
    queue_error: float
    covered: bool
    width: float  # as a share of the true goodput


def _change(options: list[str]) -> str:
    """The first option, with its value if that is a name."""
    return " ".join(options[: 2 if options[1].isalpha() else 1])


def _compare(case: Recorded, outcome: Json, point: str) -> Prediction:
    said = ask("whatif", case.capture(point), *outcome["args"]).get("prediction") or {}
    goodput_mbps = outcome["goodput_mbps"]
    low_mbps, high_mbps = said.get("goodput_range_mbps") or (0, 0)
    return Prediction(
        case.family,
        f"at the {point}",
        f"`{_change(outcome['args'])}`",
        relative_error(said.get("goodput_mbps"), goodput_mbps),
        relative_error(
            sum(it["goodput_mbps"] for it in case.truth["flows"].values()), goodput_mbps
        ),
        relative_error(simulated_mbps(case.truth["scenario"], outcome["args"]), goodput_mbps),
        noise(outcome["runs_mbps"], goodput_mbps),
        relative_error(said.get("queue_delay_ms"), outcome["queue_delay_ms"], QUEUE_FLOOR_MS),
        low_mbps <= goodput_mbps <= high_mbps,
        (high_mbps - low_mbps) / goodput_mbps,
    )


def judge(case: Recorded) -> list[Prediction]:
    points = case.truth["scenario"].get("capture", ["sender"])
    return [_compare(case, outcome, at) for outcome in case.truth["outcomes"] for at in points]


def _table(first_column: str, groups: dict[str, list[Prediction]]) -> str:
    rows = [
        [
            name,
            len(among),
            percent(mean(p.goodput_error for p in among)),
            percent(mean(p.guess_error for p in among)),
            percent(mean(p.floor_error for p in among)),
            percent(mean(p.noise for p in among)),
            percent(mean(p.queue_error for p in among)),
            percent(mean(p.covered for p in among)),
            percent(median(p.width for p in among)),
        ]
        for name, among in groups.items()
    ]
    return table([first_column, *HEADER], rows)


def score(cases: list[Recorded], most_families: int | None) -> str:
    predictions = rows_of(cases, judge)
    families = worst_families(predictions, lambda p: p.goodput_error, most_families)
    parts = grouped(predictions, lambda p: p.point) | grouped(predictions, lambda p: p.change)
    return _table("part", {ALL: predictions} | parts | families)
