"""`analyze` and `fit` on the smallest inputs and on the largest."""

from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.big_capture import FILE_HEADER, first_wave
from benchmarks.process import machine, measure, take_turns
from pathlens.path.simulator import record
from pathlens.path.wiring import Capture, Connection, Link, LossChain, Wiring
from testbed.programs import PATHLENS, ROOT
from testbed.tables import page_option, table, update_page

DEMO = ROOT / "sample_traces" / "parallel-transfer.pcap.zst"
#: 1.0.0 may run out of memory on 500.
SMALL_FILES, SMALL_FILE_PACKETS, SMALL_FILE_GAP_S = 200, 300, 10_000
#: Enough for 60 million segments.
FAST_MBPS, FAST_S = 10_000, 75.0


def write_small_files(folder: Path) -> None:
    """The start of one connection each, hours apart, so that none continues another."""
    folder.mkdir()
    wave = first_wave("bulk", SMALL_FILE_PACKETS, connections=1)
    for number in range(SMALL_FILES):
        (folder / f"{number}.pcap").write_bytes(FILE_HEADER + wave.records.tobytes())
        wave.advance(SMALL_FILE_GAP_S)


def write_fast_transfer(file: Path) -> None:
    links = [Link(FAST_MBPS, 1, 5000, loss=LossChain.bursts(0.2, 0.001, 0.05)), Link(delay_ms=1)]
    record(Wiring(FAST_S, links, [Connection([0], [1], cc="bbr")]), {file: Capture()})


def publish(name: str, text: str, page: Path | None) -> None:
    click.echo(text := f"{text}\n\nOn {machine()}.")
    if page:
        update_page(page, name, text)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("peer", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@page_option
def small(peer: Path, page: Path | None) -> None:
    """Time this pathlens beside PEER, the command of another version."""
    rows = []
    with TemporaryDirectory() as name, ProcessPoolExecutor(1) as writer:
        folder = Path(name)
        writer.submit(write_small_files, folder / "files").result()
        inputs = {"The demo's sample": (DEMO, 7), f"{SMALL_FILES:,} files": (folder / "files", 1)}
        for title, (path, runs) in inputs.items():
            commands: dict[str, Sequence[object]] = {
                "own": (PATHLENS, "analyze", path),
                "peer": (peer.absolute(), "analyze", path),
            }
            own_s, peer_s = (it.seconds for it in take_turns(commands, folder, runs).values())
            rows.append([title, f"{own_s:.1f}", f"{peer_s:.1f}", f"{peer_s / own_s:.2f}"])
    publish("small", table(["`analyze` of", "seconds", "1.0.0", "times as fast"], rows), page)


@main.command()
@page_option
def large(page: Path | None) -> None:
    """One transfer at 10 Gb/s. Simulating it takes 10 GB of memory and 12 GB of disk."""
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
    publish("large", table(["work", "seconds", "peak MB"], rows), page)


if __name__ == "__main__":
    main()
