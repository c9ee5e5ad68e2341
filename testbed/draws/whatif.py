"""One transfer, and the same path with a change, to check predictions against what happens."""

from copy import deepcopy

from testbed.draws.parts import (
    Case,
    Dice,
    Family,
    one_path,
    queue,
    through_neck,
    unseen_rivals,
    with_senders,
)
from testbed.scenario import FIRST_PORT, Link, Scenario

SECONDS = 45
RTT_MS = (40, 90)


def _path(dice: Dice, cc: str, faults: Link) -> Scenario:
    rtt_ms = dice.between(*RTT_MS)
    neck = queue(dice.between(10, 20), rtt_ms, dice.between(0.8, 1.5))
    return one_path(SECONDS, rtt_ms, neck | faults, cc)


def _more_streams(dice: Dice, scenario: Scenario) -> dict[str, Scenario]:
    streams = dice.randint(4, 8)
    return {f"--streams {streams}": with_senders(scenario, streams=streams)}


def _bbr(scenario: Scenario) -> dict[str, Scenario]:
    return {"--cc bbr": with_senders(scenario, "bbr")}


def _other_neck(scenario: Scenario, settings: Link) -> Scenario:
    changed = deepcopy(scenario)
    changed["links"]["neck"] |= settings
    return changed


def random_loss(dice: Dice) -> Case:
    scenario = _path(dice, "cubic", {"loss": dice.between(0.003, 0.01)})
    return Case(scenario, changes=_more_streams(dice, scenario) | _bbr(scenario))


def burst_loss(dice: Dice) -> Case:
    faults: Link = {
        "gap_s": dice.between(0.4, 0.7),
        "burst_s": dice.between(0.04, 0.08),
        "burst_loss": dice.between(0.1, 0.3),
    }
    scenario = _path(dice, "reno", faults)
    return Case(scenario, changes=_more_streams(dice, scenario) | _bbr(scenario))


def hidden_traffic(dice: Dice) -> Case:
    scenario = _path(dice, "cubic", {})
    scenario["flows"].append(unseen_rivals(dice.randint(2, 5)))
    return Case(scenario, changes=_more_streams(dice, scenario))


def receive_window(dice: Dice) -> Case:
    scenario = _path(dice, "cubic", {})
    scenario["flows"][0]["rcvbuf"] = dice.choice([16_000, 20_000, 24_000])
    return Case(scenario, changes=_more_streams(dice, scenario))


def bloated(dice: Dice) -> Case:
    rtt_ms = dice.between(*RTT_MS)
    neck = queue(dice.between(4, 7), rtt_ms, dice.between(2, 3))
    scenario = one_path(SECONDS, rtt_ms, neck, "reno")
    scenario["flows"].append({**through_neck(FIRST_PORT + 1, "reno"), "start": 0.5})
    small = max(8, neck["buffer_packets"] // 7)
    changes = {
        f"--buffer-packets {small}": _other_neck(scenario, {"buffer_packets": small}),
        "--aqm codel": _other_neck(scenario, {"aqm": "codel"}),
    }
    return Case(scenario, changes=changes)


FAMILIES: dict[str, Family] = {
    "random-loss": random_loss,
    "bloated": bloated,
    "hidden-traffic": hidden_traffic,
    "burst-loss": burst_loss,
    "receive-window": receive_window,
}
