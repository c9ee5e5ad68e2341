"""tcptrace output as capture sets."""

import shutil
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from pathlens import _core
from pathlens.errors import PathlensError, UsageError, warn
from pathlens.ingest.source import ReadOptions, fingerprint, printable
from pathlens.ingest.tcptrace.flows import write_flows
from pathlens.ingest.tcptrace.output import Output, read_output
from pathlens.ingest.tcptrace.round_trips import RoundTrips
from pathlens.ingest.tcptrace.time_sequence import TimeSequence
from pathlens.scratch import scratch_folder
from pathlens.store import CaptureFile, CaptureSet, SetWriter


def output_sets(paths: Iterable[Path]) -> list["OutputFiles"]:
    """tcptrace writes one run's files to one folder, so each folder is a capture point."""
    by_folder = defaultdict(list)
    for path in paths:
        by_folder[path.absolute().parent].append(path)
    return [OutputFiles(sorted(set(files))) for files in by_folder.values()]


@dataclass(frozen=True)
class OutputFiles:
    paths: Sequence[Path]

    @property
    def name(self) -> str:
        return printable(self.paths[0] if len(self.paths) == 1 else self.paths[0].parent)

    def read(self, writer: SetWriter, options: ReadOptions) -> CaptureSet:
        if options.filter is not None:
            raise UsageError(
                "--filter acts on packets, and $path is tcptrace output. Select with --flow.",
                path=self.name,
            )
        output = read_output(self.paths, self.name)
        options.advance(sum(path.stat().st_size for path in self.paths))
        _warn_of_caveats(output, self.name)
        files = tuple(
            CaptureFile(
                printable(path.absolute()), fingerprint(path), damage=output.damage.get(path)
            )
            for path in self.paths
        )
        counts = write_flows(output, writer, options)
        return CaptureSet("tcptrace", _core.TRACKER_VERSION, files=files, **counts)


@dataclass(frozen=True)
class OutputStream:
    """tcptrace's standard output, through a pipe."""

    name: str
    stream: IO[bytes]
    paths: Sequence[Path] = ()

    def read(self, writer: SetWriter, options: ReadOptions) -> CaptureSet:
        with scratch_folder() as folder:
            copy = Path(folder, self.name.replace("/", " ").strip())
            with copy.open("wb") as file:
                shutil.copyfileobj(self.stream, file)
            try:
                capture_set = OutputFiles([copy]).read(writer, options)
            except PathlensError as error:
                raise type(error)(error.template, **error.names | {"path": self.name}) from None
        piped = replace(capture_set.files[0], path=self.name, fingerprint=None)
        return replace(capture_set, files=(piped,))


def _warn_of_caveats(output: Output, name: str) -> None:
    for path, damage in output.damage.items():
        warn(f"$path: {damage}. What came before was read.", path=path)
    has_flows = output.graphs or output.rtt_graphs or any(it.totals for it in output.summaries)
    if not has_flows and any(it.tcp_packets for it in output.summaries):
        warn(
            "$path has no totals for its connections. For flows, run `tcptrace -nlr -S`.", path=name
        )
    plots: list[TimeSequence | RoundTrips] = [*output.graphs, *output.rtt_graphs]
    if len({frozenset(plot.direction) for plot in plots if plot.is_relative}) > 1:
        warn(
            "$path: each graph's time starts from 0, so the connections are laid end to end and "
            "cannot be compared. Run tcptrace without -z.",
            path=name,
        )
