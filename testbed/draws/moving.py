"""Two flows whose bottleneck moves during the capture, to check the verdict on each stretch."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise

from testbed.draws.parts import Case, Dice, Family
from testbed.draws.sharing import SLOW, Network, at_receiver

STRETCH_S = (12, 25)
#: The bottlenecks that are congested in each relation. Both flows pass `common`, and then one each.
CROWDED = {"shared": ["common"], "disjoint": ["a", "b"], "partial": ["common", "b"]}


def _case(network: Network, relations: Sequence[str], ends_s: Sequence[float]) -> Case:
    case = network.case("shared")
    stretches = [
        {"from_s": from_s, "until_s": until_s, "relation": relation}
        for (from_s, until_s), relation in zip(pairwise(ends_s), relations, strict=True)
    ]
    return Case(case.scenario, {"stretches": stretches})


def _network(dice: Dice, stretches: int) -> tuple[Network, list[float]]:
    lengths_s = (round(dice.between(*STRETCH_S)) for _ in range(stretches))
    ends_s = list(accumulate(lengths_s, initial=0.0))
    return Network(dice, replace(SLOW, seconds=ends_s[-1], mbps=(5, 9))), ends_s


def rerouted(dice: Dice) -> Case:
    """One flow leaves the other's bottleneck for another, or joins it."""
    network, ends_s = _network(dice, 2)
    network.bottleneck("a")
    network.bottleneck("b")
    before, after = dice.sample("ab", 2)
    network.capture("a")
    flow = network.capture(before)
    flow["reroute"] = {"at_s": ends_s[1], "forward": [flow["forward"][0], after]}
    return _case(network, ["shared" if it == "a" else "disjoint" for it in (before, after)], ends_s)


def rivals_move(dice: Dice, other: str = "disjoint") -> Case:
    """Rivals come to one link and leave another. The flows are too slow to fill any alone."""
    network, ends_s = _network(dice, 3)
    relations = [*dice.sample(["shared", other], 2) * 2][:3]
    for name in "common", "a", "b":
        network.link(name)
    for relation, (from_s, until_s) in zip(relations, pairwise(ends_s), strict=True):
        for name in CROWDED[relation]:
            first = len(network.unseen)
            network.crowd(name, dice.randint(3, 5))
            for rival in network.unseen[first:]:
                rival.update({"start": from_s, "stop": until_s})
    slowest_mbps = min(network.links[name]["mbps"] for name in network.bottlenecks)
    for own in "ab":
        window_bytes = slowest_mbps / 4 * network.rtt_ms * 125
        network.capture("common", own)["rcvbuf"] = round(window_bytes)
    return _case(network, relations, ends_s)


FAMILIES: dict[str, Family] = {
    "rerouted": rerouted,
    "rivals-move": rivals_move,
    "rivals-move-at-receiver": partial(at_receiver, rivals_move),
    "second-queue-comes": partial(rivals_move, other="partial"),
}
