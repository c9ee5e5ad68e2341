import json
import subprocess
from contextlib import chdir
from functools import cache
from pathlib import Path
from types import NoneType
from typing import NamedTuple

import dpkt
import pytest
from click.testing import CliRunner

from pathlens import PathlensError, UsageError
from pathlens.cli.app import cli


class Outputs(NamedTuple):
    folder: Path
    screen: str
    summary: dict


FIN_AND_ACK = dpkt.tcp.TH_FIN | dpkt.tcp.TH_ACK


@pytest.fixture(scope="session")
def run():
    """As the `run` of all tests, but in this process, which saves a second of imports a call."""

    def run(*arguments, status=0, cwd=".", input=None):
        with chdir(cwd):
            done = CliRunner().invoke(cli, [*map(str, arguments)], input=input)
        expected = {0: NoneType, 1: PathlensError, 2: UsageError}[status]
        if type(done.exception) is not expected:
            raise done.exception or AssertionError("it succeeded")
        return done

    return run


@pytest.fixture(scope="session")
def ask(run):
    return lambda *arguments, **options: json.loads(run(*arguments, "--json", **options).stdout)


@pytest.fixture(scope="session")
def analyzed(run, samples, tmp_path_factory):
    """`analyze` of a bundled capture, run once: its folder, first screen and summary."""
    done = {}

    def analyzed(name):
        if name not in done:
            folder = tmp_path_factory.mktemp(Path(name).name)
            screen = run("analyze", samples / f"{name}.pcap.zst", "-o", folder).stdout
            summary = json.loads((folder / "summary.json").read_text())
            done[name] = Outputs(folder, screen, summary)
        return done[name]

    return analyzed


@pytest.fixture(scope="session")
def tshark(program):
    """The fields of the frames that a display filter shows."""

    @cache
    def tshark(capture, wanted, *fields):
        command = [program("tshark"), "-nr", capture, "-Y", wanted, "-Tfields"]
        command += ["-otcp.analyze_sequence_numbers:false", "-otcp.desegment_tcp_streams:false"]
        command += [f"-e{field}" for field in fields]
        shown = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        return [line.split("\t") for line in shown.splitlines()]

    return tshark


def _frame(src, dst, ports, seq, ack, flags, payload=b""):
    tcp = dpkt.tcp.TCP(sport=ports[0], dport=ports[1], seq=seq, ack=ack, flags=flags, data=payload)
    return bytes(dpkt.ethernet.Ethernet(data=dpkt.ip.IP(src=src, dst=dst, p=6, data=tcp)))


@pytest.fixture(scope="session")
def write_requests():
    """Writes a capture of short connections from 203.0.113.9, the first of which is the largest."""

    def write(path, count=1, payload=b"x" * 100, start_s=1_700_000_000):
        with path.open("wb") as file:
            writer = dpkt.pcap.Writer(file)
            for index in range(count):
                client, server = bytes([203, 0, 113, 9]), bytes([10, 1, index // 250, index % 250])
                ports, data = (40000, 80), payload * (1 if index else 3)
                frames = (
                    _frame(client, server, ports, 0, 0, dpkt.tcp.TH_SYN),
                    _frame(server, client, ports[::-1], 0, 1, dpkt.tcp.TH_SYN | dpkt.tcp.TH_ACK),
                    _frame(client, server, ports, 1, 1, dpkt.tcp.TH_ACK, data),
                    _frame(server, client, ports[::-1], 1, 1 + len(data), dpkt.tcp.TH_ACK),
                    _frame(client, server, ports, 1 + len(data), 1, FIN_AND_ACK),
                    _frame(server, client, ports[::-1], 1, 2 + len(data), FIN_AND_ACK),
                )
                offsets_s = 0, 0.002, 0.0021, 0.0041, 0.0042, 0.0049
                for frame, offset_s in zip(frames, offsets_s, strict=True):
                    writer.writepkt(frame, start_s + index * 0.005 + offset_s)
        return path

    return write
