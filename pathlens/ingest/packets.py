"""Packets from scapy or dpkt. Neither library is imported unless it made the packets."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from pathlens.errors import PathlensError
from pathlens.ingest.captures import CaptureStream
from pathlens.ingest.frames import RAW_IP, Frame, FrameStream
from pathlens.ingest.source import ReadOptions
from pathlens.store import CaptureSet, SetWriter

_ETHERNET = 1
_DPKT_LINK_TYPES = {
    "Ethernet": _ETHERNET,
    "IP": RAW_IP,
    "IP6": RAW_IP,
    "Loopback": 0,
    "PPP": 9,
    "SLL": 113,
    "SLL2": 276,
}


class Packets:
    """scapy packets, a dpkt reader, or pairs of a time in seconds and a dpkt packet.

    In place of a dpkt packet, bytes are taken as an Ethernet frame.
    """

    name = "packets"
    paths: Sequence[Path] = ()

    def __init__(self, packets: Iterable[Any]) -> None:
        self._packets = packets
        self._failure: Exception | None = None

    def read(self, writer: SetWriter, options: ReadOptions) -> CaptureSet:
        capture_set = CaptureStream(self.name, FrameStream(self._frames())).read(writer, options)
        if self._failure:
            raise self._failure
        return capture_set

    def _frames(self) -> Iterator[Frame]:
        """Runs on the tracker's thread, so it leaves a failure for `read` to raise."""
        link_type = self._packets.datalink() if hasattr(self._packets, "datalink") else _ETHERNET
        try:
            for number, packet in enumerate(self._packets, 1):
                yield _checked_frame(number, packet, link_type)
        except Exception as failure:
            self._failure = failure


def _checked_frame(number: int, packet: Any, link_type: int) -> Frame:
    try:
        return _frame(packet, link_type)
    except (TypeError, ValueError, ArithmeticError, KeyError):
        raise PathlensError(
            f"Packet {number}, a {type(packet).__name__}, cannot be read. Give scapy packets that "
            "start at the link or IP layer, a dpkt reader, or (seconds, dpkt packet) pairs."
        ) from None


def _frame(packet: Any, link_type: int) -> Frame:
    if hasattr(packet, "wirelen"):
        return _from_scapy(packet)
    time_s, content = packet
    if isinstance(content, bytes | bytearray | memoryview):
        data = bytes(content)
    else:
        link_type, data = _DPKT_LINK_TYPES[type(content).__name__], _dpkt_bytes(content)
    # dpkt forgets the length on the wire. The IP header still has it.
    return Frame(_time_ns(time_s), link_type, len(data), data)


def _from_scapy(packet: Any) -> Frame:
    from scapy.config import conf

    data = bytes(packet)
    link_type = conf.l2types.layer2num[type(packet)]
    return Frame(_time_ns(packet.time), link_type, packet.wirelen or len(data), data)


def _dpkt_bytes(packet: Any) -> bytes:
    """Finding a checksum of 0, dpkt would also shrink the IP length to what was captured."""
    if any(layer.sum == 0 and layer.len > len(layer) for layer in _ipv4_layers(packet)):
        packet = copy.deepcopy(packet)
        for layer in _ipv4_layers(packet):
            layer.sum = layer.sum or 1
    return bytes(packet)


def _ipv4_layers(layer: Any) -> Iterator[Any]:
    while hasattr(layer, "data"):
        if type(layer).__name__ == "IP":
            yield layer
        layer = layer.data


def _time_ns(seconds: float | Decimal) -> int:
    """Through its shortest decimal form, so that a float's binary noise adds no nanoseconds."""
    return round(Decimal(str(seconds)).scaleb(9))
