"""Measures the simulator beside ns-3, and the error of scaled replays, for docs/whatif.md.

python -m benchmarks.simulator [--page docs/whatif.md] [TABLE...]
"""

import math
import resource
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import fmean

import click

from pathlens.replay.change import Change
from pathlens.replay.effort import THOROUGH
from pathlens.replay.path import PathModel, Stream
from pathlens.replay.runs import replay
from pathlens.replay.scenario import CLASSIC, LINUX, Connection, Link, LossChain, Scenario
from pathlens.replay.simulator import simulate
from testbed.tables import table, update_page

FLOWS, MBPS, RTT_MS, BUFFER_PACKETS, SECONDS = 4, 20, 60, 100, 60
#: The simulator's run is repeated to last long enough to time.
REPEATS = 30
NS3_MODULES = ("core", "network", "internet", "point-to-point", "applications")
#: A queueing error is a share of at least this.
QUEUE_FLOOR_MS = 10


def time_ns3() -> tuple[float, float]:
    """Data packets in each second of CPU time, and the goodput."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "dumbbell"
        source = Path(__file__).with_name("dumbbell.cc")
        libraries = [f"-lns3-{module}" for module in NS3_MODULES]
        subprocess.run(["g++", "-std=c++17", "-O2", source, "-o", program, *libraries], check=True)
        settings = {
            "flows": FLOWS,
            "mbps": MBPS,
            "rtt": RTT_MS,
            "buffer": BUFFER_PACKETS,
            "seconds": SECONDS,
        }
        arguments = [f"--{name}={value}" for name, value in settings.items()]
        before_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        packets, received_bytes = map(int, subprocess.check_output([program, *arguments]).split())
        cpu_s = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before_s
    return packets / cpu_s, 8e-6 * received_bytes / SECONDS


def time_simulator(flow: Connection) -> tuple[float, float]:
    links = [Link(MBPS, RTT_MS / 2, BUFFER_PACKETS), Link(MBPS, RTT_MS / 2, BUFFER_PACKETS)]
    flows = [replace(flow, start_s=index / 100) for index in range(FLOWS)]
    before_s = time.process_time()
    outcomes = [simulate(Scenario(SECONDS, links, flows, seed=seed)) for seed in range(REPEATS)]
    cpu_s = time.process_time() - before_s
    packets = sum(flow.sent_segments for outcome in outcomes for flow in outcome.flows)
    return packets / cpu_s, outcomes[0].goodput_mbps()


def speed() -> str:
    peer_rate, peer_mbps = time_ns3()
    rows = [["ns-3, Reno", f"{peer_rate:,.0f}", "1", f"{peer_mbps:.2f}"]]
    for name, cc, stack in (
        ("Reno as ns-3 has it", "reno", CLASSIC),
        ("Linux CUBIC", "cubic", LINUX),
        ("Linux BBR", "bbr", LINUX),
    ):
        rate, mbps = time_simulator(Connection([0], [1], cc, stack=stack))
        rows.append([f"pathlens, {name}", f"{rate:,.0f}", f"{rate / peer_rate:.0f}", f"{mbps:.2f}"])
    return table(["simulator", "data packets a CPU second", "times ns-3", "Mb/s"], rows)


def fast_paths() -> Iterator[tuple[str, PathModel]]:
    def path(mbps: float, rtt_ms: float, bdps: float, **settings: object) -> PathModel:
        plain = PathModel(60, (Stream(rtt_ms),), mbps, 1)
        return replace(plain, buffer_packets=round(bdps * plain.bdp_packets), **settings)  # type: ignore[arg-type]

    clean, lossy = path(1000, 40, 1), path(1000, 40, 1, loss=LossChain.independent(2e-5))
    yield "100 Mb/s, 40 ms, Reno", path(100, 40, 1, cc="reno")
    yield "1 Gb/s, 40 ms, CUBIC", clean
    yield "the same, CoDel", Change(aqm="codel").apply(clean)
    yield "the same, 4 PERT streams", Change(4, "pert").apply(clean)
    yield "the same, 4 streams beside 4 others", Change(4).apply(replace(clean, competing_flows=4))
    yield "the same, a 1 MiB window", Change(window_bytes=2**20).apply(clean)
    yield "the same, 0.002% loss", lossy
    yield "that loss, 8 fractional streams", Change(8, "fractional").apply(lossy)
    yield "that loss, BBR", Change(cc="bbr").apply(lossy)
    yield (
        "1 Gb/s, 40 ms, bursts of loss, 8 streams",
        Change(8).apply(replace(clean, loss=LossChain.bursts(2, 0.02, 0.01))),
    )
    yield "1 Gb/s, 2 ms, 8 streams", Change(8).apply(path(1000, 2, 2))
    yield "10 Gb/s, 50 ms, a tenth of a BDP, CUBIC", path(10_000, 50, 0.1)
    yield "10 Gb/s, 20 ms, 8 streams", Change(8).apply(path(10_000, 20, 1))


def scaling() -> str:
    rows, errors = [], []
    for name, path in fast_paths():
        # A full replay of a fast path takes many seconds, and varies little.
        paths = [[path] * (2 if path.capacity_mbps > 1000 else 6)]
        full = replay(paths, replace(THOROUGH, packets=math.inf), seed=1)[0]
        scaled = replay(paths, THOROUGH, seed=1)[0]
        true_mbps, mbps = (fmean(run.goodput_mbps for run in runs) for runs in (full, scaled))
        true_ms, ms = (fmean(run.queue_delay_ms for run in runs) for runs in (full, scaled))
        error = mbps / true_mbps - 1, (ms - true_ms) / max(true_ms, QUEUE_FLOOR_MS)
        errors.append(error)
        plan = scaled[0].plan
        rows.append(
            [
                name,
                f"{plan.scale:.0f}",
                f"{plan.duration_s:.0f}",
                f"{true_mbps:,.0f}",
                f"{error[0]:+.1%}",
                f"{true_ms:.1f}",
                f"{error[1]:+.1%}",
            ]
        )
    goodput, queue = (f"{fmean(map(abs, column)):.1%}" for column in zip(*errors, strict=True))
    rows.append(["**mean size of error**", "", "", "", goodput, "", queue])
    return table(
        [
            "path, for 60 s",
            "scale",
            "seconds",
            "Mb/s in full",
            "error",
            "queue ms in full",
            "error",
        ],
        rows,
    )


TABLES: dict[str, Callable[[], str]] = {"speed": speed, "scaling": scaling}


@click.command(help=__doc__)
@click.argument("names", metavar="[TABLE]...", nargs=-1, type=click.Choice(list(TABLES)))
@click.option("--page", type=click.Path(exists=True, path_type=Path), help="Rewrite its tables.")
def main(names: tuple[str, ...], page: Path | None) -> None:
    for name in names or TABLES:
        text = TABLES[name]()
        click.echo(f"{text}\n")
        if page:
            update_page(page, name, text)


if __name__ == "__main__":
    main()
