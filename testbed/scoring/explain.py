"""Where a conversation's time went, how it ended, and how long it would take otherwise."""

from pathlib import Path
from statistics import fmean

from testbed.lab.answers import Json
from testbed.scenario import KEY_LOG
from testbed.scoring.cases import Recorded, ask, mean, noise, relative_error, rows_of
from testbed.scoring.naming import Judged, named_tables

HEADER = [
    "family",
    "captures",
    "cause named",
    "outcome named",
    "all-clear right",
    "error of the time after a fix",
    "guessing no change",
    "the key's noise",
]
#: Of several faults, those count as the cause whose removal gains this share of the most that any
#: does. There is no right answer unless that is this share of the time.
RIVAL_GAIN_SHARE, LEAST_GAIN_SHARE = 1 / 2, 1 / 3


def _true_causes(truth: Json) -> list[str]:
    if "faults" not in truth:
        return list(truth["causes"])
    gains_s = [truth["duration_s"] - rerun["duration_s"] for rerun in truth["outcomes"]]
    if max(gains_s) < LEAST_GAIN_SHARE * truth["duration_s"]:
        return []
    faults = zip(truth["faults"], gains_s, strict=True)
    return [it for own, gain_s in faults if gain_s >= RIVAL_GAIN_SHARE * max(gains_s) for it in own]


def _predicted_s(inputs: list[Path | str], said: Json, words: list[str]) -> float | None:
    """A change that is declined, or a cause that is not priced, is predicted to gain nothing."""
    if words[0].startswith("--"):
        fixes = [ask("whatif", *inputs, *words).get("prediction") or {}]
    else:
        fixes = [fix for fix in said.get("fixes", []) if fix["cause"] in words]
    priced_s = filter(None, (fix.get("duration_s") for fix in fixes))
    return min(priced_s, default=said.get("duration_s"))


def _judge_end(case: Recorded, point: str) -> Judged:
    truth, keys = case.truth, case.folder / KEY_LOG
    inputs: list[Path | str] = [case.capture(point)]
    inputs += ["--keylog", keys] if keys.exists() else []
    conversations = ask("explain", *inputs).get("conversations", [])
    said: Json = max(conversations, key=lambda it: it["duration_s"], default={})
    causes, reruns, whole_s = _true_causes(truth), truth.get("outcomes", []), truth["duration_s"]
    is_healthy = truth.get("is_healthy", False)
    is_plain = is_healthy or truth["outcome"] != "completed"
    figures = [
        said.get("cause") in causes if causes else None,
        said.get("outcome") == truth["outcome"],
        said.get("nothing_wrong") == is_healthy if is_plain else None,
        # Each is a share of the time that was captured, or of the rerun's if that is longer.
        mean(
            relative_error(_predicted_s(inputs, said, it["args"]), it["duration_s"], whole_s)
            for it in reruns
        ),
    ]
    yardsticks = [
        mean(relative_error(whole_s, it["duration_s"], whole_s) for it in reruns),
        mean(noise(it["runs_s"], max(whole_s, fmean(it["runs_s"]))) for it in reruns),
    ]
    return Judged(case.family, said.get("confidence") or "none", figures, yardsticks)


def judge(case: Recorded) -> list[Judged]:
    return [_judge_end(case, point) for point in case.truth["scenario"]["capture"]]


def score(cases: list[Recorded], most_families: int | None) -> str:
    return named_tables(HEADER, rows_of(cases, judge), most_families)
