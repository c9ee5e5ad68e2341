from dataclasses import fields
from itertools import count

import pytest

from pathlens.features import Flow, add_up
from pathlens.features.transfers import find_transfers

IDS = count(1)


def flow(start_s=0.0, duration_s=10.0, data_bytes=10_000_000, src="a", dst="b", **given):
    usual = {
        "id": next(IDS),
        "protocol": "tcp",
        "src": src,
        "dst": dst,
        "src_port": 40_000 + next(IDS),
        "dst_port": 5001,
        "start_s": start_s,
        "duration_s": duration_s,
        "data_bytes": data_bytes,
        "goodput_mbps": data_bytes * 8e-6 / duration_s if duration_s else None,
        "limit_shares": {},
    }
    return Flow(**dict.fromkeys(each.name for each in fields(Flow)) | usual | given)


def streams(flows):
    return [list(transfer.flows) for transfer in find_transfers(flows)]


def test_streams_that_run_together_form_one_transfer_without_its_control_connection():
    data = [flow(1.0), flow(1.1), flow(1.2)]
    control = [flow(0, 12, 500), flow(0, 12, 300, "b", "a")]
    (transfer,) = find_transfers(control + data)
    assert (list(transfer.flows), list(transfer.control)) == (data, control)
    assert transfer.totals.duration_s == pytest.approx(10.2)
    assert transfer.totals.goodput_mbps == pytest.approx(240 / 10.2)
    assert transfer.stragglers == ()


def test_connections_in_turn_are_not_parallel_even_under_one_control_connection():
    files = [flow(0, data_bytes=3_000_000), flow(9.9, data_bytes=2_000_000), flow(25, 5, 1_000_000)]
    assert streams([flow(0, 30, 800), *files]) == [[each] for each in files]


def test_other_hosts_directions_and_passing_requests_stand_apart():
    flows = [flow(), flow(dst="c"), flow(src="b", dst="a"), flow(4, 0.1, 2000), flow(5, 0, 100)]
    assert streams(flows) == [[each] for each in flows]


def test_mptcp_subflows_belong_together_across_addresses_and_handovers():
    out = [
        flow(mptcp_token=7),
        flow(11, src="c", mptcp_token=7),
        flow(src="d", dst="e", mptcp_token=7),
    ]
    back = [
        flow(src="b", dst="a", mptcp_token=7),
        flow(src="e", dst="d", src_port=5001, mptcp_token=7),
    ]
    assert streams(out + back) == [out, back]


def test_stragglers_are_slow_or_late():
    slow, starved = flow(data_bytes=3_000_000), flow(data_bytes=150_000, limit="systemic-loss")
    late = flow(duration_s=17, data_bytes=20_000_000)
    usual = [flow(data_bytes=20_000_000) for _ in range(4)]
    (transfer,) = find_transfers([*usual, slow, starved, late])
    assert transfer.stragglers == (slow, starved, late)


def test_limits_are_weighted_by_time_and_causes_by_losses():
    long = flow(0, 15, limit_shares={"congestion": 1.0}, lost_segments=10, systemic_share=0.0)
    short = flow(0, 5, limit_shares={"policer": 0.8}, lost_segments=30, systemic_share=1.0)
    (transfer,) = find_transfers([long, short])
    assert transfer.limit_shares == {"congestion": 0.75, "policer": 0.2}
    assert (transfer.limit, transfer.systemic_share) == ("congestion", 0.75)
    assert (transfer.totals.lost_segments, transfer.totals.data_segments) == (40, None)


def test_totals_leave_out_silence_and_what_is_unknown():
    known = flow(0, 2, 1_000_000, data_segments=1000, lost_segments=10, queue_delay_ms=4.0)
    totals = add_up([known, flow(1, 2, 1_000_000, data_segments=500), flow(60, 1, 3_000_000)])
    assert (totals.duration_s, totals.goodput_mbps) == (4, pytest.approx(10))
    assert (totals.data_segments, totals.loss_rate, totals.queue_delay_ms) == (1500, 0.01, 4)
    assert (totals.reordered_segments, totals.base_rtt_ms) == (None, None)


def test_the_flows_command_shows_the_transfer(run, ask, samples):
    capture = samples / "parallel-transfer.pcap.zst"
    answer = ask("flows", capture)
    (transfer,) = answer["transfers"]
    assert transfer["flows"] == [each["id"] for each in answer["flows"]]
    assert transfer["goodput_mbps"] == pytest.approx(14.7, rel=0.02)
    assert "Transfer" in run("flows", capture).stdout
