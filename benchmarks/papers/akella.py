"""Akella, Seshan and Balakrishnan: what false sharing costs, and how fast a split repairs it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from benchmarks.papers.common import NS2, NS2_MSS_BYTES, estimate, run_each, way_back
from pathlens.detect.cost import diffserv_rate, shared_state_rate
from pathlens.features.series import Floats
from pathlens.path.simulator import Outcome
from pathlens.path.wiring import Connection, Link, Wiring
from testbed.tables import table

NEWRENO = replace(NS2, recovery="newreno")
SEGMENT_MBIT = 8e-6 * NS2_MSS_BYTES
#: Assumed: the rates and delays stand only in a figure that the text does not repeat.
LINK_MBPS, RTT_MS, BUFFER_PACKETS, BACKGROUND_FLOWS = 40, 100, 100, 20
SECONDS, WARMUP_S = 150, 15
#: The second path's share of the first one's capacity, and its round trip.
PATHS = [(1, 100), (1 / 2, 100), (1 / 4, 100), (1, 200)]
#: Section 3.2: the long flows in the assured and the best-effort class.
CLASS_FLOWS = (10, 40)
ASSURED_SHARES = (0.1, 0.2, 0.3, 0.5, 0.7)
#: Section 3.3.
SHORT_BYTES, SHORT_EVERY_S, SHORT_SECONDS = 50_000, 0.2, 75
#: Section 5.2 detects false sharing after 5 to 10 s. It does not say what counts as restored.
DETECTED_S, RESTORED_SHARE = 7.5, 0.8


def _flow(
    cc: str = "reno", path: int = 0, options: Mapping[str, float] | None = None
) -> Connection:
    return Connection([2 * path], [2 * path + 1], cc, options or {}, NEWRENO, NS2_MSS_BYTES)


def _staggered(flows: Sequence[Connection]) -> list[Connection]:
    return [replace(flow, start_s=n / len(flows), captured=False) for n, flow in enumerate(flows)]


def _path(mbps: float, rtt_ms: float) -> list[Link]:
    return [Link(mbps, rtt_ms / 2, BUFFER_PACKETS, "red"), way_back(rtt_ms / 2, mbps)]


def two_paths(tested: list[Connection], share: float, rtt_ms: float) -> Wiring:
    """Figure 1(b), with the tested flows first."""
    links = _path(LINK_MBPS, RTT_MS) + _path(share * LINK_MBPS, rtt_ms)
    others = _staggered([_flow(path=path) for path in (0, 1)] * BACKGROUND_FLOWS)
    return Wiring(SECONDS, links, tested + others, warmup_s=WARMUP_S)


def two_classes(tested: Connection, assured_share: float) -> Wiring:
    """Figure 1(a), with the tested flow first in the assured class and then in the other."""
    neck, back = _path(LINK_MBPS, RTT_MS)
    links = [replace(neck, class_weights=[assured_share, 1 - assured_share]), back]
    others = [_flow()] * CLASS_FLOWS[0] + [replace(_flow(), traffic_class=1)] * CLASS_FLOWS[1]
    flows = [tested, replace(tested, traffic_class=1), *_staggered(others)]
    return Wiring(SECONDS, links, flows, warmup_s=WARMUP_S)


def _pair_mbps(runs: list[Outcome]) -> Floats:
    """A row for each run, and a column for each tested flow."""
    return np.array([[run.goodput_mbps(slice(n, n + 1)) for n in (0, 1)] for run in runs])


def _each_mbps(runs: list[Outcome]) -> str:
    return estimate(_pair_mbps(runs).mean(axis=1), ".2f")


def equation_1() -> str:
    scenarios = {
        (cc, path): two_paths([_flow(cc, 0), _flow(cc, 1)], *path)
        for cc in ("reno", "macroflow")
        for path in PATHS
    }
    runs, rows = run_each(scenarios), []
    for share, rtt_ms in PATHS:
        apart = _pair_mbps(runs["reno", (share, rtt_ms)])
        first, second = apart.mean(axis=0)
        rates_pps, rtts_s = (
            (first / SEGMENT_MBIT, second / SEGMENT_MBIT),
            (RTT_MS / 1e3, rtt_ms / 1e3),
        )
        joined = _each_mbps(runs["macroflow", (share, rtt_ms)])
        formula = shared_state_rate(rates_pps, rtts_s) * SEGMENT_MBIT
        name = f"{share * LINK_MBPS:.0f} Mb/s, {rtt_ms} ms"
        rows.append(
            [name, ", ".join(estimate(it, ".2f") for it in apart.T), joined, f"{formula:.2f}"]
        )
    return table(["second path", "apart, Mb/s", "each in one macroflow", "equation 1"], rows)


def equation_2() -> str:
    runs = run_each({a: two_classes(_flow("macroflow"), a) for a in ASSURED_SHARES})
    capacity_pps = LINK_MBPS * 1e3 / 8
    formulas = (diffserv_rate(a, capacity_pps, CLASS_FLOWS, RTT_MS / 1e3) for a in ASSURED_SHARES)
    rows = [
        ["each in one macroflow, Mb/s", *map(_each_mbps, runs.values())],
        ["equation 2", *(f"{rate_pps * SEGMENT_MBIT:.2f}" for rate_pps in formulas)],
    ]
    return table(["assured class's share", *(f"{a:.0%}" for a in ASSURED_SHARES)], rows)


def short_scenario(sharing: str, share: float) -> Wiring:
    tested = []
    for pair, start_s in enumerate(np.arange(WARMUP_S, SHORT_SECONDS, SHORT_EVERY_S).tolist(), 1):
        group = {"group": pair} if sharing == "by pair" else {}
        flows = (_flow("reno" if sharing == "apart" else "macroflow", n, group) for n in (0, 1))
        tested += [replace(flow, start_s=start_s, size_bytes=SHORT_BYTES) for flow in flows]
    return replace(two_paths(tested, share, RTT_MS), duration_s=SHORT_SECONDS)


def short_flows() -> str:
    def loss(outcomes: list[Outcome], path: int) -> str:
        links = [outcome.links[2 * path] for outcome in outcomes]
        rates = (it.dropped_packets / (it.dropped_packets + it.sent_packets) for it in links)
        return estimate(rates, ".2%")

    shares, ways = (1, 1 / 4), ("apart", "by pair", "all together")
    runs = run_each({(way, it): short_scenario(way, it) for way in ways for it in shares})
    rows = (
        [
            f"{it * LINK_MBPS:.0f} Mb/s",
            *(f"{loss(runs[w, it], 0)}, {loss(runs[w, it], 1)}" for w in ways),
        ]
        for it in shares
    )
    return table(["second path", *ways], rows)


def recovery() -> str:
    shares = ASSURED_SHARES[2:]
    split = _flow("macroflow", options={"split_s": DETECTED_S})
    scenarios = {
        share: replace(two_classes(split, share), duration_s=45, warmup_s=0, sample_s=0.5)
        for share in shares
    }
    rows = []
    for share, runs in run_each(scenarios, seeds=10).items():
        totals = [[at.delivered_bytes for at in run.flows[0].timeline] for run in runs]
        fair_mbps = share * LINK_MBPS * NS2_MSS_BYTES / 1000 / (CLASS_FLOWS[0] + 1)
        of_fair = 8e-6 * np.diff(totals, prepend=0) / 0.5 / fair_mbps
        before, after = np.hsplit(of_fair, [round(DETECTED_S / 0.5)])
        short_steps = np.cumprod(after < RESTORED_SHARE, axis=1).sum(axis=1)
        cells = (
            estimate(before[:, -4:].mean(axis=1), ".0%"),
            estimate(0.5 * (short_steps + 1), ".1f"),
        )
        rows.append([f"{share:.0%}", *cells])
    return table(["assured class's share", "of its fair rate, before", "seconds to 80%"], rows)


EXPERIMENTS = {
    "akella-equation-1": equation_1,
    "akella-equation-2": equation_2,
    "akella-short-flows": short_flows,
    "akella-recovery": recovery,
}
