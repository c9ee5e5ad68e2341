"""Hosts and ports as tcptrace prints them."""

import contextlib
import ipaddress
import socket
from typing import NamedTuple

from pathlens.ingest.tcptrace.text import FormatError


class Endpoint(NamedTuple):
    #: An address, or a name when tcptrace ran without `-n`.
    host: str
    port: int

    @classmethod
    def of(cls, host: str, port: str) -> "Endpoint":
        with contextlib.suppress(ValueError):
            # tcptrace pads IPv6 groups with zeros; captures give the canonical form.
            host = str(ipaddress.ip_address(host))
        return cls(host, _port_number(port))

    @classmethod
    def parse(cls, text: str) -> "Endpoint":
        host, _, port = text.strip().rpartition(":")
        return cls.of(host, port)


class Direction(NamedTuple):
    src: Endpoint
    dst: Endpoint

    @property
    def reverse(self) -> "Direction":
        return Direction(self.dst, self.src)


def _port_number(port: str) -> int:
    if port.isdecimal() and len(port) <= 5 and int(port) < 1 << 16:
        return int(port)
    try:
        return socket.getservbyname(port, "tcp")
    except (OSError, ValueError):
        raise FormatError(
            "$text is not a known port; run tcptrace with -n", text=repr(port[:40])
        ) from None
