"""Ctrl-C while the native core works. Each case runs in a fresh process."""

import subprocess
import sys

import pytest

from pathlens import Scenario


def ended(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    return done.stdout, done.stderr


def test_ctrl_c_just_before_the_first_rows_is_no_panic(tmp_path):
    capture = tmp_path / "short.pcap"
    Scenario(capacity_mbps=1, rtt_ms=20, duration_s=1).record(capture)
    program = """
import io, os, signal, sys, threading
import pathlens
from pathlens.ingest.captures import CaptureStream

class Interrupted(io.FileIO):
    def read(self, size=-1):
        chunk = super().read(size)
        if not chunk and threading.current_thread() is not threading.main_thread():
            os.kill(os.getpid(), signal.SIGINT)
        return chunk

signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    pathlens.load(CaptureStream("piped", Interrupted(sys.argv[1])))
except KeyboardInterrupt:
    print("interrupted")
"""
    assert ended(program, capture) == ("interrupted\n", "")


@pytest.mark.parametrize("call", ["simulate_all([endless] * 3)", "record(endless)"])
def test_ctrl_c_stops_a_simulation(call):
    program = f"""
import signal
from pathlens.path.wiring import Connection, Link, Wiring
from pathlens.path.simulator import record, simulate_all

endless = Wiring(60_000, [Link(1000, 1), Link()], [Connection([0], [1], captured=False)])
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.3)
    {call}
except KeyboardInterrupt:
    print("interrupted")
"""
    assert ended(program) == ("interrupted\n", "")
