"""Packet captures and qlog files, through the native tracker."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from io import BufferedReader
from pathlib import Path
from typing import Any

from pathlens import _core
from pathlens.errors import PathlensError
from pathlens.ingest.frames import FrameStream
from pathlens.ingest.live import LivePipe
from pathlens.ingest.source import Readable, ReadOptions, fingerprint, printable
from pathlens.store import CaptureFile, CaptureSet, RowWriter


@dataclass(frozen=True)
class CaptureFiles:
    """The files of one capture point, in time order."""

    paths: Sequence[Path]
    #: The frames at the start of a file that another file, or the store, has too.
    repeated_frames: Mapping[Path, int] = field(default_factory=dict)
    #: Those that have been taken already.
    known_fingerprints: Mapping[Path, str | None] = field(default_factory=dict)

    @property
    def name(self) -> str:
        more = f" and {len(self.paths) - 1} more" if len(self.paths) > 1 else ""
        return printable(self.paths[0]) + more

    @cached_property
    def fingerprints(self) -> list[str]:
        return [self.known_fingerprints.get(path) or fingerprint(path) for path in self.paths]

    def read(self, writer: RowWriter, options: ReadOptions) -> CaptureSet:
        sources = [(path, self.repeated_frames.get(path, 0)) for path in self.paths]
        files = [
            CaptureFile(printable(path.absolute()), key, repeated_frames=repeated)
            for (path, repeated), key in zip(sources, self.fingerprints, strict=True)
        ]
        return _track(sources, files, writer, options)


@dataclass(frozen=True)
class CaptureStream:
    """A capture that can be read only once, such as standard input."""

    name: str
    stream: BufferedReader | FrameStream
    paths: Sequence[Path] = ()

    def read(self, writer: RowWriter, options: ReadOptions) -> CaptureSet:
        files = [CaptureFile(self.name, repeated_frames=0)]
        if isinstance(self.stream, FrameStream) or self.stream.seekable():
            return _track([self.stream], files, writer, options)
        pipe = LivePipe(self.stream)
        with pipe.ending_on_interrupt():
            return _track([pipe], files, writer, options)


@dataclass(frozen=True)
class Qlog:
    """An endpoint's log of its QUIC packets, which is tracked like a capture at that end."""

    path: Path

    @property
    def name(self) -> str:
        return printable(self.path)

    @property
    def paths(self) -> Sequence[Path]:
        return [self.path]

    def read(self, writer: RowWriter, options: ReadOptions) -> CaptureSet:
        file = CaptureFile(printable(self.path.absolute()), fingerprint(self.path))
        return replace(_track([self.path], [file], writer, options), kind="qlog")


def _track(
    sources: Sequence[tuple[Path, int] | Path | Readable],
    files: Sequence[CaptureFile],
    writer: RowWriter,
    options: ReadOptions,
) -> CaptureSet:
    tracking = options.track(sources)
    bytes_read = 0
    while True:
        try:
            batch = tracking.poll()
        except _core.CaptureError as error:
            cause, index, _ = error.args
            if options.filter:  # libpcap quotes it.
                raise PathlensError("$path: $cause", path=files[index].path, cause=cause) from None
            raise PathlensError(f"$path: {cause}", path=files[index].path) from None
        options.advance(-bytes_read + (bytes_read := tracking.bytes_read))
        match batch:
            case ("capture_sets", counts):
                return _describe(counts, files, options)
            case (table, columns):
                writer.add(table, columns)


def _describe(
    counts: dict[str, Any], files: Sequence[CaptureFile], options: ReadOptions
) -> CaptureSet:
    files = tuple(
        replace(file, frames=frames, dropped_packets=dropped, damage=damage)
        for file, (frames, damage, dropped) in zip(files, counts.pop("files"), strict=True)
    )
    skipped: Counter[str] = Counter()
    for reason, packets in counts.pop("skipped"):
        skipped[reason] += packets
    return CaptureSet(
        kind="capture",
        tracker_version=_core.TRACKER_VERSION,
        filter=options.filter,
        files=files,
        skipped=dict(skipped),
        **counts,
    )
