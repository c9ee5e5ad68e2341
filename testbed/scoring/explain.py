"""Where a conversation's time went, how it ended, and how long it would take otherwise."""

from typing import NamedTuple

from testbed.lab.answers import Json
from testbed.scoring.cases import Recorded, ask, grouped, mean, relative_error, rows_of
from testbed.tables import percent, table

HEADER = [
    "family",
    "captures",
    "cause named",
    "outcome named",
    "error of time without the cause",
    "error of time at another RTT",
]


class Judged(NamedTuple):
    family: str
    confidence: str
    figures: list[float | None]  # in the order of HEADER; None where one does not apply


def _judge_end(case: Recorded, point: str) -> Judged:
    truth, capture = case.truth, case.capture(point)
    conversations = ask("explain", capture).get("conversations", [])
    said: Json = max(conversations, key=lambda it: it["duration_s"], default={})
    without_error = moved_error = None
    if "duration_without_s" in truth:  # as a share of the time that was captured
        without_error = relative_error(
            said.get("duration_without_s"), truth["duration_without_s"], floor=truth["duration_s"]
        )
    for moved in truth.get("outcomes", []):
        prediction = ask("whatif", capture, *moved["args"]).get("prediction") or {}
        moved_error = relative_error(prediction.get("duration_s"), moved["duration_s"])
    cause_named = said.get("cause") in truth["causes"] if truth["causes"] else None
    figures = [cause_named, said.get("outcome") == truth["outcome"], without_error, moved_error]
    return Judged(case.family, said.get("confidence") or "none", figures)


def judge(case: Recorded) -> list[Judged]:
    return [_judge_end(case, point) for point in case.truth["scenario"]["capture"]]


def score(cases: list[Recorded]) -> str:
    judged, by_family = rows_of(cases, judge), []
    for family, among in grouped(judged, lambda row: row.family).items():
        columns = zip(*(row.figures for row in among), strict=True)
        by_family.append([family, len(among), *(percent(mean(column)) for column in columns)])
    with_cause = [row for row in judged if row.figures[0] is not None]
    by_confidence = (
        [confidence, len(among), percent(mean(row.figures[0] for row in among))]
        for confidence, among in grouped(with_cause, lambda row: row.confidence).items()
    )
    return f"{table(HEADER, by_family)}\n\n{table(['confidence', *HEADER[1:3]], by_confidence)}"
