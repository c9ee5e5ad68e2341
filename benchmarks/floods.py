"""Traffic that is hard on a tracker, at two sizes, under a memory cap.

Time and memory should grow no faster than the input, and a question about one flow should not pay
for the others: python -m benchmarks.floods
"""

import os
import resource
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from testbed.programs import PATHLENS
from testbed.tables import page_option, table, update_page

MEMORY_CAP_BYTES = 2 << 30
GROWTH = 10
#: The least of so many runs is taken, where two costs are subtracted.
RUNS = 5
INGEST = ("ingest", "flood.pcap", "--db", "store")
FIN, SYN, RST, ACK = 0x01, 0x02, 0x04, 0x10
CLIENT, SERVER, SEGMENT_BYTES = 0x0A000001, 0xC6336402, 1000
RAW_IP_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 52, 101)
RECORD = np.dtype(
    [
        *[(name, "<u4") for name in ("second", "microsecond", "kept_bytes", "wire_bytes")],
        *[(name, ">u2") for name in ("version", "ip_bytes", "id", "fragment", "protocol", "sum")],
        *[("src", ">u4"), ("dst", ">u4"), ("src_port", ">u2"), ("dst_port", ">u2")],
        *[("seq", ">u4"), ("ack", ">u4"), ("words", "u1"), ("flags", "u1"), ("window", ">u2")],
        *[("unused", ">u4"), ("option", ">u4"), ("sack_left", ">u4"), ("sack_right", ">u4")],
    ]
)
Records = NDArray[Any]
Numbers = NDArray[np.int64]
Flood = Callable[[Numbers], Records]


def records(numbers: Numbers, **fields: Any) -> Records:
    """A TCP packet for each number, from client to server unless `fields` say otherwise."""
    usual = {"version": 0x4500, "ip_bytes": 52, "id": numbers, "protocol": 0x4006, "words": 0x80}
    usual |= {"src": CLIENT, "dst": SERVER, "src_port": 40000, "dst_port": 5001, "flags": ACK}
    rows = np.zeros(len(numbers), RECORD)
    for name, value in (usual | {"window": 0xFFFF, "kept_bytes": 52} | fields).items():
        rows[name] = value
    rows["wire_bytes"] = rows["ip_bytes"]
    return rows


def segments(numbers: Numbers, **fields: Any) -> Records:
    return records(numbers, ip_bytes=52 + SEGMENT_BYTES, seq=numbers * SEGMENT_BYTES, **fields)


def answers(numbers: Numbers, **fields: Any) -> Records:
    back = {"src": SERVER, "dst": CLIENT, "src_port": 5001, "dst_port": 40000}
    return records(numbers, **back | fields)


def alternating(*streams: Records) -> Records:
    return np.stack(streams, axis=1, dtype=RECORD).ravel()


def syn_flood(n: Numbers) -> Records:
    return records(n, src=CLIENT + n, flags=SYN)


def scan(n: Numbers) -> Records:
    host, port = SERVER + n // 60_000, 1 + n % 60_000
    resets = answers(n, src=host, src_port=port, flags=RST | ACK, ack=1)
    return alternating(records(n, dst=host, dst_port=port, flags=SYN), resets)


def one_packet_flows(n: Numbers) -> Records:
    return segments(n, src=CLIENT + n)


def short_connections(n: Numbers) -> Records:
    """A busy server: each is opened, carries one segment and is closed, 5,000 in a second."""
    client, end = CLIENT + n, 1 + SEGMENT_BYTES
    rows = alternating(
        records(n, src=client, flags=SYN),
        answers(n, dst=client, flags=SYN | ACK, ack=1),
        records(n, src=client, flags=FIN | ACK, ip_bytes=52 + SEGMENT_BYTES, seq=1, ack=1),
        answers(n, dst=client, flags=FIN | ACK, seq=1, ack=end + 1),
        records(n, src=client, seq=end + 1, ack=2),
    )
    return spaced(rows, 40)


def spaced(rows: Records, gap_us: int) -> Records:
    rows["second"], rows["microsecond"] = np.divmod(gap_us * np.arange(len(rows)), 10**6)
    return rows


def holes_filled_backwards(n: Numbers) -> Records:
    return np.concatenate([segments(2 * n), segments(2 * n[::-1] + 1)], dtype=RECORD)


def sacked_holes(n: Numbers) -> Records:
    left = (2 * n + 1) * SEGMENT_BYTES
    sacks = answers(n, option=0x0101050A, sack_left=left, sack_right=left + SEGMENT_BYTES)
    return alternating(segments(2 * n), segments(2 * n + 1), sacks)


def unfinished_fragments(n: Numbers) -> Records:
    return records(n, src=CLIENT + n, fragment=0x2000)


def failed_lookups(n: Numbers) -> Records:
    """A resolver's port, where no name exists. The TCP fields spell UDP and one DNS question."""
    letters = [ord("a") + n // 26**place % 26 for place in range(5)]
    question = {
        "protocol": 0x4011,
        "seq": 32 << 16,
        "words": 0,
        "flags": 1,
        "window": 0,
        "option": 6 << 24 | letters[0] << 16 | letters[1] << 8 | letters[2],
        "sack_left": letters[3] << 24 | letters[4] << 16 | ord("x") << 8,
        "sack_right": 0x00010001,
    }
    client, port, ids = CLIENT + n % 1000, 1024 + n % 60_000, n % 2**16 << 16
    queries = records(n, src=client, src_port=port, dst_port=53, ack=ids | 0x0100, **question)
    errors = answers(n, dst=client, dst_port=port, src_port=53, ack=ids | 0x8183, **question)
    return spaced(alternating(queries, errors), 100)


FLOODS: dict[str, Flood] = {
    "Spoofed SYNs": syn_flood,
    "Scanned ports": scan,
    "Flows of one packet": one_packet_flows,
    "Short connections": short_connections,
    "Holes in one flow, filled backwards": holes_filled_backwards,
    "Holes in one flow, SACKed and never filled": sacked_holes,
    "Fragments that never complete": unfinished_fragments,
    "Lookups that fail": failed_lookups,
}


def write(path: Path, flood: Flood, count: int) -> None:
    rows = flood(np.arange(count))
    if not rows["microsecond"].any():
        spaced(rows, 1)
    with path.open("wb") as pcap:
        pcap.write(RAW_IP_HEADER)
        rows.tofile(pcap)


@contextmanager
def captured(flood: Flood, count: int) -> Iterator[str]:
    """A folder that holds flood.pcap."""
    with tempfile.TemporaryDirectory() as folder:
        # In a process of its own, because children inherit this one's peak memory.
        with ProcessPoolExecutor(1) as writer:
            writer.submit(write, Path(folder, "flood.pcap"), flood, count).result()
        yield folder


def cost(folder: str, *arguments: str) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one command."""
    process = subprocess.Popen(
        [PATHLENS, *arguments],
        cwd=folder,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP_BYTES,) * 2),
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"{arguments[0]} failed under the memory cap")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1000


def flood_cost(flood: Flood, count: int, *arguments: str) -> str:
    with captured(flood, count) as folder:
        return "{:.1f} s, {:.0f} MB".format(*cost(folder, *arguments))


def selecting_s(count: int) -> float:
    """CPU seconds to list one flow from a store of so many."""
    with captured(short_connections, count) as folder:
        cost(folder, *INGEST)
        return min(cost(folder, "flows", "store", "--flow", "10.0.0.1")[0] for _ in range(RUNS))


def flood_rows(sizes: tuple[int, ...]) -> Iterator[list[str]]:
    for name, flood in FLOODS.items():
        yield [f"{name}: `ingest`", *(flood_cost(flood, size, *INGEST) for size in sizes)]
    for name in ("Short connections", "Lookups that fail"):
        costs = (flood_cost(FLOODS[name], size, "analyze", "flood.pcap") for size in sizes)
        yield [f"{name}: `analyze`", *costs]
    start_up_s = selecting_s(1)
    costs = (f"{selecting_s(size) - start_up_s:.2f} s" for size in sizes)
    yield ["Short connections: `flows STORE --flow HOST`, beyond start-up", *costs]


@click.command(help=__doc__)
@click.option("--count", default=1_000_000, help="The larger size.")
@page_option
def main(count: int, page: Path | None) -> None:
    sizes, rows = (count // GROWTH, count), []
    for row in flood_rows(sizes):
        rows.append(row)
        click.echo(row, err=True)
    text = table(["traffic", *(f"{size:,}" for size in sizes)], rows)
    click.echo(text)
    if page:
        update_page(page, "floods", text)


if __name__ == "__main__":
    main()
