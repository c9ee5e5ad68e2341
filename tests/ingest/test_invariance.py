"""How a capture is filed changes no count."""

import gzip
import lzma
import random
import struct
import warnings
from dataclasses import replace
from itertools import pairwise

import dpkt
import pytest

from pathlens.errors import PathlensWarning
from pathlens.features import open_traffic

PACKETS = 2500


def pcap(records, order="<"):
    header = struct.pack(f"{order}IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    return header + b"".join(
        struct.pack(f"{order}4I", *divmod(at_us, 10**6), len(data), len(data)) + data
        for at_us, data in records
    )


def snoop(records):
    return b"snoop\0\0\0\0\0\0\2\0\0\0\4" + b"".join(
        struct.pack(">6I", len(data), len(data), 24 + len(data), 0, *divmod(at_us, 10**6)) + data
        for at_us, data in records
    )


def pieces(rng, whole):
    cuts = [0, *sorted(rng.sample(range(1, len(whole)), 3)), len(whole)]
    return [whole[start:end] for start, end in pairwise(cuts)]


def compressed(rng, records):
    codecs = [gzip.compress, lambda plain: lzma.compress(plain, preset=0)]
    return [b"".join(rng.choice(codecs)(piece) for piece in pieces(rng, pcap(records)))]


def rotated(rng, records):
    files = [rng.choice([pcap, snoop])(piece) for piece in pieces(rng, records)]
    return rng.sample(files, len(files))


def concatenated(rng, records):
    return [b"".join(gzip.compress(pcap(it, rng.choice("<>"))) for it in pieces(rng, records))]


def tagged(rng, records):
    tags = b"\x81\x00\x00\x07" * rng.randint(1, 3)
    return [pcap((at_us, data[:12] + tags + data[12:]) for at_us, data in records)]


def mirrored(rng, records):
    copies = [(at_us + rng.randint(0, 20), data) for at_us, data in records if rng.random() < 0.7]
    return [pcap(sorted(records + copies, key=lambda record: record[0]))]


def given_twice(rng, records):
    return [pcap(records), rng.choice([pcap, snoop])(records)]


@pytest.fixture(scope="module")
def captures(samples, plain_pcap):
    def records(name):
        with plain_pcap(samples / name).open("rb") as file:
            return [(round(at * 10**6), data) for at, data in dpkt.pcap.Reader(file)]

    return [records(f"both-ends-{end}.pcap.zst") for end in ("sender", "receiver")]


def flows_of(files, folder):
    folder.mkdir()
    for number, content in enumerate(files):
        (folder / str(number)).write_bytes(content)
    quietly = warnings.catch_warnings(action="ignore", category=PathlensWarning)
    with quietly, open_traffic([folder]) as traffic:
        return [replace(flow, id=0) for flow in traffic.flows]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    "refile", [compressed, rotated, concatenated, tagged, mirrored, given_twice]
)
def test_refiling_changes_no_flow(captures, tmp_path, refile, seed):
    rng, capture = random.Random(seed), captures[seed % 2]
    start = rng.choice([0, rng.randrange(len(capture) - PACKETS)])
    records = capture[start : start + PACKETS]
    want = flows_of([pcap(records)], tmp_path / "plain")
    assert want[0].data_segments > 1000
    assert flows_of(refile(rng, records), tmp_path / "refiled") == want
