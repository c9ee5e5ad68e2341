"""What every kind of input offers to ingest."""

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

from pathlens import _core
from pathlens.store import CaptureSet, SetWriter

#: Each packet has its own timestamp, so this much of both ends tells two captures apart.
FINGERPRINT_BYTES = 1 << 16

#: The finest rows that will be asked for. Each kind comes with those before it.
#: `some segments` are those of a few flows, which are not known yet.
Keep = Literal["flows", "connections", "some segments", "segments"]


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


@dataclass(frozen=True)
class ReadOptions:
    #: A tcpdump expression.
    filter: str | None = None
    keep: Keep = "segments"
    #: Called with each further number of bytes read.
    advance: Callable[[int], None] = lambda _: None
    #: For each set, also one that is stored already.
    labels: Mapping[str, str] = field(default_factory=dict)
    #: A Parquet file that takes a capture's segments in place of the writer.
    segment_file: Path | None = None
    #: The lines of the TLS key logs that were given.
    key_log: bytes = field(default=b"", repr=False)

    def track(self, sources: Sequence[tuple[Path, int] | Path | Readable]) -> _core.Tracking:
        keeps = self.keep != "flows", self.keep == "segments"
        return _core.Tracking(sources, self.filter, *keeps, self.segment_file, self.key_log)


class Source(Protocol):
    """One capture set that is yet to be read."""

    @property
    def name(self) -> str: ...

    @property
    def paths(self) -> Sequence[Path]:
        """Its files in order; none if it is a stream."""

    def read(self, writer: SetWriter, options: ReadOptions) -> CaptureSet:
        """Writes its flows and segments, and describes it."""


def fingerprint(path: Path, size: int | None = None) -> str:
    """Of the file's first `size` bytes, or of all."""
    size = path.stat().st_size if size is None else size
    sampled = min(size, FINGERPRINT_BYTES)
    with path.open("rb") as file:
        head = file.read(sampled)
        file.seek(size - sampled)
        digest = hashlib.blake2b(head + file.read(sampled), digest_size=16)
    return f"{digest.hexdigest()}-{size}"


def is_in_place(path: Path, known: str | None) -> bool:
    """Whether `path` still holds the file that had this fingerprint, perhaps grown since."""
    if known is None or not (os.access(path, os.R_OK) and path.is_file()):
        return False
    return fingerprint(path, int(known.rpartition("-")[2])) == known


def printable(path: Path) -> str:
    """A path as text that can be stored, even if its bytes are not UTF-8."""
    return str(path).encode(errors="backslashreplace").decode()
