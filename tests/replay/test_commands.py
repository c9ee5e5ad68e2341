"""The printed commands run as they stand, in a network namespace of the test's own."""

import subprocess

import pytest

from pathlens.replay.prediction import commands


@pytest.fixture
def in_namespace(program):
    def run(*lines):
        script = "\n".join(["ip link set lo up", *lines])
        shell = [program("unshare"), "--map-root-user", "--net", "sh", "-ec", script]
        return subprocess.run(shell, capture_output=True, text=True, timeout=60)

    program("tc")
    return run


def test_a_larger_window_and_another_sender_reach_iperf3(in_namespace, program):
    program("iperf3")
    steps = commands.allow_window(2**24) + commands.iperf3("127.0.0.1", 10, 2, "cubic")
    *settings, transfer = (step.command for step in steps)
    done = in_namespace(
        *settings,
        "timeout 30 iperf3 -s -1 -B 127.0.0.1 >/dev/null &",
        "until ss -Hltn | grep -q 5201; do sleep 0.05; done",
        f"{transfer} -V -t 1 -b 1M",
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count(str(2**25)) == 2
    assert "snd_tcp_congestion cubic" in done.stdout


def test_a_new_queue_leaves_the_shaper_in_place(in_namespace):
    (step,) = commands.set_queue("pfifo limit 77")
    shaper = "tc qdisc add dev lo root handle 1: tbf rate 1mbit burst 3000 limit 3000"
    shown = in_namespace(shaper, "DEV=lo PARENT=1:1", step.command, "tc qdisc show").stdout
    assert "tbf" in shown and "limit 77p" in shown
    assert "limit 77p" in in_namespace("DEV=lo PARENT=root", step.command, "tc qdisc show").stdout
    assert "DEV" in in_namespace(step.command).stderr


def test_iperf3_is_not_asked_for_more_streams_than_it_opens():
    assert commands.iperf3("192.0.2.1", 10, 128)
    assert not commands.iperf3("192.0.2.1", 10, 129)


def test_a_host_name_stays_one_word():
    (step,) = commands.iperf3("a; b", 10, 1)
    assert step.command == "iperf3 -c 'a; b' -t 10 -P 1"
