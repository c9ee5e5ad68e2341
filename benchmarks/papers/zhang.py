"""Zhang, Lei, Zhang and Guan: multipath that couples its subflows only behind one bottleneck."""

from dataclasses import dataclass, replace
from statistics import fmean

import numpy as np

from benchmarks.papers.common import beside, estimate, run_each, way_back
from pathlens.path.simulator import Outcome
from pathlens.path.wiring import CLASSIC, Connection, Link, Wiring
from testbed.tables import table

#: The paper has one session. Several give its mean in less time.
SESSIONS = 3
SECONDS, WARMUP_S = 200, 10
CONTROLS = {"`lia`": "lia", "`lia-tr`": "lia-tr", "`lia-si`": "lia-si", "uncoupled": "reno"}


@dataclass(frozen=True)
class Setting:
    """A row of Table 3."""

    mbps: float
    rtts_ms: tuple[float, float]
    buffer_packets: int
    tcp_flows: tuple[int, int]
    fairness: float


TABLE_3 = {
    "E1": Setting(200, (80, 80), 200, (20, 30), 0.9987),
    "E2": Setting(200, (160, 160), 200, (50, 50), 0.9993),
    "E3": Setting(300, (120, 140), 1000, (60, 70), 0.9677),
}
#: Not the paper's: separate bottlenecks whose queues fill at clearly different slopes.
UNLIKE = {"unlike paths": replace(TABLE_3["E1"], rtts_ms=(80, 200), tcp_flows=(30, 20))}


def scenario(setting: Setting, cc: str, is_shared: bool) -> Wiring:
    """Subflows come first, then each path's TCP flows. Apart, each path gets half of the link."""
    mbps = setting.mbps if is_shared else setting.mbps / 2
    links = [way_back(rtt_ms, mbps) for rtt_ms in setting.rtts_ms]
    links += [Link(mbps, 0, setting.buffer_packets)] * 2
    tcp = [Connection([2 if is_shared else 2 + n], [n], "reno", stack=CLASSIC) for n in (0, 1)]
    flows = [
        replace(flow, cc=cc, cc_options={} if cc == "reno" else {"group": 1 + session})
        for session in range(SESSIONS)
        for flow in tcp
    ]
    flows += [tcp[0]] * setting.tcp_flows[0] + [tcp[1]] * setting.tcp_flows[1]
    flows = [replace(flow, start_s=n / len(flows)) for n, flow in enumerate(flows)]
    return Wiring(SECONDS, links, flows, warmup_s=WARMUP_S)


def rates_mbps(setting: Setting, run: Outcome) -> tuple[float, list[float]]:
    """The mean of a multipath session, and of a TCP flow on each path."""
    first, second = 2 * SESSIONS, 2 * SESSIONS + setting.tcp_flows[0]
    totals = run.goodput_mbps(slice(first, second)), run.goodput_mbps(slice(second, None))
    each = [total / count for total, count in zip(totals, setting.tcp_flows, strict=True)]
    return run.goodput_mbps(slice(first)) / SESSIONS, each


def gain_table() -> str:
    def gains(name: str, cc: str) -> list[float]:
        rates = (rates_mbps(settings[name], run) for run in runs[name, cc])
        return [session / max(tcp) - 1 for session, tcp in rates]

    settings, controls = TABLE_3 | UNLIKE, CONTROLS.values()
    runs = run_each(
        {(k, cc): scenario(v, cc, is_shared=False) for k, v in settings.items() for cc in controls}
    )
    rows = [[name, *(estimate(gains(name, cc), "+.0%") for cc in controls)] for name in settings]
    means = (np.mean([gains(name, cc) for name in TABLE_3], axis=0) for cc in controls)
    coupled, switched, *others = (estimate(by_seed, "+.0%") for by_seed in means)
    rows.insert(len(TABLE_3), ["their mean", coupled, beside(switched, "+74%"), *others])
    return table(["", *CONTROLS], rows)


def fairness_table() -> str:
    def fairness(name: str, cc: str) -> str:
        rates = (rates_mbps(TABLE_3[name], run) for run in runs[name, cc])
        ratios = (session / fmean(tcp) for session, tcp in rates)
        return estimate(((1 + ratio) ** 2 / (2 + 2 * ratio**2) for ratio in ratios), ".3f")

    runs = run_each(
        {
            (name, cc): scenario(setting, cc, is_shared=True)
            for name, setting in TABLE_3.items()
            for cc in ("lia-tr", "lia-si", "reno")
        }
    )
    rows = (
        [
            name,
            beside(fairness(name, "lia-tr"), f"{it.fairness:.3f}"),
            fairness(name, "lia-si"),
            fairness(name, "reno"),
        ]
        for name, it in TABLE_3.items()
    )
    return table(["", *list(CONTROLS)[1:]], rows)


EXPERIMENTS = {"zhang-gain": gain_table, "zhang-fairness": fairness_table}
