import gzip
import re

import pytest

from pathlens.errors import PathlensError, PathlensWarning
from pathlens.features import open_traffic
from pathlens.features.health import describe_capture

COLUMNS = {
    "total_packets": (120, 60),
    "unique_bytes_sent": (144800, 0),
    "actual_data_pkts": (103, 0),
    "actual_data_bytes": (149144, 0),
    "rexmt_data_pkts": (3, 0),
    "rexmt_data_bytes": (4344, 0),
    "SYN/FIN_pkts_sent": ("1/1", "1/1"),
    "mss_requested": (1460, 1460),
    "max_segm_size": (1448, 0),
    "data_xmit_time": ("1.500", "0.000"),
    "RTT_samples": (50, 2),
    "RTT_min": ("40.2", "0.1"),
    "RTT_avg": ("52.7", "0.1"),
}
HEADER = "conn_#,host_a,host_b,port_a,port_b,first_packet,last_packet," + "".join(
    f"{name}_a2b,{name}_b2a," for name in COLUMNS
)
ROW = "1,192.0.2.1,198.51.100.2,40000,5001,1700000000.5000 , 1700000002.250000 ," + "".join(
    f"{a:>15},{b:>15}," for a, b in COLUMNS.values()
)
TABLE = f"#180 packets seen, 180 TCP packets traced\n{HEADER}\n\n{ROW}\n"
SEMICOLONS = re.sub(r"(?<=\d)\.(?=\d+ *;)(?<!\.\d\.)(?<!\.100\.)", ",", TABLE.replace(",", ";"))

SAVED_AGAIN = {
    "tabs": TABLE.replace(",", "\t").encode(),
    "semicolons and decimal commas": SEMICOLONS.encode(),
    "BOM and CRLF": TABLE.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": TABLE.encode("utf-16"),
    "title and empty rows": f"Run 7 in Zürich,,,\n,,,\n{TABLE},,,,\n".encode("cp1252"),
    "quoted cells": re.sub(r" *([^,\n]+?) *,", r'"\1",', f"{HEADER}\n{ROW}").encode(),
    "thousands separators": TABLE.replace("144800", '"144,800"').encode(),
    "a pair turned into a date": TABLE.replace("1/1", "01-Jan").encode(),
    "columns reversed": "\n".join(",".join(it.split(",")[::-1]) for it in (HEADER, ROW)).encode(),
    "gzip": gzip.compress(TABLE.encode()),
}


def flows_of(*inputs):
    with open_traffic(inputs) as traffic:
        return traffic.flows


@pytest.fixture
def saved(tmp_path):
    def save(content, name="output"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


def test_a_table_fills_what_it_holds_and_says_what_needs_more(saved):
    with open_traffic([saved(TABLE)]) as traffic:
        (flow,), capture = traffic.flows, describe_capture(traffic)
    assert (flow.src, flow.dst_port, flow.vantage) == ("192.0.2.1", 5001, "sender")
    assert (flow.data_bytes, flow.data_segments, flow.retransmitted_segments) == (144800, 103, 3)
    assert (flow.rtt_min_ms, flow.queue_delay_ms, flow.duration_s) == (40.2, 12.5, 1.5)
    assert (flow.lost_segments, flow.reordered_segments, flow.max_window_bytes) == (None,) * 3
    assert (capture.frames, capture.tcp_connections, capture.tcp_payload_bytes) == (180, 1, 149144)
    assert capture.start_ns == 1_700_000_000_005_000_000
    assert "tcptrace-outline" in [finding.code for finding in capture.health]


@pytest.mark.parametrize("form", SAVED_AGAIN)
def test_a_table_reads_the_same_from_a_spreadsheet(saved, form):
    assert flows_of(saved(SAVED_AGAIN[form])) == flows_of(saved(TABLE, "clean"))


@pytest.mark.parametrize(
    ("good", "bad", "complaint"),
    [
        ("144800", "1.4E+05", "line 4: 'unique bytes sent' is '1.4E.05', which is not a number"),
        ("144800", "", "no 'unique bytes sent'"),
        ("40000", "99999", "not a known port"),
        ("40.2", "40,2", "35 cells for 33 columns"),
        ("\n\n", "\n" + "x" * 70_000, "line 3: over 65,536 characters"),
    ],
    ids=["rounded", "missing", "port", "shifted", "long line"],
)
def test_a_spoiled_table_is_refused(saved, good, bad, complaint):
    with pytest.raises(PathlensError, match=complaint):
        flows_of(saved(TABLE.replace(good, bad)))


def test_a_table_is_read_up_to_a_cut(saved):
    with pytest.warns(PathlensWarning, match="cut off after connection 1"):
        assert len(flows_of(saved(TABLE + ROW[:150]))) == 1


def test_a_table_may_be_piped_in(ask):
    assert ask("flows", "-", input=TABLE.encode())["flows"][0]["data_bytes"] == 144800


@pytest.mark.parametrize("options", [[], ["--csv"], ["--tsv"], ["-W", "-u"]])
def test_real_totals_agree_with_the_capture(tcptrace, samples, options):
    capture = samples / "both-ends-sender.pcap.zst"
    (want,), (got,) = flows_of(capture), flows_of(tcptrace(capture, "-nlr", *options))
    same = ["src", "dst_port", "vantage", "data_bytes", "mss_bytes", "sack", "max_window_bytes"]
    assert [getattr(got, name) for name in same] == [getattr(want, name) for name in same]
    assert got.retransmitted_segments == want.retransmitted_segments
    assert got.data_segments == pytest.approx(want.data_segments, rel=0.01)
    assert got.rtt_min_ms == pytest.approx(want.base_rtt_ms, abs=0.1)


def test_one_run_saved_twice_counts_once(tcptrace, samples, saved):
    capture = samples / "both-ends-sender.pcap.zst"
    runs = [tcptrace(capture, *options) / "output.txt" for options in (["-nl"], ["-nlr", "--csv"])]
    (flow,) = flows_of(*(saved(path.read_bytes(), path.parent.name) for path in runs))
    assert flow.rtt_min_ms is not None


def test_the_brief_listing_gives_counts_and_no_flows(saved):
    brief = "9 packets seen, 8 TCP packets traced\n  1: a:1 - b:2 (a2b)    5>    3<  (complete)\n"
    with pytest.warns(PathlensWarning, match="-nlr"), open_traffic([saved(brief)]) as traffic:
        capture = describe_capture(traffic)
        assert (capture.frames, capture.tcp_connections, traffic.flows) == (9, 1, [])


def test_raw_rtt_samples_span_a_sequence_wrap(saved):
    (flow,) = flows_of(saved("4294966296 40\n4294967000 50\n1000 60\n", "c2d_rttraw.dat"))
    assert (flow.src, flow.dst, flow.data_bytes) == ("c", "d", 2000)
    assert (flow.rtt_min_ms, flow.rtt_mean_ms, flow.lost_segments) == (40, 50, None)
