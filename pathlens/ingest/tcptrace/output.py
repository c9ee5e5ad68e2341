"""Everything that some files of tcptrace output hold."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from pathlens.errors import PathlensError
from pathlens.ingest.tcptrace import round_trips
from pathlens.ingest.tcptrace.kinds import Kind, kind_of
from pathlens.ingest.tcptrace.round_trips import RoundTrips
from pathlens.ingest.tcptrace.summary import Summary, read_summary
from pathlens.ingest.tcptrace.text import Lines
from pathlens.ingest.tcptrace.time_sequence import TimeSequence, read_time_sequence
from pathlens.ingest.tcptrace.xplot import Plot

#: Segments and ACKs in the graphs of one folder. They are held in memory, about 1.5 GB of it.
MAX_PLOTTED_EVENTS = 5_000_000


@dataclass
class Output:
    graphs: list[TimeSequence] = field(default_factory=list)
    summaries: list[Summary] = field(default_factory=list)
    rtt_graphs: list[RoundTrips] = field(default_factory=list)
    rtt_lists: list[RoundTrips] = field(default_factory=list)
    #: Why each file that was not read to its end was not.
    damage: dict[Path, str] = field(default_factory=dict)
    _events: int = 0

    def add(self, path: Path) -> None:
        kind = kind_of(path)
        with Lines(path) as lines:
            if kind is Kind.PLOT:
                self._add_plot(Plot(lines), path)
            elif kind is Kind.RAW_RTT:
                self.rtt_lists.append(round_trips.read_raw(lines))
            elif kind is Kind.SUMMARY:
                self._add_summary(read_summary(lines), path)

    def _add_plot(self, plot: Plot, path: Path) -> None:
        if plot.kind == "time sequence graph":
            graph = read_time_sequence(plot, MAX_PLOTTED_EVENTS - self._events)
            self._events += len(graph.sent) + len(graph.acks)
            self.graphs.append(graph)
        elif plot.kind == "rtt samples":
            self.rtt_graphs.append(round_trips.read_plot(plot))
        else:
            return
        if not plot.is_complete:
            self.damage[path] = "cut off before the end of its graph"

    def _add_summary(self, summary: Summary, path: Path) -> None:
        if summary.frames is None and not summary.totals:
            raise PathlensError(
                "$path: tcptrace printed no results here. Run `tcptrace -nlr` again, "
                "or give the capture itself.",
                path=path,
            )
        if summary.is_cut:
            self.damage[path] = f"cut off after connection {len(summary.totals) // 2:,}"
        self.summaries.append(summary)


def read_output(paths: Iterable[Path], name: str) -> Output:
    output = Output()
    for path in paths:
        output.add(path)
    if not (output.graphs or output.summaries or output.rtt_graphs or output.rtt_lists):
        raise PathlensError(
            "$path: holds no capture, tcptrace summary, time-sequence graph or RTT samples. "
            "Give the capture, or the output of `tcptrace -nlr -S`.",
            path=name,
        )
    return output
