"""Flows among unseen cross traffic, to check who is said to share a bottleneck."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

from testbed.draws.parts import NECK_DELAY_MS, Case, Dice, Family, queue
from testbed.scenario import (
    FIRST_CROSS_PORT,
    FIRST_PORT,
    Aqm,
    Flow,
    Link,
    Route,
    Scenario,
    link_name,
)

AQMS: list[Aqm] = ["droptail", "droptail", "red", "codel"]
CONTROL_MIXES = [["reno"], ["cubic"], ["reno", "cubic"]]
BBR_SHARE = 0.12
CODEL_BUFFER_PACKETS = 200


@dataclass(frozen=True)
class Scale:
    seconds: float
    rtt_ms: tuple[float, float]
    mbps: tuple[float, float]
    bdps: tuple[float, float]
    access_mbps: float
    tso_share: float


SLOW = Scale(40, rtt_ms=(24, 100), mbps=(5, 12), bdps=(0.5, 2), access_mbps=50, tso_share=0.5)
FAST = Scale(10, rtt_ms=(10, 24), mbps=(70, 150), bdps=(1, 1), access_mbps=1000, tso_share=0)


class Network:
    """A scenario under construction: bottlenecks first, then the flows that are captured."""

    def __init__(self, dice: Dice, scale: Scale = SLOW) -> None:
        self.dice, self.scale = dice, scale
        self.rtt_ms = dice.between(*scale.rtt_ms)
        self.aqm = dice.choice(AQMS)
        self.controls = dice.choice(CONTROL_MIXES)
        self.links: dict[str, Link] = {
            name: {"delay_ms": self.rtt_ms / 2} for name in ("back", "feed")
        }
        self.bottlenecks: list[str] = []
        self.unseen: list[Flow] = []
        self.captured: list[Flow] = []

    def bottleneck(self, name: str, like: str | None = None, rivals: int | None = None) -> None:
        self.link(name, like)
        self.crowd(name, rivals)

    def link(self, name: str, like: str | None = None) -> None:
        mbps, bdps = self.dice.between(*self.scale.mbps), self.dice.between(*self.scale.bdps)
        link = queue(mbps, self.rtt_ms, bdps, self.aqm)
        if self.aqm == "codel":
            link["buffer_packets"] = max(link["buffer_packets"], CODEL_BUFFER_PACKETS)
        self.links[name] = self.links[like].copy() if like else link
        self.bottlenecks.append(name)

    def crowd(self, hop: str, rivals: int | None = None) -> None:
        """Keep a queue busy with bulk flows of assorted RTT and with short transfers."""
        for _ in range(rivals or self.dice.randint(2, 5)):
            feeder = f"x{len(self.unseen)}"
            self.links[feeder] = {"delay_ms": round(self.rtt_ms * self.dice.uniform(0.15, 0.75), 2)}
            rival = self.add_unseen([feeder, hop])
            rival.update({"cc": self.dice.choice(self.controls), "start": self.dice.between(0, 2)})
        mbps = self.links[link_name(hop)]["mbps"]
        self.add_unseen(["feed", hop])["web_mbps"] = round(mbps * self.dice.uniform(0.03, 0.12), 3)

    def add_unseen(self, forward: Route) -> Flow:
        port = FIRST_CROSS_PORT + len(self.unseen)
        self.unseen.append({"port": port, "forward": forward, "reverse": ["back"]})
        return self.unseen[-1]

    def capture(self, *hops: str, rtt_factor: float = 1) -> Flow:
        """Add a flow that crosses a lightly used link of its own, then `hops`."""
        port, dice = FIRST_PORT + len(self.captured), self.dice
        rtt_ms = self.rtt_ms * rtt_factor * dice.uniform(0.95, 1.05)
        delay_ms = max(0, round(rtt_ms - self.rtt_ms / 2 - NECK_DELAY_MS * len(hops), 2))
        own = f"own{port}"
        self.links[own] = {"mbps": self.scale.access_mbps, "delay_ms": delay_ms}
        self.add_unseen([own])["web_mbps"] = dice.between(0.3, 1)
        flow: Flow = {"port": port, "forward": [own, *hops], "reverse": ["back"]}
        flow["cc"] = "bbr" if dice.random() < BBR_SHARE else dice.choice(self.controls)
        flow["start"] = dice.between(0, 2)
        self.captured.append(flow)
        return flow

    def case(self, relation: str | Callable[[Flow, Flow], str]) -> Case:
        scenario: Scenario = {
            "seconds": self.scale.seconds,
            "links": self.links,
            "flows": self.captured + self.unseen,
            "tso": self.dice.random() < self.scale.tso_share,
        }
        pairs = [
            {
                "ports": [a["port"], b["port"]],
                "relation": relation if isinstance(relation, str) else relation(a, b),
            }
            for a, b in combinations(self.captured, 2)
        ]
        return Case(scenario, {"pairs": pairs}, bottlenecks=self.bottlenecks)


def shared(dice: Dice, scale: Scale = SLOW) -> Case:
    network = Network(dice, scale)
    network.bottleneck("a")
    network.capture("a")
    network.capture("a")
    return network.case("shared")


def _two_bottlenecks(dice: Dice, scale: Scale = SLOW) -> Network:
    network = Network(dice, scale)
    network.bottleneck("a")
    network.bottleneck("b")
    return network


def disjoint(dice: Dice, scale: Scale = SLOW) -> Case:
    network = _two_bottlenecks(dice, scale)
    network.capture("a")
    network.capture("b")
    return network.case("disjoint")


def partly_shared(dice: Dice, scale: Scale = SLOW) -> Case:
    network = _two_bottlenecks(dice, scale)
    network.capture("a")
    network.capture("a", "b")
    return network.case("partial")


def twins(dice: Dice) -> Case:
    """Two bottlenecks alike in rate, buffer and load."""
    network = Network(dice)
    network.bottleneck("a", rivals=3)
    network.bottleneck("b", like="a", rivals=3)
    network.capture("a")
    network.capture("b")
    return network.case("disjoint")


def ack_queue(dice: Dice) -> Case:
    """Disjoint forward paths whose ACKs wait in one queue."""
    network = _two_bottlenecks(dice)
    network.links["up"] = queue(5, network.rtt_ms, 2) | {"delay_ms": 0}
    download = network.add_unseen(["feed"])
    download.update({"download": True, "count": 2})
    for flow in download, network.capture("a"), network.capture("b"):
        flow["reverse"] = ["up", "back"]
    return network.case("disjoint")


def rtt_mismatch(dice: Dice) -> Case:
    network = Network(dice)
    network.bottleneck("a")
    network.capture("a")
    network.capture("a", rtt_factor=dice.between(2, 4))
    return network.case("rtt-mismatch")


def separate_queues(dice: Dice) -> Case:
    """One link that serves two classes by weighted fair queueing."""
    network = Network(dice)
    network.bottleneck("a")
    network.links["a"]["class1_share"] = dice.between(0.3, 0.7)
    network.crowd("a:1", rivals=dice.randint(2, 3))
    network.capture("a")
    network.capture("a:1")
    return network.case("separate-queues")


def uncongested(dice: Dice) -> Case:
    network = Network(dice)
    for _ in range(2):
        network.capture()["app_mbps"] = dice.between(0.5, 1.5)
    return network.case("uncongested")


def many(dice: Dice) -> Case:
    """Six flows over three bottlenecks."""
    network = Network(dice)
    for name in "abc":
        network.bottleneck(name, rivals=dice.randint(2, 3))
    for name in dice.sample("aabbc" + dice.choice("abc"), 6):
        network.capture(name)
    return network.case(lambda a, b: "shared" if a["forward"][1] == b["forward"][1] else "disjoint")


def at_receiver(family: Family, dice: Dice) -> Case:
    case = family(dice)
    case.scenario["capture"] = ["receiver"]
    return case


def as_rtp(family: Family, dice: Dice) -> Case:
    case = at_receiver(family, dice)
    for flow in case.scenario["flows"][:2]:
        flow["rtp"] = 100
    return case


def as_mptcp(family: Family, dice: Dice) -> Case:
    case = family(dice)
    first, second = case.scenario["flows"][:2]
    first.update({"mptcp": True, "cc": "cubic"})
    second["subflow"] = True
    return case


def with_jitter(family: Family, dice: Dice) -> Case:
    """Each captured flow starts on a radio-like link of its own."""
    case = family(dice)
    for flow in case.scenario["flows"][:2]:
        case.scenario["links"][flow["forward"][0]]["jitter_ms"] = dice.between(1, 4)
    return case


FAMILIES: dict[str, Family] = {
    "shared": shared,
    "disjoint": disjoint,
    "partial": partly_shared,
    "rtt-mismatch": rtt_mismatch,
    "separate-queues": separate_queues,
    "disjoint-twins": twins,
    "disjoint-ack-queue": ack_queue,
    "uncongested": uncongested,
    "many": many,
    "shared-at-receiver": partial(at_receiver, shared),
    "disjoint-at-receiver": partial(at_receiver, disjoint),
    "shared-rtp": partial(as_rtp, shared),
    "disjoint-rtp": partial(as_rtp, disjoint),
    "shared-mptcp": partial(as_mptcp, shared),
    "disjoint-mptcp": partial(as_mptcp, disjoint),
    "shared-jitter": partial(with_jitter, shared),
    "disjoint-jitter": partial(with_jitter, disjoint),
    "shared-fast": partial(shared, scale=FAST),
    "disjoint-fast": partial(disjoint, scale=FAST),
    "partial-fast": partial(partly_shared, scale=FAST),
}
