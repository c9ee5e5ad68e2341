"""The cost of joining two captures, beside that of ingesting each alone.

Time and memory should follow the flows, whatever their numbering: python -m benchmarks.joining
"""

import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import click
import numpy as np

from benchmarks import process
from benchmarks.floods import (
    ACK,
    CLIENT,
    RAW_IP_HEADER,
    RECORD,
    SEGMENT_BYTES,
    SERVER,
    SYN,
    records,
)
from pathlens.store import Store
from testbed.programs import PATHLENS
from testbed.tables import page_option, table, update_page

ENDS = ("sender", "receiver")
NUMBERINGS = ("random", "all alike", "random, through a NAT")
ONE_WAY_US, GAP_US, PORTS = 5000, 100, 50_000
#: One-way trips since the SYN, whether the client sent it, its flags, sequence and ACK numbers.
EXCHANGE = [
    (0, True, SYN, 0, 0),
    (1, False, SYN | ACK, 0, 1),
    *((2, True, ACK, 1 + n * SEGMENT_BYTES, 1) for n in range(3)),
    (3, False, ACK, 1, 1 + 3 * SEGMENT_BYTES),
]


def write(path: Path, end: str, flows: int, numbering: str = "random", first: int = 0) -> None:
    """Short uploads, as captured at one end."""
    n = first + np.arange(flows)
    random = np.random.default_rng(first).integers(1 << 32, size=flows)
    isn = np.full(flows, 1000) if numbering == "all alike" else random
    hidden = end == "receiver" and numbering.endswith("NAT")
    client, server = (CLIENT + n // PORTS + (hidden << 16), 10_000 + n % PORTS), (SERVER, 5001)
    packets, times_us = [], []
    for index, (trips, up, flags, seq, ack) in enumerate(EXCHANGE):
        (src, src_port), (dst, dst_port) = (client, server) if up else (server, client)
        arrives = up == (end == "receiver")
        fields = {"src": src, "dst": dst, "src_port": src_port, "dst_port": dst_port, "id": index}
        fields |= {"seq": seq + isn * up, "ack": ack + isn * (not up), "flags": flags}
        ip_bytes = 52 + SEGMENT_BYTES * (up and flags == ACK)
        packets.append(records(n, **fields, ip_bytes=ip_bytes, protocol=(64 - arrives) << 8 | 6))
        times_us.append(n * GAP_US + (trips + arrives) * ONE_WAY_US + index)
    rows, at_us = np.concatenate(packets, dtype=RECORD), np.concatenate(times_us)
    rows["second"], rows["microsecond"] = np.divmod(at_us, 10**6)
    path.write_bytes(RAW_IP_HEADER + rows[np.argsort(at_us, kind="stable")].tobytes())


def cost(store: Path, *captures: Path) -> tuple[float, float]:
    """CPU seconds and peak megabytes of one ingest."""
    spent = process.measure([PATHLENS, "ingest", *captures, "--db", store], store.parent)
    return spent.cpu_s, spent.peak_mb


def joined_flows(path: Path) -> int:
    with Store.open(path) as store:
        return int(store.value("SELECT count(*) FROM flows WHERE vantage = 'both'"))


def measure(flows: int, numbering: str) -> list[str]:
    # The rest is in a process of its own, because children inherit this one's peak memory.
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as helper:
        captures = [Path(folder, f"{end}.pcap") for end in ENDS]
        for capture in captures:
            helper.submit(write, capture, capture.stem, flows, numbering).result()
        alone_s = sum(cost(it.with_suffix(".duckdb"), it)[0] for it in captures)
        cpu_s, peak_mb = cost(Path(folder, "both"), *captures)
        joined = helper.submit(joined_flows, Path(folder, "both")).result()
    figures = f"{joined:,}", f"{cpu_s:.1f} s", f"{cpu_s / alone_s:.1f}", f"{peak_mb:.0f} MB"
    return [numbering, f"{flows:,}", *figures]


@click.command(help=__doc__)
@click.option("--flows", "sizes", multiple=True, default=(100_000, 400_000))
@page_option
def main(sizes: tuple[int, ...], page: Path | None) -> None:
    headers = ["first sequence numbers", "flows", "joined", "CPU", "against each alone", "memory"]
    text = table(headers, [measure(size, numbering) for numbering in NUMBERINGS for size in sizes])
    click.echo(text)
    if page:
        update_page(page, "joining", text)


if __name__ == "__main__":
    main()
