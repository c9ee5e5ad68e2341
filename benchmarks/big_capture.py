"""Write a large capture by repeating the sample traces' connections under new addresses.

One wave of concurrent connections is laid out once. Each later wave is the same bytes with other
addresses and a later time, so writing runs at about the speed of the disk.
"""

import struct
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import click
import numpy as np
from numpy.typing import NDArray

from testbed.programs import ROOT, output_of

SAMPLES = ("both-ends-sender", "bloated-queue", "false-sharing")
MOST_PACKETS_OF_A_CONNECTION = {"bulk": None, "short": 20}
CONCURRENT_CONNECTIONS = 200
STAGGER_US = 1_000_000
FIRST_SECOND = 1_700_000_000

# Offsets into a pcap record of Ethernet, IPv4 and TCP.
KEPT_BYTES_AT, FRAME_AT, SOURCE_AT, DESTINATION_AT, PORTS_AT = 8, 16, 42, 46, 50
LONGEST_RECORD_BYTES = FRAME_AT + 128
FILE_HEADER = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 128, 1)
CLIENT_ADDRESS = bytes([192, 0, 2, 2])


@dataclass(frozen=True)
class Wave:
    records: NDArray[np.uint8]
    starts: NDArray[np.int64]  # of each record, then the end of the last
    client_address_at: NDArray[np.int64]

    def field(self, dtype: str) -> NDArray[Any]:
        """A view in which element n is the integer that starts at byte n."""
        count = len(self.records) - np.dtype(dtype).itemsize + 1
        return np.ndarray(count, dtype, self.records, strides=(1,))

    def advance(self, seconds: int) -> None:
        """Makes it a later wave, of other clients."""
        self.field("<u4")[self.starts[:-1]] += seconds
        self.field(">u4")[self.client_address_at] += 1 << 8


def connections_of(sample: str, most_packets: int | None) -> list[NDArray[np.uint8]]:
    """Each as a matrix with one padded record to a row."""
    pcap = output_of("zstd", "-dc", ROOT / "sample_traces" / f"{sample}.pcap.zst")
    by_ports, position = defaultdict(list), len(FILE_HEADER)
    while position < len(pcap):
        end = position + FRAME_AT + struct.unpack_from("<I", pcap, position + KEPT_BYTES_AT)[0]
        ports = frozenset(struct.unpack_from("!HH", pcap, position + PORTS_AT))
        by_ports[ports].append(pcap[position:end].ljust(LONGEST_RECORD_BYTES, b"\0"))
        position = end
    return [
        np.frombuffer(b"".join(records[:most_packets]), np.uint8).reshape(-1, LONGEST_RECORD_BYTES)
        for records in by_ports.values()
    ]


def first_wave(shape: str, packets: int, connections: int = CONCURRENT_CONNECTIONS) -> Wave:
    most_packets = MOST_PACKETS_OF_A_CONNECTION[shape]
    originals = [rows for sample in SAMPLES for rows in connections_of(sample, most_packets)]
    copies = [originals[n % len(originals)] for n in range(connections)]
    staggers_us = np.random.default_rng(0).integers(STAGGER_US, size=len(copies))
    connection = np.repeat(np.arange(len(copies)), [len(rows) for rows in copies])
    times_us = np.concatenate([_elapsed_us(rows) for rows in copies]) + staggers_us[connection]
    order = np.argsort(times_us, kind="stable")[:packets]

    rows = np.concatenate(copies)[order]
    words = rows.view("<u4")
    words[:, 0], words[:, 1] = np.divmod(times_us[order] + FIRST_SECOND * 10**6, 10**6)
    sizes = FRAME_AT + words[:, 2].astype(np.int64)
    starts = np.concatenate([[0], np.cumsum(sizes)])
    address_at = np.where(rows[:, SOURCE_AT] == CLIENT_ADDRESS[0], SOURCE_AT, DESTINATION_AT)
    wave = Wave(rows[np.arange(rows.shape[1]) < sizes[:, None]], starts, starts[:-1] + address_at)
    wave.field(">u4")[wave.client_address_at] = (10 << 24) + connection[order]
    return wave


def _elapsed_us(rows: NDArray[np.uint8]) -> NDArray[np.int64]:
    times_us = rows.view("<u4")[:, :2].astype(np.int64) @ [10**6, 1]
    return np.asarray(times_us - times_us[0])


def write(path: Path, shape: str, packets: int) -> None:
    """Clients are 10.W.W.C: two bytes for the wave, one for the connection."""
    wave = first_wave(shape, packets)
    starts = wave.starts[:-1]
    wave_s = wave.field("<u4")[starts[-1]] - FIRST_SECOND + 1
    with path.open("wb") as pcap:
        pcap.write(FILE_HEADER)
        for remaining in range(packets, 0, -len(starts)):
            pcap.write(wave.records[: wave.starts[min(remaining, len(starts))]].data)
            wave.advance(wave_s)


@click.command(help=__doc__)
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path))
@click.argument("shape", type=click.Choice(list(MOST_PACKETS_OF_A_CONNECTION)))
@click.argument("packets", type=click.IntRange(1))
def main(path: Path, shape: str, packets: int) -> None:
    write(path, shape, packets)


if __name__ == "__main__":
    main()
