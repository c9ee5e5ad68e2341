"""Causes and limits on simulated paths whose every drop is known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Literal

import click

from pathlens.features import Transfer, open_traffic
from pathlens.path.simulator import Fates, record
from pathlens.path.wiring import (
    Batches,
    Capture,
    Connection,
    Jitter,
    Link,
    LossChain,
    Policer,
    Stack,
    Steps,
    Wiring,
)
from pathlens.store import Limit
from testbed.tables import table

#: With fewer losses than this, a share says little.
LEAST_LOSSES = 10
PACKET_BITS = 12_000

Vantage = Literal["sender", "receiver"]


@dataclass(frozen=True)
class Case:
    """Streams cross a link with faults of their own, then a bottleneck that rivals share."""

    #: None where there is no single right answer.
    limit: Limit | None
    neck: Link = field(default_factory=Link)
    faults: Link = field(default_factory=Link)
    mbps: float = 20
    rtt_ms: float = 60
    buffer_bdps: float = 1
    streams: int = 1
    rivals: int = 0
    seconds: float = 30
    sender: Connection = field(default_factory=lambda: Connection([], []))

    def scenario(self, seed: int) -> Wiring:
        """Odd seeds turn CUBIC into Reno."""
        buffer_packets = int(self.buffer_bdps * self.mbps * self.rtt_ms * 1e3 / PACKET_BITS)
        # A little jitter keeps drop-tail from locking the flows into phase.
        access = Link(delay_ms=self.rtt_ms / 4, jitter=Jitter(self.rtt_ms / 1000))
        neck = replace(self.neck, rate_mbps=self.mbps, buffer_packets=buffer_packets)
        links = [self.faults, access, neck, Link(delay_ms=self.rtt_ms * 3 / 4), access]
        cc = "reno" if seed % 2 and self.sender.cc == "cubic" else self.sender.cc
        own = replace(self.sender, forward=[0, 1, 2], reverse=[3], cc=cc, stop_s=self.seconds)
        rival = Connection([4, 2], [3], stack=own.stack, captured=False)
        flows = [replace(own, start_s=0.013 * index) for index in range(self.streams)]
        flows += [replace(rival, start_s=0.1 + 0.3 * index) for index in range(self.rivals)]
        return Wiring(self.seconds + self.rtt_ms / 50, links, flows, seed=seed)

    def capture(self, path: Path, seed: int = 0, at: Vantage = "sender") -> Fates:
        return record(self.scenario(seed), {path: Capture(at)})[1]


def _random(loss_rate: float, jitter: Jitter | None = None) -> Link:
    return Link(loss=LossChain.independent(loss_rate), jitter=jitter)


def _policed(rate_mbps: float, burst_bytes: float) -> Case:
    return Case("policer", Link(policer=Policer(rate_mbps, burst_bytes)), mbps=20 * rate_mbps)


_BBR = Connection([], [], "bbr")
_RADIO = Jitter(4, long_tailed=True, hold_ms=20)
_WANDERING = Steps(0.5, tuple(2 ** math.sin(step**1.3 / 3) for step in range(64)))

CASES = {
    "drop-tail": Case("congestion"),
    "drop-tail, 5 rivals": Case("congestion", rivals=5),
    "drop-tail, radio jitter": Case("congestion", faults=Link(jitter=_RADIO), rivals=2),
    "drop-tail, varying rate": Case(
        "congestion", Link(rate_factors=_WANDERING), mbps=10, buffer_bdps=2
    ),
    "buffer of 1 ms": Case("congestion", mbps=100, buffer_bdps=0.017, seconds=15),
    "RED, 5 rivals": Case("congestion", Link(aqm="red"), rivals=5),
    "CoDel": Case("congestion", Link(aqm="codel"), mbps=12, rtt_ms=50, buffer_bdps=3),
    "CoDel, 5 rivals": Case("congestion", Link(aqm="codel"), rivals=5),
    "CoDel, ECN": Case(
        "congestion", Link(aqm="codel", ecn=True), sender=Connection([], [], stack=Stack(ecn=True))
    ),
    "BBR, no loss": Case("congestion", buffer_bdps=3, sender=_BBR),
    "BBR, 1% loss": Case("congestion", faults=_random(0.01), buffer_bdps=3, sender=_BBR),
    "10 Gb/s, 1 ms, 2 streams": Case(
        "congestion", mbps=10_000, rtt_ms=1, buffer_bdps=0.5, streams=2, seconds=0.3
    ),
    "0.5% loss": Case("systemic-loss", faults=_random(0.005), mbps=100),
    "0.5% loss, radio jitter": Case("systemic-loss", faults=_random(0.005, _RADIO), mbps=100),
    "0.8% loss, batches": Case(
        "systemic-loss", Link(batches=Batches(5, 10)), _random(0.008), mbps=100, streams=3
    ),
    "bursts, 4 streams": Case(
        "systemic-loss", faults=Link(loss=LossChain.bursts(1, 0.1, 0.3)), mbps=200, streams=4
    ),
    "overshoot, then 0.2% loss": Case("systemic-loss", faults=_random(0.002), buffer_bdps=0.5),
    "drop-tail and 0.3% loss": Case(None, faults=_random(0.003), mbps=10, rivals=4, seconds=90),
    "CoDel and 0.2% loss": Case(None, Link(aqm="codel"), _random(0.002), rivals=3, seconds=60),
    "policer, 15 kB": _policed(4, 15e3),
    "policer, 1 MB": _policed(4, 1e6),
    "policer, 4 streams": replace(_policed(4, 60e3), streams=4),
    "policer, BBR": replace(_policed(4, 60e3), sender=_BBR),
    "policer and 0.3% loss": replace(_policed(3, 60e3), limit=None, faults=_random(0.003)),
    "policer, 1 MB, 2% loss, 4 streams": replace(_policed(2, 1e6), streams=4, faults=_random(0.02)),
    "application": Case("application", sender=Connection([], [], app_mbps=3)),
    "application, slow link": Case("application", mbps=12, sender=Connection([], [], app_mbps=2)),
    "application, 0.2% loss": Case(
        "application", faults=_random(0.002), rtt_ms=20, sender=Connection([], [], app_mbps=1)
    ),
    "receive window": Case("receive-window", sender=Connection([], [], window_bytes=32_000)),
    "400 kB in all": Case("slow-start", mbps=200, sender=Connection([], [], size_bytes=400_000)),
}


def share_error(transfer: Transfer, fates: Fates) -> float | None:
    """How far the systemic share of the losses is from the true one."""
    lost = int(fates.lost.sum())
    if lost < LEAST_LOSSES or transfer.systemic_share is None:
        return None
    return abs(transfer.systemic_share - int(fates.lost_to_systemic.sum()) / lost)


def _cells(case: Case, at: Vantage, seeds: Sequence[int]) -> list[str]:
    named, errors = 0, []
    for seed in seeds:
        with TemporaryDirectory() as folder:
            fates = case.capture(path := Path(folder, "run.pcap"), seed, at)
            with open_traffic([path], keep="flows") as traffic:
                transfer = traffic.transfers[0]
        named += transfer.limit == case.limit
        if (error := share_error(transfer, fates)) is not None:
            errors.append(error)
    return [f"{named}/{len(seeds)}" if case.limit else "", f"{fmean(errors):.2f}" if errors else ""]


@click.command(help=__doc__)
@click.option("--runs", default=4, show_default=True, help="Seeds for each path.")
def main(runs: int) -> None:
    seeds = range(100, 100 + runs)
    header = ["path", "true limit", "named at sender", "error", "named at receiver", "error"]
    rows = [
        [
            name,
            case.limit or "mixed",
            *_cells(case, "sender", seeds),
            *_cells(case, "receiver", seeds),
        ]
        for name, case in CASES.items()
    ]
    click.echo(table(header, rows))


if __name__ == "__main__":
    main()
