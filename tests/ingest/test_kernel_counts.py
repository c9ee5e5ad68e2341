"""iperf3 filling a link, against what the sender's kernel counted."""

from pathlib import Path

import pytest

from pathlens.features import describe_capture, open_traffic

HOSTS = Path(__file__).parent / "hosts"


@pytest.mark.parametrize(
    ("name", "mtu_bytes", "resent"), [("pmtu-1500-1420", 1420, 27), ("pmtu-9000-1500", 1500, 60)]
)
def test_a_path_mtu_below_the_handshakes_mss(name, mtu_bytes, resent):
    with open_traffic([HOSTS / f"{name}.pcap.zst"], keep="flows") as traffic:
        (flow,) = traffic.largest(1)
        findings = {finding.code: finding.what for finding in describe_capture(traffic).health}
    assert (flow.limit, flow.mss_bytes) == ("congestion", mtu_bytes - 52)
    assert (flow.retransmitted_segments, flow.reordered_segments) == (resent, 0)
    assert f"{mtu_bytes:,} bytes" in findings["icmp-too-big"]


def test_accurate_ecn_marks():
    with open_traffic([HOSTS / "ecn3.pcap.zst"], keep="flows") as traffic:
        assert sum(flow.ce_marked_segments for flow in traffic.flows) == 206
