"""Datagrams that cannot be opened: QUIC without keys, tunnels, and unknown protocols."""

import random
import struct

import pytest

import pathlens
from tests.quic.network import CLIENT, SERVER, ip_packet, largest_flow, write_pcapng


def test_one_end_gives_the_handshake_and_leaves_loss_unknown(lossy, capture):
    with pathlens.load(capture(lossy, "client")) as trace:
        (talk,) = trace.explain().conversations
        assert (talk.server_name, talk.cause, talk.faults) == ("example.test", "unexplained", [])
        assert talk.base_rtt_ms == pytest.approx(40, abs=2)
        assert "SSLKEYLOGFILE" in talk.remedies[0]
        assert [(flow.keys, flow.lost_segments) for flow in trace.flows().flows] == [
            ("missing", None)
        ] * 2


def test_a_capture_that_begins_late_still_has_its_flows(lossy, tmp_path):
    path = write_pcapng(tmp_path / "late.pcapng", lossy.frames("client")[100:], snap_bytes=96)
    with pathlens.load(path) as trace:
        assert [flow.protocol for flow in trace.flows().flows] == ["quic"] * 2
        assert (
            sum(flow.data_segments for flow in trace.flows().flows)
            == len(lossy.frames("client")) - 100
        )
        assert trace.explain().conversations[0].server_port == 443


@pytest.mark.parametrize("offload", [False, True])
def test_both_ends_give_true_loss_and_count_the_download_once(lossy, capture, offload):
    ends = capture(lossy, "client", snap_bytes=96), capture(lossy, "server", offload=offload)
    with pathlens.load(*ends) as trace:
        flow = max(trace.flows().flows, key=lambda flow: flow.data_bytes)
        assert (len(trace.flows().flows), flow.vantage, flow.lost_segments) == (
            2,
            "both",
            lossy.drops,
        )
        assert flow.data_bytes == pytest.approx(lossy.answer_bytes, rel=0.05)
        assert len(trace.explain().conversations) == 1


def _payloads(protocol):
    draw = random.Random(1)
    for number in range(600):
        session, counter = divmod(number, 400)
        header = {
            "wireguard": struct.pack("<IIQ", 4, 0xABCD0000 + session, counter),
            "esp": struct.pack(">II", 0xC0FFEE01, number + 1),
            "udp": b"\xfe" + draw.randbytes(7),
        }[protocol]
        yield header + draw.randbytes(200)


#: The first of WireGuard's second session is among the lost.
LOST, LATE = {50, 51, 52, 300, 400}, {120, 500}


def _write_ends(folder, protocol, ends, translated=None):
    """A datagram every 10 ms. From number 200 they take 15 ms longer, and the late 25 ms more."""
    sent, arrived = [], []
    for number, payload in enumerate(_payloads(protocol)):
        sent.append((number / 100, ip_packet(*ends, payload, 64)))
        delay_s = 0.02 + 0.015 * (number >= 200) + 0.025 * (number in LATE)
        if number not in LOST:
            arrived.append((7 + number / 100 + delay_s, ip_packet(*(translated or ends), payload)))
    return write_pcapng(folder / "a.pcapng", sent), write_pcapng(
        folder / "b.pcapng", sorted(arrived)
    )


@pytest.mark.parametrize(
    ("protocol", "ports"), [("wireguard", (51820, 7001)), ("esp", (0, 0)), ("esp", (4500, 31000))]
)
def test_a_tunnels_counters_give_loss_and_both_ends_its_delay(tmp_path, protocol, ports):
    sender, receiver = _write_ends(
        tmp_path, protocol, [(SERVER[0], ports[0]), (CLIENT[0], ports[1])]
    )
    assert largest_flow(sender).lost_segments is None
    for inputs in [receiver], [sender, receiver]:
        flow = largest_flow(*inputs)
        assert (flow.protocol, flow.data_segments) == (protocol, 600)
        assert (flow.lost_segments, flow.reordered_segments) == (len(LOST), len(LATE))
    assert [route.extra_ms for route in flow.routes] == pytest.approx([0, 15], abs=0.1)


def test_any_udp_flow_is_joined_by_its_bytes_even_through_a_nat(tmp_path):
    sender, receiver = _write_ends(tmp_path, "udp", (SERVER, CLIENT), (SERVER, ("10.0.0.5", 999)))
    assert largest_flow(receiver).lost_segments is None
    with pathlens.load(receiver, sender) as trace:
        (flow,) = trace.flows().flows
        assert (flow.protocol, flow.lost_segments, flow.reordered_segments) == ("udp", 5, 2)


def test_two_captures_at_one_point_are_one_flow(tmp_path):
    frames = [(n / 100, ip_packet(SERVER, CLIENT, data)) for n, data in enumerate(_payloads("udp"))]
    later = [(time_s + 0.0005, packet) for time_s, packet in frames[200:]]
    inputs = (
        write_pcapng(tmp_path / "a.pcapng", frames[:400]),
        write_pcapng(tmp_path / "b.pcapng", later),
    )
    with pathlens.load(*inputs) as trace:
        assert [(flow.data_segments, flow.lost_segments) for flow in trace.flows().flows] == [
            (600, None)
        ]


def test_rtcp_is_no_flow(tmp_path):
    def report(second):
        return struct.pack(">2BH6I", 0x80, 200, 6, 1111, 3_976_000_000 + second, 0, 0, 0, 0)

    frames = [(second, ip_packet(SERVER, CLIENT, report(second))) for second in range(80)]
    with pathlens.load(write_pcapng(tmp_path / "rtcp.pcapng", frames)) as trace:
        assert (len(trace.flows().flows), trace.explain().capture.skipped) == (0, {"RTCP": 80})
