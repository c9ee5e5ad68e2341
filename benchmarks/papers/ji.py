"""Ji: what path oscillation costs one flow, and how far dial-controlled hashing cuts it."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from statistics import fmean

from benchmarks.papers.common import NS2, NS2_MSS_BYTES, NS2_PACKET_BITS, run_each
from pathlens.replay.simulation.parallel import ParallelLink
from pathlens.replay.simulation.scenario import (
    Bursts,
    Connection,
    Link,
    LossChain,
    Scenario,
    Split,
    SplitMethod,
    Stack,
)
from pathlens.replay.simulation.simulator import Outcome
from testbed.tables import table

TAHOE = replace(NS2, recovery="tahoe")
#: The shape is the paper's, and the periods are ns-2's defaults.
BURSTS = Bursts(mean_on_s=0.5, mean_off_s=0.5, pareto_shape=1.5)

#: Each configuration's latencies in ms, loss rates, TCP, and what the text says of its result.
TABLE_1: dict[str, tuple[Sequence[int], Sequence[float], Stack, str]] = {
    "Single": ([100], [0], TAHOE, "the reference"),
    "Pair": ([80, 120], [0, 0], TAHOE, "no worse"),
    "Quad": ([66, 88, 112, 134], [0] * 4, TAHOE, "33%"),
    "TwinL": ([100, 100], [0, 0.05], TAHOE, "28%"),
    "PairL+SA": ([80, 120], [0, 0.05], NS2, "barely above PairL"),
    "PairL": ([80, 120], [0, 0.05], TAHOE, "25%"),
    "PairL-FR": ([80, 120], [0, 0.05], replace(NS2, recovery="timeout"), "a little below PairL"),
    "SingleL": ([100], [0.05], TAHOE, "the lowest, close to those"),
}
NOMINAL_MBPS = 1.0

TABLE_2 = [(38.4, 134, 0.08), (28.8, 112, 0.06), (19.2, 88, 0.04), (9.6, 66, 0.02)]
NOMINAL_RANGE_MBPS = (0.16, 6.0)
#: Assumed: the text gives neither the numbers of connections nor the length of a run.
CONNECTIONS = (250, 500, 1000, 2000)
SECONDS = 100
METHODS: tuple[SplitMethod, ...] = ("dch", "dch-pr", "bbh", "nh")


def _link(mbps: float, delay_ms: float, loss_rate: float) -> Link:
    packets = ParallelLink("", mbps, delay_ms).buffer(NS2_PACKET_BITS // 8)
    return Link(mbps, delay_ms, packets, loss=LossChain.independent(loss_rate))


def _network(links: Sequence[Link], method: SplitMethod) -> list[Link]:
    """Link 0 leads to the router for data and link 1 to that for ACKs, which are never lost."""
    both_ways = [*links, *(replace(link, loss=None) for link in links)]
    if len(links) == 1:
        return both_ways
    places = list(range(2, 2 + len(both_ways)))
    halves = places[: len(links)], places[len(links) :]
    return [*(Link(split=Split(half, method, equal_dials=True)) for half in halves), *both_ways]


def _generator(nominal_mbps: float, stack: Stack) -> Connection:
    """It is on for half the time, so it writes at twice its nominal rate."""
    connection = Connection([0], [1], "reno", stack=stack, mss_bytes=NS2_MSS_BYTES)
    return replace(connection, app_mbps=2 * nominal_mbps, app_bursts=BURSTS)


def single_flow(name: str) -> Scenario:
    latencies_ms, loss_rates, stack, _ = TABLE_1[name]
    links = [_link(1.0, *link) for link in zip(latencies_ms, loss_rates, strict=True)]
    return Scenario(500, _network(links, "round-robin"), [_generator(NOMINAL_MBPS, stack)])


def many_flows(connections: int, method: SplitMethod) -> Scenario:
    dice, flows = Random(connections), []
    for _ in range(connections):
        start_s, stop_s = sorted(dice.uniform(0, SECONDS) for _ in range(2))
        flow = _generator(dice.uniform(*NOMINAL_RANGE_MBPS), TAHOE)
        flows.append(replace(flow, start_s=start_s, stop_s=stop_s))
    return Scenario(SECONDS, _network([_link(*link) for link in TABLE_2], method), flows)


def sent_mbps(runs: list[Outcome]) -> float:
    per_s = (sum(flow.sent_segments for flow in run.flows) / run.duration_s for run in runs)
    return fmean(per_s) * NS2_PACKET_BITS / 1e6


def table_1(seeds: int = 5) -> str:
    runs = run_each({name: single_flow(name) for name in TABLE_1}, seeds)
    rows = ([k, f"{sent_mbps(runs[k]) / NOMINAL_MBPS:.0%}", v[-1]] for k, v in TABLE_1.items())
    return table(["configuration", "ours", "paper"], rows)


def table_2(seeds: int = 1) -> str:
    runs = run_each({(n, m): many_flows(n, m) for n in CONNECTIONS for m in METHODS}, seeds)
    rows: list[list[object]] = []
    for count in CONNECTIONS:
        ratio = {m: fmean(run.path_oscillation() for run in runs[count, m]) for m in METHODS}
        sent = {method: sent_mbps(runs[count, method]) for method in METHODS}
        row = [count, f"{sent['dch']:.0f}", f"{ratio['dch']:.3f}", f"{ratio['dch-pr']:.3f}"]
        row += [f"{ratio[other] / ratio['dch']:.1f}" for other in METHODS[2:]]
        rows.append([*row, *(f"{sent['dch'] / sent[other] - 1:+.0%}" for other in METHODS[2:])])
    theirs = ["under 0.02", "under 0.02", "2 to 18", "13 to 37", "up to +15%", "up to +20%"]
    header = ["connections", "DCH Mb/s", "DCH oscillation", "DCH-PR oscillation", "BBH / DCH"]
    header += ["NH / DCH", "DCH sends, over BBH", "over NH"]
    return table(header, [*rows, ["paper", "", *theirs]])


EXPERIMENTS = {"ji-table-1": table_1, "ji-table-2": table_2}
