"""The verdict at the middle of each stretch, where a bottleneck moves."""

from typing import NamedTuple

from testbed.lab.answers import Json
from testbed.scoring.cases import Recorded, ask, rows_of, worst_families
from testbed.scoring.sharing import Grade, grade
from testbed.tables import table

CONFIDENT = 0.9


class Stretch(NamedTuple):
    family: str
    grade: Grade
    is_confident: bool


def judge(case: Recorded) -> list[Stretch]:
    pair: Json = next(iter(ask("detect", case.capture()).get("pairs", [])), {})
    rows = []
    for true in case.truth["stretches"]:
        middle_s = (true["from_s"] + true["until_s"]) / 2
        said = [pair, *(it for it in pair.get("stretches", []) if it["from_s"] < middle_s)][-1]
        is_confident = (said.get("confidence") or 0) >= CONFIDENT
        rows.append(Stretch(case.family, grade(true["relation"], said), is_confident))
    return rows


def score(cases: list[Recorded], most_families: int | None) -> str:
    judged = rows_of(cases, judge)
    families = worst_families(judged, lambda it: it.grade != "right", most_families)
    rows = [
        [
            family,
            len(among),
            *(sum(it.grade == wanted for it in among) for wanted in ("right", "undecided")),
            *(sum(it[1:] == ("wrong", sure) for it in among) for sure in (False, True)),
        ]
        for family, among in families.items()
    ]
    header = ["family", "stretches", "right", "undecided", "wrong, under 90%", "wrong, 90% or more"]
    return table(header, rows)
