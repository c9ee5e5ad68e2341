"""Captures whose payload was overwritten for privacy: every id and every datagram looks alike."""

import dpkt
import pytest

import pathlens

CLIENT, SERVER = (bytes([192, 0, 2, 1]), 50_000), (bytes([198, 51, 100, 1]), 443)
INITIAL, HANDSHAKE, SHORT = b"\xc0\0\0\0\1\x08", b"\xe0\0\0\0\1\x08", b"\x40"


def frame(src, dst, header):
    udp = dpkt.udp.UDP(sport=src[1], dport=dst[1], ulen=1208, data=header.ljust(1200, b"\0"))
    return bytes(dpkt.ethernet.Ethernet(data=dpkt.ip.IP(src=src[0], dst=dst[0], p=17, data=udp)))


def test_each_datagram_counts_for_the_end_that_sent_it(tmp_path):
    handshake = [(0, CLIENT, SERVER, INITIAL), (0.001, SERVER, CLIENT, INITIAL)]
    handshake += [(0.001, SERVER, CLIENT, HANDSHAKE), (0.04, CLIENT, SERVER, HANDSHAKE)]
    answer = [(0.041 + place / 1e4, SERVER, CLIENT, SHORT) for place in range(20)]
    with (tmp_path / "zeroed.pcap").open("wb") as file:
        writer = dpkt.pcap.Writer(file)
        for time_s, *datagram in handshake + answer:
            writer.writepkt(frame(*datagram), 1_700_000_000 + time_s)
    with pathlens.load(tmp_path / "zeroed.pcap") as trace:
        (flow,) = trace.flows().flows
    assert (flow.src_port, flow.data_bytes) == (443, 20 * 1200)
    assert flow.handshake_rtt_ms == pytest.approx(40, abs=1)
