"""Where a conversation's time went, how it ended, and how long it would take otherwise."""

from testbed.lab.answers import Json
from testbed.scoring.cases import Recorded, ask, relative_error, rows_of
from testbed.scoring.naming import Judged, named_tables

HEADER = [
    "family",
    "captures",
    "cause named",
    "outcome named",
    "error of time without the cause",
    "error of time at another RTT",
]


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


def score(cases: list[Recorded], most_families: int | None) -> str:
    return named_tables(HEADER, rows_of(cases, judge), most_families)
