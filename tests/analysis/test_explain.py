"""Real programs on Linux, each slowed or broken by one known thing."""

import subprocess
from pathlib import Path
from typing import NamedTuple

import pytest

import pathlens
from benchmarks import floods

CAPTURES = sorted(Path(__file__).with_name("programs").glob("*.pcap.zst"))


class Truth(NamedTuple):
    cause: str | None
    side: str | None = None
    outcome: str = "completed"
    #: Of a rerun without the cause.
    without_s: float | None = None


TRUTHS = {
    "black-hole": Truth("mtu-black-hole", "network"),
    "black-hole-of-a-whole-answer": Truth("mtu-black-hole", "network", without_s=0.42),
    "black-hole-hang": Truth("mtu-black-hole", "network", "stalled"),
    "client-time": Truth("client-time", "client", without_s=1.7),
    "idle-timeout": Truth(None, outcome="stalled"),
    "lost-syn": Truth("handshake", "network", without_s=0.39),
    "nagle": Truth("nagle", without_s=0.11),
    "paced-writer": Truth("application", "client"),
    "queries": Truth("round-trips", "application"),
    "receive-window": Truth("receive-window", "client", without_s=1.95),
    "refused": Truth("handshake", "server", "refused"),
    "send-buffer": Truth("send-buffer", "server", without_s=2.28),
    "server-time-closing": Truth("server-time", "server", without_s=1.88),
    "slow-reader": Truth("slow-reader"),
    "slow-start": Truth("slow-start", "protocol"),
    "tail-loss": Truth("timeouts", "network", without_s=0.41),
    "unanswered": Truth("handshake", outcome="unanswered"),
}


def named(name):
    return next(it for it in CAPTURES if it.name.startswith(name))


def longest(source):
    with pathlens.load(source) as trace:
        return max(trace.explain().conversations, key=lambda it: it.duration_s)


@pytest.fixture(scope="module")
def slow_service(samples):
    return samples / "programs/slow-service.pcap.zst"


@pytest.mark.parametrize("capture", CAPTURES, ids=lambda it: it.name.partition(".")[0])
def test_the_cause_is_named_at_either_end_and_the_time_adds_up(capture):
    truth, said = TRUTHS[capture.name.partition("-at-")[0]], longest(capture)
    assert said.outcome == truth.outcome
    assert sum(said.seconds.values()) == pytest.approx(said.duration_s, abs=1e-4)
    assert truth.cause in (said.cause, None)
    assert truth.side in (said.side, None)
    if truth.without_s:
        assert said.duration_without_s == pytest.approx(truth.without_s, abs=0.1 * said.duration_s)


@pytest.mark.parametrize(
    ("name", "remedy"),
    [("nagle", "TCP_NODELAY"), ("send-buffer", "SO_SNDBUF"), ("black-hole-at", "clamp the MSS")],
)
def test_the_remedy_fits_the_cause(name, remedy):
    assert remedy in longest(named(name)).remedies[0]


def test_a_lost_tail_leaves_no_hole_and_is_counted_at_the_receiver_too():
    # Three gaps in the IP ids end at a bare ACK, and may as well have been lost ACKs.
    for end, lost in ("server", 13), ("client", 10):
        with pathlens.load(named(f"tail-loss-at-{end}")) as trace:
            assert sum(it.lost_segments for it in trace.flows().flows) == lost


def test_an_idle_client_is_no_fault():
    said = longest(named("client-time"))
    assert said.nothing_wrong
    assert said.lost_s < 0.15 * said.duration_s


def test_a_few_slow_requests_among_fast_ones_are_pointed_out(slow_service):
    turns = longest(slow_service).turns
    assert turns.slow_count == 4
    assert turns.server_time.p50_s < 0.02
    assert turns.server_time.max_s == pytest.approx(2, abs=0.3)


def test_a_servers_time_is_no_queue_and_requests_have_no_limit(slow_service):
    with pathlens.load(slow_service) as trace:
        flows = trace.flows().flows
    assert max(it.queue_delay_ms or 0 for it in flows) < 2
    assert {it.limit for it in flows} == {None}


def test_a_stalls_filter_finds_its_frames_in_wireshark(slow_service, program):
    stall = longest(slow_service).stalls[0]
    fields = ["-T", "fields", "-e", "frame.time_relative"]
    command = [program("tshark"), "-r", slow_service, "-Y", stall.wireshark_filter, *fields]
    first_s, *_, last_s = map(float, subprocess.check_output(command).split())
    assert (stall.cause, stall.waiting) == ("server-time", "client")
    assert last_s == pytest.approx(stall.start_s + stall.duration_s, abs=1e-3)
    assert first_s == pytest.approx(stall.start_s, abs=0.05)


@pytest.mark.parametrize("store", ["store.duckdb", "dataset.parquet"])
def test_a_store_answers_as_its_capture_does(slow_service, run, tmp_path, store):
    run("ingest", slow_service, "--db", tmp_path / store)
    assert longest(tmp_path / store) == longest(slow_service)


def test_tcptraces_graphs_name_the_same_cause(program, slow_service, tmp_path):
    subprocess.run([program("zstd"), "-qd", slow_service, "-o", tmp_path / "plain"], check=True)
    subprocess.run([program("tcptrace"), "-qnS", "plain"], cwd=tmp_path, check=True)
    (tmp_path / "plain").unlink()
    said = longest(tmp_path)
    assert said.cause == "server-time"
    assert said.seconds["server-time"] == pytest.approx(8.3, abs=0.3)


def test_a_time_window_holds_only_its_own_seconds(slow_service):
    with pathlens.load(slow_service) as trace:
        (said,) = trace.between(3.2, 4.2).explain().conversations
    assert said.seconds == {"server-time": pytest.approx(1)}


def test_a_connection_that_carried_nothing_is_a_row():
    with pathlens.load(named("unanswered")) as trace:
        assert trace.sql("SELECT DISTINCT outcome FROM connections").fetchall() == [("unanswered",)]
        assert trace.sql("SELECT DISTINCT event FROM connection_events").fetchall() == [
            ("syn-retry",)
        ]


def test_the_first_screen_leads_with_the_diagnosis(run, slow_service, tmp_path):
    screen = run("analyze", slow_service, "-o", tmp_path).stdout
    assert screen.index("time to answer") < screen.index("1 refused") < screen.index("Capture")
    assert "Limit" not in screen


def test_a_busy_capture_is_counted_whole(tmp_path):
    floods.write(tmp_path / "busy.pcap", floods.short_connections, 3000)
    with pathlens.load(tmp_path / "busy.pcap") as trace:
        result = trace.explain(top=10)
    assert (result.overview.conversations, result.overview.servers) == (3000, 1)
    assert result.overview.data_bytes == 3000 * floods.SEGMENT_BYTES
    assert len(result.conversations) == 10
    assert "2,990 conversations counted but not listed" in result.left_out[0]


def test_the_end_of_an_iperf3_run_is_no_failure_and_its_idle_control_no_stall():
    with pathlens.load(Path(__file__).parents[1] / "ingest/hosts/pmtu-1500-1420.pcap.zst") as trace:
        (run,) = trace.explain().conversations
    assert (run.outcome, run.cause, run.stalls) == ("completed", "congestion", [])
    assert "failed" not in run.sentence
    assert not any("crash" in remedy for remedy in run.remedies)


@pytest.mark.parametrize("end", ["client", "server"])
def test_the_size_that_passed_a_black_hole_is_not_the_one_that_vanished(end):
    with pathlens.load(CAPTURES[0].with_name(f"black-hole-at-{end}.pcap.zst")) as trace:
        ((passes_bytes,),) = trace.sql("SELECT max(black_hole_passes_bytes) FROM flows").fetchall()
    assert 1000 < passes_bytes < 1400


def test_the_listed_conversations_hold_every_cause_of_lost_time(samples):
    captures = (samples.parent / "tests/analysis/programs").glob("*-at-client.pcap.zst")
    requests = (samples.parent / "tests/analysis/requests").glob("healthy*.pcap.zst")
    with pathlens.load(captures, requests) as trace:
        lost = trace.explain().overview.lost_seconds
        found = trace.explain(top=len(lost) + 1)
    assert len(found.conversations) < found.overview.conversations
    assert lost.keys() <= {cause for talk in found.conversations for cause in talk.seconds}


def test_streams_that_share_a_link_are_not_each_promised_all_of_it(samples):
    """Three carried 131 MB through 15 Mb/s, which takes 73 s without any loss."""
    with pathlens.load(samples / "parallel-transfer.pcap.zst") as trace:
        sharing = [talk for talk in trace.explain().conversations if talk.server_port < 5004]
    assert max(talk.duration_without_s for talk in sharing) > 70
    for talk in sharing:
        low_s, high_s = talk.fixes[0].duration_range_s
        assert talk.duration_without_s > 55 and low_s <= talk.duration_without_s <= high_s
