"""A known path is simulated and captured, and calibration has to find it again."""

from dataclasses import replace

import pytest

from pathlens.fit import Bernoulli
from pathlens.replay import Assumptions
from pathlens.replay.calibration import calibrate
from pathlens.replay.simulation.effort import Effort
from pathlens.replay.simulation.path import Stream
from pathlens.replay.simulation.scenario import CLASSIC, LINUX, Capture, LossChain, Policer

EFFORT = Effort(members=10, trials=3, packets=30_000)
LOSS = LossChain.independent(0.006)


def findings(traffic, **facts):
    return calibrate(traffic, traffic.transfers[0].flows, Assumptions(**facts), EFFORT, 0).estimates


@pytest.mark.parametrize("at", ["sender", "receiver"])
@pytest.mark.parametrize("cc", ["reno", "cubic"])
def test_a_full_link_shows_its_capacity_buffer_and_sender(path, captured, cc, at):
    found = findings(captured(path(cc=cc, duration_s=40), Capture(at)))
    assert found.capacity_mbps.value == pytest.approx(12, rel=0.01)
    assert found.base_rtt_ms.value == pytest.approx(50, abs=1.5)
    assert found.buffer_packets.value == pytest.approx(60, abs=3)
    assert (found.aqm.value, found.cc.value, found.competing_flows.value) == ("droptail", cc, 0)
    assert found.buffer_packets.source == "inferred"
    assert found.loss_model.value is None


@pytest.mark.parametrize(("cc", "stack"), [("reno", LINUX), ("cubic", LINUX), ("reno", CLASSIC)])
def test_a_lossy_flow_shows_the_capacity_that_it_never_fills(path, captured, cc, stack):
    found = findings(
        captured(
            path(
                cc=cc, stack=stack, loss=LOSS, capacity_mbps=100, buffer_packets=900, duration_s=60
            )
        )
    )
    assert found.capacity_mbps.value == pytest.approx(100, rel=0.03)
    assert found.loss_rate.value == pytest.approx(0.006, rel=0.2)
    assert (found.cc.value, found.loss_recovery.value) == (cc, stack.recovery)
    assert found.buffer_packets.source == "assumed"
    assert any("buffer never overflowed" in unknown for unknown in found.unknowns)


def test_bbr_is_recognised(path, captured):
    assert findings(captured(path(cc="bbr", loss=LOSS))).cc.value == "bbr"


@pytest.mark.parametrize("aqm", ["red", "codel"])
def test_an_aqm_is_recognised(path, captured, aqm):
    assert findings(captured(path(aqm=aqm, buffer_packets=150, duration_s=40))).aqm.value == aqm


def test_unseen_flows_are_counted(path, captured):
    found = findings(captured(path(competing_flows=3, duration_s=60)))
    assert found.capacity_mbps.value == pytest.approx(12, rel=0.03)
    assert found.buffer_packets.value == pytest.approx(60, rel=0.1)
    # In a minute, one flow's share strays from the fair one by enough to miscount by one.
    fewest, most = found.competing_flows.range
    assert 2 <= fewest <= 3 <= most <= 4
    assert found.competing_flows.value == pytest.approx(3, abs=1)


def test_a_stream_that_starts_into_a_queue_shares_the_first_ones_round_trip(path, captured):
    traffic = captured(
        path(cc="reno", streams=(Stream(50), Stream(50, start_s=2)), buffer_packets=200)
    )
    calibration = calibrate(traffic, traffic.flows, Assumptions(), EFFORT, 0)
    assert [s.base_rtt_ms for s in calibration.path.streams] == pytest.approx([50, 50], abs=1)
    assert calibration.observed.queue_delay_ms > 120


def test_limits_at_the_ends_and_a_policer_are_found(path, captured):
    window = findings(captured(path(streams=(Stream(50, window_bytes=23_168),))))
    assert (window.window_bytes.value, window.competing_flows.value) == (23_168, 0)
    application = findings(captured(path(streams=(Stream(50, app_mbps=2),))))
    assert application.app_mbps.value == pytest.approx(2, rel=0.05)
    policed = findings(captured(path(capacity_mbps=100, policer=Policer(5, 100_000))))
    assert policed.policer_mbps.value == pytest.approx(5, rel=0.05)


def test_a_capacity_that_never_shows_is_only_a_lower_bound(path, captured):
    one_at_a_time = path(streams=(Stream(20, window_bytes=1448),))
    found = findings(captured(one_at_a_time))
    assert found.capacity_mbps.source == "assumed"
    assert any("--assume capacity-mbps" in unknown for unknown in found.unknowns)


def test_every_finding_can_be_overridden(path, captured):
    facts = {
        "capacity_mbps": 30, "base_rtt_ms": 70, "buffer_packets": 99, "aqm": "red", "cc": "bbr",
        "competing_flows": 2, "background_mbps": 1.5, "window_bytes": 80_000, "app_mbps": 9,
    }  # fmt: skip
    found = findings(captured(path(duration_s=5)), loss=Bernoulli(0.01), **facts)
    for name, value in (facts | {"loss_rate": 0.01}).items():
        finding = getattr(found, name)
        assert (finding.value, finding.source, finding.range) == (value, "given", None)


def test_a_window_far_below_its_largest_size_is_a_slow_reader(path, captured):
    traffic = captured(path(streams=(Stream(50, window_bytes=30_000),)))
    (flow,) = traffic.flows

    def stream(flow):
        return calibrate(traffic, [flow], Assumptions(), EFFORT, 0).path.streams[0]

    assert stream(flow).window_bytes == pytest.approx(30_000, rel=0.05)
    slow = stream(replace(flow, max_window_bytes=1_000_000))
    assert (slow.window_bytes, slow.app_mbps) == (None, flow.goodput_mbps)
