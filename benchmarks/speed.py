"""Time pathlens beside tcptrace, tshark, dpkt and tcpdump, and print a Markdown table."""

import os
import platform
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile

import click

from testbed.programs import PATHLENS, LabError, output_of, require
from testbed.tables import table, update_page

SHORT_SHARE = 5  # the capture of short flows has a fifth of the bulk one's packets
SLOW_READER_SHARE = 50  # tshark and dpkt get a fiftieth; they would need many minutes for all
HUGE_FACTOR = 10
HEADER = ["work", "packets", "seconds", "million packets/s", "times tcptrace", "peak MB"]
HEADER += ["store bytes/packet"]

Command = tuple[object, ...]

TCPTRACE = "`tcptrace -nlr`"
INGEST = "`pathlens ingest`"
STORE = "store.duckdb"
# Each runs in an empty folder, with the capture in place of the ellipsis.
COMMANDS: dict[str, Command] = {
    TCPTRACE: ("tcptrace", "-nlr", ...),
    "`pathlens flows`": (PATHLENS, "flows", ...),
    INGEST: (PATHLENS, "ingest", ..., "--db", STORE),
    "`pathlens analyze`": (PATHLENS, "analyze", ..., "-o", "analysis"),
    "`tcpdump -r FILE udp`": ("tcpdump", "-nr", ..., "udp"),
}
SLOW_COMMANDS: dict[str, Command] = {
    "`tshark -qz conv,tcp`": ("tshark", "-nr", ..., "-qz", "conv,tcp"),
    "dpkt, decoding only": (sys.executable, Path(__file__).with_name("dpkt_reader.py"), ...),
}


@dataclass(frozen=True)
class Cost:
    packets: int
    seconds: float
    peak_mb: float
    store_bytes: int | None

    @property
    def packets_per_s(self) -> float:
        return self.packets / self.seconds


def measure(command: Command, capture: Path, packets: int) -> Cost:
    """Wall time and peak resident memory of the whole process."""
    words = [str(capture if word is ... else word) for word in command]
    with TemporaryDirectory(dir=capture.parent) as folder, TemporaryFile() as errors:
        start_s = time.perf_counter()
        with subprocess.Popen(words, cwd=folder, stdout=subprocess.DEVNULL, stderr=errors) as child:
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start_s
        if status:
            errors.seek(0)
            raise LabError(f"`{' '.join(words)}` failed: {errors.read().decode(errors='replace')}")
        store = Path(folder, STORE)
        store_bytes = store.stat().st_size if store.exists() else None
    return Cost(packets, seconds, usage.ru_maxrss * 1024 / 1e6, store_bytes)


def compare(commands: dict[str, Command], shape: str, packets: int, runs: int) -> dict[str, Cost]:
    """The commands take turns, so that a change in the machine's load meets them all."""
    print(f"{shape}, {packets:,} packets", file=sys.stderr)
    with TemporaryDirectory() as folder:
        capture = Path(folder, f"{shape}.pcap")
        # In a process of its own, because children inherit this one's peak memory.
        output_of(sys.executable, "-m", "benchmarks.big_capture", capture, shape, packets)
        os.sync()
        turns = [
            {name: measure(command, capture, packets) for name, command in commands.items()}
            for _ in range(runs)
        ]
    return {name: _typical([turn[name] for turn in turns]) for name in commands}


def _typical(costs: list[Cost]) -> Cost:
    seconds, peak_mb = median(c.seconds for c in costs), max(c.peak_mb for c in costs)
    return Cost(costs[0].packets, seconds, peak_mb, costs[0].store_bytes)


def rows(shape: str, costs: dict[str, Cost], tcptrace: Cost) -> list[list[str]]:
    return [
        [
            f"{name}, {shape}",
            f"{cost.packets:,}",
            f"{cost.seconds:.2f}",
            f"{cost.packets_per_s / 1e6:.2f}",
            f"{cost.packets_per_s / tcptrace.packets_per_s:.2f}",
            f"{cost.peak_mb:.0f}",
            f"{cost.store_bytes / cost.packets:.1f}" if cost.store_bytes else "",
        ]
        for name, cost in costs.items()
    ]


def machine() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = [line.partition(": ")[2] for line in lines if line.startswith("model name")]
    model = models[0] if models else platform.machine()
    return f"{len(os.sched_getaffinity(0))} cores of {model}"


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--packets", type=click.IntRange(1000), default=10_000_000, help="In the bulk capture."
)
@click.option("--runs", type=click.IntRange(1), default=3, help="Of each command.")
@click.option("--huge", is_flag=True, help="Also run pathlens once on ten times as many packets.")
@click.option(
    "--update",
    "page",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Also replace the table in this page.",
)
def main(packets: int, runs: int, huge: bool, page: Path | None) -> None:
    require("tcptrace", "tshark", "tcpdump", "zstd")
    bulk = compare(COMMANDS, "bulk", packets, runs)
    slow = compare(SLOW_COMMANDS, "bulk", packets // SLOW_READER_SHARE, runs=1)
    pair = {name: COMMANDS[name] for name in (TCPTRACE, INGEST)}
    short = compare(pair, "short", packets // SHORT_SHARE, runs)
    lines = rows("bulk", bulk | slow, bulk[TCPTRACE]) + rows("short", short, short[TCPTRACE])
    if huge:
        ours = {name: command for name, command in COMMANDS.items() if command[0] == PATHLENS}
        lines += rows("bulk", compare(ours, "bulk", packets * HUGE_FACTOR, runs=1), bulk[TCPTRACE])
    text = f"{table(HEADER, lines)}\n\nMeasured on {machine()}."
    print(text)
    if page:
        update_page(page, "speed", text)


if __name__ == "__main__":
    main()
