"""Tables for the sets in which pathlens names a cause, with a confidence."""

from collections.abc import Sequence
from typing import NamedTuple

from testbed.scoring.cases import ALL, grouped, mean, worst_families
from testbed.tables import percent, table


class Judged(NamedTuple):
    family: str
    confidence: str
    #: Whether the cause was named, then more such flags and errors. None where one does not apply.
    figures: list[float | None]
    #: Figures to hold those against, which are no errors of pathlens's.
    yardsticks: Sequence[float | None] = ()

    @property
    def miss(self) -> float:
        """A wrong name counts as an error of 100%."""
        return sum(not it if isinstance(it, bool) else it or 0 for it in self.figures)


def named_tables(header: list[str], judged: list[Judged], most_families: int | None) -> str:
    families = worst_families(judged, lambda it: it.miss, most_families)
    by_family = []
    for family, among in families.items():
        columns = zip(*([*row.figures, *row.yardsticks] for row in among), strict=True)
        by_family.append([family, len(among), *(percent(mean(column)) for column in columns)])
    with_cause = [row for row in judged if row.figures[0] is not None]
    by_confidence = (
        [confidence, len(among), percent(mean(row.figures[0] for row in among))]
        for confidence, among in grouped(with_cause, lambda row: row.confidence).items()
        if confidence != ALL
    )
    return f"{table(header, by_family)}\n\n{table(['confidence', *header[1:3]], by_confidence)}"
