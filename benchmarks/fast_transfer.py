"""`analyze` and `fit` on one transfer at 10 Gb/s.

Simulating it takes 10 GB of memory and 12 GB of disk.
"""

from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.process import machine, measure
from pathlens.path.simulator import record
from pathlens.path.wiring import Capture, Connection, Link, LossChain, Wiring
from testbed.programs import PATHLENS
from testbed.tables import table

#: Enough for 60 million segments.
FAST_MBPS, FAST_S = 10_000, 75.0


def write_fast_transfer(file: Path) -> None:
    links = [Link(FAST_MBPS, 1, 5000, loss=LossChain.bursts(0.2, 0.001, 0.05)), Link(delay_ms=1)]
    record(Wiring(FAST_S, links, [Connection([0], [1], cc="bbr")]), {file: Capture()})


@click.command(help=__doc__)
def main() -> None:
    with TemporaryDirectory() as name:
        folder = Path(name)
        with ProcessPoolExecutor(1) as writer:
            writer.submit(write_fast_transfer, folder / "fast.pcap").result()
        commands = {
            "`tcptrace -nlr`": ("tcptrace", "-nlr", "fast.pcap"),
            "`analyze`": (PATHLENS, "analyze", "fast.pcap"),
            "`fit`, from its store": (PATHLENS, "fit", "fast.pathlens/store.duckdb"),
        }
        costs = {title: measure(command, folder) for title, command in commands.items()}
    rows = [[title, f"{it.seconds:.0f}", f"{it.peak_mb:.0f}"] for title, it in costs.items()]
    click.echo(f"{table(['work', 'seconds', 'peak MB'], rows)}\n\nOn {machine()}.")


if __name__ == "__main__":
    main()
