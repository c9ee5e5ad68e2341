"""The native reader and decoder against dpkt, and packets that come from scapy or dpkt."""

import random
from collections import Counter

import dpkt
import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, IPOption_NOP
from scapy.layers.inet6 import IPv6, IPv6ExtHdrDestOpt, IPv6ExtHdrHopByHop
from scapy.layers.l2 import ARP, GRE, LLC, SNAP, Dot1AD, Dot1Q, Dot3, Ether
from scapy.layers.ppp import PPP, PPPoE
from scapy.utils import rdpcap, wrpcap

from pathlens.errors import PathlensError
from pathlens.features import open_traffic
from pathlens.features.health import describe_capture

MACS = {"src": "02:00:00:00:00:01", "dst": "02:00:00:00:00:02"}
V4 = {"src": "192.0.2.1", "dst": "198.51.100.2"}
V6 = {"src": "2001:db8::1", "dst": "2001:db8::2"}
SEEN = """SELECT frame, src_port, dst_port, sum(length_bytes), min(tsval)
    FROM segments JOIN flows ON flows.id = flow_id WHERE frame NOT NULL GROUP BY ALL ORDER BY 1"""


def random_frame(rng, port):
    link = rng.choice(
        [
            Ether(**MACS),
            Ether(**MACS) / Dot1Q(),
            Ether(**MACS) / Dot1AD() / Dot1Q(),
            Ether(**MACS) / PPPoE() / PPP(),
            Dot3(**MACS) / LLC() / SNAP(),
            Ether(**MACS) / IP(**V4) / GRE(key_present=rng.random() < 0.5),
            Ether(**MACS) / IP(**V4),
        ]
    )
    network = rng.choice(
        [
            IP(**V4),
            IP(**V4, options=[IPOption_NOP()] * 8),
            IPv6(**V6),
            IPv6(**V6) / IPv6ExtHdrHopByHop() / IPv6ExtHdrDestOpt(),
        ]
    )
    options = [("NOP", None), ("Timestamp", (rng.getrandbits(32), 0)), ("SAck", (1, 2))]
    tcp = TCP(sport=port, flags="A", options=rng.sample(options, rng.randrange(4)))
    payload = rng.randbytes(rng.randrange(1, 1200))
    others = [Ether(**MACS) / ARP(hwsrc=MACS["src"], psrc=V4["src"]), link / IP(**V4) / ICMP()]
    others.append(link / network / UDP(sport=port, dport=9) / payload)
    return link / network / tcp / payload if rng.random() < 0.8 else rng.choice(others)


def seen_by_dpkt(path):
    """Each data segment as in `SEEN`. Its length comes from the IP header, as captures are cut."""
    with path.open("rb") as file:
        for number, (_, data) in enumerate(dpkt.pcap.Reader(file), 1):
            layer, ip = dpkt.ethernet.Ethernet(data), None
            while isinstance(layer, dpkt.Packet) and not isinstance(layer, dpkt.tcp.TCP):
                ip, layer = layer, layer.data
            if not isinstance(layer, dpkt.tcp.TCP):
                continue
            is_v4 = isinstance(ip, dpkt.ip.IP)
            tcp_bytes = ip.len - 4 * ip.hl if is_v4 else ip.plen - len(ip.headers_str()[1])
            stamps = dict(filter(None, dpkt.tcp.parse_opts(layer.opts))).get(8)
            if payload_bytes := tcp_bytes - 4 * layer.off:
                tsval = stamps and int.from_bytes(stamps[:4])
                yield number, layer.sport, layer.dport, payload_bytes, tsval


def seen_natively(source):
    with open_traffic([source]) as traffic:
        return traffic.store.connection.execute(SEEN).fetchall()


def flows_of(source):
    with open_traffic([source]) as traffic:
        return traffic.flows


@pytest.fixture(scope="module")
def real(plain_pcap, samples):
    return plain_pcap(samples / "both-ends-sender.pcap.zst")


def test_random_frames_decode_as_in_dpkt(tmp_path):
    rng = random.Random(1)
    frames = [Ether(bytes(random_frame(rng, port))) for port in range(20_000, 20_300)]
    for number, frame in enumerate(frames):
        frame.time = number / 1000
    wrpcap(str(tmp_path / "random.pcap"), frames, linktype=1)
    want = list(seen_by_dpkt(tmp_path / "random.pcap"))
    assert len(want) > 200
    assert seen_natively(tmp_path / "random.pcap") == want


def test_a_real_capture_decodes_as_in_dpkt(real):
    assert seen_natively(real) == list(seen_by_dpkt(real))


def test_dpkt_packets_give_the_flows_of_their_file(real):
    want = flows_of(real)
    with real.open("rb") as file:
        assert flows_of(dpkt.pcap.Reader(file)) == want
        file.seek(0)
        parsed = [(at, dpkt.ethernet.Ethernet(data)) for at, data in dpkt.pcap.Reader(file)]
    assert flows_of(parsed) == want
    for _, frame in parsed:
        frame.ip.sum = 0  # As checksum offload leaves it.
    assert flows_of((at, frame.ip) for at, frame in parsed) == want


def test_scapy_packets_give_the_flows_of_their_file(real, tmp_path):
    packets = rdpcap(str(real), count=1500)
    wrpcap(str(tmp_path / "start.pcap"), packets)
    want = flows_of(tmp_path / "start.pcap")
    assert want[0].data_bytes > 500_000
    assert flows_of(packets) == want


def test_scapy_packets_may_start_at_different_layers():
    packets = [
        Ether(**MACS) / IP(**V4) / TCP() / b"abc",
        IPv6(**V6) / TCP() / b"de",
        IP(**V4) / ICMP(),
    ]
    with open_traffic([packets]) as traffic:
        assert Counter(flow.data_bytes for flow in traffic.flows) == {3: 1, 2: 1}
        assert describe_capture(traffic).skipped == {"ICMP": 1}


@pytest.mark.parametrize("stranger", [TCP(), 7, ("noon", b""), (0, "text")])
def test_what_is_no_packet_is_refused_by_its_place(stranger):
    with pytest.raises(PathlensError, match="Packet 2, a"):
        flows_of([IP(**V4) / TCP(), stranger])
