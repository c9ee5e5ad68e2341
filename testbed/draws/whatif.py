"""One transfer, and the same path with a change, to check predictions against what happens.

A path is composed of a queue, other traffic, an impairment and a sender, each drawn on its own. A
family of paths can be learnt one rule at a time, and a product of ingredients cannot.
"""

from collections.abc import Callable
from functools import partial

from testbed.draws import queues
from testbed.draws.parts import (
    PACKET_BITS,
    Case,
    Dice,
    Family,
    in_guest,
    one_path,
    queue,
    through_neck,
    unseen_rivals,
    with_senders,
)
from testbed.scenario import FIRST_CROSS_PORT, Aqm, Scenario

SECONDS = 20
RTT_MS, MBPS = (20, 110), (6, 11)
SENDERS = ("cubic", "cubic", "cubic", "reno", "bbr")
RUNS_PER_CHANGE = 2
RTP_PACKET_BITS = 640 * 8

#: Adds to a scenario, given its link's rate in Mb/s and its round trip in ms.
Ingredient = Callable[[Dice, Scenario, float, float], None]


def _nothing(_dice: Dice, _scenario: Scenario, _mbps: float, _rtt_ms: float) -> None:
    pass


def _rivals(dice: Dice, scenario: Scenario, _mbps: float, _rtt_ms: float) -> None:
    scenario["flows"].append(unseen_rivals(dice.randint(1, 4)))


def _bbr_rival(_dice: Dice, scenario: Scenario, _mbps: float, _rtt_ms: float) -> None:
    scenario["flows"].append(unseen_rivals(1, "bbr"))


def _passing_rivals(dice: Dice, scenario: Scenario, _mbps: float, _rtt_ms: float) -> None:
    start_s = dice.between(3, 8)
    rivals = unseen_rivals(dice.randint(2, 4))
    scenario["flows"].append({**rivals, "start": start_s, "stop": start_s + dice.randint(6, 10)})


def _short_flows(dice: Dice, scenario: Scenario, mbps: float, _rtt_ms: float) -> None:
    scenario["flows"].append({**unseen_rivals(1), "web_mbps": mbps * dice.between(0.2, 0.5)})


def _datagrams(dice: Dice, scenario: Scenario, mbps: float, _rtt_ms: float) -> None:
    per_s = round(mbps * 1e6 * dice.between(0.25, 0.55) / RTP_PACKET_BITS)
    scenario["flows"].append({**unseen_rivals(1), "rtp": per_s})


def _loss(dice: Dice, scenario: Scenario, _mbps: float, _rtt_ms: float) -> None:
    scenario["links"]["access"]["loss"] = dice.between(0.003, 0.015)


def _bursts(dice: Dice, scenario: Scenario, _mbps: float, _rtt_ms: float) -> None:
    scenario["links"]["access"] |= {
        "gap_s": dice.between(0.4, 0.7),
        "burst_s": dice.between(0.04, 0.08),
        "burst_loss": dice.between(0.1, 0.3),
    }


def _policer(dice: Dice, scenario: Scenario, mbps: float, _rtt_ms: float) -> None:
    scenario["links"]["access"] |= {
        "police_mbps": mbps * dice.between(0.5, 0.85),
        "police_bytes": dice.randint(30_000, 500_000),
    }


def _reordering(dice: Dice, scenario: Scenario, _mbps: float, rtt_ms: float) -> None:
    scenario["links"]["access"] |= {
        "hold_probability": dice.between(0.005, 0.02),
        "hold_ms": rtt_ms * dice.between(0.05, 0.3),
    }


def _busy_return(_dice: Dice, scenario: Scenario, mbps: float, rtt_ms: float) -> None:
    back = scenario["links"]["back"]
    back |= queue(mbps / 4, rtt_ms, 1.5) | {"delay_ms": back["delay_ms"]}
    scenario["flows"].append({**through_neck(FIRST_CROSS_PORT + 2, "cubic"), "download": True})


def _window(dice: Dice, scenario: Scenario, mbps: float, rtt_ms: float) -> None:
    bdp_bytes = mbps * 1e3 * rtt_ms / 8
    scenario["flows"][0]["rcvbuf"] = round(max(bdp_bytes * dice.between(0.3, 0.5), PACKET_BITS))


OTHERS: list[Ingredient] = [
    _nothing,
    _rivals,
    _bbr_rival,
    _passing_rivals,
    _short_flows,
    _datagrams,
]
IMPAIRMENTS: list[Ingredient] = [
    *(_nothing, _loss, _bursts, _policer, _reordering, _busy_return, _window)
]


def _emulated(aqm: Aqm, bdps: tuple[float, float]) -> queues.Kind:
    return lambda dice, mbps, rtt_ms: queue(mbps, rtt_ms, dice.between(*bdps), aqm)


EMULATED_QUEUES = {
    "fifo": _emulated("droptail", (0.5, 1.5)),
    "bloated": _emulated("droptail", (2.5, 4)),
    "red": _emulated("red", (2, 4)),
    "codel": _emulated("codel", (2, 4)),
}


def _composed(kind: queues.Kind, dice: Dice) -> Scenario:
    rtt_ms, mbps = dice.between(*RTT_MS), dice.between(*MBPS)
    scenario = one_path(SECONDS, rtt_ms, kind(dice, mbps, rtt_ms), dice.choice(SENDERS))
    scenario["capture"] = ["sender", "receiver"]
    for ingredients in (OTHERS, IMPAIRMENTS):
        dice.choice(ingredients)(dice, scenario, mbps, rtt_ms)
    return scenario


def _stock_changes(scenario: Scenario, streams: int) -> dict[str, Scenario]:
    other = "cubic" if scenario["flows"][0]["cc"] == "bbr" else "bbr"
    return {
        f"--streams {streams}": with_senders(scenario, streams=streams),
        f"--cc {other}": with_senders(scenario, other),
    }


def in_emulator(kind: str, dice: Dice) -> Case:
    scenario = _composed(EMULATED_QUEUES[kind], dice)
    changes = _stock_changes(scenario, dice.randint(3, 6))
    return Case(scenario, changes=changes, runs_per_change=RUNS_PER_CHANGE)


def through_real_queue(kind: str, dice: Dice) -> Case:
    """One change that Linux offers, and one of the papers' schemes."""
    scenario, streams = _composed(queues.QUEUES[kind], dice), dice.randint(3, 6)
    scenario["sysctl"] = queues.SYSCTL.get(kind, [])
    fractional = with_senders(scenario, "fractional", streams)
    fractional["senders"] = {"DIVISOR": streams}
    schemes = {
        "--cc pert": with_senders(scenario, "pert"),
        f"--cc fractional --streams {streams}": fractional,
    }
    offers = _stock_changes(scenario, streams), schemes
    changes = dict(dice.choice(list(offer.items())) for offer in offers)
    return in_guest(Case(scenario, changes=changes, runs_per_change=RUNS_PER_CHANGE))


#: Each family is one kind of queue.
FAMILIES: dict[str, Family] = {kind: partial(in_emulator, kind) for kind in EMULATED_QUEUES}
GUEST_FAMILIES: dict[str, Family] = {
    kind: partial(through_real_queue, kind) for kind in queues.QUEUES
}
