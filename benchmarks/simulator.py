"""Measures the simulator beside ns-3, the time to answer, and the error of scaled replays.

python -m benchmarks.simulator [--update docs/evidence/simulator.md] [TABLE...]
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

from pathlens.features import open_traffic
from pathlens.path.effort import BROAD, QUICK, THOROUGH, Effort
from pathlens.path.layout import to_wiring
from pathlens.path.model import PathModel, Stream, Topology
from pathlens.path.runs import replay
from pathlens.path.scaling import plan_replay
from pathlens.path.simulator import record, simulate
from pathlens.path.wiring import (
    CLASSIC,
    LINUX,
    Capture,
    Connection,
    Link,
    LossChain,
    Wiring,
)
from pathlens.replay import Change, whatif
from pathlens.replay.prediction.ensemble import Ensemble
from testbed.tables import page_option, table, update_page

FLOWS, MBPS, RTT_MS, BUFFER_PACKETS, SECONDS = 4, 20, 60, 100, 60
#: The simulator's run is repeated to last long enough to time.
REPEATS = 30
NS3_MODULES = ("core", "network", "internet", "point-to-point", "applications")
#: A queueing error is a share of at least this.
QUEUE_FLOOR_MS = 10
#: Replays every packet. Each path gets as many such runs as fit in this many packets.
FULL = replace(THOROUGH, packets=math.inf)
FULL_PACKETS = 15e6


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
    outcomes = [simulate(Wiring(SECONDS, links, flows, seed=seed)) for seed in range(REPEATS)]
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


def fast_paths() -> Iterator[tuple[str, PathModel, Change]]:
    def path(mbps: float, rtt_ms: float, bdps: float) -> PathModel:
        plain = PathModel(60, (Stream(rtt_ms),), mbps, 1)
        return replace(plain, buffer_packets=round(bdps * plain.bdp_packets))

    clean = path(1000, 40, 1)
    lossy = replace(clean, loss=LossChain.independent(2e-5))
    yield "100 Mb/s, 40 ms, Reno", replace(path(100, 40, 1), cc="reno"), Change()
    yield "1 Gb/s, 40 ms, CUBIC", clean, Change()
    yield "the same, CoDel", clean, Change(aqm="codel")
    yield "the same, 4 PERT streams", clean, Change(4, "pert")
    yield "the same, 4 streams beside 4 others", replace(clean, competing_flows=4), Change(4)
    yield "the same, a 1 MiB window", clean, Change(window_bytes=2**20)
    yield "the same, 0.002% loss", lossy, Change()
    yield "that loss, 8 fractional streams", lossy, Change(8, "fractional")
    yield "that loss, BBR", lossy, Change(cc="bbr")
    yield (
        "1 Gb/s, 40 ms, bursts of loss, 8 streams",
        replace(clean, loss=LossChain.bursts(2, 0.02, 0.01)),
        Change(8),
    )
    yield "1 Gb/s, 2 ms, 8 streams", path(1000, 2, 2), Change(8)
    yield "10 Gb/s, 50 ms, a tenth of a BDP, CUBIC", path(10_000, 50, 0.1), Change()
    yield "10 Gb/s, 20 ms, 8 streams", path(10_000, 20, 1), Change(8)


def mean_figures(paths: list[Topology], effort: Effort) -> tuple[float, float]:
    runs = replay([paths], effort, seed=1)[0]
    return fmean(run.goodput_mbps for run in runs), fmean(run.queue_delay_ms for run in runs)


def scaling() -> str:
    rows, errors = [], []
    for name, plain, change in fast_paths():
        path = change.apply(Topology.of(plain))
        paths = [path] * max(1, min(8, int(FULL_PACKETS / plan_replay(path, FULL).packets)))
        true_mbps, true_ms = mean_figures(paths, FULL)
        (mbps, ms), (quick_mbps, _) = (mean_figures(paths, each) for each in (THOROUGH, QUICK))
        errors.append(
            (
                mbps / true_mbps - 1,
                quick_mbps / true_mbps - 1,
                (ms - true_ms) / max(true_ms, QUEUE_FLOOR_MS),
            )
        )
        plan = plan_replay(path, THOROUGH)
        sizes = (f"{value:,.0f}" for value in (true_mbps, plan.scale, plan.duration_s))
        rows.append([name, *sizes, *(f"{error:+.1%}" for error in errors[-1])])
    header = [
        "path, for 60 s",
        "Mb/s",
        "scale",
        "seconds",
        "goodput error",
        "in `analyze`",
        "queueing error",
    ]
    click.echo(f"{table(header, rows)}\n")
    columns = list(zip(*errors, strict=True))
    summary = [
        ["mean size", *(f"{fmean(map(abs, column)):.1%}" for column in columns)],
        ["worst", *(f"{max(column, key=abs):+.1%}" for column in columns)],
    ]
    return table([f"{len(rows)} paths", *header[-3:]], summary)


def cpu_s(work: Callable[[], object]) -> float:
    before_s = time.process_time()
    work()
    return time.process_time() - before_s


def answers() -> str:
    slow, fast = (
        Topology.of(PathModel(60, (Stream(40),) * 4, mbps, round(mbps * 40 / 12)))
        for mbps in (100, 10_000)
    )
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "sender.pcap"
        record(to_wiring(slow, plan_replay(slow, FULL), seed=1), {file: Capture()})

        def from_capture(changes: list[Change]) -> None:
            with open_traffic([file]) as traffic:
                whatif(traffic, changes)

        whole_s = cpu_s(lambda: from_capture([Change(8)])), cpu_s(lambda: from_capture([]))

    def replays(effort: Effort, changes: list[Change]) -> None:
        Ensemble([fast] * effort.members, effort, seed=0).effects(changes, doubt=0.0)

    sweep = [Change(streams) for streams in range(1, 13)]
    replays_s = cpu_s(lambda: replays(THOROUGH, [Change(8)])), cpu_s(lambda: replays(BROAD, sweep))
    rows = [
        ["100 Mb/s, from the capture file", *(f"{seconds:.1f}" for seconds in whole_s)],
        ["10 Gb/s, the replays alone", *(f"{seconds:.1f}" for seconds in replays_s)],
    ]
    return table(["CPU seconds for a minute at", "one change", "the ranking, or 12 changes"], rows)


TABLES: dict[str, Callable[[], str]] = {"speed": speed, "answers": answers, "scaling": scaling}


@click.command(help=__doc__)
@click.argument("names", metavar="[TABLE]...", nargs=-1, type=click.Choice(list(TABLES)))
@page_option
def main(names: tuple[str, ...], page: Path | None) -> None:
    for name in names or TABLES:
        text = TABLES[name]()
        click.echo(f"{text}\n")
        if page:
            update_page(page, name, text)


if __name__ == "__main__":
    main()
