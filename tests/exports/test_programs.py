"""TCP runs across the exported programs, and its capture is held against the scenario."""

import subprocess
from dataclasses import replace
from functools import reduce

import numpy as np
import pytest

import pathlens
from pathlens import Change, Scenario, export
from pathlens.fit import Mmpp
from pathlens.path.model import AckPath, Exchange, PathModel, Stream, Topology
from pathlens.path.wiring import SendBuffer, Steps
from tests.exports.programs import figure, output_of, printed_commands

SECONDS = 40
#: Three timeouts in a row, each twice the last, take 1.7 s.
LONGEST_STALL_S = 2
#: Three standard deviations of one run's second half.
GOODPUT_TOLERANCE = 0.35


def path(**settings):
    return Scenario(rtt_ms=40, duration_s=SECONDS, **settings)


#: Each with the limit that its capture must show. Side by side, they need only one compilation.
PATHS = [
    ("systemic-loss", path(capacity_mbps=8, loss=0.02)),
    ("systemic-loss", path(capacity_mbps=4, loss=Mmpp.two_state(0.2, 0.03, 0.3))),
    ("policer", path(capacity_mbps=10, policer_mbps=1.5, policer_burst_bytes=40_000)),
    ("congestion", path(capacity_mbps=4, buffer_packets=25, competing_flows=2)),
]
FOUR_PATHS = reduce(Scenario.beside, (scenario for _, scenario in PATHS))


@pytest.fixture(scope="module")
def ns3(ns3_compiler, tmp_path_factory):
    def build(scenario):
        folder, source = tmp_path_factory.mktemp("ns3"), export(scenario, "ns3").text
        (folder / "loss-model.cc").write_text(source)
        *compiling, _ = printed_commands(source).replace("g++", "g++ -Wall -Werror").splitlines()
        output_of("sh", "-ec", "\n".join(compiling), cwd=folder)
        return lambda *more, **options: output_of(
            folder / "loss-model", *more, *(f"--{name}={it}" for name, it in options.items())
        )

    return build


@pytest.fixture(scope="module")
def ns2(program, tmp_path_factory):
    def build(scenario):
        script = tmp_path_factory.mktemp("ns2") / "loss-model.tcl"
        script.write_text(export(scenario, "ns2").text)

        def run(**options):
            words = [word for name, it in options.items() for word in (f"-{name}", str(it))]
            done = subprocess.run([program("ns"), script, *words], capture_output=True, text=True)
            assert (done.returncode, done.stderr) == (0, "")
            return done.stdout

        return run

    return build


@pytest.fixture(scope="module")
def four_in_ns3(ns3):
    return ns3(FOUR_PATHS)


@pytest.fixture(scope="module")
def four_in_ns2(ns2):
    return ns2(FOUR_PATHS)


def by_port(trace):
    return sorted(trace.flows(), key=lambda flow: flow.dst_port)


def keeps_pace(trace):
    """Whether each stream's second half is as fast as in pathlens's own simulator."""
    expected = np.mean([run.stream_goodputs_mbps for run in FOUR_PATHS.sweep([Change()])], axis=0)
    late_bytes = [
        series.length_bytes[series.delivered & (series.time_s > SECONDS / 2)].sum()
        for series in map(trace.series, by_port(trace))
    ]
    return abs(8e-6 * np.array(late_bytes) / (SECONDS / 2) / expected - 1) < GOODPUT_TOLERANCE


@pytest.mark.parametrize("built", ["four_in_ns3", "four_in_ns2"])
def test_tcp_crosses_each_path_without_stalling_and_meets_its_limit(built, request, tmp_path):
    printed = request.getfixturevalue(built)(pcap=tmp_path / "sender.pcap")

    with pathlens.load(tmp_path / "sender.pcap") as trace:
        flows = by_port(trace)
        assert keeps_pace(trace).all()
        assert "Health" not in str(trace.flows())
    assert figure("longest_stall_s", printed) < LONGEST_STALL_S
    assert [flow.limit for flow in flows] == [limit for limit, _ in PATHS]
    assert flows[2].policer_mbps == pytest.approx(1.5, rel=0.05)
    assert flows[3].queue_delay_ms > 40  # Its full queue takes 75 ms.
    captured_mbps = sum(flow.goodput_mbps for flow in flows)
    assert figure("goodput_mbps", printed) == pytest.approx(captured_mbps, rel=0.02)
    assert figure("lost", printed) == pytest.approx(sum(it.lost_segments for it in flows), rel=0.05)


def test_a_sender_that_times_out_before_each_delayed_ack_is_noticed(four_in_ns3, tmp_path):
    timers = "--ns3::TcpSocket::DelAckTimeout=200ms", "--ns3::TcpSocketBase::ClockGranularity=1ms"
    four_in_ns3(*timers, cc="ns3::TcpCubic", pcap=tmp_path / "sender.pcap")

    with pathlens.load(tmp_path / "sender.pcap") as trace:
        assert not keeps_pace(trace).all()


def test_a_stall_is_printed(ns2):
    outages = path(capacity_mbps=1, loss=Mmpp.two_state(2, 5, 1))
    assert figure("longest_stall_s", ns2(outages)()) > LONGEST_STALL_S


def work_over_odd_links():
    """What only a calibration can hold: requests and answers, two queues in a row, odd links."""
    turns = (Exchange(0.05, 1, 60_000),) * 8
    first = PathModel(
        30,
        (Stream(30, exchanges=turns), Stream(50, size_bytes=1_500_000, after=0)),
        capacity_mbps=6,
        buffer_packets=60,
        aqm="codel",
        background_mbps=1,
        rate_factors=Steps(0.5, (0.7, 1.3) * 10),
        burst_bytes=15_000,
        jitter_ms=3,
        detour_ms=Steps(3, (0, 20)),
        ack_path=AckPath(2, Steps(1, (0, 10) * 5)),
    )
    slow = Stream(40, size_bytes=500_000, app_mbps=1, window_bytes=30_000)
    second = replace(first, streams=(slow,), capacity_mbps=2, aqm="red", batch_wait_ms=2)
    return Scenario._of(Topology((first, second), frozenset({1})))


@pytest.mark.parametrize("simulator", ["ns3", "ns2"])
def test_a_fixed_amount_of_work_takes_as_long(simulator, request):
    scenario = work_over_odd_links()
    expected_s = np.mean([run.duration_s for run in scenario.sweep([Change()])])

    printed = request.getfixturevalue(simulator)(scenario)()

    assert figure("seconds", printed) == pytest.approx(expected_s, rel=0.25)


@pytest.mark.parametrize("simulator", ["ns3", "ns2"])
def test_small_windows_and_buffers_hold_their_streams_back(simulator, request, tmp_path):
    """The round trip is 20 ms, and on average 15, 5 and 10 more."""
    small = PathModel(20, (Stream(20, window_bytes=14_480),), 20, 100, jitter_ms=10)
    small = replace(small, detour_ms=Steps(1, (15,) * 20), ack_path=AckPath(0, Steps(0.4, (5,))))
    sleepy = replace(small, streams=(Stream(20, send_buffer=SendBuffer(60_000, 6000)),))
    scenario = Scenario._of(Topology((small, sleepy)))

    request.getfixturevalue(simulator)(scenario)(pcap=tmp_path / "sender.pcap")

    with pathlens.load(tmp_path / "sender.pcap") as trace:
        windowed, buffered = (flow.goodput_mbps for flow in by_port(trace))
    assert windowed == pytest.approx(8e-6 * 14_480 / 0.05, rel=0.2)
    assert buffered == pytest.approx(scenario.run().stream_goodputs_mbps[1], rel=0.2)


def test_what_a_target_lacks_is_said_with_its_effect():
    rivals = PATHS[3][1]
    (caveat,) = export(rivals, "netem").caveats

    assert "Competing traffic is left out" in caveat
    assert figure("from", caveat) == pytest.approx(4 / 3, rel=0.3)
    assert figure("Mb/s to", caveat) == pytest.approx(4, rel=0.1)
    assert export(rivals, "ns3").caveats == ()


@pytest.mark.parametrize("scenario", [FOUR_PATHS, work_over_odd_links()], ids=["bulk", "work"])
def test_the_namespace_script_is_valid_bash(scenario, program):
    output_of(program("bash"), "-n", input=export(scenario, "netns").text)


@pytest.fixture
def in_namespaces(program, tmp_path):
    """Runs commands beside the script. tc is a stand-in that keeps its arguments, since many
    kernels have no netem."""
    (tmp_path / "path.sh").write_text(export(FOUR_PATHS, "netns").text)
    (tmp_path / "tc").write_text('#!/bin/sh\necho "$@" >>told\n[ "$3" != -batch ] || cat >>told\n')
    (tmp_path / "tc").chmod(0o755)
    program("iperf3"), program("ethtool")

    def run(command):
        commands = f"""mount -t tmpfs run /run; PATH=$PWD:$PATH
            {command} 2>&1 || echo status $?
            echo namespaces $(ip netns list | wc -l)"""
        alone = [program("unshare"), "--map-root-user", "--net", "--mount"]
        return output_of(*alone, "sh", "-ec", commands, cwd=tmp_path)

    return run


def test_the_namespace_script_stops_when_a_helper_fails(in_namespaces, program, tmp_path):
    """Like BusyBox's, this awk has no mathematics."""
    awk = f'#!/bin/sh\ncase "$*" in *sqrt*) exit 1;; esac\nexec {program("awk")} "$@"\n'
    (tmp_path / "awk").write_text(awk)
    (tmp_path / "awk").chmod(0o755)

    printed = in_namespaces("bash path.sh sleep 30")

    assert "this failed: bursts" in printed
    assert (figure("status", printed), figure("namespaces", printed)) == (1, 0)


def test_the_namespace_script_runs_a_command_and_leaves_nothing_behind(in_namespaces, tmp_path):
    printed = in_namespaces(
        "bash path.sh -p 'iperf3 -s -1' sh -c 'iperf3 -c $PEER -n 1M && exit 7'"
    )

    assert (figure("status", printed), figure("namespaces", printed)) == (7, 0)
    told = (tmp_path / "told").read_text()
    for setting in ("netem loss random 2%", "netem loss 30.0", "tbf rate 1514000", "limit 25"):
        assert setting in told
