"""Paths through Linux's own queues, in the guest. Rates are low, as each packet is dear there."""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from math import exp

from testbed.draws import sharing
from testbed.draws.parts import (
    LOSS_BASED,
    NECK_DELAY_MS,
    PACKET_BITS,
    Case,
    Dice,
    Family,
    one_path,
    queue,
    unseen_rivals,
)
from testbed.scenario import RATE_STEP_S, Link, Scenario

SECONDS = 30
RTT_MS, MBPS = (25, 70), (5, 10)
SHARING_SCALE = sharing.Scale(SECONDS, RTT_MS, (4, 7), (1, 2), access_mbps=50, tso_share=0.5)
#: A batching link waits for a slot, and the shaper above it is too fast to matter.
SLOT_MS, UNSHAPED_MBPS = (1, 9), 100
#: The logarithm of a varying rate keeps this much of itself in each step, and gains this noise.
RATE_MEMORY, RATE_NOISE = 0.85, 0.2

#: Draws a link, given its rate in Mb/s and the path's round trip in ms.
Kind = Callable[[Dice, float, float], Link]


def shaped(mbps: float, qdisc: str) -> Link:
    return {"mbps": mbps, "delay_ms": NECK_DELAY_MS, "qdisc": qdisc}


def fifo(dice: Dice, mbps: float, rtt_ms: float, bdps: tuple[float, float] = (1, 2.5)) -> Link:
    return shaped(mbps, f"pfifo limit {queue(mbps, rtt_ms, dice.uniform(*bdps))['buffer_packets']}")


def _shallow(dice: Dice, mbps: float, _rtt_ms: float) -> Link:
    return shaped(mbps, f"pfifo limit {dice.randint(5, 10)}")


def _managed(qdisc: str) -> Kind:
    return lambda _dice, mbps, _rtt_ms: shaped(mbps, qdisc)


def _bursting(dice: Dice, mbps: float, rtt_ms: float) -> Link:
    return fifo(dice, mbps, rtt_ms) | {"burst_bytes": dice.randint(30_000, 250_000)}


def _batching(dice: Dice, mbps: float, _rtt_ms: float) -> Link:
    packets = max(2, round(mbps * 1e3 * sum(SLOT_MS) / 2 / PACKET_BITS))
    slot = f"slot {SLOT_MS[0]}ms {SLOT_MS[1]}ms packets {packets}"
    return shaped(UNSHAPED_MBPS, f"netem {slot} limit {dice.randint(40, 120)}")


def _varying(dice: Dice, mbps: float, rtt_ms: float) -> Link:
    noise = (dice.gauss(0, RATE_NOISE) for _ in range(round(SECONDS / RATE_STEP_S)))
    logarithms = accumulate(noise, lambda last, step: RATE_MEMORY * last + step)
    return fifo(dice, mbps, rtt_ms) | {"rate_factors": [round(exp(it), 2) for it in logarithms]}


def _lossy(dice: Dice, mbps: float, rtt_ms: float) -> Link:
    return fifo(dice, 3 * mbps, rtt_ms) | {"loss": dice.between(0.007, 0.015)}


ONE_QUEUE: dict[str, Kind] = {
    "fifo": fifo,
    "shallow": _shallow,
    "pie": _managed("pie"),
    "ecn": _managed("codel ecn"),
    "shaper": _bursting,
    "batching": _batching,
    "varying": _varying,
}
QUEUE_FOR_EACH_FLOW = {"fq-codel": _managed("fq_codel noecn"), "cake": _managed("cake flows")}
QUEUES = ONE_QUEUE | QUEUE_FOR_EACH_FLOW
KINDS = QUEUES | {"lossy": _lossy}
#: Hosts ask for ECN only where a queue marks.
SYSCTL = {"ecn": ["net.ipv4.tcp_ecn=1"]}


def _path(kind: str, dice: Dice) -> Scenario:
    """Half of the paths that a sender can fill have rivals."""
    rtt_ms = dice.between(*RTT_MS)
    neck = KINDS[kind](dice, dice.between(*MBPS), rtt_ms)
    scenario = one_path(SECONDS, rtt_ms, neck, dice.choice(LOSS_BASED))
    if kind != "lossy" and dice.flip():
        scenario["flows"].append(unseen_rivals(dice.randint(1, 4)))
    return {**scenario, "guest": True, "sysctl": SYSCTL.get(kind, [])}


def cause(kind: str, dice: Dice) -> Case:
    limit, process = ("systemic-loss", "independent") if kind == "lossy" else ("congestion", None)
    return Case(_path(kind, dice), {"limit": limit, "process": process})


def pair(family: Callable[[Dice, sharing.Scale], Case], kind: str, dice: Dice) -> Case:
    case = family(dice, SHARING_SCALE)
    scenario = case.scenario
    links = scenario["links"]
    for name in case.bottlenecks:
        links[name] = KINDS[kind](dice, links[name]["mbps"], 2 * links["back"]["delay_ms"])
    # The guest cannot fall behind, and a batching link never fills its shaper.
    return Case({**scenario, "guest": True, "sysctl": SYSCTL.get(kind, [])}, case.labels)


CAUSES: dict[str, Family] = {kind: partial(cause, kind) for kind in KINDS}
SHARING: dict[str, Family] = {
    f"{family.__name__}-{kind}": partial(pair, family, kind)
    for kind in ONE_QUEUE
    for family in (sharing.shared, sharing.disjoint)
}
