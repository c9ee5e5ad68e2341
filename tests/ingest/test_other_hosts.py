"""A sample, rewritten as another host or capture point would have it, gives the same answers."""

import random
import struct
from dataclasses import dataclass, replace
from functools import cache

import dpkt
import pytest

from pathlens.features import describe_capture, open_traffic

ETHERNET_BYTES, IP_BYTES = 14, 20
TCP = ETHERNET_BYTES + IP_BYTES
MSS, TIMESTAMPS = 2, 8
SEGMENT_BYTES = 1448
SYN, PSH = 0x02, 0x08


@dataclass
class Frame:
    at_us: int
    data: bytearray

    def get(self, form, at):
        return struct.unpack_from(f"!{form}", self.data, at)[0]

    def put(self, form, at, value):
        struct.pack_into(f"!{form}", self.data, at, int(value) % 256 ** struct.calcsize(form))

    @property
    def from_sender(self):
        return self.get("H", TCP + 2) == 5001

    @property
    def payload_bytes(self):
        return self.get("H", ETHERNET_BYTES + 2) - IP_BYTES - 4 * (self.data[TCP + 12] >> 4)

    def option(self, kind):
        """Where its value starts."""
        at, end = TCP + 20, TCP + 4 * (self.data[TCP + 12] >> 4)
        while at < end and self.data[at] != kind:
            at += self.data[at + 1] if self.data[at] > 1 else 1
        return at + 2 if at < end else None

    def resized(self, skipped_bytes, payload_bytes):
        part = replace(self, data=bytearray(self.data))
        length = self.get("H", ETHERNET_BYTES + 2) - self.payload_bytes + payload_bytes
        part.put("H", ETHERNET_BYTES + 2, length)
        part.put("H", ETHERNET_BYTES + 4, self.get("H", 18) + skipped_bytes // SEGMENT_BYTES)
        part.put("I", TCP + 4, self.get("I", TCP + 4) + skipped_bytes)
        return part


def with_clocks(frames, clock):
    """`clock` maps each host's milliseconds since its first TSval to its new ticks."""
    firsts = {}
    for frame in frames:
        if at := frame.option(TIMESTAMPS):
            firsts.setdefault(frame.from_sender, frame.get("I", at))
            for place, host in ((at, frame.from_sender), (at + 4, not frame.from_sender)):
                if host in firsts:
                    frame.put("I", place, 1000 + clock(frame.get("I", place) - firsts[host]))
    return frames


def clock_rate(rng, frames):
    rate = rng.choice([0.97656, rng.uniform(0.8, 1.3), rng.uniform(2, 900)])
    return with_clocks(frames, lambda ms: ms * rate)


def clock_step(rng, frames):
    step = rng.choice([4, 10])
    return with_clocks(frames, lambda ms: ms - ms % step)


def clock_jump(rng, frames):
    at_ms, by_ms = rng.uniform(5000, 15_000), rng.uniform(1e4, 1e8)
    return with_clocks(frames, lambda ms: ms + by_ms * (ms > at_ms))


def capture_clock_jump(rng, frames):
    by_us = rng.choice([-1, 1]) * int(10 ** rng.uniform(5.5, 10))
    for frame in frames[rng.randrange(500, len(frames) - 500) :]:
        frame.at_us += by_us
    return frames


def larger_mss(rng, frames):
    """The SYNs offer more than the path's MTU lets the sender use."""
    mss = rng.choice([1500, 4312, 8960])
    for frame in frames:
        if frame.data[TCP + 13] & SYN:
            frame.put("H", frame.option(MSS), mss)
    return frames


def without_offload(_, frames):
    parts = []
    for frame in frames:
        for skipped in range(0, max(frame.payload_bytes, 1), SEGMENT_BYTES):
            left_bytes = frame.payload_bytes - skipped
            parts.append(frame.resized(skipped, min(SEGMENT_BYTES, left_bytes)))
            parts[-1].data[TCP + 13] &= ~PSH if left_bytes > SEGMENT_BYTES else 0xFF
    return parts


def with_receive_offload(rng, frames):
    """Joins full segments that follow each other within a moment."""
    joined, moment_us = [], rng.randint(100, 900)
    for frame in frames:
        last = joined[-1] if joined else frame
        follows = frame.get("I", TCP + 4) == last.get("I", TCP + 4) + last.payload_bytes
        is_alike = frame.payload_bytes and frame.data[TCP + 8 :][:4] == last.data[TCP + 8 :][:4]
        is_open = last.payload_bytes in range(SEGMENT_BYTES, 60_000, SEGMENT_BYTES)
        if follows and is_alike and is_open and frame.at_us - last.at_us < moment_us:
            joined[-1] = last.resized(0, last.payload_bytes + frame.payload_bytes)
        else:
            joined.append(frame)
    return joined


def ip_ids(rng, frames):
    """None, random ones, or a counter that other connections share."""
    style, skipped = rng.choice(["zero", "random", "shared"]), 0
    for frame in frames:
        skipped += rng.choice([0, 0, 1, 5])
        own = {"zero": 0, "random": rng.getrandbits(16), "shared": frame.get("H", 18) + skipped}
        frame.put("H", ETHERNET_BYTES + 4, own[style])
    return frames


@pytest.fixture(scope="module")
def read(samples, plain_pcap):
    def frames(end):
        with plain_pcap(samples / f"both-ends-{end}.pcap.zst").open("rb") as file:
            records = list(dpkt.pcap.Reader(file))
        return [Frame(round(time_s * 1e6), bytearray(data)) for time_s, data in records]

    return frames


def answers(frames, path):
    header = struct.pack("<IHHiIII", 0xA1B2C3D4, 2, 4, 0, 0, 128, 1)
    records = (
        struct.pack("<4I", *divmod(it.at_us + 10**11, 10**6), len(it.data), 14 + it.get("H", 16))
        + it.data
        for it in frames
    )
    path.write_bytes(header + b"".join(records))
    with open_traffic([path], keep="flows") as traffic:
        return traffic.largest(1)[0], {it.code for it in describe_capture(traffic).health}


@pytest.fixture(scope="module")
def original(read, tmp_path_factory):
    return cache(lambda end: answers(read(end), tmp_path_factory.mktemp(end) / "original.pcap")[0])


FINDINGS = {clock_jump: "bad-timestamps", capture_clock_jump: "clock-step"}
REWRITES = [
    *(clock_rate, clock_step, clock_jump, capture_clock_jump),
    *(larger_mss, without_offload, with_receive_offload, ip_ids),
]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("end", ["sender", "receiver"])
@pytest.mark.parametrize("rewrite", REWRITES)
def test_counts_and_limits_stay(rewrite, end, seed, read, original, tmp_path):
    want = original(end)
    got, findings = answers(rewrite(random.Random(seed), read(end)), tmp_path / "rewritten.pcap")
    assert (got.limit, got.vantage, got.data_bytes) == (want.limit, end, want.data_bytes)
    # Other clocks and IP ids leave the order of a few segments open. It takes two frames, here of
    # five segments each, to measure a new size.
    slack = 8 if rewrite is larger_mss else 3
    for count in ("data_segments", "lost_segments", "retransmitted_segments", "reordered_segments"):
        assert getattr(got, count) == pytest.approx(getattr(want, count), abs=slack), count
    assert got.base_rtt_ms == pytest.approx(want.base_rtt_ms, abs=1)
    queue_slack_ms = max(1.5, got.delay_resolution_ms / 4)
    assert got.queue_delay_ms == pytest.approx(want.queue_delay_ms, abs=queue_slack_ms)
    assert got.duration_s == pytest.approx(want.duration_s, abs=0.01)
    assert findings - {"offload"} == {FINDINGS.get(rewrite)} - {None}


def test_a_capture_without_times_says_so(read, tmp_path):
    frames = [replace(frame, at_us=0) for frame in read("sender")]
    flow, findings = answers(frames, tmp_path / "untimed.pcap")
    assert "no-timestamps" in findings
    assert (flow.queue_delay_ms, flow.goodput_mbps, flow.limit) == (None, None, None)
