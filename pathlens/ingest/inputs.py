"""Tells inputs apart by their contents, and sorts them into capture sets."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO

from pathlens import _core
from pathlens.errors import PathlensError, UsageError, require_utf8, warn
from pathlens.ingest import tcptrace
from pathlens.ingest.captures import CaptureStream, Qlog
from pathlens.ingest.filing import file_captures
from pathlens.ingest.key_logs import KeyLog, is_key_log
from pathlens.ingest.packets import Packets
from pathlens.ingest.rotation import Surveyor, survey
from pathlens.ingest.sets import Ingested
from pathlens.ingest.source import ReadOptions, Source, printable
from pathlens.ingest.stores import stored_sets
from pathlens.store import Store, is_dataset, is_duckdb_file

#: A path, `-` for standard input, packets from scapy or dpkt, or a source that is ready to read.
Input = str | os.PathLike[str] | Iterable[Any] | Source


@dataclass
class Inputs:
    captures: list[Path] = field(default_factory=list)
    stores: list[Path] = field(default_factory=list)
    tcptrace: list[Path] = field(default_factory=list)
    qlogs: list[Path] = field(default_factory=list)
    others: list[Source] = field(default_factory=list)
    key_log: bytes = field(default=b"", repr=False)
    #: With `keep_going`, the inputs that cannot be used.
    failures: list[Ingested] = field(default_factory=list)

    @property
    def paths(self) -> list[Path]:
        return self.captures + self.stores + self.tcptrace + self.qlogs

    def sources(
        self,
        store: Store,
        options: ReadOptions,
        surveyor: Surveyor = lambda paths: map(survey, paths),
    ) -> list[Source]:
        """What to read into `store`."""
        captures = file_captures(self.captures, store, options, surveyor)
        copied = [source for path in self.stores for source in stored_sets(path)]
        texts = tcptrace.output_sets(self.tcptrace)
        return [*copied, *captures, *texts, *map(Qlog, self.qlogs), *self.others]


def classify(
    inputs: Iterable[Input], packet_filter: str | None = None, *, keep_going: bool = False
) -> Inputs:
    found = Inputs()
    for item in inputs:
        if item == "-":
            if not sys.stdin or sys.stdin.isatty():
                state = "a terminal" if sys.stdin else "closed"
                raise UsageError(f"Standard input is {state}. Pipe a capture in, or name a file.")
            found.others.append(_piped("standard input", sys.stdin.buffer))
        elif isinstance(item, KeyLog):
            found.key_log += item.read()
        elif not isinstance(item, str | os.PathLike):
            found.others.append(Packets(item) if isinstance(item, Iterable) else item)
        else:
            try:
                _add_path(Path(item), found)
            except PathlensError as error:
                if not keep_going:
                    raise
                found.failures.append(Ingested.failed(printable(Path(item)), error))
    if found.qlogs and found.captures:
        warn("A qlog is not joined with a capture, so a connection that is in both counts twice.")
    if packet_filter is not None:
        _check_filter(packet_filter, found)
    if found.key_log and found.stores and not (found.captures or found.others):
        raise UsageError(
            "--keylog opens packets, and $path is a store. Ingest the capture again with it.",
            path=found.stores[0],
        )
    return found


def kind_of_file(path: Path) -> str | None:
    """What sort of input a file is, if any. A capture counts even if it cannot be read as it is."""
    if not path.is_file() or not path.stat().st_size:
        return None
    if is_duckdb_file(path):
        return "a store"
    try:
        _core.check_capture(path)
    except _core.CaptureError as error:
        _, _, is_other_format = error.args
        if not is_other_format:
            return "an archive, or a capture that pathlens cannot read"
        if _core.is_qlog(path):
            return "a qlog"
        if is_key_log(path):
            return "a key log"
        return "tcptrace output" if tcptrace.is_output(path) else None
    return "a capture"


def _piped(name: str, stream: BinaryIO) -> Source:
    raw: Any = stream
    buffered: BufferedReader = raw if isinstance(raw, BufferedReader) else BufferedReader(raw)
    is_text = tcptrace.starts_as_text(buffered.peek())
    return tcptrace.OutputStream(name, buffered) if is_text else CaptureStream(name, buffered)


def _check_filter(packet_filter: str, found: Inputs) -> None:
    if found.stores or found.qlogs:
        raise UsageError(
            f"--filter acts on packets, and $path is a {'store' if found.stores else 'qlog'}. "
            "Select with --flow, or filter the capture.",
            path=(found.stores or found.qlogs)[0],
        )
    try:
        _core.check_filter(require_utf8(packet_filter))
    except _core.CaptureError as error:
        raise UsageError("--filter: $cause", cause=error.args[0]) from None


def _add_path(path: Path, found: Inputs) -> None:
    try:
        if is_dataset(path):
            found.stores.append(path)
        elif path.is_dir():
            _add_folder(path, found)
        elif path.is_fifo() or path.is_char_device():
            found.others.append(_piped(str(path), path.open("rb")))
        elif is_duckdb_file(path):
            found.stores.append(path)
        else:
            _core.check_capture(path)
            found.captures.append(path)
    except OSError as error:
        raise PathlensError(
            f"$path: {error.strerror}. Check its path and permissions.", path=path
        ) from None
    except _core.CaptureError as error:
        cause, _, is_other_format = error.args
        match kind_of_file(path) if is_other_format else None:
            case "a qlog":
                found.qlogs.append(path)
            case "tcptrace output":
                found.tcptrace.append(path)
            case "a key log":
                raise PathlensError(
                    "$path is a TLS key log. Give it with --keylog, beside its capture.", path=path
                ) from None
            case _:
                raise PathlensError(f"$path {cause}", path=path) from None


def _add_folder(folder: Path, found: Inputs) -> None:
    """A folder's captures come first, then its qlogs, its tcptrace output, and its stores.

    Only the first kind that it holds counts, because the later kinds repeat the earlier.
    """
    within = Inputs()
    passed_over = []
    for path in _files_in(folder):
        try:
            _add_path(path, within)
        except PathlensError as error:
            if not is_key_log(path):
                passed_over.append(error)
    if within.captures or within.others:
        found.captures += within.captures
        found.others += within.others
    elif within.qlogs:
        found.qlogs += within.qlogs
    elif within.tcptrace:
        found.tcptrace += within.tcptrace
    elif within.stores:
        found.stores += within.stores
        return
    else:
        raise PathlensError(
            "$folder holds no capture, tcptrace output, qlog or store. Name another.", folder=folder
        )
    if passed_over:
        more = f" (and {len(passed_over) - 1:,} more)" if len(passed_over) > 1 else ""
        warn(f"Passed over $first{more}", first=passed_over[0])


def _files_in(folder: Path) -> Iterator[Path]:
    """At any depth, less hidden ones. A dataset counts as one file."""
    for path in sorted(folder.glob("[!.]*")):
        if path.is_file() or is_dataset(path):
            yield path
        elif path.is_dir() and not path.is_symlink():
            yield from _files_in(path)
