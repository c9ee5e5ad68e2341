"""What tcptrace prints for each connection: the text of `-l`, or its table."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime

from pathlens.ingest.tcptrace import table
from pathlens.ingest.tcptrace.endpoints import Endpoint
from pathlens.ingest.tcptrace.text import FormatError, Lines
from pathlens.ingest.tcptrace.totals import Connection, Totals, key_of, time_ns

_BANNER = re.compile(r"args? remaining, starting with|Ostermann's tcptrace")
_PACKETS_SEEN = re.compile(r"(\d{1,12}) packets seen, (\d{1,12}) TCP packets traced")
_CONNECTION = re.compile(r"(TCP|UDP) connection \d+:")
_BRIEF_ROW = re.compile(r"\d+: \S+ - \S+ \([a-z]+2[a-z]+\) ")
_CELL = re.compile(r"([A-Za-z][^:]{0,40}): +(\S+)(?: (?:bytes|pkts|segs|times|secs|ms|Bps)\b)?")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


@dataclass
class Summary:
    #: Two for each connection.
    totals: list[Totals] = field(default_factory=list)
    frames: int | None = None
    tcp_packets: int | None = None
    #: Connections listed without `-l`, which gives no byte counts.
    brief_connections: int = 0
    is_cut: bool = False


def is_landmark(line: str) -> bool:
    """Whether only a summary would have this line."""
    return any(mark.search(line) for mark in (_BANNER, _PACKETS_SEEN, _CONNECTION, table.HEADER))


def read_summary(lines: Lines) -> Summary:
    summary = Summary()
    try:
        for connection in _connections(lines, summary):
            summary.totals += connection.totals()
    except FormatError:
        if not lines.is_cut or not summary.totals:
            raise
        summary.is_cut = True
    return summary


def _connections(lines: Lines, summary: Summary) -> Iterator[Connection]:
    """Notes the lines about the whole run in `summary` as it goes."""
    rows, block = None, None
    for line in lines:
        if seen := _PACKETS_SEEN.search(line):
            summary.frames = (summary.frames or 0) + int(seen[1])
            summary.tcp_packets = (summary.tcp_packets or 0) + int(seen[2])
        elif header := table.HEADER.search(line):
            rows = table.Table(line, header[1])
        elif heading := _CONNECTION.match(line):
            yield from filter(None, [block])
            rows, block = None, _Block() if heading[1] == "TCP" else None
        elif _BRIEF_ROW.match(line):
            summary.brief_connections += 1
        elif block:
            block.read(line.strip())
        elif rows and (row := rows.row(line)):
            yield row
    if block and "throughput" not in block.sides[1]:
        summary.is_cut = True
    elif block:
        yield block


class _Block(Connection):
    """One connection of the `-l` text."""

    def read(self, line: str) -> None:
        label, _, value = line.partition(":")
        if re.fullmatch("host [a-z]+", label):
            self.ends.append(Endpoint.parse(value))
        elif label in ("first packet", "last packet"):
            self.times_ns.append(_calendar_ns(value))
        elif len(cells := _CELL.findall(line.expandtabs())) == 2:
            for side, (label, value) in zip(self.sides, cells, strict=True):
                side[key_of(label)] = value


def _calendar_ns(text: str) -> int:
    """As in "Thu Aug 22 14:09:27.357161 1996". It names no zone, so it is taken as UTC."""
    if "epoch" in text:
        return 0
    try:
        _, month, day, clock, year = text.split()
        stamp = f"{year}-{_MONTHS.index(month) + 1:02}-{day:0>2}T{clock}"
        moment = datetime.fromisoformat(stamp).replace(tzinfo=UTC)
    except ValueError:
        raise FormatError(
            "$text is not a time; run tcptrace again", text=repr(text.strip()[:40])
        ) from None
    return time_ns(int(moment.replace(microsecond=0).timestamp()), moment.microsecond)
