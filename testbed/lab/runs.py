"""Run a scenario in real time, and keep it only if the machine kept up."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from testbed.lab import emulator
from testbed.lab.answers import Json, answer_key
from testbed.lab.clock import with_clock
from testbed.lab.network import TUN, Network, network_for
from testbed.programs import ROOT, LabError, output_of, require
from testbed.scenario import FIRST_CROSS_PORT, FIRST_PORT, CapturePoint, Scenario

ATTEMPTS = 3
MOST_LATE_EVENTS = 0.03  # share of the emulator's events that ran over 2 ms late
LEAST_UTILISATION = 0.75  # of a bottleneck; CoDel can hold a congested one at 80%
SETTLE_S = 1.5  # the kernel can take a second to bring a link up, and tcpdump to see a packet
STARTUP_POLL_S = 0.05
DEFAULT_CAPTURE: list[CapturePoint] = ["sender"]
DEFAULT_SNAPLEN = 128
CAPTURE_BUFFER_KIB = 16_384
# Real-time priorities, so that other work on the machine delays neither links nor senders.
EMULATOR_PRIORITY, HOST_PRIORITY = 10, 5


class OverloadError(LabError):
    """The machine fell behind, so the captures do not show the scenario."""


def check_machine() -> None:
    if sys.platform != "linux" or os.geteuid() != 0:
        raise LabError("running scenarios needs Linux and root, to make network namespaces")
    require("gcc", "ip", "sysctl", "ethtool", "chrt", "tcpdump", "zstd")


def run(scenario: Scenario, folder: Path | None = None, bottlenecks: Sequence[str] = ()) -> Json:
    """Return the answer key, and write the captures into `folder` if there is one.

    The run counts only if the senders kept the links named in `bottlenecks` busy.
    """
    for _ in range(ATTEMPTS - 1):
        try:
            return _run_once(scenario, folder, bottlenecks)
        except OverloadError as overload:
            print(f"{overload}; running it again", file=sys.stderr)
    return _run_once(scenario, folder, bottlenecks)


def _run_once(scenario: Scenario, folder: Path | None, bottlenecks: Sequence[str]) -> Json:
    points = scenario.get("capture", DEFAULT_CAPTURE) if folder else []
    with TemporaryDirectory() as scratch:
        work = Path(scratch)
        emulator.build(work / "linkemu")
        with network_for(scenario) as network:
            _play(scenario, network, points, work)
        truth = answer_key(scenario, emulator.parse_log((work / "log").read_text()))
        check_kept_up(truth, bottlenecks)
        if folder:
            for point in points:
                _save_capture(scenario, point, work, folder)
        return truth


def check_kept_up(truth: Json, bottlenecks: Sequence[str]) -> None:
    if (late := truth["late_event_share"]) > MOST_LATE_EVENTS:
        raise OverloadError(f"the emulator ran {late:.0%} of its events late")
    for name in bottlenecks:
        if (used := truth["queues"].get(name, {}).get("utilisation", 0)) < LEAST_UTILISATION:
            raise OverloadError(f"the senders filled only {used:.0%} of link {name}")


def _play(scenario: Scenario, network: Network, points: list[CapturePoint], work: Path) -> None:
    (work / "config").write_text(emulator.configuration(scenario))
    (work / "scenario").write_text(json.dumps(scenario))
    linkemu = [work / "linkemu", TUN, work / "config", work / "log", scenario.get("seed", 0)]
    python = ["env", f"PYTHONPATH={ROOT}", sys.executable]
    hosts = ["chrt", "--rr", HOST_PRIORITY, *python, "-m", "testbed.lab.hosts"]
    listeners = [
        network.router.command("chrt", "--fifo", EMULATOR_PRIORITY, *linkemu),
        network.receiver.command(*hosts, "server", work / "scenario"),
        *(getattr(network, point).command(*_tcpdump(scenario, work / point)) for point in points),
    ]
    with ExitStack() as running:
        for command in listeners:
            running.enter_context(_listening(command))
        time.sleep(SETTLE_S)
        network.sender.run(*hosts, "client", work / "scenario")
        time.sleep(SETTLE_S)


def _tcpdump(scenario: Scenario, pcap: Path) -> list[object]:
    return [
        *("tcpdump", "-Z", "root", "-B", CAPTURE_BUFFER_KIB, "-w", pcap),
        *("-i", scenario.get("interface", "eth0"), "-s", scenario.get("snaplen", DEFAULT_SNAPLEN)),
        f"portrange {FIRST_PORT}-{FIRST_CROSS_PORT - 1}",
    ]


@contextmanager
def _listening(command: list[str]) -> Iterator[None]:
    """Keep a program running, from the moment it says that it is listening."""
    with TemporaryFile() as errors, subprocess.Popen(command, stderr=errors) as process:

        def said() -> str:
            return os.pread(errors.fileno(), 1 << 16, 0).decode(errors="replace").strip()

        try:
            while process.poll() is None and "listening" not in said():
                time.sleep(STARTUP_POLL_S)
            if process.poll() is None:
                yield
            if process.poll() is not None:
                raise LabError(said().rpartition("\n")[2] or f"`{' '.join(command)}` stopped")
        finally:
            process.terminate()
        process.wait()
        if dropped := re.search(r"[1-9]\d* packets? dropped by kernel", said()):
            raise OverloadError(f"tcpdump: {dropped[0]}")


def _save_capture(scenario: Scenario, point: CapturePoint, work: Path, folder: Path) -> None:
    pcap = (work / point).read_bytes()
    if point == "receiver" and "receiver_clock" in scenario:
        pcap = with_clock(pcap, scenario["receiver_clock"])
    folder.mkdir(parents=True, exist_ok=True)
    (folder / f"{point}.pcap.zst").write_bytes(output_of("nice", "zstd", "-12", feed=pcap))
