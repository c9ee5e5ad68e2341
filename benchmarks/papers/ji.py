"""Ji: what path oscillation costs one flow, and how far dial-controlled hashing cuts it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from random import Random

from benchmarks.papers.common import NS2, NS2_MSS_BYTES, NS2_PACKET_BITS, SEEDS, estimate, run_each
from pathlens.path.parallel import ParallelLink
from pathlens.path.simulator import Outcome, simulate_all
from pathlens.path.wiring import (
    Bursts,
    Connection,
    Link,
    LossChain,
    Split,
    SplitMethod,
    Stack,
    Wiring,
)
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
CONNECTIONS = (500, 1000, 1500)
SECONDS = 100
METHODS: tuple[SplitMethod, ...] = ("dch", "dch-pr", "bbh", "nh")
#: Assumed: the ACKs' one path, at the mean of Table 2's latencies.
ACK_MS = 100

#: Section 5.4: the connections that cross a pair of links, and their nominal rates.
INTRANET_CONNECTIONS, INTRANET_RANGE_MBPS = 528, (0.001, 10.0)
#: A link's latency over its pair's mean, and its loss rate for each ms of it.
LEASED, CHEAP = (0.8, 0.01 / 50), (1.2, 0.01 / 12.5)
#: Assumed: one pair stands for the topology, which is only in a figure.
PAIR_MBPS, PAIR_MS = 45, 50
CHEAP_SHARES = (0.2, 0.5, 0.8)

#: Makes a scenario from a method, and from the dice that draw its workload.
Experiment = Callable[[SplitMethod, Random], Wiring]
Runs = dict[SplitMethod, list[Outcome]]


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


def single_flow(name: str) -> Wiring:
    latencies_ms, loss_rates, stack, _ = TABLE_1[name]
    links = [_link(1.0, *link) for link in zip(latencies_ms, loss_rates, strict=True)]
    return Wiring(500, _network(links, "round-robin"), [_generator(NOMINAL_MBPS, stack)])


def _workload(nominal_mbps: Sequence[float], dice: Random) -> list[Connection]:
    spans = (sorted(dice.uniform(0, SECONDS) for _ in range(2)) for _ in nominal_mbps)
    return [
        replace(_generator(mbps, TAHOE), start_s=start_s, stop_s=stop_s)
        for mbps, (start_s, stop_s) in zip(nominal_mbps, spans, strict=True)
    ]


def four_links(
    connections: int, method: SplitMethod, dice: Random, loss: float = 1, split_acks: bool = False
) -> Wiring:
    """Table 2, with its loss rates times `loss`."""
    links = _network([_link(mbps, ms, loss * rate) for mbps, ms, rate in TABLE_2], method)
    if not split_acks:
        links[1] = Link(delay_ms=ACK_MS)
    rates_mbps = [dice.uniform(*NOMINAL_RANGE_MBPS) for _ in range(connections)]
    return Wiring(SECONDS, links, _workload(rates_mbps, dice))


def intranet(cheap_share: float, method: SplitMethod, dice: Random) -> Wiring:
    pair = [
        _link(share * PAIR_MBPS, factor * PAIR_MS, factor * PAIR_MS * loss_per_ms)
        for share, (factor, loss_per_ms) in ((1 - cheap_share, LEASED), (cheap_share, CHEAP))
    ]
    links = _network(pair, method)
    links[1] = Link(delay_ms=PAIR_MS)
    low, high = INTRANET_RANGE_MBPS
    rates_mbps = [low * (high / low) ** dice.random() for _ in range(INTRANET_CONNECTIONS)]
    return Wiring(SECONDS, links, _workload(rates_mbps, dice))


def _run(experiment: Experiment, methods: Sequence[SplitMethod] = METHODS) -> Runs:
    """Each seed draws one workload, which all the methods carry."""
    return {
        method: simulate_all([replace(experiment(method, Random(n)), seed=n) for n in range(SEEDS)])
        for method in methods
    }


def sent_mbps(run: Outcome) -> float:
    return sum(flow.sent_segments for flow in run.flows) / run.duration_s * NS2_PACKET_BITS / 1e6


def _per_mille(run: Outcome, count: str) -> float:
    total: int = sum(getattr(flow, count) for flow in run.flows)
    return 1000 * total / sum(flow.sent_segments for flow in run.flows)


def _gain(runs: Runs, over: SplitMethod, figure: Callable[[Outcome], float] = sent_mbps) -> str:
    pairs = zip(runs["dch"], runs[over], strict=True)
    return estimate((figure(dch) / figure(other) - 1 for dch, other in pairs), "+.0%")


def _comparison(axis: str, experiments: dict[str, Experiment], theirs: Sequence[str]) -> str:
    rows = []
    for name, experiment in experiments.items():
        runs = _run(experiment)
        ratios = (estimate(map(Outcome.path_oscillation, it), ".3f") for it in runs.values())
        rows.append([name, *ratios, _gain(runs, "bbh"), _gain(runs, "nh")])
    header = [axis, "oscillation: DCH", "DCH-PR", "BBH", "NH", "DCH sends, over BBH", "over NH"]
    return table(header, [*rows, ["paper", *theirs]])


def table_1() -> str:
    runs = run_each({name: single_flow(name) for name in TABLE_1})
    rows = (
        [name, estimate((sent_mbps(run) / NOMINAL_MBPS for run in runs[name]), ".0%"), setting[-1]]
        for name, setting in TABLE_1.items()
    )
    return table(["configuration", "ours", "paper"], rows)


def table_2() -> str:
    theirs = ["under 0.02"] * 2 + ["2 to 18 times", "13 to 37 times", "up to +15%", "up to +20%"]
    return _comparison("connections", {f"{n}": partial(four_links, n) for n in CONNECTIONS}, theirs)


def intranet_table() -> str:
    theirs = ["", "", "1.6 to 3.2 times", "3 to 13 times", "up to +13%", "up to +66%"]
    shares: dict[str, Experiment] = {f"{it:.0%}": partial(intranet, it) for it in CHEAP_SHARES}
    return _comparison("on the lossy link", shares, theirs)


def causes_table() -> str:
    """What decides DCH's gain over NH. Half the connections send as much at a quarter the loss."""
    variants = {
        "1000 connections": partial(four_links, 1000),
        "the same, ACKs split too": partial(four_links, 1000, split_acks=True),
        "500, a quarter of the loss": partial(four_links, 500, loss=1 / 4),
    }
    rows = []
    for name, experiment in variants.items():
        runs = _run(experiment, ("dch", "nh"))
        restarts = (
            estimate((_per_mille(run, kind) for run in runs[method]), ".1f")
            for kind in ("recoveries", "timeouts")
            for method in runs
        )
        rows.append([name, _gain(runs, "nh"), _gain(runs, "nh", Outcome.goodput_mbps), *restarts])
    header = [
        "DCH sends, over NH",
        "delivers",
        "fast retransmits: DCH",
        "NH",
        "timeouts: DCH",
        "NH",
    ]
    return table(["", *header], rows)


EXPERIMENTS = {
    "ji-table-1": table_1,
    "ji-table-2": table_2,
    "ji-causes": causes_table,
    "ji-intranet": intranet_table,
}
