"""Verdicts on pairs of flows, from the whole capture and from its first seconds."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

from testbed.lab.answers import Json
from testbed.scoring.cases import (
    Recorded,
    ask,
    flow_to,
    mean,
    rows_of,
    worst_families,
)
from testbed.tables import NO_ANSWER, percent, table

EARLY_S = 5
SURE = 0.9
TRUE_VERDICTS = {"shared": "shared", "uncongested": "inconclusive"}  # others are false-shared
ONE_BOTTLENECK = ("shared", "rtt-mismatch")

Grade = Literal["right", "wrong", "undecided"]


class Pair(NamedTuple):
    family: str
    relation: str
    weight: float  # the pairs of one capture together count as one
    said: Json
    said_early: Json
    in_one_group: bool


def grade(relation: str, said: Json) -> Grade:
    """A false-shared verdict must also tell unequal RTTs from separate bottlenecks."""
    verdict = said.get("verdict", "inconclusive")
    if verdict != TRUE_VERDICTS.get(relation, "false-shared"):
        return "undecided" if verdict == "inconclusive" else "wrong"
    if not said:
        return "undecided"
    blames_rtt = said.get("kind") == "rtt-mismatch"
    return "right" if blames_rtt == (relation == "rtt-mismatch") else "wrong"


def _ids(answer: Json, ports: list[int]) -> set[object]:
    return {flow_to(port, answer).get("id") for port in ports}


def _verdict(answer: Json, ports: list[int]) -> Json:
    ids = _ids(answer, ports)
    return next((pair for pair in answer.get("pairs", []) if set(pair["flows"]) == ids), {})


def judge(case: Recorded) -> list[Pair]:
    whole = ask("detect", case.capture())
    early = ask("detect", case.capture(), "--until", EARLY_S)
    groups = [set(group["flows"]) for group in whole.get("groups", [])]
    return [
        Pair(
            case.family,
            pair["relation"],
            1 / len(case.truth["pairs"]),
            _verdict(whole, pair["ports"]),
            _verdict(early, pair["ports"]),
            any(_ids(whole, pair["ports"]) <= group for group in groups),
        )
        for pair in case.truth["pairs"]
    ]


def _shares(pairs: list[Pair], said: Callable[[Pair], Json]) -> list[str]:
    total = sum(pair.weight for pair in pairs)
    return [
        percent(sum(p.weight for p in pairs if grade(p.relation, said(p)) == wanted) / total)
        for wanted in ("right", "wrong")
    ]


def _details(pairs: list[Pair]) -> list[list[str]]:
    def called_partial(relation: str) -> str:
        return percent(
            mean(p.said.get("kind") == "partial" for p in pairs if p.relation == relation)
        )

    grouped_right = mean(
        pair.in_one_group == (pair.relation in ONE_BOTTLENECK)
        for pair in pairs
        if pair.relation != "partial"
    )
    sure = [pair for pair in pairs if (pair.said.get("confidence") or 0) >= SURE]
    sure_right = sum(grade(pair.relation, pair.said) == "right" for pair in sure)
    rows = [
        ["partly shared pairs called `partial`", called_partial("partial")],
        ["disjoint pairs called `partial`", called_partial("disjoint")],
        ["pairs grouped rightly", percent(grouped_right)],
        [f"right, with a confidence of {SURE:.0%} or more", f"{sure_right} of {len(sure)}"],
    ]
    return [row for row in rows if row[1] != NO_ANSWER]


def _by_test(pairs: list[Pair]) -> str:
    """Each test alone, on the pairs that have either every queue in common or none."""
    clear = [pair for pair in pairs if pair.relation in ("shared", "disjoint", "separate-queues")]
    names = sorted({name for pair in clear for name in pair.said.get("tests", {})})
    rows = [[f"`{name}`", *_shares(clear, partial(_said_by, name))] for name in names]
    return table(["each test alone", "right", "wrong"], rows)


def _said_by(test: str, pair: Pair) -> Json:
    said: Json = pair.said.get("tests", {}).get(test, {})
    return said


def _miss(pair: Pair) -> float:
    return sum(grade(pair.relation, said) != "right" for said in (pair.said, pair.said_early))


def score(cases: list[Recorded], most_families: int | None) -> str:
    pairs = rows_of(cases, judge)
    header = [
        "family",
        "captures",
        "right",
        "wrong",
        f"right in {EARLY_S} s",
        f"wrong in {EARLY_S} s",
    ]
    rows = [
        [
            family,
            round(sum(pair.weight for pair in among)),
            *_shares(among, lambda pair: pair.said),
            *_shares(among, lambda pair: pair.said_early),
        ]
        for family, among in worst_families(pairs, _miss, most_families).items()
    ]
    details = table(["whole captures", "pathlens"], _details(pairs))
    return "\n\n".join([table(header, rows), details, _by_test(pairs)])
