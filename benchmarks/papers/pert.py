"""Bhandarkar et al.: PERT across paths and round trips, and its stability boundary."""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.papers.common import (
    NS2,
    NS2_MSS_BYTES,
    NS2_PACKET_BITS,
    beside,
    estimate,
    run_each,
    way_back,
)
from pathlens.path.simulator import Outcome
from pathlens.path.wiring import Aqm, Connection, Link, Wiring
from pathlens.replay.formulas.pert_model import FluidModel
from testbed.tables import table

RTTS_MS = range(12, 121, 12)
#: Assumed: the slides give only the round trips. The buffer is one BDP at 60 ms.
LINK_MBPS, BUFFER_PACKETS = 150, 1125
SECONDS, WARMUP_S = 150, 50

SCHEMES: dict[str, tuple[str, Aqm]] = {
    "PERT": ("pert", "droptail"),
    "SACK, drop-tail": ("reno", "droptail"),
    "SACK, RED with ECN": ("reno", "red"),
    "Vegas": ("vegas", "droptail"),
}
SLIDE = {
    "PERT": ("93.8%", "0.28", "0.0004%", "0.86"),
    "SACK, drop-tail": ("93.8%", "0.42", "0.072%", "0.44"),
    "SACK, RED with ECN": ("93.9%", "0.41", "0.050%", "0.51"),
    "Vegas": ("100.0%", "0.07", "0", "0.98"),
}
#: The slide's example: a curve that rises to 0.1 between 50 and 100 ms.
EXAMPLE = FluidModel(packets_per_s=100, flows=5, rtt_s=0.1, sample_s=1e-4, slope_per_s=2)
FIGURES = ("utilisation", "queue / buffer", "drop rate")
#: A sweep's run lasts this many round trips, within these bounds. Its first third is not counted.
SWEEP_RTTS, SWEEP_RANGE_S = 500, (30, 300)


@dataclass(frozen=True)
class Setting:
    """The defaults are assumed. Each of several bottlenecks has `flows`, and as many cross all."""

    mbps: float = 50
    rtt_ms: float = 60
    flows: int = 20
    bottlenecks: int = 1


#: The ends of the ranges on the slides.
SWEEP = {
    "the base": Setting(),
    "1 Mb/s": Setting(mbps=1),
    "1 Gb/s": Setting(mbps=1000),
    "10 ms": Setting(rtt_ms=10),
    "1 s": Setting(rtt_ms=1000),
    "1 flow": Setting(flows=1),
    "1,000 flows": Setting(flows=1000),
    "5 bottlenecks": Setting(bottlenecks=5),
}


def scenario(cc: str, aqm: Aqm) -> Wiring:
    links = [Link(LINK_MBPS, 0, BUFFER_PACKETS, aqm, ecn=True)]
    links += [way_back(rtt_ms, LINK_MBPS) for rtt_ms in RTTS_MS]
    stack = replace(NS2, ecn=True)
    flows = [
        Connection([0], [back], cc, stack=stack, mss_bytes=NS2_MSS_BYTES, start_s=back / 10)
        for back in range(1, len(links))
    ]
    return Wiring(SECONDS, links, flows, warmup_s=WARMUP_S)


def swept(setting: Setting, cc: str) -> Wiring:
    """Each buffer holds a bandwidth-delay product, and at least two packets for each flow."""
    count = setting.bottlenecks
    packets = max(round(1e3 * setting.mbps * setting.rtt_ms / NS2_PACKET_BITS), 2 * setting.flows)
    links = [Link(setting.mbps, 0, packets)] * count + [way_back(setting.rtt_ms, setting.mbps)]
    routes = sorted({tuple(range(count)), *((hop,) for hop in range(count))}) * setting.flows
    seconds = min(max(SWEEP_RTTS * setting.rtt_ms / 1e3, SWEEP_RANGE_S[0]), SWEEP_RANGE_S[1])
    flow = Connection([], [count], cc, stack=NS2, mss_bytes=NS2_MSS_BYTES)
    flows = [replace(flow, forward=it, start_s=n / len(routes)) for n, it in enumerate(routes)]
    return Wiring(seconds, links, flows, warmup_s=seconds / 3)


def figures(network: Wiring, runs: list[Outcome]) -> list[str]:
    """FIGURES, each a mean over the bottlenecks."""

    def at(run: Outcome, place: int) -> tuple[float, float, float]:
        link, counts = network.links[place], run.links[place]
        packet_ms = NS2_PACKET_BITS / 1e3 / (link.rate_mbps or 0)
        return (
            counts.sent_packets * packet_ms / 1e3 / run.duration_s,
            counts.queued_ms / counts.sent_packets / packet_ms / link.buffer_packets,
            counts.dropped_packets / (counts.dropped_packets + counts.sent_packets),
        )

    places = [place for place, link in enumerate(network.links) if link.rate_mbps]
    by_figure = np.mean([[at(run, place) for place in places] for run in runs], axis=1).T
    return list(map(estimate, by_figure, (".1%", ".2f", ".3%")))


def unfairness_table() -> str:
    scenarios = {name: scenario(*scheme) for name, scheme in SCHEMES.items()}
    rows = []
    for name, runs in run_each(scenarios).items():
        ours = [*figures(scenarios[name], runs), estimate((it.fairness() for it in runs), ".2f")]
        rows.append([name, *map(beside, ours, SLIDE[name])])
    return table(["", *FIGURES, "Jain's index"], rows)


def sweep_table() -> str:
    controls = ("pert", "reno")
    scenarios = {(name, cc): swept(it, cc) for name, it in SWEEP.items() for cc in controls}
    cells = {key: figures(scenarios[key], runs) for key, runs in run_each(scenarios).items()}
    rows = ([name, *cells[name, "pert"], *cells[name, "reno"]] for name in SWEEP)
    return table(["", *(f"{who} {it}" for who in ("PERT's", "SACK's") for it in FIGURES)], rows)


def boundary_table() -> str:
    rows = [
        ["Theorem 1", beside(f"{1e3 * EXAMPLE.theorem_1_boundary_s():.1f}", 171)],
        ["The linearised model, delays kept", f"{1e3 * EXAMPLE.exact_boundary_s():.1f}"],
    ]
    return table(["stable by", "up to an RTT of, ms"], rows)


EXPERIMENTS = {
    "pert-unfairness": unfairness_table,
    "pert-sweeps": sweep_table,
    "pert-boundary": boundary_table,
}
