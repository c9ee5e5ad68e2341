"""Closed forms against published values, and against the simulator where they should hold."""

from dataclasses import replace

import numpy as np
import pytest

from pathlens.path.simulator import simulate
from pathlens.path.wiring import Connection, Link, LossChain, Wiring
from pathlens.replay.formulas.closed_forms import (
    hacker_laws,
    mathis_packets_per_s,
    padhye_packets_per_s,
)
from pathlens.replay.formulas.pert_model import FluidModel

SLIDE = FluidModel(packets_per_s=100, flows=5, rtt_s=0.1, sample_s=1e-4, slope_per_s=2)


def test_mathis_gives_hackers_25_mbps_at_47_ms():
    assert mathis_packets_per_s(0.047, 9263 / 62_376_519) * 1460 * 8e-6 == pytest.approx(25, 0.01)


def test_padhye_departs_from_mathis_only_when_timeouts_matter():
    assert padhye_packets_per_s(0.1, 1e-5, 0.3) == pytest.approx(387.3 / 0.1, rel=1e-3)
    # 1 / (0.1·√(0.2/3) + 0.3·3·√(0.3/8)·0.1·1.32)
    assert padhye_packets_per_s(0.1, 0.1, 0.3) == pytest.approx(20.48, rel=1e-3)


def test_hackers_laws_match_simulated_streams():
    def simulated_mbps(divisors):
        links = [Link(1000, 25, loss=LossChain.independent(3e-4)), Link(delay_ms=25)]
        flows = [Connection([0], [1], "reno", {"divisor": divisor}) for divisor in divisors]
        return simulate(Wiring(200, links, flows, warmup_s=40)).goodput_mbps()

    standard_mbps = simulated_mbps([1] * 4)
    laws = hacker_laws(standard_mbps / 4, streams=4, j=2, ceiling_mbps=1000)
    assert simulated_mbps([4] * 4) == pytest.approx(laws.fractional_mbps, rel=0.15)
    assert simulated_mbps([1, 8, 8, 8]) == pytest.approx(laws.combined_mbps, rel=0.15)


def test_hackers_laws_stop_at_the_capacity():
    laws = hacker_laws(25, streams=9, j=4, ceiling_mbps=100)
    assert (laws.standard_mbps, laws.fractional_mbps) == (100, 75)
    assert laws.combined_mbps == pytest.approx(25 * (1 + 8 / 6))


def test_theorem_1_gives_the_slides_boundary():
    assert SLIDE.theorem_1_boundary_s() == pytest.approx(0.171, abs=1e-5)


@pytest.mark.parametrize(("share_of_boundary", "settles"), [(0.95, True), (1.05, False)])
def test_the_exact_boundary_is_where_the_integrated_model_stops_settling(
    share_of_boundary, settles
):
    model = replace(SLIDE, rtt_s=share_of_boundary * SLIDE.exact_boundary_s())
    lag = 100
    step_s, window_at_rest = model.rtt_s / lag, model.window_packets
    windows, smoothed, queue_s = [window_at_rest * 1.001] * lag, [0.0] * lag, 0.0
    for _ in range(200 * lag):
        probability = model.response_probability + model.slope_per_s * smoothed[-lag]
        change = (1 - windows[-1] * windows[-lag] * probability / 2) / model.rtt_s
        windows.append(windows[-1] + step_s * change)
        queue_s += step_s * (windows[-1] / window_at_rest - 1)
        smoothed.append(smoothed[-1] + (queue_s - smoothed[-1]) * (1 - 0.99 ** (step_s / 1e-4)))
    assert (np.ptp(windows[-20 * lag :]) < np.ptp(windows[: 20 * lag])) == settles


def test_theorem_2_gives_the_pi_gains():
    model = FluidModel(packets_per_s=1000, flows=10, rtt_s=0.2, sample_s=0.01)
    assert model.zero_per_s == pytest.approx(2 * 10 / (0.2**2 * 1000))
    assert model.pi_gain == pytest.approx(0.5 * 1.01**0.5 * 20**2 / (0.2**3 * 1000**2))


@pytest.mark.parametrize(
    ("flows", "queue_range_ms"), [(1, (5, 5.1)), (10, (5.1, 10)), (30, (10, 20))]
)
def test_the_fluid_queue_rises_with_the_flows(flows, queue_range_ms):
    model = FluidModel.at_equilibrium(2000, flows, base_rtt_s=0.05)
    assert queue_range_ms[0] < 1e3 * (model.rtt_s - 0.05) < queue_range_ms[1]
