"""The pieces that every set builds its scenarios from."""

from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from random import Random

from testbed.scenario import FIRST_CROSS_PORT, FIRST_PORT, Aqm, Flow, Link, Scenario

PACKET_BITS = 1500 * 8
NECK_DELAY_MS = 2
SMALLEST_BUFFER_PACKETS = 15
LOSS_BASED = ("reno", "cubic")


@dataclass(frozen=True)
class Case:
    """A scenario, what is true of it by construction, and the changes to try on it."""

    scenario: Scenario
    labels: Mapping[str, object] = field(default_factory=dict)
    #: By the options of `pathlens whatif`, or by the causes that `pathlens explain` may price.
    changes: Mapping[str, Scenario] = field(default_factory=dict)
    bottlenecks: Sequence[str] = ()  # links that the labels take to be congested
    runs_per_change: int = 3

    @property
    def scenarios(self) -> list[Scenario]:
        return [self.scenario, *self.changes.values()]


def in_guest(case: Case) -> Case:
    for scenario in case.scenarios:
        scenario["guest"] = True
    return case


class Dice(Random):
    def between(self, low: float, high: float) -> float:
        """A uniform draw, rounded so that scenario files stay readable."""
        return round(self.uniform(low, high), 4)

    def flip(self) -> bool:
        return self.random() < 0.5


Family = Callable[[Dice], Case]


def queue(mbps: float, rtt_ms: float, bdps: float, aqm: Aqm = "droptail") -> Link:
    """A bottleneck whose buffer holds `bdps` bandwidth-delay products."""
    packets = max(SMALLEST_BUFFER_PACKETS, int(bdps * mbps * rtt_ms * 1e3 / PACKET_BITS))
    return {"mbps": mbps, "delay_ms": NECK_DELAY_MS, "aqm": aqm, "buffer_packets": packets}


def one_path(seconds: float, rtt_ms: float, neck: Link, cc: str) -> Scenario:
    """One bulk flow through the link `neck`."""
    return {
        "seconds": seconds,
        "links": {
            "neck": neck,
            "access": {"delay_ms": round(rtt_ms / 2 - NECK_DELAY_MS, 4)},
            "back": {"delay_ms": rtt_ms / 2},
        },
        "flows": [through_neck(FIRST_PORT, cc)],
    }


def through_neck(port: int, cc: str) -> Flow:
    return {"port": port, "forward": ["access", "neck"], "reverse": ["back"], "cc": cc}


def unseen_rivals(count: int, cc: str = "cubic") -> Flow:
    return {**through_neck(FIRST_CROSS_PORT + 1, cc), "count": count}


def with_senders(scenario: Scenario, cc: str | None = None, streams: int = 1) -> Scenario:
    """A copy in which the first flow has this control, and this many captured connections."""
    changed = deepcopy(scenario)
    first = changed["flows"][0]
    first["cc"] = cc or first["cc"]
    changed["flows"] += [{**first, "port": FIRST_PORT + n} for n in range(1, streams)]
    return changed
