"""Graphs from real tcptrace runs, against the captures that they were drawn from."""

import numpy as np
import pytest

import pathlens
from pathlens.errors import PathlensError, PathlensWarning, UsageError
from pathlens.features import open_traffic
from pathlens.ingest.tcptrace import output

OBSERVED = [
    *("src", "src_port", "dst", "dst_port", "vantage", "mss_bytes", "max_window_bytes"),
    *("data_bytes", "data_segments", "retransmitted_segments"),
]
INFERRED = ["lost_segments", "spurious_retransmissions", "reordered_segments"]


def counts(source, names=OBSERVED + INFERRED):
    with open_traffic([source], keep="flows") as traffic:
        return sorted([getattr(flow, name) for name in names] for flow in traffic.flows)


def series(*inputs):
    with open_traffic(inputs) as traffic:
        return traffic.series(traffic.transfers[0].flows[0])


@pytest.fixture(scope="module")
def capture(samples):
    """Offload, loss, reordering and needless resends."""
    return samples / "both-ends-sender.pcap.zst"


@pytest.fixture(scope="module")
def graphs(tcptrace, capture):
    return tcptrace(capture, "-nSRTN")


def test_graphs_give_the_flows_of_the_capture(capture, graphs):
    assert counts(graphs, names=OBSERVED) == counts(capture, names=OBSERVED)


def test_graphs_give_the_series_of_the_capture(capture, graphs):
    want, got = series(capture), series(graphs)
    assert want.lost.any() and want.reordered.any()
    for name in ("offset", "frame", "resent"):
        np.testing.assert_array_equal(getattr(got, name), getattr(want, name), err_msg=name)
    # Only TCP timestamps show that a late segment arrived and was refused. Graphs have none.
    with open_traffic([capture]) as traffic:
        refused = traffic.store.columns("SELECT stream_offset FROM segments WHERE rule = 'refused'")
    shown = ~np.isin(want.offset, refused["stream_offset"])
    assert shown.mean() > 0.999
    for name in ("lost", "spurious", "reordered"):
        np.testing.assert_array_equal(getattr(got, name)[shown], getattr(want, name)[shown], name)
    np.testing.assert_allclose(got.time_s, want.time_s, atol=2e-6)
    for name in ("rtt_ms", "queue_delay_ms"):
        errors_ms = np.abs(getattr(got, name) - getattr(want, name))
        assert np.isfinite(errors_ms).sum() > 0.95 * np.isfinite(getattr(want, name)).sum()
        assert np.nanquantile(errors_ms, 0.9) < 0.1


def test_the_senders_graph_is_enough(graphs):
    assert counts(graphs / "a2b_tsg.xpl") == counts(graphs)


@pytest.mark.parametrize("options", ["-M", "-zxy", "--noshowzerolensegs", "--showrttdongles"])
def test_drawing_options_change_no_count(tcptrace, capture, graphs, options):
    assert counts(tcptrace(capture, "-nS", options)) == counts(graphs)


def test_graphs_from_the_receiver_show_its_reordering(tcptrace, samples):
    capture = samples / "both-ends-receiver.pcap.zst"
    want, got = series(capture).flow, series(tcptrace(capture, "-nS")).flow
    assert (got.vantage, got.data_bytes) == ("receiver", want.data_bytes)
    assert got.lost_segments == pytest.approx(want.lost_segments, rel=0.15)
    assert got.reordered_segments == pytest.approx(want.reordered_segments, rel=0.15)


def test_detect_fit_and_whatif_answer_as_from_the_capture(tcptrace, samples):
    def answers(source):
        with pathlens.load(source) as trace:
            pairs, paths = trace.detect().pairs, trace.fit().paths
            findings = [(it.verdict, it.kind) for it in pairs], [it.model for it in paths]
            return *findings, trace.whatif(pathlens.Change(streams=4)).prediction.goodput_mbps

    capture = samples / "false-sharing.pcap.zst"
    want, got = answers(capture), answers(tcptrace(capture, "-nS"))
    assert got[0] == want[0] == [("false-shared", "disjoint")]
    assert [type(model) for model in got[1]] == [type(model) for model in want[1]] != []
    assert got[2] == pytest.approx(want[2], rel=0.1)


def test_connections_with_relative_times_are_not_taken_for_concurrent(tcptrace, samples):
    folder = tcptrace(samples / "false-sharing.pcap.zst", "-nS", "-zx")
    with pytest.warns(PathlensWarning, match="without -z"), open_traffic([folder]) as traffic:
        first, second, *_ = sorted(traffic.flows, key=lambda flow: flow.start_s)
    assert first.start_s + first.duration_s < second.start_s


def test_host_and_service_names_are_kept(graphs, tmp_path):
    lines = (graphs / "a2b_tsg.xpl").read_text().splitlines(keepends=True)
    lines[2] = "alice.example:40000_==>_bob.example:443 (time sequence graph)\n"
    (tmp_path / "plot").write_text("".join(lines), newline="\r\n")
    assert counts(tmp_path / "plot")[0][:4] == ["alice.example", 40000, "bob.example", 443]


def test_a_graph_is_read_up_to_a_cut(graphs, tmp_path):
    whole = (graphs / "a2b_tsg.xpl").read_bytes()
    (tmp_path / "cut.xpl").write_bytes(whole[: len(whole) // 2])
    with pytest.warns(PathlensWarning, match="cut off"):
        part = series(tmp_path / "cut.xpl")
    assert 0.4 < part.flow.data_bytes / series(graphs).flow.data_bytes < 0.6


def test_an_rtt_graph_gives_delays_and_no_fates(capture, graphs):
    want, got = series(capture), series(graphs / "a2b_rtt.xpl")
    assert got.flow.rtt_min_ms == int(want.flow.base_rtt_ms)
    assert len(got.rtt_ms) > 1000
    assert np.all(np.diff(got.time_s) >= 0)
    np.testing.assert_array_equal(got.queue_delay_ms, got.rtt_ms - got.flow.rtt_min_ms)
    with open_traffic([graphs / "a2b_rtt.xpl"], from_s=5) as traffic:
        (late,) = traffic.flows
    assert late.start_s >= 5
    assert (late.lost_segments, late.data_segments, late.handshake_seen) == (None, None, None)


def test_an_rtt_graph_leaves_the_bytes_unknown(ask, graphs):
    (flow,) = ask("flows", graphs / "a2b_rtt.xpl")["flows"]
    assert (flow["data_bytes"], flow["goodput_mbps"]) == (None, None)


def test_a_folder_with_the_capture_too_counts_only_the_capture(capture, graphs, tmp_path):
    (tmp_path / "capture").write_bytes(capture.read_bytes())
    (tmp_path / "a2b_rtt.xpl").write_bytes((graphs / "a2b_rtt.xpl").read_bytes())
    assert counts(tmp_path) == counts(capture)


def test_what_graphs_cannot_answer_is_refused(graphs, monkeypatch):
    with pytest.raises(PathlensError, match="tcptrace -nlr -S"):
        counts(graphs / "a2b_tput.xpl")
    with pytest.raises(UsageError, match="acts on packets"):
        open_traffic([graphs], filter="tcp")
    monkeypatch.setattr(output, "MAX_PLOTTED_EVENTS", 1000)
    with pytest.raises(PathlensError, match=r"a2b_tsg\.xpl, line \d+: .*limit"):
        counts(graphs)
