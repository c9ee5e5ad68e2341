"""Files that claim more than the limits allow, read by a process whose memory is capped."""

import gzip
import json
import resource
import struct

import pytest

MEMORY_CAP_BYTES = 1 << 30
PCAP = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
PCAPNG = struct.pack("<IIIHHqI", 0x0A0D0D0A, 28, 0x1A2B3C4D, 1, 0, -1, 28)
PLOT = b"timeval double\ntitle\na:1_==>_b:2 (time sequence graph)\n"


def record(frame):
    return struct.pack("<4I", 1, 0, len(frame), len(frame)) + frame


def bomb(start, filler):
    """4 GB once it is decompressed."""
    return gzip.compress(start) + gzip.compress(filler * (4 << 20), 9) * 1000


@pytest.fixture
def capped(run, tmp_path):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP_BYTES, MEMORY_CAP_BYTES))

    def flows(content, status):
        (tmp_path / "input").write_bytes(content)
        return run("flows", tmp_path / "input", "--json", status=status, preexec_fn=cap)

    return flows


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (PCAP + struct.pack("<4I", 1, 0, 3 << 30, 3 << 30), "over the limit of 1048576"),
        (PCAPNG + struct.pack("<3I", 6, 3 << 30, 0), "over the limit of 16777216"),
        (bytes.fromhex("28b52ffd 00 a8 090000 00"), "too much memory"),
        (bomb(PCAP, b"\0"), "zeros follow"),
        (bomb(PLOT, b"7"), "over 65,536 characters"),
    ],
    ids=["record", "block", "zstd window", "endless zeros", "endless line"],
)
def test_past_a_limit_comes_a_refusal(capped, content, complaint):
    assert complaint in " ".join(capped(content, status=1).stderr.split())


def test_endless_nesting_is_a_counted_skip(capped):
    frame = bytes(12) + b"\x81\x00\x00\x01" * 200_000
    capture = json.loads(capped(PCAP + record(frame), status=0).stdout)["capture"]
    assert capture["skipped"] == {"too many nested headers": 1}
