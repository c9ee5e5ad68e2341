"""Which part of the input a question is about."""

import ipaddress
import math
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from typing import Self

from pathlens.errors import UsageError
from pathlens.features.roles import set_servers
from pathlens.store import Store, queries
from pathlens.store.labels import Labels, as_texts, matches

#: Seconds from the first packet, or a date: in ISO 8601 if text, and local if it has no zone.
Moment = float | str | date

MAX_ID_DIGITS = 18
_END_OF_TIME_NS = 2**63 - 1
_EPOCH = datetime.fromtimestamp(0, UTC)
_LISTED = "id IN (SELECT unnest(?::BIGINT[]))"
_ENDPOINT = re.compile(r"(?:\[(?P<bracketed>.+)\]|(?P<host>[^:]*)):(?P<port>\d{1,5})")
_NOT_JSON = {"json": False}


@dataclass(frozen=True)
class Selection:
    #: Seconds from the first packet. Segments are selected by their own time, `until_s` excluded.
    from_s: float | None = None
    until_s: float | None = None
    #: Each is a flow id, a host, a prefix, `:PORT` or `HOST:PORT`, where a host may be a
    #: server's name. A flow may match any; none selects all.
    flows: tuple[str, ...] = ()
    #: Each is `KEY=VALUE` or `KEY`. A capture must have every key, with any of its values.
    labels: tuple[str, ...] = ()
    #: Bounds that `resolved` has yet to turn into seconds.
    dates: tuple[datetime | None, datetime | None] = field(default=(None, None), metadata=_NOT_JSON)
    #: Ends that are servers, in connections without a handshake. `resolved` applies them.
    servers: tuple[str, ...] = field(default=(), metadata=_NOT_JSON)
    #: What it found: the connections to the names, the labelled sets, and the prefixes' hosts.
    named: tuple[int, ...] = field(default=(), metadata=_NOT_JSON)
    set_ids: tuple[int, ...] | None = field(default=None, metadata=_NOT_JSON)
    hosts: tuple[str, ...] | None = field(default=None, metadata=_NOT_JSON)

    def __post_init__(self) -> None:
        if self.until_s is not None and self.until_s <= (self.from_s or 0):
            raise UsageError(f"--until must be later than {self.from_s or 0:g} s.")

    @classmethod
    def of(
        cls,
        start: Moment | None = None,
        end: Moment | None = None,
        flows: Iterable[str | int] = (),
        labels: Labels = (),
        servers: Iterable[str] = (),
    ) -> Self:
        """From what a user gave."""
        (from_s, from_date), (until_s, until_date) = _parsed(start), _parsed(end)
        selectors = tuple(map(str, flows))
        return cls(
            from_s, until_s, selectors, as_texts(labels), (from_date, until_date), tuple(servers)
        )

    def resolved(self, store: Store) -> Self:
        """With its labels, prefixes and dates looked up, unless they have been."""
        found = self
        if self.servers:
            set_servers(store, [*map(_host_and_port, self.servers)])
            found = replace(found, servers=())
        if self.labels and self.set_ids is None:
            found = replace(found, set_ids=_labelled_sets(store, self.labels))
        if self.hosts is None:
            hosts, named = _hosts_within(store, self.flows), _connections_named(store, self.flows)
            found = replace(found, hosts=hosts, named=named)
        if not any(self.dates):
            return found
        origin_ns = found.origin_ns(store)
        from_s, until_s = (
            ((day - _EPOCH) // timedelta(microseconds=1) * 1000 - origin_ns) / 1e9 if day else given
            for day, given in zip(self.dates, (self.from_s, self.until_s), strict=True)
        )
        if until_s is not None and until_s <= max(from_s or 0, 0):
            first = (_EPOCH + timedelta(seconds=origin_ns // 10**9)).astimezone().isoformat()
            raise UsageError(f"--until must be later than --from, and than the start at {first}.")
        return replace(found, from_s=from_s and max(from_s, 0), until_s=until_s, dates=(None, None))

    def origin_ns(self, store: Store) -> int:
        """The time of the first packet of the labelled captures, or of all."""
        query = f"SELECT min(first_ns) FROM capture_sets WHERE {self._among_sets('id')}"
        return int(store.value(query) or 0)

    @property
    def has_window(self) -> bool:
        return self.from_s is not None or self.until_s is not None

    def bounds_ns(self, origin_ns: int) -> tuple[int, int]:
        """The window's first time, and the first after it."""

        def at(bound_s: float | None, unbounded_ns: int) -> int:
            if bound_s is None:
                return unbounded_ns
            bound_ns = origin_ns + round(min(1e9 * max(bound_s, -1), _END_OF_TIME_NS))
            return min(bound_ns, _END_OF_TIME_NS)

        return at(self.from_s, -_END_OF_TIME_NS), at(self.until_s, _END_OF_TIME_NS)

    def time_condition(self, origin_ns: int) -> str:
        """The window as SQL on a `time_ns` column."""
        between = "time_ns >= {} AND time_ns < {}".format(*self.bounds_ns(origin_ns))
        return between if self.has_window else "true"

    def flow_condition(self) -> tuple[str, list[object]]:
        """The selectors as SQL on the `flows` view, and its parameters."""
        return self._condition(_LISTED, "connection_id", ("src", "dst"))

    def connection_condition(self) -> tuple[str, list[object]]:
        """The same for `connections`. A flow's id selects its connection."""
        by_id = f"id IN (SELECT connection_id FROM flows WHERE {_LISTED})"
        return self._condition(by_id, "id", ("client", "server"))

    def _condition(
        self, by_id: str, connection: str, ends: tuple[str, str]
    ) -> tuple[str, list[object]]:
        ids = [int(it) for it in self.flows if it.isdecimal() and len(it) <= MAX_ID_DIGITS]
        terms = [by_id] if ids else []
        parameters: list[object] = [ids] if ids else []
        for host, port in (_host_and_port(it) for it in self.flows if not it.isdecimal()):
            for end in ends:
                terms.append(f"? IN ('', {end}) AND {end}_port = coalesce(?, {end}_port)")
                parameters += [host.encode(errors="backslashreplace").decode(), port]
        for end in ends if self.hosts else ():
            terms.append(f"{end} IN (SELECT unnest(?::VARCHAR[]))")
            parameters.append(self.hosts)
        terms += [queries.among(connection, self.named)] if self.named else []
        any_term = " OR ".join(terms) or str(not self.flows)
        return f"({any_term}) AND {self._among_sets('set_id')}", parameters

    def _among_sets(self, column: str) -> str:
        return "true" if self.set_ids is None else queries.among(column, self.set_ids)

    def renamed(self, hosts: Mapping[str, str], labels: Mapping[str, str]) -> "Selection":
        """The same selection, for a store whose hosts and labels have these new names."""

        def rename(selector: str) -> str:
            host, port = _host_and_port(selector)
            if selector.isdecimal() or not host or host in hosts.values():
                return selector
            return hosts.get(host, "withheld") + ("" if port is None else f":{port}")

        def relabel(label: str) -> str:
            key, _, value = label.partition("=")
            return "=".join(labels.get(part, "withheld") for part in (key, value) if part)

        return replace(
            self,
            flows=tuple(map(rename, self.flows)),
            labels=tuple(map(relabel, self.labels)),
            hosts=tuple(hosts[host] for host in self.hosts or ()),
        )


def _parsed(moment: Moment | None) -> tuple[float | None, datetime | None]:
    """As seconds, or else as a date."""
    if moment is None:
        return None, None
    with suppress(ValueError):
        if not isinstance(moment, date) and not math.isnan(float(moment)):
            return float(moment), None
    try:
        return None, datetime.fromisoformat(str(moment)).astimezone()
    except (ValueError, OverflowError):
        raise UsageError(
            "--from and --until take seconds from the first packet, or a date such as "
            f"2026-03-01 or 2026-03-01T14:30Z, not {moment!r}."
        ) from None


def _labelled_sets(store: Store, labels: tuple[str, ...]) -> tuple[int, ...]:
    sets = queries.capture_sets(store)
    if found := tuple(set_id for set_id, it in sets.items() if matches(it.labels, labels)):
        return found
    remedy = "`pathlens ingest --label` gives labels"
    if any(each.labels for each in sets.values()):
        remedy = 'The query "FROM captures" lists the labels'
    raise UsageError(f"No capture is labelled $labels. {remedy}.", labels=" ".join(labels))


def _hosts_within(store: Store, selectors: Iterable[str]) -> tuple[str, ...]:
    try:
        prefixes = [ipaddress.ip_network(it, strict=False) for it in selectors if "/" in it]
    except ValueError as error:
        raise UsageError(
            "$cause. A prefix looks like 192.0.2.0/24, without a port.", cause=error
        ) from None
    if not prefixes:
        return ()
    names = store.columns(
        """SELECT unnest([src, dst]) AS host FROM flows
        UNION SELECT unnest([client, server]) FROM connection_rows"""
    )["host"]
    found = []
    for name in names:
        with suppress(ValueError):  # tcptrace may give a host's name
            address = ipaddress.ip_address(name)
            found += [name] * any(address in prefix for prefix in prefixes)
    return tuple(sorted(found))


def _connections_named(store: Store, selectors: Iterable[str]) -> tuple[int, ...]:
    query = """SELECT id FROM connection_rows
        WHERE server_name = ? AND server_port = coalesce(?, server_port)"""
    return tuple(
        id
        for host, port in map(_host_and_port, selectors)
        if host.isascii() and re.search("[a-z]", name := host.lower().removesuffix("."))
        for id in store.columns(query, [name, port])["id"].tolist()
    )


def _host_and_port(selector: str) -> tuple[str, int | None]:
    if endpoint := _ENDPOINT.fullmatch(selector):
        return _canonical(endpoint["bracketed"] or endpoint["host"]), int(endpoint["port"])
    return _canonical(selector), None


def _canonical(host: str) -> str:
    try:
        return str(ipaddress.ip_address(host.strip("[]")))
    except ValueError:
        return host
