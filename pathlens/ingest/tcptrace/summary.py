"""tcptrace's totals for each connection: the text of `-l`, and `--csv` or `--tsv`."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal

from pathlens.ingest.tcptrace.endpoints import Direction, Endpoint
from pathlens.ingest.tcptrace.text import FormatError, Lines
from pathlens.ingest.tcptrace.xplot import MAX_TIME_NS

TABLE_HEADER = re.compile(r"""conn_#["']?\s*?([^\w"']+?)\s*["']?host_a""", re.IGNORECASE)
BANNER = re.compile(r"args? remaining, starting with|Ostermann's tcptrace")
PACKETS_SEEN = re.compile(r"(\d{1,12}) packets seen, (\d{1,12}) TCP packets traced")
CONNECTION = re.compile(r"TCP connection \d+:")
BRIEF_ROW = re.compile(r"\d+: \S+ - \S+ \([a-z]+2[a-z]+\) ")
_CELL = re.compile(r"([A-Za-z][^:]{0,40}): +(\S+)(?: (?:bytes|pkts|segs|times|secs|ms|Bps)\b)?")
_GROUPED = re.compile(r"\d{1,3}(?:[ ,.'\xa0\u202f]\d{3})+")
_NUMBER = re.compile(r"\d{1,15}(?:\.\d{1,20})?")
_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")


@dataclass(frozen=True, slots=True)
class Totals:
    """One direction of one connection. None is what tcptrace was not asked for, or did not know."""

    direction: Direction
    first_ns: int
    last_ns: int
    packets: int
    unique_bytes: int
    data_packets: int
    data_bytes: int
    resent_packets: int | None
    resent_bytes: int | None
    hardware_duplicates: int | None
    sending_s: float | None
    rtt_min_ms: float | None
    rtt_mean_ms: float | None
    mss_bytes: int | None
    largest_segment_bytes: int | None
    timestamps: bool
    sack: bool | None
    handshake_seen: bool
    #: As the receiver advertised it.
    max_window_bytes: int | None
    #: From the capture point to this direction's sender and back.
    reverse_rtt_min_ms: float | None


@dataclass
class Summary:
    totals: list[Totals] = field(default_factory=list)
    frames: int | None = None
    tcp_packets: int | None = None
    connections: int = 0
    #: Connections listed without `-l`, which gives no byte counts.
    brief_connections: int = 0
    is_cut: bool = False


def is_landmark(line: str) -> bool:
    """Whether only a summary would have this line."""
    return any(mark.search(line) for mark in (BANNER, PACKETS_SEEN, TABLE_HEADER, CONNECTION))


def read_summary(lines: Lines) -> Summary:
    summary, table, block = Summary(), None, None
    for line in lines:
        if seen := PACKETS_SEEN.search(line):
            summary.frames = (summary.frames or 0) + int(seen[1])
            summary.tcp_packets = (summary.tcp_packets or 0) + int(seen[2])
        elif header := TABLE_HEADER.search(line):
            table = _Table(line, header[1])
        elif CONNECTION.match(line):
            _add(summary, block)
            block = _Block()
        elif BRIEF_ROW.match(line):
            summary.brief_connections += 1
        elif block and line.startswith("UDP connection"):
            _add(summary, block)
            block = None
        elif block:
            block.read(line.strip())
        elif table and (row := table.row(line, summary if lines.is_cut else None)):
            _add(summary, row)
    if block and "throughput" not in block.sides[1]:
        summary.is_cut = True
    else:
        _add(summary, block)
    return summary


def _add(summary: Summary, connection: "_Connection | None") -> None:
    if connection:
        summary.totals += connection.totals()
        summary.connections += 1


def _key(label: str) -> str:
    """The text's "RTT min" and the table's "RTT_min" are the same figure."""
    return re.sub(r"[\s_]+", " ", label).strip().lower()


class _Connection:
    """The figures of one connection by label, still as text: its own, then a's and b's."""

    def __init__(self) -> None:
        self.ends: list[Endpoint] = []
        self.times_ns: list[int] = []
        self.sides: tuple[dict[str, str], dict[str, str]] = ({}, {})

    def totals(self) -> Iterator[Totals]:
        if len(self.ends) != 2 or len(self.times_ns) != 2:
            raise FormatError("a connection lacks its hosts or its times; run tcptrace again")
        direction, (a, b) = Direction(*self.ends), map(_Side, self.sides)
        yield self._totals(direction, a, b)
        yield self._totals(direction.reverse, b, a)

    def _totals(self, direction: Direction, own: "_Side", peer: "_Side") -> Totals:
        handshake_seen = own.sent_syn and peer.sent_syn
        offers = [mss for side in (own, peer) if (mss := side.count("mss requested"))]
        sack_agreed = own.text("req sack") == peer.text("req sack") == "Y"
        sack_seen = bool(own.count("sack pkts sent") or peer.count("sack pkts sent"))
        return Totals(
            direction=direction,
            first_ns=min(self.times_ns),
            last_ns=max(self.times_ns),
            packets=own.required("total packets"),
            unique_bytes=own.required("unique bytes sent"),
            data_packets=own.required("actual data pkts"),
            data_bytes=own.required("actual data bytes"),
            resent_packets=own.count("rexmt data pkts"),
            resent_bytes=own.count("rexmt data bytes"),
            hardware_duplicates=own.count("hardware dups"),
            sending_s=own.measure("data xmit time"),
            rtt_min_ms=own.rtt_ms("rtt min"),
            rtt_mean_ms=own.rtt_ms("rtt avg"),
            reverse_rtt_min_ms=peer.rtt_ms("rtt min"),
            mss_bytes=min(offers, default=None),
            largest_segment_bytes=own.count("max segm size"),
            timestamps=all(side.text("req 1323 ws/ts").endswith("Y") for side in (own, peer)),
            sack=sack_seen or (sack_agreed if handshake_seen else None),
            handshake_seen=handshake_seen,
            # Without the handshake, tcptrace prints windows unscaled.
            max_window_bytes=peer.count("max win adv") if handshake_seen else None,
        )


@dataclass(frozen=True)
class _Side:
    figures: dict[str, str]

    def text(self, label: str) -> str:
        return self.figures.get(label, "").upper()

    @property
    def sent_syn(self) -> bool:
        # A spreadsheet turns the pair "1/1" into a date, but only a SYN carries an MSS.
        syns = re.fullmatch(r"[1-9]\d*/\d+", self.text("syn/fin pkts sent"))
        return bool(syns or self.count("mss requested"))

    def required(self, label: str) -> int:
        count = self.count(label)
        if count is None:
            raise FormatError(f"a connection has no {label!r}; keep every column of `tcptrace -l`")
        return count

    def count(self, label: str) -> int | None:
        text = self.text(label)
        number = _number(label, re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text)
        if number is not None and number % 1:
            raise FormatError(f"{label!r} is {text!r}, which is not a whole number")
        return None if number is None else int(number)

    def measure(self, label: str) -> float | None:
        number = _number(label, self.text(label))
        return None if number is None else float(number)

    def rtt_ms(self, label: str) -> float | None:
        """With no samples, tcptrace prints 0.0."""
        return self.measure(label) if self.count("rtt samples") else None


def _number(label: str, text: str) -> Decimal | None:
    """tcptrace's fractions always have decimals, so the last point or comma is the decimal mark."""
    if text in ("", "NA", "N/A", "#N/A", "NULL", "NAN", "-") or text.startswith("-"):
        return None
    whole, mark, fraction = text.replace(",", ".").rpartition(".")
    plain = re.sub(r"[ .'\xa0\u202f]", "", whole) + mark + fraction
    if not _NUMBER.fullmatch(plain):
        raise FormatError(
            f"{label!r} is {text[:40]!r}, which is not a number in full; "
            "use the file as tcptrace wrote it, or widen the column and save it again"
        )
    return Decimal(plain)


class _Block(_Connection):
    """One connection of the `-l` text."""

    def read(self, line: str) -> None:
        label, _, value = line.partition(":")
        if re.fullmatch("host [a-z]+", label):
            self.ends.append(Endpoint.parse(value))
        elif label in ("first packet", "last packet"):
            self.times_ns.append(_calendar_ns(value))
        elif len(cells := _CELL.findall(line.expandtabs())) == 2:
            for side, (label, value) in zip(self.sides, cells, strict=True):
                side[_key(label)] = value


def _calendar_ns(text: str) -> int:
    """As in "Thu Aug 22 14:09:27.357161 1996". It names no zone, so it is taken as UTC."""
    if "epoch" in text:
        return 0
    try:
        _, month, day, clock, year = text.split()
        stamp = f"{year}-{_MONTHS.index(month) + 1:02}-{day:0>2}T{clock}"
        moment = datetime.fromisoformat(stamp).replace(tzinfo=UTC)
    except ValueError:
        raise FormatError(f"{text.strip()[:40]!r} is not a time; run tcptrace again") from None
    return _time_ns(int(moment.replace(microsecond=0).timestamp()), moment.microsecond)


def _time_ns(seconds: int, microseconds: int) -> int:
    return min(max(seconds * 10**9 + microseconds * 1000, 0), MAX_TIME_NS)


class _Table:
    """The rows of `--csv`, `--tsv` or `--sv`, perhaps after a trip through a spreadsheet."""

    def __init__(self, header: str, separator: str) -> None:
        self._separator = separator.strip(" ")[:1] or " "
        self._columns = [_key(cell) for cell in self._cells(header)]
        self._width = max(at for at, column in enumerate(self._columns) if column) + 1

    def row(self, line: str, cut: Summary | None) -> _Connection | None:
        """None for a comment, a title or an empty row, and for a last row that is `cut` short."""
        cells = self._cells(line)
        named = dict(zip(self._columns, cells, strict=False))
        if not re.fullmatch(r"\d[\d ,.]*", named.get("conn #", "")) or not named.get("host a"):
            return None
        if len(cells) < self._width and cut:
            cut.is_cut = True
            return None
        if len(cells) < self._width or any(cells[self._width :]):
            raise FormatError(
                f"the row has {len(cells)} cells for {self._width} columns; "
                "save it again with quotes around cells that hold the separator"
            )
        return self._connection(named)

    def _cells(self, line: str) -> list[str]:
        try:
            cells = next(csv.reader([line], delimiter=self._separator, skipinitialspace=True), [])
        except (csv.Error, ValueError) as fault:
            raise FormatError(f"not a table row ({fault}); run tcptrace again") from None
        return [cell.strip().removeprefix("=").strip("\"' ") for cell in cells]

    @staticmethod
    def _connection(named: dict[str, str]) -> _Connection:
        connection, shared = _Connection(), _Side(named)
        for end in "ab":
            port = str(shared.required(f"port {end}"))
            connection.ends.append(Endpoint.of(named.get(f"host {end}", ""), port))
        for label in ("first packet", "last packet"):
            connection.times_ns.append(_table_time_ns(label, named.get(label, "")))
        for column, cell in named.items():
            label, _, way = column.rpartition(" ")
            if way in ("a2b", "b2a"):
                connection.sides[way == "b2a"][label] = cell
        return connection


def _table_time_ns(label: str, text: str) -> int:
    """tcptrace does not pad the microseconds: "12.5000" is 12.005 s."""
    number = _number(label, text)
    if number is None:
        raise FormatError(f"a connection has no {label!r}; keep every column of `tcptrace -l`")
    seconds, _, microseconds = f"{number:f}".partition(".")
    return _time_ns(int(seconds), int(microseconds[:6] or 0))
