"""Numbers and names as people read them. Unknown is a dash."""

import math
import re
import time
from collections.abc import Iterable

from pathlens.store import Flow

UNKNOWN = "-"
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: object) -> str:
    """Text from an input, with what could steer a terminal spelled out."""
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def number(value: float | None, digits: int = 3) -> str:
    """To this many significant digits, but never rounding off whole units."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    if value == 0 or isinstance(value, int):
        return f"{value:,.0f}"
    decimals = digits - 1 - math.floor(math.log10(abs(value)))
    return f"{value:,.{min(max(decimals, 0), 6)}f}"


def percent(share: float | None, digits: int = 2) -> str:
    return UNKNOWN if share is None else f"{number(100.0 * share, digits)}%"


def share(fraction: float | None) -> str:
    """In whole percent. Only all is 100%."""
    if fraction is None:
        return UNKNOWN
    return f"{round(100 * fraction) if fraction >= 1 else min(round(100 * fraction), 99)}%"


def rate(mbps: float | None) -> str:
    if mbps is None:
        return UNKNOWN
    unit, scale = ("Gb/s", 1e3) if mbps >= 1e3 else ("Mb/s", 1) if mbps >= 1 else ("kb/s", 1e-3)
    return f"{number(mbps / scale)} {unit}"


def duration(seconds: float, digits: int = 3) -> str:
    for unit, scale, least in (("h", 3600, 7200), ("min", 60, 600), ("s", 1, 1)):
        if seconds >= least:
            return f"{number(seconds / scale, digits)} {unit}"
    return f"{number(seconds * 1e3, digits)} ms"


def date(time_ns: int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(time_ns // 10**9))


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def size(byte_count: float) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if byte_count >= scale:
            return f"{number(byte_count / scale)} {unit}"
    return f"{byte_count:.0f} B"


def flow_size(data_bytes: int) -> str:
    """A flow carries data, so 0 means that the input does not say how much."""
    return size(data_bytes) if data_bytes else number(None)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(parts: Iterable[str]) -> str:
    """As in "a, b and c"."""
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last


def gain(ratio: float) -> str:
    """A change in percent, or as a multiple once that would be hard to read."""
    return f"{number(ratio, 2)} times" if ratio >= 3 else f"{round(100 * (ratio - 1)):+}%"


def endpoint(host: str, port: int) -> str:
    return harmless(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")


def route(flow: Flow) -> str:
    return f"{endpoint(flow.src, flow.src_port)} -> {endpoint(flow.dst, flow.dst_port)}"


def protocol_name(protocol: str) -> str:
    return "WireGuard" if protocol == "wireguard" else protocol.upper()
