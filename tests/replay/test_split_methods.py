"""How the simulated router spreads flows over parallel links."""

from dataclasses import replace

import numpy as np
import pytest

from pathlens.errors import UsageError
from pathlens.path.simulator import simulate
from pathlens.path.wiring import (
    Bursts,
    Connection,
    CrossTraffic,
    Link,
    LossChain,
    Split,
    Stack,
    Wiring,
)

RATES_MBPS = [8.0, 16.0, 24.0]
#: The smallest link is the best.
LINKS = [
    Link(mbps, 10 + 5 * rank, 100, loss=LossChain.independent(1e-5 * rank))
    for rank, mbps in enumerate(RATES_MBPS)
]


def scenario(method, policy="biased", flows=200, total_mbps=24, seconds=12, **split):
    router = Link(split=Split([2, 3, 4], method, policy, **split))
    steady = Connection([0], [1], app_mbps=total_mbps / flows, app_bursts=Bursts(1, 0, 2))
    starts = [replace(steady, start_s=index / flows) for index in range(flows)]
    return Wiring(seconds, [router, Link(delay_ms=10), *LINKS], starts, warmup_s=3)


def loads_mbps(outcome):
    return np.array([8e-6 * link.sent_bytes / outcome.duration_s for link in outcome.links[2:]])


@pytest.mark.parametrize("method", ["dch", "nh"])
def test_the_biased_policy_fills_better_links_first(method):
    best, second, _ = loads_mbps(simulate(scenario(method, total_mbps=28)))
    assert [best, second] == pytest.approx([0.95 * 8, 0.95 * 16], rel=0.04)


@pytest.mark.parametrize(
    ("method", "tolerance"), [("dch", 0.05), ("dch-pr", 0.05), ("nh", 0.02), ("bbh", 0.35)]
)
def test_the_even_policy_loads_links_by_capacity(method, tolerance):
    utilisation = loads_mbps(simulate(scenario(method, "even"))) / RATES_MBPS
    assert utilisation == pytest.approx([utilisation.mean()] * 3, rel=tolerance)


def test_bbh_moves_whole_buckets_towards_the_better_links():
    before, after = (loads_mbps(simulate(scenario(method))) for method in ("static", "bbh"))
    assert after[2] < before[2] / 2
    assert after[0] > before[0]


def test_oscillation_is_nil_when_static_total_in_turn_and_slight_by_dial():
    def oscillation(method, flows=200):
        return simulate(scenario(method, flows=flows, total_mbps=20)).path_oscillation()

    assert oscillation("static") == 0
    assert oscillation("round-robin", flows=1) == 1
    assert oscillation("dch") < 0.02 < 0.1 < oscillation("nh")


def test_spraying_follows_its_steps():
    steps = [[0.9, 0.1, 0], [0.3, 0.7, 0], [1, 0, 0]]
    outcome = simulate(scenario("spray", flows=1, total_mbps=8, seconds=40, steps=steps))
    loads = loads_mbps(outcome)
    assert loads / loads.sum() == pytest.approx([0.75, 0.25, 0], abs=0.02)
    assert outcome.path_oscillation() == pytest.approx(0.15, abs=0.02)


def test_rotation_frees_a_flow_from_the_links_that_its_hash_gives_it():
    def links_used(method, seed):
        light = replace(scenario(method, flows=1, total_mbps=0.1, seconds=400), seed=seed)
        return int(np.count_nonzero(loads_mbps(simulate(light))))

    assert {links_used("dch", seed) for seed in range(6)} == {1}
    assert min(links_used("dch-pr", seed) for seed in range(6)) >= 2


def test_a_resend_on_the_fast_path_gets_the_slow_ones_segments_refused():
    def spurious_resends(paws):
        neck = Link(
            13, 0, 36, loss=LossChain.independent(0.003), split=Split([2, 3], "round-robin")
        )
        flow = Connection([0], [1], "reno", stack=Stack(paws=paws))
        links = [neck, Link(delay_ms=23), Link(1000), Link(1000, 13)]
        outcome = simulate(Wiring(20, links, [flow])).flows[0]
        return outcome.retransmitted_segments - outcome.lost_segments

    # Linux resent 129 spuriously on this path.
    assert spurious_resends(paws=False) < 100 < spurious_resends(paws=True) < 350


def test_packets_are_redirected_from_a_full_link():
    def dropped(method):
        flood = replace(scenario(method), flows=[], sources=[CrossTraffic([0], 30)])
        return sum(link.dropped_packets for link in simulate(flood).links)

    assert dropped("static") > 1000
    assert dropped("dch") == dropped("bbh") == 0


@pytest.mark.parametrize(
    ("split", "message"),
    [
        (Split([2, 3], "ecmp"), "use dch, dch-pr"),
        (Split([2], "dch"), "2 to 64 links"),
        (Split([1, 2], "dch"), "needs a rate"),
        (Split([2, 9], "dch"), "needs a rate"),
        (Split([2, 3], "spray"), "for each pair"),
    ],
)
def test_an_impossible_split_is_discarded(split, message):
    valid = scenario("dch")
    with pytest.raises(UsageError, match=message):
        simulate(replace(valid, links=[Link(split=split), *valid.links[1:]]))
