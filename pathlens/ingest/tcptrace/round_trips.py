"""tcptrace's RTT samples: the graph of `-R` and the list of `-Z`, both in whole milliseconds."""

import re
from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pathlens.ingest.tcptrace.endpoints import Direction, Endpoint
from pathlens.ingest.tcptrace.text import FormatError, Lines
from pathlens.ingest.tcptrace.time_sequence import SEQUENCE_SPACE
from pathlens.ingest.tcptrace.xplot import MAX_TIME_NS, Plot

#: A day. No stack waits so long, so a larger sample is damage.
MAX_RTT_MS = 86_400_000

_RAW_LINE = re.compile(r"(\d{1,10})[\s,;]+(\d{1,8})")
_HOST_LETTERS = re.compile(r"([a-z]+)2([a-z]+)_rttraw")


@dataclass
class RoundTrips:
    direction: Direction
    rtts_ms: "array[int]" = field(default_factory=lambda: array("q"))
    #: When each ACK passed. The list of `-Z` has no times.
    times_ns: "array[int]" = field(default_factory=lambda: array("q"))
    is_relative: bool = False
    #: From the first sampled segment to the last. The graph has no sequence numbers.
    span_bytes: int | None = None

    def start_at(self, start_ns: int) -> int:
        """Moves the samples in time, and returns when they end."""
        shift_ns = start_ns - min(self.times_ns)
        self.times_ns = array("q", (min(at + shift_ns, MAX_TIME_NS) for at in self.times_ns))
        return max(self.times_ns)


def read_plot(plot: Plot) -> RoundTrips:
    samples = RoundTrips(plot.direction, is_relative=plot.is_relative)
    for mark in plot.marks():
        # The second sample is drawn as the line's label, in place of its dot.
        if (mark.shape == "dot" or mark.text == "rtt") and 0 <= mark.y <= MAX_RTT_MS:
            samples.times_ns.append(mark.time_ns)
            samples.rtts_ms.append(mark.y)
    return samples


def looks_raw(lines: Sequence[str], path: Path) -> bool:
    """Two columns of numbers could be anything, unless the first looks like sequence numbers."""
    rows = [_RAW_LINE.fullmatch(line) for line in lines[:-1] or lines]
    first = rows[0] if rows and all(rows) else None
    return first is not None and (int(first[1]) > 1 << 16 or "rttraw" in path.name)


def read_raw(lines: Lines) -> RoundTrips:
    """The file names no hosts. Its own name has tcptrace's letters for them."""
    letters = _HOST_LETTERS.search(lines.path.name)
    src, dst = letters.groups() if letters else ("sender", "receiver")
    samples = RoundTrips(Direction(Endpoint(src, 0), Endpoint(dst, 0)))
    span_bytes, last_seq = 0, None
    for line in filter(None, map(str.strip, lines)):
        if not (row := _RAW_LINE.fullmatch(line)):
            if lines.is_cut:
                break
            raise FormatError("not a sequence number and an RTT; run `tcptrace -Z` again")
        seq = int(row[1])
        step = 0 if last_seq is None else (seq - last_seq) % SEQUENCE_SPACE
        if step < SEQUENCE_SPACE // 2:
            span_bytes, last_seq = span_bytes + step, seq
        samples.rtts_ms.append(int(row[2]))
    samples.span_bytes = span_bytes
    return samples
