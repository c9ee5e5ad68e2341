"""Frames made in Python, as a stream that the native reader takes for a pcapng file."""

import io
import struct
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

RAW_IP = 101

_SECTION, _INTERFACE, _PACKET = 0x0A0D0D0A, 1, 6
_SECTION_BODY = struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1)
_NANOSECOND_OPTION = struct.pack("<HHBxxx", 9, 1, 9)


class Frame(NamedTuple):
    time_ns: int
    #: A LINKTYPE_ number.
    link_type: int
    wire_bytes: int
    data: bytes


class FrameStream(io.RawIOBase):
    """Draws on `frames` only as it is read, so they need not all be in memory."""

    def __init__(self, frames: Iterable[Frame]) -> None:
        self._blocks = _blocks(frames)
        self._pending = bytearray()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        room = memoryview(buffer)
        while len(self._pending) < len(room) and (block := next(self._blocks, None)):
            self._pending += block
        count = min(len(room), len(self._pending))
        room[:count] = self._pending[:count]
        del self._pending[:count]
        return count


def _blocks(frames: Iterable[Frame]) -> Iterator[bytes]:
    yield _block(_SECTION, _SECTION_BODY)
    interfaces: dict[int, int] = {}
    for time_ns, link_type, wire_bytes, data in frames:
        if link_type not in interfaces:
            interfaces[link_type] = len(interfaces)
            yield _block(_INTERFACE, struct.pack("<HHI", link_type, 0, 0) + _NANOSECOND_OPTION)
        ticks = divmod(min(max(time_ns, 0), (1 << 63) - 1), 1 << 32)
        fields = struct.pack("<5I", interfaces[link_type], *ticks, len(data), wire_bytes)
        yield _block(_PACKET, fields + data)


def _block(kind: int, body: bytes) -> bytes:
    padding = bytes(-len(body) % 4)
    length = struct.pack("<I", len(body) + len(padding) + 12)
    return b"".join((struct.pack("<I", kind), length, body, padding, length))
