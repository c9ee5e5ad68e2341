"""A scenario's traffic. Runs inside a namespace as `hosts client|server ADDRESS SCENARIO.json`.

It imports only the standard library, since starting Python is slow in the guest.
"""

from __future__ import annotations

import json
import os
import random
import signal
import socket
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from testbed.scenario import Flow, Scenario

CHUNK = bytes(16_384)
DRAIN_BYTES = 1 << 18
MPTCP_SEND_BUFFER_BYTES = 400_000
CLOSING_GRACE_S = 10

WEB_SMALLEST_BYTES, WEB_MEAN_BYTES, WEB_LARGEST_BYTES = 10_000, 30_000, 2_000_000
WEB_PARETO_SHAPE = 1.5

RTP_HEADER = struct.Struct("!BBHII")
RTP_VERSION_2, RTP_DYNAMIC_TYPE, RTP_CLOCK_HZ = 0x80, 96, 90_000
RTP_FIRST_SEQUENCE = 64_000  # wraps during a run
RTP_PAYLOAD = bytes(600)


def spawn(work: Callable[..., None], *arguments: object) -> Thread:
    thread = Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


def sleep_until(moment_s: float) -> None:
    time.sleep(max(0, moment_s - time.monotonic()))


def drain(connection: socket.socket) -> None:
    """The kernel reads the data as it comes, and seldom needs Python to call again."""
    space = bytearray(DRAIN_BYTES)
    while connection.recv_into(space, 0, socket.MSG_WAITALL):
        pass


class Endpoint:
    """Either end of one flow."""

    def __init__(self, scenario: Scenario, flow: Flow, address: str) -> None:
        self.flow = flow
        self.family = socket.AF_INET6 if scenario.get("ipv6") else socket.AF_INET
        self.server = (address, flow["port"])
        self.seconds = flow.get("stop", scenario["seconds"]) - flow.get("start", 0)
        self.seed = scenario.get("seed", 0) + flow["port"]

    def listen(self) -> None:
        if "client" in self.flow:
            spawn(self._run, self.flow.get("server", ""))
            return
        if "rtp" in self.flow:
            sink = socket.socket(self.family, socket.SOCK_DGRAM)
            sink.bind(self.server)
            spawn(drain, sink)
            return
        listener = self._tcp_socket()
        if "rcvbuf" in self.flow:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, self.flow["rcvbuf"])
        listener.bind(self.server)
        listener.listen()
        spawn(self._accept, listener)

    def call(self) -> None:
        time.sleep(self.flow.get("start", 0))
        if "client" in self.flow:
            self._run(self.flow["client"])
        elif "web_mbps" in self.flow:
            self._browse()
        elif "rtp" in self.flow:
            self._stream_rtp()
        else:
            self._transfer()

    def _run(self, command: str) -> None:
        """A command that fails ends the run, or its key would describe what never happened."""
        names = {"SERVER": self.server[0], "PORT": str(self.server[1])}
        if status := subprocess.call(command, shell=True, env=os.environ | names):
            print(f"`{command}` ended with status {status}", file=sys.stderr, flush=True)
            os._exit(status)

    def _tcp_socket(self) -> socket.socket:
        # A short backlog in the socket lets a transfer end when its time is up.
        if self.flow.get("mptcp"):
            sock = socket.socket(self.family, socket.SOCK_STREAM, socket.IPPROTO_MPTCP)
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, MPTCP_SEND_BUFFER_BYTES)
        else:
            sock = socket.socket(self.family, socket.SOCK_STREAM)
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, len(CHUNK))
        control = self.flow.get("cc", "cubic")
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, control.encode())
        return sock

    def _accept(self, listener: socket.socket) -> None:
        while True:
            spawn(self._answer, listener.accept()[0])

    def _answer(self, connection: socket.socket) -> None:
        with connection:
            if self.flow.get("download"):
                self._pour(connection)
            else:
                drain(connection)

    def _transfer(self, size_bytes: int | None = None) -> None:
        with self._tcp_socket() as connection:
            connection.connect(self.server)
            if not self.flow.get("download"):
                if size_bytes:
                    connection.sendall(bytes(size_bytes))
                else:
                    self._pour(connection)
                connection.shutdown(socket.SHUT_WR)
            drain(connection)

    def _pour(self, connection: socket.socket) -> None:
        start_s, sent_bytes = time.monotonic(), 0
        while time.monotonic() < start_s + self.seconds:
            connection.sendall(CHUNK)
            sent_bytes += len(CHUNK)
            if "app_mbps" in self.flow:
                sleep_until(start_s + sent_bytes * 8 / (self.flow["app_mbps"] * 1e6))

    def _browse(self) -> None:
        """Short transfers of Pareto size at Poisson instants."""
        dice, end_s = random.Random(self.seed), time.monotonic() + self.seconds
        per_second = self.flow["web_mbps"] * 1e6 / 8 / WEB_MEAN_BYTES
        while time.monotonic() < end_s:
            time.sleep(dice.expovariate(per_second))
            size_bytes = int(WEB_SMALLEST_BYTES * dice.paretovariate(WEB_PARETO_SHAPE))
            spawn(self._transfer, min(size_bytes, WEB_LARGEST_BYTES))

    def _stream_rtp(self) -> None:
        start_s, per_second = time.monotonic(), self.flow["rtp"]
        with socket.socket(self.family, socket.SOCK_DGRAM) as sock:
            for n in range(int(per_second * self.seconds)):
                sleep_until(start_s + n / per_second)
                sequence = (RTP_FIRST_SEQUENCE + n) % 2**16
                timestamp = n * RTP_CLOCK_HZ // per_second
                source = self.seed % 2**32
                header = RTP_HEADER.pack(
                    RTP_VERSION_2, RTP_DYNAMIC_TYPE, sequence, timestamp, source
                )
                sock.sendto(header + RTP_PAYLOAD, self.server)


def main(role: str, address: str, scenario_file: str) -> None:
    scenario: Scenario = json.loads(Path(scenario_file).read_text())
    # The kernel opens MPTCP subflows by itself.
    ends = [Endpoint(scenario, it, address) for it in scenario["flows"] if not it.get("subflow")]
    if role == "server":
        for end in ends:
            end.listen()
        print("server: listening", file=sys.stderr, flush=True)
        signal.pause()
    else:
        deadline_s = time.monotonic() + scenario["seconds"] + CLOSING_GRACE_S
        for thread in [spawn(end.call) for end in ends for _ in range(end.flow.get("count", 1))]:
            thread.join(max(0, deadline_s - time.monotonic()))


if __name__ == "__main__":
    main(*sys.argv[1:])
