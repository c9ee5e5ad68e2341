"""Bhandarkar et al.: PERT among flows of unequal round trip, and its stability boundary."""

from dataclasses import replace
from statistics import fmean

from benchmarks.papers.common import NS2, NS2_MSS_BYTES, NS2_PACKET_BITS, beside, run_each, way_back
from pathlens.replay.formulas.pert_model import FluidModel
from pathlens.replay.simulation.scenario import Aqm, Connection, Link, Scenario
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
    "PERT": ("93.8%", "0.28", "4.0e-06", "0.86"),
    "SACK, drop-tail": ("93.8%", "0.42", "7.2e-04", "0.44"),
    "SACK, RED with ECN": ("93.9%", "0.41", "5.0e-04", "0.51"),
    "Vegas": ("100.0%", "0.07", "0", "0.98"),
}
#: The slide's example: a curve that rises to 0.1 between 50 and 100 ms.
EXAMPLE = FluidModel(packets_per_s=100, flows=5, rtt_s=0.1, sample_s=1e-4, slope_per_s=2)


def scenario(cc: str, aqm: Aqm) -> Scenario:
    links = [Link(LINK_MBPS, 0, BUFFER_PACKETS, aqm, ecn=True)]
    links += [way_back(rtt_ms, LINK_MBPS) for rtt_ms in RTTS_MS]
    stack = replace(NS2, ecn=True)
    flows = [
        Connection([0], [back], cc, stack=stack, mss_bytes=NS2_MSS_BYTES, start_s=back / 10)
        for back in range(1, len(links))
    ]
    return Scenario(SECONDS, links, flows, warmup_s=WARMUP_S)


def unfairness_table(seeds: int = 2) -> str:
    full_queue_ms = BUFFER_PACKETS * NS2_PACKET_BITS / 1e3 / LINK_MBPS
    rows = []
    for name, runs in run_each({k: scenario(*v) for k, v in SCHEMES.items()}, seeds).items():
        mbps = fmean(8e-6 * run.links[0].sent_bytes / run.duration_s for run in runs)
        loss_rate = fmean(run.loss_rate() for run in runs)
        ours = (
            f"{mbps / LINK_MBPS:.1%}",
            f"{fmean(run.queue_delay_ms() for run in runs) / full_queue_ms:.2f}",
            f"{loss_rate:.1e}" if loss_rate else "0",
            f"{fmean(run.fairness() for run in runs):.2f}",
        )
        rows.append([name, *map(beside, ours, SLIDE[name])])
    return table(["", "utilisation", "mean queue / buffer", "drop rate", "Jain's index"], rows)


def boundary_table() -> str:
    rows = [
        ["Theorem 1", beside(f"{1e3 * EXAMPLE.theorem_1_boundary_s():.1f}", 171)],
        ["The linearised model, delays kept", f"{1e3 * EXAMPLE.exact_boundary_s():.1f}"],
    ]
    return table(["stable by", "up to an RTT of, ms"], rows)


EXPERIMENTS = {"pert-unfairness": unfairness_table, "pert-boundary": boundary_table}
