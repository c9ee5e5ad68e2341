import dpkt

from benchmarks.big_capture import write


def test_waves_of_short_connections_are_distinct_and_in_time_order(program, tmp_path):
    program("zstd")
    path = tmp_path / "short.pcap"
    write(path, "short", packets=12_000)
    with path.open("rb") as pcap:
        packets = [(t, dpkt.ethernet.Ethernet(frame).data) for t, frame in dpkt.pcap.Reader(pcap)]
    times = [time for time, _ in packets]
    assert len(times) == 12_000
    assert times == sorted(times)
    assert len({ip.src for _, ip in packets if ip.data.flags == dpkt.tcp.TH_SYN}) == 600
    assert len({frozenset([ip.src, ip.dst]) for _, ip in packets}) == 600
