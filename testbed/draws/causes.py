"""One transfer held back by one known thing, to check its limit and its loss process."""

from testbed.draws.parts import (
    LOSS_BASED,
    NECK_DELAY_MS,
    Case,
    Dice,
    Family,
    one_path,
    queue,
    unseen_rivals,
)
from testbed.scenario import Link, Scenario

RTT_MS = (60, 120)
ROOMY: Link = {"mbps": 50, "delay_ms": NECK_DELAY_MS, "buffer_packets": 600}


def _known(scenario: Scenario, limit: str | None = None, process: str | None = None) -> Case:
    """None stands where there is no single right answer."""
    return Case(scenario, {"limit": limit, "process": process})


def _roomy(dice: Dice, seconds: float, faults: Link) -> Scenario:
    return one_path(seconds, dice.between(*RTT_MS), ROOMY | faults, dice.choice(LOSS_BASED))


def _crowded(dice: Dice, seconds: float, bdps: float, rivals: int) -> Scenario:
    rtt_ms, cc = dice.between(*RTT_MS), dice.choice(LOSS_BASED)
    scenario = one_path(seconds, rtt_ms, queue(dice.between(6, 12), rtt_ms, bdps), cc)
    scenario["flows"].append(unseen_rivals(rivals, cc))
    return scenario


def _with_own_loss(scenario: Scenario, loss: float) -> Scenario:
    """Add random loss that the rivals do not meet."""
    links = scenario["links"]
    links["feed"] = links["access"].copy()
    links["access"]["loss"] = loss
    scenario["flows"][1]["forward"] = ["feed", "neck"]
    return scenario


def _bursts(dice: Dice) -> Link:
    return {
        "gap_s": dice.between(0.9, 1.6),
        "burst_s": dice.between(0.1, 0.2),
        "burst_loss": dice.between(0.15, 0.3),
    }


def independent(dice: Dice) -> Case:
    scenario = _roomy(dice, 100, {"loss": dice.between(0.003, 0.012)})
    return _known(scenario, "systemic-loss", "independent")


def bursty(dice: Dice) -> Case:
    return _known(_roomy(dice, 100, _bursts(dice)), "systemic-loss", "bursty")


def bursty_regular(dice: Dice) -> Case:
    faults = _bursts(dice)
    faults["gap_sd_s"] = round(faults["gap_s"] / 5, 3)
    return _known(_roomy(dice, 100, faults), "systemic-loss", "bursty")


def bursty_rare(dice: Dice) -> Case:
    faults: Link = {
        "gap_s": dice.between(3.5, 5.5),
        "burst_s": dice.between(0.4, 0.6),
        "burst_loss": dice.between(0.06, 0.1),
    }
    return _known(_roomy(dice, 240, faults), "systemic-loss", "bursty")


def bursty_frequent(dice: Dice) -> Case:
    faults: Link = {
        "gap_s": dice.between(0.25, 0.45),
        "burst_s": dice.between(0.04, 0.07),
        "burst_loss": dice.between(0.35, 0.55),
    }
    scenario = _roomy(dice, 40, faults)
    scenario["flows"][0].update({"cc": "bbr", "app_mbps": 5})
    return _known(scenario, process="bursty")


def congestion(dice: Dice) -> Case:
    return _known(_crowded(dice, 100, dice.between(0.5, 1.5), dice.randint(3, 6)), "congestion")


def mixed(dice: Dice) -> Case:
    scenario = _crowded(dice, 100, dice.between(0.7, 1.6), rivals=6)
    return _known(_with_own_loss(scenario, dice.between(0.001, 0.003)))


def mixed_even(dice: Dice) -> Case:
    scenario = _crowded(dice, 200, 0.8, rivals=4)
    return _known(_with_own_loss(scenario, dice.between(0.003, 0.007)))


def policer(dice: Dice) -> Case:
    bucket_bytes = dice.choice([30_000, 100_000])
    faults: Link = {"police_mbps": dice.between(2, 5), "police_bytes": bucket_bytes}
    return _known(_roomy(dice, 30, faults), "policer")


def application(dice: Dice) -> Case:
    scenario = _roomy(dice, 20, {})
    scenario["flows"][0]["app_mbps"] = dice.between(1, 4)
    return _known(scenario, "application")


def receive_window(dice: Dice) -> Case:
    scenario = _roomy(dice, 20, {})
    scenario["flows"][0]["rcvbuf"] = dice.choice([16_000, 24_000, 48_000])
    return _known(scenario, "receive-window")


FAMILIES: dict[str, Family] = {
    "bursty": bursty,
    "congestion": congestion,
    "independent": independent,
    "policer": policer,
    "mixed": mixed,
    "application": application,
    "receive-window": receive_window,
    "bursty-frequent": bursty_frequent,
    "bursty-regular": bursty_regular,
    "mixed-even": mixed_even,
    "bursty-rare": bursty_rare,
}
