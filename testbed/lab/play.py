"""Play a scenario on this kernel. The guest runs this as `play WORK`.

WORK holds `scenario`, `linkemu` and its `config`, and gains its `log` and a pcap for each capture.
"""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryFile

from testbed.lab.network import RECEIVER_PREFIXES, TUN, network_for
from testbed.lab.qdiscs import add_qdiscs, varying_rates
from testbed.programs import ROOT, LabError
from testbed.scenario import DNS_PORT, FIRST_CROSS_PORT, FIRST_PORT, Scenario

PROGRAMS = ("ip", "tc", "sysctl", "ethtool", "chrt", "tcpdump", "env", "tee")
SETTLE_S = 1.5  # the kernel can take a second to bring a link up, and tcpdump to see a packet
STARTUP_POLL_S = 0.05
DEFAULT_SNAPLEN = 128
CAPTURE_BUFFER_KIB = 16_384
# Real-time priorities, so that other work on the machine delays neither links nor senders.
EMULATOR_PRIORITY, HOST_PRIORITY = 10, 5


class OverloadError(LabError):
    """The machine fell behind, so the captures do not show the scenario."""


def play(work: Path) -> None:
    scenario: Scenario = json.loads((work / "scenario").read_text())
    linkemu = [work / "linkemu", TUN, work / "config", work / "log", scenario.get("seed", 0)]
    python = ["env", f"PYTHONPATH={ROOT}", sys.executable, "-S"]
    hosts = ["chrt", "--rr", HOST_PRIORITY, *python, "-m", "testbed.lab.hosts"]
    traffic = f"{RECEIVER_PREFIXES[scenario.get('ipv6', False)]}2", work / "scenario"
    with network_for(scenario) as network, ExitStack() as running:
        add_qdiscs(network.router, scenario)
        listeners = [
            network.router.command("chrt", "--fifo", EMULATOR_PRIORITY, *linkemu),
            network.receiver.command(*hosts, "server", *traffic),
            *(
                getattr(network, point).command(*_tcpdump(scenario, work / point))
                for point in scenario["capture"]
            ),
        ]
        for command in listeners:
            running.enter_context(_listening(command))
        time.sleep(SETTLE_S)
        with varying_rates(network.router, scenario):
            network.sender.run(*hosts, "client", *traffic)
        time.sleep(SETTLE_S)


def _tcpdump(scenario: Scenario, pcap: Path) -> list[object]:
    return [
        *("tcpdump", "-Z", "root", "-B", CAPTURE_BUFFER_KIB, "-w", pcap),
        *("-i", scenario.get("interface", "eth0"), "-s", scenario.get("snaplen", DEFAULT_SNAPLEN)),
        f"portrange {FIRST_PORT}-{FIRST_CROSS_PORT - 1} or port {DNS_PORT}",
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


if __name__ == "__main__":
    try:
        play(Path(sys.argv[1]))
    except LabError as error:
        sys.exit(error.message)
