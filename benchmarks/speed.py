"""Time pathlens beside tcptrace, tshark and dpkt, and print a Markdown table."""

import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.process import Cost, machine, take_turns
from testbed.programs import PATHLENS, output_of, require
from testbed.tables import page_option, table, update_page

SHORT_SHARE = 5  # the capture of short flows has a fifth of the bulk one's packets
SLOW_READER_SHARE = 50  # tshark and dpkt get a fiftieth; they would need many minutes for all
HEADER = ["work", "packets", "seconds", "CPU seconds", "times tcptrace", "peak MB"]
#: The names of the threads that keep an ingest in order.
SERIAL_STAGES = ("reading", "grouping", "collecting")
SAMPLE_S = 0.02

Command = tuple[object, ...]

TCPTRACE = "`tcptrace -nlr`"
# The capture takes the place of the ellipsis.
COMMANDS: dict[str, Command] = {
    TCPTRACE: ("tcptrace", "-nlr", ...),
    "`flows`": (PATHLENS, "flows", ...),
    "`explain`": (PATHLENS, "explain", ...),
    "`ingest` into a store": (PATHLENS, "ingest", ..., "--db", "store.duckdb"),
    "`ingest` into a dataset": (PATHLENS, "ingest", ..., "--db", "dataset.parquet"),
    "`flows --json`": (PATHLENS, "flows", ..., "--json"),
    "`report`": (PATHLENS, "report", ..., "-o", "report.html"),
    "`analyze`": (PATHLENS, "analyze", ..., "-o", "analysis"),
}
SLOW_COMMANDS: dict[str, Command] = {
    "`tshark -qz conv,tcp`": ("tshark", "-nr", ..., "-qz", "conv,tcp"),
    "dpkt, decoding only": (sys.executable, Path(__file__).with_name("dpkt_reader.py"), ...),
}


@contextmanager
def big_capture(shape: str, packets: int) -> Iterator[Path]:
    print(f"{shape}, {packets:,} packets", file=sys.stderr)
    with TemporaryDirectory() as folder:
        capture = Path(folder, f"{shape}.pcap")
        output_of(sys.executable, "-m", "benchmarks.big_capture", capture, shape, packets)
        yield capture


def compare(commands: dict[str, Command], capture: Path, runs: int) -> dict[str, Cost]:
    filled: dict[str, Sequence[object]] = {
        name: [capture if word is ... else word for word in command]
        for name, command in commands.items()
    }
    return take_turns(filled, capture.parent, runs)


def rows(shape: str, packets: int, costs: dict[str, Cost], peer_per_s: float) -> list[list[str]]:
    return [
        [
            f"{name}, {shape}",
            f"{packets:,}",
            f"{cost.seconds:.1f}",
            f"{cost.cpu_s:.1f}",
            f"{packets / cost.seconds / peer_per_s:.2f}",
            f"{cost.peak_mb:.0f}",
        ]
        for name, cost in costs.items()
    ]


def serial_shares(capture: Path) -> str:
    """Each serial stage's share of the CPU time of `flows`, from samples of its threads' clocks."""
    threads: dict[Path, tuple[str, int]] = {}
    with subprocess.Popen([PATHLENS, "flows", capture], stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:
            with suppress(OSError):
                for task in Path(f"/proc/{child.pid}/task").iterdir():
                    run_ns = int((task / "schedstat").read_text().split()[0])
                    threads[task] = (task / "comm").read_text().strip(), run_ns
            time.sleep(SAMPLE_S)
    by_name = sum((Counter({name: run_ns}) for name, run_ns in threads.values()), Counter[str]())
    return ", ".join(f"{it} {by_name[it] / by_name.total():.1%}" for it in SERIAL_STAGES)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option(
    "--packets", type=click.IntRange(1000), default=10_000_000, help="In the bulk capture."
)
@click.option("--runs", type=click.IntRange(1), default=3, help="Of each command.")
@page_option
def main(packets: int, runs: int, page: Path | None) -> None:
    require("tcptrace", "tshark", "zstd")
    few, short_packets = packets // SLOW_READER_SHARE, packets // SHORT_SHARE
    with big_capture("bulk", packets) as capture:
        bulk, shares = compare(COMMANDS, capture, runs), serial_shares(capture)
    with big_capture("bulk", few) as capture:
        slow = compare(SLOW_COMMANDS, capture, runs=1)
    with big_capture("short", short_packets) as capture:
        short = compare(COMMANDS, capture, runs)
    bulk_per_s = packets / bulk[TCPTRACE].seconds
    lines = rows("bulk", packets, bulk, bulk_per_s) + rows("bulk", few, slow, bulk_per_s)
    lines += rows("short", short_packets, short, short_packets / short[TCPTRACE].seconds)
    text = f"{table(HEADER, lines)}\n\nOn {machine()}. Serial stages of `flows`, bulk: {shares}."
    print(text)
    if page:
        update_page(page, "speed", text)


if __name__ == "__main__":
    main()
