"""Tells tcptrace's outputs apart by their first lines."""

import enum
from contextlib import suppress
from itertools import islice
from pathlib import Path

from pathlens.errors import PathlensError
from pathlens.ingest.tcptrace import round_trips, summary, xplot
from pathlens.ingest.tcptrace.text import Lines

#: Room for a title, a shell prompt or tcptrace's warnings above the output proper.
LINES_SEARCHED = 200


class Kind(enum.Enum):
    SUMMARY = enum.auto()
    PLOT = enum.auto()
    RAW_RTT = enum.auto()


def kind_of(path: Path) -> Kind | None:
    start: list[str] = []
    # What precedes a fault still tells the kind, and that kind's reader will report the fault.
    with suppress(PathlensError), Lines(path) as lines:
        start.extend(filter(None, map(str.strip, islice(lines, LINES_SEARCHED))))
    if start and xplot.FIRST_LINE.fullmatch(start[0]):
        return Kind.PLOT
    if any(map(summary.is_landmark, start)):
        return Kind.SUMMARY
    return Kind.RAW_RTT if round_trips.looks_raw(start, path) else None


def is_output(path: Path) -> bool:
    return kind_of(path) is not None


def starts_as_text(start: bytes) -> bool:
    """Every capture and compression format has a byte in its first 16 that text has not."""
    return len(start) > 8 and all(byte in b"\t\r\n" or 32 <= byte < 127 for byte in start[:16])
