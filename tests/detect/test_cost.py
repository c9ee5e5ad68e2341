import numpy as np
import pytest

from pathlens.detect.cost import (
    diffserv_rate,
    false_sharing_cost,
    shared_state_rate,
    uncoupling_gain,
)
from tests.detect.synthetic import flow


def test_akellas_diffserv_optimum_is_at_28_4_percent():
    shares = np.arange(0.1, 0.9, 0.0005)
    rates = [diffserv_rate(share, 10_000, (10, 40), 0.1) for share in shares]
    assert shares[np.argmax(rates)] == pytest.approx(0.284, abs=0.0005)


@pytest.mark.parametrize("share", [0.1, 0.284, 0.9])
def test_equation_2_is_equation_1_for_two_classes(share):
    alone_pps = share * 10_000 / 10, (1 - share) * 10_000 / 40
    assert diffserv_rate(share, 10_000, (10, 40), 0.1) == pytest.approx(
        shared_state_rate(alone_pps, (0.1, 0.1))
    )


def test_the_faster_flow_falls_as_in_akellas_second_observation():
    assert shared_state_rate((8e5, 1e5), (0.1, 0.1)) == pytest.approx(8e5 / 130**0.5, rel=1e-3)


@pytest.mark.parametrize(
    ("kind", "slower_mbps", "advice"),
    [("disjoint", 10, "split"), ("rtt-mismatch", 9, "share"), ("partial", 2, "split")],
)
def test_advice(kind, slower_mbps, advice):
    a, b = (flow(goodput_mbps=mbps, base_rtt_ms=50) for mbps in (10, slower_mbps))
    cost = false_sharing_cost(a, b, kind)
    assert (cost.alone_mbps, cost.advice) == ((10, slower_mbps), advice)


def test_tiny_windows_never_beat_the_slower_path():
    slow = flow(goodput_mbps=0.05, base_rtt_ms=100)
    assert false_sharing_cost(slow, slow, "disjoint").shared_state_mbps == 0.05


def test_no_cost_is_given_without_a_round_trip():
    assert false_sharing_cost(flow(goodput_mbps=1), flow(goodput_mbps=1), "disjoint") is None


def test_uncoupling_adds_the_slower_path_to_the_faster():
    a, b = (flow(goodput_mbps=mbps, mptcp_token=7) for mbps in (10, 7.4))
    assert uncoupling_gain(a, b).gain == pytest.approx(0.74)
    assert uncoupling_gain(a, flow(goodput_mbps=5, mptcp_token=8)) is None


def test_a_coupled_subflow_is_credited_with_what_its_loss_rate_allows():
    path = {"mptcp_token": 7, "base_rtt_ms": 100, "data_segments": 60_000, "loss_episodes": 100}
    subflow = flow(goodput_mbps=1.5, **path)
    assert uncoupling_gain(subflow, subflow).uncoupled_mbps == pytest.approx(2 * 3.0)
