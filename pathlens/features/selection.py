"""Which part of the input a question is about."""

import ipaddress
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from pathlens.errors import UsageError

#: Times are kept within what 64-bit nanoseconds can add to a capture's: about 30 years.
MAX_SECONDS = 1e9
MAX_ID_DIGITS = 18
_END_OF_TIME_NS = 2**63 - 1
_LISTED = "id IN (SELECT unnest(?::BIGINT[]))"
_ENDPOINT = re.compile(r"(?:\[(?P<bracketed>.+)\]|(?P<host>[^:]*)):(?P<port>\d{1,5})")


@dataclass(frozen=True)
class Selection:
    #: Seconds from the first packet. Segments are selected by their own time, `until_s` excluded.
    from_s: float | None = None
    until_s: float | None = None
    #: Each is a flow id, a host, `:PORT` or `HOST:PORT`. A flow may match any; none selects all.
    flows: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if any(bound is not None and math.isnan(bound) for bound in (self.from_s, self.until_s)):
            raise UsageError("--from and --until take seconds from the first packet.")
        if self.until_s is not None and self.until_s <= (self.from_s or 0):
            raise UsageError(f"--until must be later than {self.from_s or 0:g} s.")

    @property
    def has_window(self) -> bool:
        return self.from_s is not None or self.until_s is not None

    def bounds_ns(self, origin_ns: int) -> tuple[int, int]:
        """The window's first time, and the first after it."""

        def at(bound_s: float | None, unbounded_ns: int) -> int:
            if bound_s is None:
                return unbounded_ns
            return origin_ns + round(1e9 * min(max(bound_s, -1), MAX_SECONDS))

        return at(self.from_s, -_END_OF_TIME_NS), at(self.until_s, _END_OF_TIME_NS)

    def time_condition(self, origin_ns: int) -> str:
        """The window as SQL on a `time_ns` column."""
        between = "time_ns >= {} AND time_ns < {}".format(*self.bounds_ns(origin_ns))
        return between if self.has_window else "true"

    def flow_condition(self) -> tuple[str, list[object]]:
        """The selectors as SQL on the `flows` view, and its parameters."""
        return self._condition(_LISTED, ("src", "dst"))

    def connection_condition(self) -> tuple[str, list[object]]:
        """The same for `connections`. A flow's id selects its connection."""
        by_id = f"id IN (SELECT connection_id FROM flows WHERE {_LISTED})"
        return self._condition(by_id, ("client", "server"))

    def _condition(self, by_id: str, ends: tuple[str, str]) -> tuple[str, list[object]]:
        ids = [int(it) for it in self.flows if it.isdecimal() and len(it) <= MAX_ID_DIGITS]
        terms = [by_id] if ids else []
        parameters: list[object] = [ids] if ids else []
        for host, port in (_host_and_port(it) for it in self.flows if not it.isdecimal()):
            for end in ends:
                terms.append(f"? IN ('', {end}) AND {end}_port = coalesce(?, {end}_port)")
                parameters += [host.encode(errors="backslashreplace").decode(), port]
        return " OR ".join(terms) or str(not self.flows), parameters

    def renamed(self, hosts: Mapping[str, str]) -> "Selection":
        """The same selection, for a store whose hosts have been given these new names."""

        def rename(selector: str) -> str:
            host, port = _host_and_port(selector)
            if selector.isdecimal() or host not in hosts:
                return selector
            return hosts[host] + ("" if port is None else f":{port}")

        return replace(self, flows=tuple(map(rename, self.flows)))


def _host_and_port(selector: str) -> tuple[str, int | None]:
    if endpoint := _ENDPOINT.fullmatch(selector):
        return _canonical(endpoint["bracketed"] or endpoint["host"]), int(endpoint["port"])
    return _canonical(selector), None


def _canonical(host: str) -> str:
    try:
        return str(ipaddress.ip_address(host.strip("[]")))
    except ValueError:
        return host
