"""The bar that divides a time among its causes."""

from collections.abc import Mapping
from typing import NamedTuple

from pathlens.diagnosis.terms import CAUSE_NAMES, Cause
from pathlens.reports.charts.palette import CAUSE_COLOURS
from pathlens.reports.conversations import LEAST_SHOWN_SHARE


class Slice(NamedTuple):
    """One cause's part of a bar."""

    cause: Cause
    name: str
    colour: str
    seconds: float
    share: float


def slices(seconds: Mapping[Cause, float]) -> list[Slice]:
    """Without the causes that would be a hairline."""
    whole_s = sum(seconds.values())
    return [
        Slice(cause, CAUSE_NAMES[cause], CAUSE_COLOURS[cause], spent_s, spent_s / whole_s)
        for cause, spent_s in seconds.items()
        if spent_s > LEAST_SHOWN_SHARE * whole_s
    ]
