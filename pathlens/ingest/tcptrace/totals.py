"""One connection's totals, from the figures that tcptrace prints by label."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from pathlens.ingest.tcptrace.endpoints import Direction, Endpoint
from pathlens.ingest.tcptrace.text import FormatError
from pathlens.ingest.tcptrace.xplot import MAX_TIME_NS

_GROUPED = re.compile(r"\d{1,3}(?:[ ,.'\xa0\u202f]\d{3}){1,4}")
_NUMBER = re.compile(r"\d{1,20}(?:\.\d{1,20})?(?:E[+-]?\d{1,2})?")
_MAX_DIGITS = 15
#: Over 30 years in seconds, and still within 64 bits as nanoseconds.
_MAX_MEASURE = 10**9
_UNKNOWN = ("", "NA", "N/A", "#N/A", "NULL", "NAN")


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


def key_of(label: str) -> str:
    """The text's "RTT min" and the table's "RTT_min" are the same figure."""
    return re.sub(r"[\s_]+", " ", label).strip().lower()


class Connection:
    """The figures of one connection by label, still as text: its own, then a's and b's."""

    def __init__(self) -> None:
        self.ends: list[Endpoint] = []
        self.times_ns: list[int] = []
        self.sides: tuple[dict[str, str], dict[str, str]] = ({}, {})

    def totals(self) -> Iterator[Totals]:
        if len(self.ends) != 2 or len(self.times_ns) != 2:
            raise FormatError("a connection lacks its hosts or its times; run tcptrace again")
        direction, (a, b) = Direction(*self.ends), map(Figures, self.sides)
        yield self._totals(direction, a, b)
        yield self._totals(direction.reverse, b, a)

    def _totals(self, direction: Direction, own: "Figures", peer: "Figures") -> Totals:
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
class Figures:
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
        number = (
            Decimal(re.sub(r"\D", "", text)) if _GROUPED.fullmatch(text) else self.number(label)
        )
        if number is not None and number % 1:
            raise FormatError(f"{label!r} is $text, which is not a whole number", text=repr(text))
        return None if number is None else int(number)

    def number(self, label: str) -> Decimal | None:
        """tcptrace's fractions always have decimals, so the last point or comma marks them."""
        text = self.text(label)
        if text in _UNKNOWN or text.startswith("-"):  # Its 32-bit counters may overflow.
            return None
        whole, mark, fraction = text.replace(",", ".").rpartition(".")
        plain = re.sub(r"[ .'\xa0\u202f]", "", whole) + mark + fraction
        # A narrow spreadsheet column saves 1798193272 as 1.8E+09.
        if not _NUMBER.fullmatch(plain) or _is_rounded(Decimal(plain)):
            raise FormatError(
                f"{label!r} is $text, which is not a number in full; "
                "use the file as tcptrace wrote it, or widen the column and save it again",
                text=repr(text[:40]),
            )
        return Decimal(plain)

    def measure(self, label: str) -> float | None:
        """In seconds or milliseconds."""
        number = self.number(label)
        return None if number is None or number > _MAX_MEASURE else float(number)

    def rtt_ms(self, label: str) -> float | None:
        """With no samples, tcptrace prints 0.0."""
        return self.measure(label) if self.count("rtt samples") else None


def _is_rounded(number: Decimal) -> bool:
    """Whether it has fewer digits than places before the point, or more than any count has."""
    return number.adjusted() >= min(len(number.as_tuple().digits), _MAX_DIGITS)


def time_ns(seconds: int, microseconds: int) -> int:
    return min(max(seconds * 10**9 + microseconds * 1000, 0), MAX_TIME_NS)
