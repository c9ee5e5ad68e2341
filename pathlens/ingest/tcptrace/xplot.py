"""The xplot language, in which tcptrace writes its graphs."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pathlens.ingest.tcptrace.endpoints import Direction, Endpoint
from pathlens.ingest.tcptrace.text import FormatError, Lines

FIRST_LINE = re.compile(r"(?:(?:timeval|dtime|unsigned|signed|double)\s*){2}")
_TITLE = re.compile(r"(?:.* )?(\S+)_==>_(\S+) \((.*)\)")
#: Two host names of full length fit. The pattern takes time in the square of this.
_MAX_TITLE_CHARACTERS = 600
_POINT_SHAPES = frozenset(("darrow", "uarrow", "diamond", "dot", "dtick", "utick", "htick"))
_TEXT_SHAPES = frozenset(("atext", "btext", "ctext", "ltext", "rtext"))
#: The end of pcap's range, in 2106.
MAX_TIME_NS = (1 << 32) * 10**9


class Mark(NamedTuple):
    """One drawing command. A line also has an end, and a text its words."""

    shape: str
    time_ns: int
    y: int
    end_time_ns: int = 0
    end_y: int = 0
    text: str = ""
    #: It has a colour of its own.
    is_tinted: bool = False


class Plot:
    """A graph's heading, and then its marks as they are read."""

    def __init__(self, lines: Lines) -> None:
        self._source = lines
        self._lines = (line for raw in lines if (line := raw.strip()))
        #: With `-zx`, time starts from 0 in each file.
        self.is_relative = not next(self._lines, "").startswith("timeval")
        self.is_complete = False
        next((line for line in self._lines if line == "title"), None)
        title = _TITLE.match(next(self._lines, "")[-_MAX_TITLE_CHARACTERS:])
        #: "time sequence graph", "rtt samples" and so on.
        self.kind = title[3] if title else None
        self._ends = title.group(1, 2) if title else None

    @property
    def direction(self) -> Direction:
        if self._ends is None:
            raise FormatError("the title names no connection; use the plot as tcptrace wrote it")
        return Direction(*map(Endpoint.parse, self._ends))

    def marks(self) -> Iterator[Mark]:
        for line in self._lines:
            shape, *fields = line.split()
            if shape == "go":
                self.is_complete = True
            elif self._source.is_cut:
                return
            elif shape in ("xlabel", "ylabel", "xunits", "yunits"):
                next(self._lines, None)
            elif shape == "title":
                raise FormatError("a second plot starts here; keep each plot in its own file")
            elif fields and (mark := self._mark(shape, fields)):
                yield mark

    def _mark(self, shape: str, fields: list[str]) -> Mark | None:
        try:
            if shape == "line":
                end = _time_ns(fields[2]), int(fields[3])
                return Mark(shape, _time_ns(fields[0]), int(fields[1]), *end)
            if shape in _POINT_SHAPES:
                return Mark(shape, _time_ns(fields[0]), int(fields[1]), is_tinted=len(fields) > 2)
            if shape in _TEXT_SHAPES:
                return Mark("text", _time_ns(fields[0]), int(fields[1]), text=next(self._lines, ""))
        except (ValueError, IndexError):
            raise FormatError(f"a malformed {shape!r} command; run tcptrace again") from None
        return None


def _time_ns(text: str) -> int:
    seconds, _, fraction = text.partition(".")
    time_ns = int(seconds + fraction[:9].ljust(9, "0"))
    if abs(time_ns) >= MAX_TIME_NS:
        raise ValueError(text)
    return time_ns
