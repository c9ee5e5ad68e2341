"""Counts on real Linux transfers, against the log of the network that carried them."""

import json
from dataclasses import replace

import numpy as np
import pytest

from pathlens.errors import UsageError
from pathlens.features import add_up, describe_capture, open_traffic, reordering
from pathlens.features.events import events

COUNTS = (
    "data_bytes",
    "data_segments",
    "lost_segments",
    "retransmitted_segments",
    "spurious_retransmissions",
    "reordered_segments",
)


def captures(samples, *names):
    return [samples / f"{name}.pcap.zst" for name in names]


def true_flows(samples, story):
    return json.loads((samples / "answers" / f"{story}.json").read_text())["flows"]


@pytest.mark.parametrize(
    ("story", "names", "vantage"),
    [
        ("parallel-transfer", ["parallel-transfer"], "sender"),
        ("bursty-loss", ["bursty-loss"], "sender"),
        ("false-sharing", ["false-sharing"], "sender"),
        ("packet-spraying", ["packet-spraying"], "receiver"),
        ("both-ends", ["both-ends-receiver"], "receiver"),
        ("both-ends", ["both-ends-receiver", "both-ends-sender"], "both"),
    ],
)
def test_counts_are_exact(samples, story, names, vantage):
    with open_traffic(captures(samples, *names)) as traffic:
        found = {str(flow.dst_port): flow for flow in traffic.flows}
    truth = true_flows(samples, story)
    assert found.keys() == truth.keys()
    for port, flow in found.items():
        assert {key: getattr(flow, key) for key in COUNTS} == {k: truth[port][k] for k in COUNTS}
        assert flow.vantage == vantage
        assert flow.queue_delay_ms == pytest.approx(truth[port]["queue_delay_ms"], rel=0.15, abs=2)
        assert flow.goodput_mbps == pytest.approx(truth[port]["goodput_mbps"], rel=0.02)


def test_joining_both_ends_finds_the_receivers_clock(samples):
    with open_traffic(captures(samples, "both-ends-sender", "both-ends-receiver")) as traffic:
        (flow,) = traffic.flows
    assert flow.clock_offset_ms == pytest.approx(1500, abs=2)
    assert flow.clock_skew_ppm == pytest.approx(80, abs=3)


def test_windows_divide_the_segments_between_them(samples):
    with open_traffic(captures(samples, "both-ends-sender")) as traffic:
        (whole,) = traffic.flows
        parts = [traffic.between(*window).flows[0] for window in ((None, 7), (7, None))]
        assert traffic.between(0, 1000).flows == [whole]
        assert traffic.between(500, None).flows == []
    for key in COUNTS:
        assert sum(getattr(part, key) for part in parts) == getattr(whole, key)


@pytest.mark.parametrize(
    ("selector", "ports"),
    [
        (":5002", [5002]),
        ("198.51.100.2:5001", [5001]),
        ("192.0.2.2", [5001, 5002]),
        ("2", [5002]),
    ],
)
def test_flows_are_selected_by_either_end(samples, selector, ports):
    with open_traffic(captures(samples, "false-sharing"), flows=[selector]) as traffic:
        assert sorted(flow.dst_port for flow in traffic.flows) == ports


@pytest.mark.parametrize("selector", [":80", "192.0.2.2:5001", "' OR '' = '", "\udce9", "9" * 5000])
def test_a_selector_that_matches_nothing_is_refused(samples, selector):
    traffic = open_traffic(captures(samples, "false-sharing"), flows=[selector], keep="flows")
    with traffic, pytest.raises(UsageError, match="No flow matches"):
        describe_capture(traffic)


@pytest.mark.parametrize("window", [(None, None), (10, 30)])
def test_the_store_ranks_counts_and_adds_up_as_the_flows_do(samples, window):
    with open_traffic(captures(samples, "false-sharing")) as whole:
        traffic = whole.between(*window)
        larger, smaller = sorted(traffic.flows, key=lambda flow: -flow.data_bytes)
        assert traffic.largest(1) == [larger]
        assert traffic.count(f"data_bytes > {smaller.data_bytes}") == 1
        assert traffic.totals.data_bytes == larger.data_bytes + smaller.data_bytes
        assert replace(traffic.totals, queue_delay_p95_ms=None) == add_up(traffic.flows)
        assert traffic.only([smaller]).totals.lost_segments == smaller.lost_segments


def test_each_loss_names_its_frame_and_the_frame_that_repaired_it(samples):
    with open_traffic(captures(samples, "both-ends-sender")) as traffic:
        (flow,) = traffic.flows
        losses = [event for event in events(traffic) if event.event == "lost"]
        series = traffic.series(flow)
    assert len(losses) == flow.lost_segments
    for loss in losses:
        repair = (series.frame == loss.resent_in_frame) & (series.offset == loss.stream_offset)
        assert loss.frame < loss.resent_in_frame
        assert series.resent[repair].tolist() == [True]


def test_spraying_is_recognised_with_its_delay_gap(samples):
    with open_traffic(captures(samples, "packet-spraying")) as traffic:
        measured = reordering(traffic, traffic.flows[0])
    assert measured.spraying.delay_gap_ms == pytest.approx(15, abs=1)
    assert measured.spraying.slow_share == pytest.approx(0.5, abs=0.02)
    assert measured.spraying.switch_share > 0.95
    assert measured.late_time_ms.size == traffic.flows[0].reordered_segments


def test_stragglers_are_not_spraying(samples):
    with open_traffic(captures(samples, "both-ends-receiver")) as traffic:
        measured = reordering(traffic, traffic.flows[0])
    assert measured.spraying is None
    assert np.all(measured.late_time_ms <= 31)
    assert sum(measured.density.values()) == pytest.approx(1)


def test_reordering_follows_the_rfcs_example():
    from scapy.all import IP, UDP, Raw

    def rtp(arrival, number):
        header = bytes([0x80, 96, 0, number]) + (number * 900).to_bytes(4) + b"ssrc"
        packet = (
            IP(src="192.0.2.1", dst="192.0.2.2", ttl=60) / UDP(sport=4000, dport=4002) / Raw(header)
        )
        packet.time = 1 + arrival / 100
        return packet

    arrivals = [1, 2, 3, 7, 8, 9, 4, 5, 6, 10]
    with open_traffic([[rtp(*each) for each in enumerate(arrivals)]]) as traffic:
        measured = reordering(traffic, traffic.flows[0])
    assert measured.ratio == 0.3
    assert measured.extent.tolist() == [3, 4, 5]
    assert measured.late_time_ms == pytest.approx([30, 40, 50], abs=0.01)
    assert measured.density == {-3: 0.3, 0: 0.4, 3: 0.3}


@pytest.mark.parametrize("story", ["bloated-queue", "parallel-transfer", "false-sharing"])
def test_delay_counts_from_the_empty_queue_of_each_flows_own_path(samples, story):
    """A stream of bloated-queue starts behind a standing queue;
    one of parallel-transfer has a longer path.
    """
    truth = true_flows(samples, story)
    with open_traffic(captures(samples, story)) as traffic:
        for flow in traffic.flows:
            true = truth[str(flow.dst_port)]
            assert flow.queue_delay_ms == pytest.approx(true["queue_delay_ms"], abs=4)
            assert flow.base_rtt_ms == pytest.approx(true["base_rtt_ms"], abs=3)
