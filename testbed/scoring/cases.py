"""Recorded cases, pathlens's answers to them, and the arithmetic that all sets share."""

import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Protocol, TypeVar

from testbed.campaign import ANSWER_KEY
from testbed.draws import family_of
from testbed.lab.answers import Json
from testbed.programs import PATHLENS, LabError, output_of


class OfFamily(Protocol):
    @property
    def family(self) -> str: ...


Row = TypeVar("Row")
FamilyRow = TypeVar("FamilyRow", bound=OfFamily)
ALL = "**all**"


@dataclass(frozen=True)
class Recorded:
    folder: Path
    truth: Json

    @property
    def family(self) -> str:
        return family_of(self.folder)

    def capture(self, point: str = "*") -> Path:
        return next(self.folder.glob(f"{point}.pcap.zst"))


def recorded_in(folder: Path) -> list[Recorded]:
    keys = sorted(folder.glob(f"*/{ANSWER_KEY}"))
    return [Recorded(key.parent, json.loads(key.read_text())) for key in keys]


def rows_of(cases: list[Recorded], judge: Callable[[Recorded], list[Row]]) -> list[Row]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return [row for rows in pool.map(judge, cases) for row in rows]


def ask(*arguments: object) -> Json:
    """pathlens's answer. A failure is reported, and scored as no answer."""
    try:
        answer: Json = json.loads(output_of(PATHLENS, *arguments, "--json"))
    except LabError as failure:
        print(failure, file=sys.stderr)
        return {}
    return answer


def flow_to(port: int, answer: Json) -> Json:
    flows = [flow for flow in answer.get("flows", []) if flow["dst_port"] == port]
    return max(flows, key=lambda flow: flow["data_bytes"], default={})


def relative_error(said: float | None, true: float, floor: float = 0) -> float:
    """At most 1, which no answer also gets. `floor` keeps a tiny true value from dominating."""
    return 1.0 if said is None else min(1.0, abs(said - true) / max(true, floor))


def noise(runs: Sequence[float], whole: float) -> float | None:
    """How far runs lie from their mean, as a share of `whole`. Of two, that is the mean's error."""
    return fmean(abs(run - fmean(runs)) for run in runs) / whole if len(runs) > 1 else None


def mean(values: Iterable[float | None]) -> float | None:
    """The mean of those that apply."""
    known = [value for value in values if value is not None]
    return fmean(known) if known else None


def grouped(rows: list[Row], key: Callable[[Row], str]) -> dict[str, list[Row]]:
    """Rows by `key` in alphabetical order, then all of them together."""
    names = sorted(set(map(key, rows)))
    return {name: [row for row in rows if key(row) == name] for name in names} | {ALL: rows}


def worst_families(
    rows: list[FamilyRow], miss: Callable[[FamilyRow], float], most: int | None
) -> dict[str, list[FamilyRow]]:
    """All the rows, then each family by its mean miss. With `most`, only so many that missed."""
    families = grouped(rows, lambda row: row.family)
    misses = {name: fmean(map(miss, own)) for name, own in families.items() if name != ALL}
    ranked = sorted(misses, key=lambda name: -misses[name])
    shown = ranked if most is None else [name for name in ranked[:most] if misses[name]]
    return {name: families[name] for name in (ALL, *shown)}
