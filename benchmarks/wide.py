"""Each command and its Python call, on a small input and on one ten times larger along each axis.

A cost that grows more than tenfold is a fault.
"""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

import pathlens
from benchmarks import floods
from benchmarks.floods import SEGMENT_BYTES, Numbers, Records
from benchmarks.process import machine, measure
from testbed.programs import PATHLENS, LabError
from testbed.tables import NO_ANSWER, page_option, table, update_page

GROWTH = 10
SEGMENTS_PER_S = 2000
TURN_GAP_US = 5000
#: Captures lie hours apart, so that none continues another.
CAPTURE_GAP_S = 10_000


def write_transfer(file: Path, duration_s: float, streams: int) -> None:
    capacity_mbps = SEGMENTS_PER_S * 1500 * 8e-6 * streams
    scenario = pathlens.Scenario(
        capacity_mbps=capacity_mbps, rtt_ms=20, loss=0.001, streams=streams, duration_s=duration_s
    )
    scenario.record(file)


def turns(numbers: Numbers) -> Records:
    """One connection, with a segment each way in each turn."""
    sent = numbers * SEGMENT_BYTES
    answers = floods.answers(
        numbers, ip_bytes=52 + SEGMENT_BYTES, seq=sent, ack=sent + SEGMENT_BYTES
    )
    requests = floods.segments(numbers, ack=sent)
    return floods.spaced(floods.alternating(requests, answers), TURN_GAP_US)


def write_captures(folder: Path, count: int) -> None:
    """Each holds 50 turns."""
    folder.mkdir()
    rows = turns(np.arange(50))
    for number in range(count):
        rows["second"] += CAPTURE_GAP_S
        (folder / f"{number}.pcap").write_bytes(floods.RAW_IP_HEADER + rows.tobytes())


#: The small size, and what writes an input of any size.
AXES: dict[str, tuple[int, Callable[[Path, int], None]]] = {
    "segments": (20_000, lambda file, count: write_transfer(file, count / SEGMENTS_PER_S, 1)),
    "streams": (4, lambda file, count: write_transfer(file, 2.5, count)),
    "turns": (2000, lambda file, count: floods.write(file, turns, count)),
    "conversations": (
        2000,
        lambda file, count: floods.write(file, floods.short_connections, count),
    ),
    "captures": (30, write_captures),
}

#: The input takes the place of each ellipsis.
COMMANDS: dict[str, Sequence[object]] = {
    "flows": ("flows", ..., "--json"),
    "explain": ("explain", ...),
    "detect": ("detect", ...),
    "fit": ("fit", ...),
    "whatif": ("whatif", ..., "--cc", "bbr"),
    "export": ("export", ..., "--to", "netem"),
    "plot": ("plot", "time-sequence", ..., "-o", "figure.png"),
    "report": ("report", ..., "-o", "report.html"),
    "analyze": ("analyze", ..., "-o", "analysis"),
    "compare": ("compare", ..., ...),
    "ingest": ("ingest", ..., "--db", "store.duckdb"),
    "ingest again": ("ingest", ..., "--db", "store.duckdb"),
    "sql": ("sql", "store.duckdb", "SELECT cause, count(*) FROM losses GROUP BY ALL"),
}
#: Each is given the input, and a trace that was loaded from it beforehand.
CALLS: dict[str, Callable[[Path, pathlens.Trace], object]] = {
    "load": lambda path, _: pathlens.load(path).close(),
    "flows": lambda _, trace: trace.flows().to_pandas(),
    "series_of": lambda _, trace: trace.series_of(trace.flows()),
    "losses_of": lambda _, trace: trace.losses_of(trace.flows()),
    "limits_of": lambda _, trace: trace.limits_of(trace.flows()),
    "explain": lambda _, trace: trace.explain(),
    "detect": lambda _, trace: trace.detect(),
    "fit": lambda _, trace: trace.fit(),
    "whatif": lambda _, trace: trace.whatif(pathlens.Change(cc="bbr")),
    "export": lambda _, trace: pathlens.export(trace.scenario(), "netem"),
    "plot": lambda _, trace: trace.plot(file="figure.png"),
    "report": lambda _, trace: trace.report("report.html"),
    "analyze": lambda path, _: pathlens.analyze(path, output="analysis"),
    "compare": lambda path, _: pathlens.compare(path, path),
    "ingest": lambda path, _: pathlens.ingest_into("store.duckdb", path),
    "sql": lambda _, trace: trace.sql("SELECT count(*) FROM losses").fetchall(),
}

#: CPU seconds by the name of the work. What an input cannot answer is left out.
Costs = dict[str, float]


def write_input(path: Path, axis: str, size: int) -> None:
    AXES[axis][1](path, size)


def command_costs(path: Path, names: Sequence[str]) -> Costs:
    costs = {}
    with TemporaryDirectory(dir=path.parent) as folder:
        for name in filter(COMMANDS.__contains__, names):
            words = [path if word is ... else word for word in COMMANDS[name]]
            try:
                costs[name] = measure([PATHLENS, *words], Path(folder)).cpu_s
            except LabError as error:
                click.echo(error, err=True)
    return costs


def call_costs(path: Path, names: Sequence[str]) -> Costs:
    costs = {}
    warnings.simplefilter("ignore", pathlens.PathlensWarning)
    with TemporaryDirectory(dir=path.parent) as folder, chdir(folder):
        for name in filter(CALLS.__contains__, names):
            with pathlens.load(path) as trace, suppress(pathlens.PathlensError):
                start_s = time.process_time()
                CALLS[name](path, trace)
                costs[name] = time.process_time() - start_s
    return costs


def measure_axes(axes: Sequence[str], names: Sequence[str]) -> Iterator[tuple[Costs, Costs]]:
    """The commands' costs and the calls', for the small and then the large input of each axis."""
    # Calls run in another process, because commands would inherit this one's threads and memory.
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1) as python:
        sizes = [(axis, AXES[axis][0] * scale) for axis in axes for scale in (1, GROWTH)]
        for number, (axis, size) in enumerate(sizes):
            click.echo(f"{size:,} {axis}", err=True)
            path = Path(folder, f"{number}.pcap")
            python.submit(write_input, path, axis, size).result()
            if number == 0:  # The first call of each kind pays for its imports.
                python.submit(call_costs, path, names).result()
            yield command_costs(path, names), python.submit(call_costs, path, names).result()


def cost_table(title: str, axes: Sequence[str], names: Sequence[str], costs: list[Costs]) -> str:
    def cell(name: str, pair: Sequence[Costs]) -> str:
        return ", ".join(f"{each[name]:.2f}" if name in each else NO_ANSWER for each in pair)

    pairs = list(zip(costs[::2], costs[1::2], strict=True))
    header = [title, *(f"{AXES[axis][0]:,} {axis}" for axis in axes)]
    return table(header, ([f"`{name}`", *(cell(name, pair) for pair in pairs)] for name in names))


@click.command(help=__doc__)
@click.option("--axis", "axes", type=click.Choice(list(AXES)), multiple=True, default=list(AXES))
@click.option("--work", type=click.Choice(list(COMMANDS | CALLS)), multiple=True)
@page_option
def main(axes: Sequence[str], work: Sequence[str], page: Path | None) -> None:
    commands = [name for name in COMMANDS if not work or name in work]
    calls = [name for name in CALLS if not work or name in work]
    measured = list(measure_axes(axes, list(dict.fromkeys(commands + calls))))
    tables = (
        cost_table("command", axes, commands, [costs for costs, _ in measured]),
        cost_table("call", axes, calls, [costs for _, costs in measured]),
    )
    click.echo(text := "\n\n".join([*tables, f"On {machine()}."]))
    if page:
        update_page(page, "wide", text)


if __name__ == "__main__":
    main()
