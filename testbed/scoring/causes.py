"""What held a flow back, how much of its loss was systemic, and the shape of that loss."""

from tempfile import TemporaryDirectory

from testbed.scenario import FIRST_PORT
from testbed.scoring.cases import (
    Recorded,
    ask,
    flow_to,
    relative_error,
    rows_of,
)
from testbed.scoring.naming import Judged, named_tables

FEWEST_LOSSES = 20  # with fewer, the true share is itself noise
HEADER = [
    "family",
    "captures",
    "limit named",
    "process named",
    "error of systemic share",
    "error of burst interval",
    "error of burst length",
]


def judge(case: Recorded) -> list[Judged]:
    with TemporaryDirectory() as folder:
        verdict = ask("analyze", case.capture(), "-o", folder).get("verdict", {})
    fit = flow_to(FIRST_PORT, ask("fit", case.capture()))
    limit, process = case.truth["limit"], case.truth["process"]
    true, neck = case.truth["flows"][str(FIRST_PORT)], case.truth["scenario"]["links"]["neck"]
    share_error = interval_error = length_error = None
    if true["lost_segments"] >= FEWEST_LOSSES:
        share = true["lost_by_cause"].get("systemic", 0) / true["lost_segments"]
        share_error = relative_error(fit.get("systemic_share"), share, floor=1)
    if process == "bursty":
        interval_s = neck["gap_s"] + neck["burst_s"]
        interval_error = relative_error(fit.get("burst_interval_s"), interval_s)
        length_error = relative_error(fit.get("burst_length_s"), neck["burst_s"])
    limit_named = verdict.get("limit") == limit if limit else None
    process_named = fit.get("process") == process if process else None
    figures = [limit_named, process_named, share_error, interval_error, length_error]
    return [Judged(case.family, verdict.get("confidence") or "none", figures)]


def score(cases: list[Recorded], most_families: int | None) -> str:
    return named_tables(HEADER, rows_of(cases, judge), most_families)
