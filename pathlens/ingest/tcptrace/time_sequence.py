"""What a time-sequence graph (`tcptrace -S`) shows of one direction: its segments and their ACKs.

Marks are told apart by shape and order alone, so monochrome plots read like coloured ones.
"""

import enum
from dataclasses import dataclass, field
from functools import cached_property

from pathlens.ingest.tcptrace.endpoints import Direction
from pathlens.ingest.tcptrace.text import FormatError
from pathlens.ingest.tcptrace.xplot import Mark, Plot

SEQUENCE_SPACE = 1 << 32
#: A longer "segment" is a stray mark. BIG TCP stops at half of this.
MAX_SEGMENT_BYTES = 1 << 20
MAX_SACK_BLOCKS = 4


class Flag(enum.IntEnum):
    FIN = 0x01
    SYN = 0x02
    RST = 0x04
    PSH = 0x08
    ACK = 0x10
    ECE = 0x40
    CWR = 0x80


@dataclass(slots=True)
class Sent:
    """A packet from the plotted sender."""

    time_ns: int
    #: Its place among the plot's events, which orders those of one microsecond.
    place: int
    seq: int
    payload_bytes: int = 0
    flags: int = 0
    ce_marked: bool = False
    #: tcptrace saw the same IP id and sequence number just before.
    is_copy: bool = False


@dataclass(slots=True)
class Ack:
    """The acknowledging half of a packet from the other end."""

    time_ns: int
    place: int
    ack: int
    window_bytes: int | None = None
    flags: int = Flag.ACK
    sack_edges: tuple[int, ...] = ()


@dataclass
class TimeSequence:
    direction: Direction
    is_relative: bool
    sent: list[Sent] = field(default_factory=list)
    acks: list[Ack] = field(default_factory=list)
    #: Resets from the other end.
    resets: list[Ack] = field(default_factory=list)
    #: When the other end's SYN passed, if this is the plot of the end that answered it.
    peer_syn_ns: int | None = None

    @property
    def events(self) -> list[Sent | Ack]:
        return [*self.sent, *self.acks, *self.resets]

    @cached_property
    def span_ns(self) -> tuple[int, int]:
        times_ns = [event.time_ns for event in self.events]
        return min(times_ns), max(times_ns)

    @property
    def sent_bytes(self) -> int:
        return sum(sent.payload_bytes for sent in self.sent)


def read_time_sequence(plot: Plot, max_events: int) -> TimeSequence:
    reader = _Reader(TimeSequence(plot.direction, plot.is_relative))
    for mark in plot.marks():
        reader.read(mark)
        if reader.places > max_events:
            raise FormatError(
                "the plots hold more packets than the limit; give the capture itself, "
                "or fewer plots at a time"
            )
    return reader.graph


class _Expect(enum.Enum):
    """An ACK is drawn as two steps, each a level and then a rise or a tick: the ACK, the window."""

    ANYTHING = enum.auto()
    ACK_RISE = enum.auto()
    WINDOW_LEVEL = enum.auto()
    WINDOW_RISE = enum.auto()


class _Reader:
    def __init__(self, graph: TimeSequence) -> None:
        self.graph = graph
        self.places = 0
        self._expect = _Expect.ANYTHING
        #: The segment whose foot is drawn and whose head is not.
        self._open: Sent | None = None
        self._copy_follows = False

    def read(self, mark: Mark) -> None:
        if mark.shape == "text":
            self._label(mark)
        elif mark.shape == "line" and mark.y == mark.end_y:
            self._level(mark)
        elif self._expect is not _Expect.ANYTHING and mark.shape != "darrow":
            self._ack_mark(mark)
        elif mark.shape == "htick":
            self._sack_edge(mark)
        else:
            self._segment_mark(mark)

    def _level(self, line: Mark) -> None:
        """A level runs from the previous ACK to this one. The first ACK is drawn no other way."""
        acks = self.graph.acks
        if self._expect is _Expect.WINDOW_LEVEL:
            if acks[-2].window_bytes is None:
                acks[-2].window_bytes = (line.y - acks[-2].ack) % SEQUENCE_SPACE
            self._expect = _Expect.WINDOW_RISE
            return
        if not acks:
            acks.append(Ack(line.time_ns, -1, line.y))
        acks.append(Ack(line.end_time_ns, self._next_place(), line.y))
        self._expect, self._open = _Expect.ACK_RISE, None

    def _ack_mark(self, mark: Mark) -> None:
        ack, y = self.graph.acks[-1], mark.end_y if mark.shape == "line" else mark.y
        if self._expect is _Expect.ACK_RISE:
            ack.ack, self._expect = y, _Expect.WINDOW_LEVEL
        elif self._expect is _Expect.WINDOW_RISE:
            ack.window_bytes, self._expect = (y - ack.ack) % SEQUENCE_SPACE, _Expect.ANYTHING
        elif mark.shape == "diamond" and not mark.is_tinted:  # A tinted one is an "RTT dongle".
            ack.flags |= Flag.ECE

    def _sack_edge(self, tick: Mark) -> None:
        for ack in self.graph.acks[-1:]:
            if ack.time_ns == tick.time_ns and len(ack.sack_edges) < 2 * MAX_SACK_BLOCKS:
                ack.sack_edges += (tick.y,)

    def _segment_mark(self, mark: Mark) -> None:
        if mark.shape == "darrow":
            self._open, self._expect = self._start(mark.time_ns, mark.y), _Expect.ANYTHING
        elif mark.shape == "dot" and not self.graph.sent:
            self.graph.peer_syn_ns = mark.time_ns
        elif (segment := self._open) and segment.time_ns == mark.time_ns:
            end = mark.end_y if mark.shape == "line" else mark.y
            payload_bytes = (end - segment.seq) % SEQUENCE_SPACE
            segment.payload_bytes = payload_bytes if payload_bytes <= MAX_SEGMENT_BYTES else 0
            segment.flags |= Flag.PSH if mark.shape == "diamond" else 0
            self._open = None

    def _label(self, mark: Mark) -> None:
        words = mark.text.split()
        self._copy_follows |= words == ["HD"]
        if "SYN" in words:
            syn = self._start(mark.time_ns, mark.y - 1)
            syn.flags, syn.is_copy = Flag.SYN, "HD" in words
        elif "RST_OUT" in words:
            self._segment_at(mark).flags |= Flag.RST
        elif "RST_IN" in words:
            self.graph.resets.append(Ack(mark.time_ns, self._next_place(), mark.y, 0, Flag.RST))
        elif "FIN" in words:
            fin = self._segment_at(mark)
            fin.payload_bytes = min(fin.payload_bytes, (mark.y - 1 - fin.seq) % SEQUENCE_SPACE)
            fin.flags |= Flag.FIN
            fin.is_copy |= "HD" in words
        elif "CE" in words or "CWR" in words:
            segment = self._segment_at(mark)
            segment.ce_marked = "CE" in words
            segment.flags |= Flag.CWR if "CWR" in words else 0

    def _segment_at(self, label: Mark) -> Sent:
        """The segment just drawn. `--noshowzerolensegs` leaves a label with nothing under it."""
        sent = self.graph.sent
        is_drawn = sent and sent[-1].time_ns == label.time_ns
        return sent[-1] if is_drawn else self._start(label.time_ns, label.y)

    def _start(self, time_ns: int, seq: int) -> Sent:
        segment = Sent(time_ns, self._next_place(), seq, is_copy=self._copy_follows)
        self.graph.sent.append(segment)
        self._copy_follows = False
        return segment

    def _next_place(self) -> int:
        self.places += 1
        return self.places
