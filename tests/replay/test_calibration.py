"""A known path is simulated and captured, and calibration has to find it again."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from pathlens.features import Route, Spraying, open_traffic
from pathlens.fit import Bernoulli
from pathlens.path.effort import Effort
from pathlens.path.model import AckPath, Exchange, Stream
from pathlens.path.parallel import Parallel
from pathlens.path.wiring import (
    CLASSIC,
    LINUX,
    Capture,
    LossChain,
    Policer,
    SendBuffer,
    Steps,
)
from pathlens.replay import Assumptions
from pathlens.replay.calibration import calibrate
from pathlens.replay.calibration.sender import pacing_cap_mbps

EFFORT = Effort(members=10, packets=30_000, search_packets=2e6)
LOSS = LossChain.independent(0.006)


def findings(traffic, **facts):
    return calibrate(
        traffic, traffic.transfers[0].flows, Assumptions(**facts), EFFORT, 0
    ).estimates[0]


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
    assert any("buffer's size" in unknown for unknown in found.unknowns)


def test_bbr_is_recognised(path, captured):
    assert findings(captured(path(cc="bbr", loss=LOSS))).cc.value == "bbr"


@pytest.mark.parametrize(("aqm", "streams"), [("red", 6), ("codel", 1), ("pie", 1)])
def test_an_aqm_is_recognised(path, captured, aqm, streams):
    """To a single flow, RED is just like a smaller buffer."""
    real = path(aqm=aqm, buffer_packets=150, duration_s=40, streams=(Stream(50),) * streams)
    assert findings(captured(real)).aqm.value == aqm


def test_unseen_flows_are_counted(path, captured):
    found = findings(captured(path(competing_flows=3, duration_s=60)))
    assert found.capacity_mbps.value == pytest.approx(12, rel=0.03)
    assert found.buffer_packets.value == pytest.approx(60, rel=0.1)
    # In a minute, one flow's share strays from the fair one by enough to miscount by one.
    fewest, most = found.competing_flows.range or (found.competing_flows.value,) * 2
    assert fewest <= 3 <= most <= 6
    assert found.competing_flows.value == pytest.approx(3, abs=1)


def test_a_stream_that_starts_into_a_queue_shares_the_first_ones_round_trip(path, captured):
    traffic = captured(
        path(cc="reno", streams=(Stream(50), Stream(50, start_s=2)), buffer_packets=200)
    )
    calibration = calibrate(traffic, traffic.flows, Assumptions(), EFFORT, 0)
    assert [s.base_rtt_ms for s in calibration.topology.streams] == pytest.approx([50, 50], abs=1)
    assert calibration.observed.queue_delay_ms > 120


def test_a_buffer_that_dropped_nothing_is_not_taken_to_have_been_full(path, captured):
    bursts = Stream(50, exchanges=(Exchange(0.01, 0, 30_000),) * 60)
    traffic = captured(path(streams=(bursts,), capacity_mbps=40, buffer_packets=200))
    assert not any(flow.lost_segments for flow in traffic.flows)
    for seed in range(4):
        found = calibrate(traffic, traffic.transfers[0].flows, Assumptions(), EFFORT, seed)
        assert min(member.main.buffer_packets for member in found.members) > 30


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
        return calibrate(traffic, [flow], Assumptions(), EFFORT, 0).topology.streams[0]

    assert stream(flow).window_bytes == pytest.approx(30_000, rel=0.05)
    slow = stream(replace(flow, max_window_bytes=1_000_000))
    assert (slow.window_bytes, slow.app_mbps) == (None, flow.goodput_mbps)


@pytest.mark.parametrize("loss", [None, LOSS])
def test_a_shapers_rate_is_what_it_sustains_and_not_its_line_rate(path, captured, loss):
    found = findings(captured(path(cc="reno", capacity_mbps=5, burst_bytes=40_000, loss=loss)))
    assert found.capacity_mbps.value == pytest.approx(5, rel=0.02)
    assert found.shaper_burst_bytes == pytest.approx(40_000, rel=0.2)


def test_a_link_that_sends_in_batches_is_not_a_fast_one_with_rivals(path, captured):
    found = findings(captured(path(batch_wait_ms=4, ack_path=AckPath(batch_wait_ms=2.5))))
    assert found.capacity_mbps.value == pytest.approx(12, rel=0.03)
    assert (found.batch_wait_ms, found.ack_batch_wait_ms) == pytest.approx((4, 2.5), rel=0.25)
    assert (found.competing_flows.value, found.background_mbps.value) == (0, 0)


def test_small_batches_that_others_share_are_not_a_rate_that_varies():
    """Linux among four rivals, behind two packets every 1 to 9 ms, which make 4.8 Mb/s."""
    with open_traffic([Path(__file__).with_name("shared-batches.pcap.zst")]) as traffic:
        found = findings(traffic)
    low_mbps, high_mbps = found.capacity_mbps.range
    assert 2.4 < low_mbps < 4.8 < high_mbps < 7
    assert (found.batch_wait_ms, found.capacity_varies_mbps) == (pytest.approx(5, rel=0.25), None)


def test_a_rate_that_varies_is_followed(path, captured):
    factors = Steps(2, (1, 1.5, 1.2, 0.5, 0.7, 1.1, 1.4, 0.6, 0.8, 1.2))
    found = findings(captured(path(rate_factors=factors, buffer_packets=100)))
    assert found.capacity_mbps.value == pytest.approx(12, rel=0.03)
    assert found.capacity_varies_mbps == pytest.approx((6, 18), rel=0.1)
    assert found.buffer_packets.value == pytest.approx(100, rel=0.15)


def test_fair_queueing_does_not_hide_the_links_rate(path, captured):
    found = findings(captured(path(aqm="fq-codel", competing_flows=3, buffer_packets=1000)))
    assert found.capacity_mbps.value == pytest.approx(12, rel=0.04)
    assert (found.aqm.value, found.competing_flows.value) == ("fq-codel", 3)


def test_a_queue_that_marks_is_an_aqm(path, captured):
    marking = path(aqm="codel", stack=replace(LINUX, ecn=True), buffer_packets=500)
    assert findings(captured(marking)).aqm.value == "codel"


def test_acks_that_a_queue_compresses_do_not_raise_the_capacity(path, captured):
    sawtooth_ms = Steps(0.02, tuple(5.0 * (step % 12) for step in range(1000)))
    found = findings(captured(path(ack_path=AckPath(extra_delay_ms=sawtooth_ms))))
    assert found.capacity_mbps.value == pytest.approx(12, rel=0.15)
    assert 10 < found.ack_queue_ms < 40


def test_a_send_buffer_is_told_from_an_application(path, captured):
    found = findings(captured(path(streams=(Stream(50, send_buffer=SendBuffer(45_000, 15_000)),))))
    assert found.send_buffer_bytes.value == pytest.approx(45_000, rel=0.15)
    assert found.app_mbps.value is None


def test_an_application_whose_writes_fall_in_step_with_acks_is_no_send_buffer():
    """Linux, writing 16 kB every 66 ms at a round trip of 90 ms."""
    with open_traffic([Path(__file__).with_name("paced.pcap.zst")]) as traffic:
        found = findings(traffic)
    assert found.send_buffer_bytes.value is None
    assert found.app_mbps.value == pytest.approx(1.97, rel=0.05)


def test_a_flow_that_overflows_the_queue_with_its_own_bursts_has_no_rivals(path, captured):
    bursty = Stream(50, send_buffer=SendBuffer(110_000, 15_000))
    found = findings(captured(path(capacity_mbps=30, buffer_packets=30, streams=(bursty,))))
    assert (found.competing_flows.value, found.background_mbps.value) == (0, 0)


def test_a_shaper_with_a_short_queue_proves_its_rate_by_overflowing(path, captured):
    chunks = Stream(100, exchanges=(Exchange(1, 0, 1_000_000),) * 6)
    shaped = path(streams=(chunks,), capacity_mbps=10, buffer_packets=8, burst_bytes=12_000)
    found = findings(captured(shaped))
    assert found.capacity_mbps.value == pytest.approx(10, rel=0.05)
    assert found.capacity_at_least_mbps is None


def test_spraying_seen_from_the_sender_is_neither_batches_nor_a_varying_rate(path, captured):
    parallel = Parallel.inferred(Spraying(20, 0.5, 0.95, 100))
    found = findings(captured(path(parallel=parallel, loss=LOSS)))
    assert found.capacity_mbps.value == pytest.approx(12, rel=0.05)
    assert (found.batch_wait_ms, found.capacity_varies_mbps) == (None, None)


def test_a_longer_route_is_replayed_and_is_no_queue_of_acks(path, captured):
    traffic = captured(path(loss=LOSS))
    routes = Route(0, 0, 0), Route(10, 0, 40)
    flows = [replace(flow, routes=routes, link_jitter_ms=3) for flow in traffic.flows]
    found = calibrate(traffic, flows, Assumptions(), EFFORT, 0).topology.main
    assert list(found.detour_ms.at(np.array([5, 15]))) == [0, 40]
    assert found.jitter_ms == 3


def test_a_sender_that_bursts_is_not_bbr(path, captured):
    bursty = (Stream(50, send_buffer=SendBuffer(60_000, 15_000)),)
    for cc, allows_bbr in (("cubic", False), ("bbr", True)):
        traffic = captured(path(streams=bursty, cc=cc))
        assert (findings(traffic).cc.value == "bbr") == allows_bbr


def test_a_small_window_behind_a_shaper_shows_its_rate_roughly():
    """Linux behind HTB at 7.7 Mb/s, whose bucket lets pairs through at the line rate."""
    with open_traffic([Path(__file__).with_name("shaped-window.pcap.zst")]) as traffic:
        flows = max(traffic.transfers, key=lambda it: it.data_bytes).flows
        found = calibrate(traffic, flows, Assumptions(), EFFORT, 0).estimates[0]
    low_mbps, high_mbps = found.capacity_mbps.range
    assert found.capacity_at_least_mbps < low_mbps < 7.7 < high_mbps < 11


@pytest.mark.parametrize(
    ("others", "found"),
    [
        ({"competing_flows": 1, "competing_cc": "bbr"}, lambda path: path.competing_cc == "bbr"),
        ({"short_flows_mbps": 4}, lambda path: 2 < path.short_flows_mbps < 6),
        (
            {"background_mbps": 5, "background_pulses": False},
            lambda path: path.background_mbps.value == pytest.approx(5, rel=0.1),
        ),
        (
            {"competing_flows": 3, "others_from_s": 6, "others_until_s": 14},
            lambda path: path.others_s == pytest.approx((6, 14), abs=1.5),
        ),
    ],
    ids=["bbr", "short", "datagrams", "passing"],
)
def test_each_kind_of_other_traffic_is_recognised(path, captured, others, found):
    assert found(findings(captured(path(**others))))


def test_paced_streams_that_fill_a_link_show_its_rate(path, captured):
    paced = path(streams=(Stream(50),) * 6, stack=replace(LINUX, pacing=True), duration_s=10)
    found = findings(captured(paced))
    assert found.capacity_mbps.value == pytest.approx(12, rel=0.03)
    assert found.capacity_at_least_mbps is None


def test_a_cap_on_pacing_is_no_application(path, captured):
    found = findings(captured(path(streams=(Stream(50, pacing_mbps=2),) * 2, duration_s=10)))
    assert (found.pacing_mbps, found.app_mbps.value) == (pytest.approx(2, rel=0.02), None)


def test_dctcp_is_recognised_with_its_threshold(path, captured):
    marking = path(cc="dctcp", stack=replace(LINUX, ecn=True), mark_packets=20, buffer_packets=200)
    found = findings(captured(marking))
    assert (found.cc.value, found.mark_packets) == ("dctcp", pytest.approx(20, abs=7))


def test_a_later_run_of_a_conversation_is_no_think_time(path, captured):
    turns = (Exchange(0.05, 0, 30_000),) * 10
    runs = Stream(50, exchanges=turns), Stream(50, exchanges=turns, start_s=300)
    traffic = captured(path(streams=runs, duration_s=310))
    traffic.store.connection.execute("UPDATE connection_rows SET server_port = 5001")
    for flow in traffic.flows:
        assert calibrate(traffic, [flow], Assumptions(), EFFORT, 0).observed.duration_s < 5


def test_a_lucky_start_is_not_put_down_to_other_traffic():
    """The sample had its link to itself, and filled it for the 8 s before the first bursts."""
    with open_traffic([Path(__file__).parents[2] / "sample_traces/bursty-loss.pcap.zst"]) as it:
        found = calibrate(it, it.transfers[0].flows, Assumptions(), EFFORT, 0)
    assert not found.topology.main.has_others


def test_an_application_that_pauses_between_blocks_is_no_cap_on_pacing(path, captured):
    blocks = Stream(10, exchanges=(Exchange(1, 0, 1_000_000),) * 8, pacing_mbps=20)
    traffic = captured(path(streams=(blocks,), capacity_mbps=100))
    steady = captured(path(streams=(Stream(50, pacing_mbps=5),), capacity_mbps=100))
    caps_mbps = [pacing_cap_mbps(it.series(it.flows[0])) for it in (traffic, steady)]
    assert caps_mbps == [None, pytest.approx(5, rel=0.05)]
