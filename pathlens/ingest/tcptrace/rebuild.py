"""Packets rebuilt from time-sequence graphs, so that the tracker judges them as it does a capture.

A packet from a to b is drawn twice: as a segment in a's graph and as an ACK in b's. With both
graphs it is rebuilt whole. With one, the other end is taken to send nothing but ACKs.
"""

import ipaddress
import struct
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from pathlens.ingest.frames import RAW_IP, Frame
from pathlens.ingest.tcptrace.time_sequence import SEQUENCE_SPACE, Ack, Flag, Sent, TimeSequence

#: IPv6 and TCP. IPv6 has no IP id to invent, and IPv4 addresses fit in their mapped form.
_HEADERS = struct.Struct("!IHBB32sHHIIBBHxxxx")
_VERSION_6, _CE_MARK, _TCP = 6 << 28, 3 << 20, 6
#: No stack starts from this, so it says nothing about where the capture was taken.
_HOP_LIMIT = 50
_NOP = b"\x01"
_MAX_WINDOW, _MAX_WINDOW_SCALE = 0xFFFF, 14

#: Full segments on Ethernet: IPv4 and IPv6, with and without timestamps.
_USUAL_SEGMENT_BYTES = (1448, 1460, 1428, 1440)
#: From the least MSS that IPv4 allows (RFC 9293), less timestamps, to that of jumbo frames.
_SEGMENT_BYTES = range(524, 9177)
_CANDIDATE_SIZES = 8
_TIMESTAMP_OPTION_BYTES = 12


class Addresses:
    """Hosts as 16 bytes. A name gets a stand-in from 100::/64, the discard prefix (RFC 6666)."""

    def __init__(self) -> None:
        self._stand_ins: dict[str, ipaddress.IPv6Address] = {}

    def packed(self, host: str) -> bytes:
        try:
            address = ipaddress.ip_address(host)
        except ValueError:
            fresh = ipaddress.IPv6Address("100::1") + len(self._stand_ins)
            address = self._stand_ins.setdefault(host, fresh)
        return address.packed.rjust(6, b"\xff").rjust(16, b"\0")

    @property
    def names(self) -> dict[str, str]:
        """The name behind each stand-in."""
        return {str(address): host for host, address in self._stand_ins.items()}


def rebuild(graph: TimeSequence, reverse: TimeSequence | None, hosts: Addresses) -> list[Frame]:
    """One connection's packets, in order."""
    reverse = reverse or _implied_reverse(graph)
    opener = min((graph, reverse), key=_opening_ns)
    packets = [
        (sent.time_ns, sent.place if own is graph else ack.place if ack else -1, frame)
        for own, peer in ((graph, reverse), (reverse, graph))
        for sent, ack, frame in _Sender(own, peer, hosts, own is opener).packets()
    ]
    packets.sort(key=lambda packet: packet[:2])
    return [frame for _, _, frame in packets]


def _opening_ns(graph: TimeSequence) -> float:
    return next((sent.time_ns for sent in graph.sent if sent.flags & Flag.SYN), float("inf"))


def _implied_reverse(graph: TimeSequence) -> TimeSequence:
    """The other end's half of the handshake, and its resets. Its ACKs are in `graph` already."""
    reverse = TimeSequence(graph.direction.reverse, graph.is_relative)
    if graph.peer_syn_ns is not None:
        reverse.sent.append(Sent(graph.peer_syn_ns, 0, 0, flags=Flag.SYN))
    elif graph.acks and graph.sent and graph.sent[0].flags & Flag.SYN:
        reverse.sent.append(Sent(graph.acks[0].time_ns, 0, 0, flags=Flag.SYN))
    reverse.sent += [Sent(reset.time_ns, 0, 1, flags=Flag.RST) for reset in graph.resets]
    return reverse


@dataclass
class _Sender:
    """One end of a connection. Its segments are in `own` graph and its ACKs in the `peer`'s."""

    own: TimeSequence
    peer: TimeSequence
    hosts: Addresses
    is_opener: bool

    def __post_init__(self) -> None:
        self._addresses = b"".join(self.hosts.packed(end.host) for end in self.own.direction)
        widest = max((ack.window_bytes or 0 for ack in self.peer.acks), default=0)
        self._window_scale = min(max(widest.bit_length() - 16, 0), _MAX_WINDOW_SCALE)
        # The graphs show no options. An MSS is a round number, so a size that is 12 short of one
        # means timestamps, and padding in their place lets the tracker split offloaded frames.
        sizes = [_segment_bytes(graph) for graph in (self.own, self.peer)]
        size = max(filter(None, sizes), default=_USUAL_SEGMENT_BYTES[0])
        is_stamped = (size + _TIMESTAMP_OPTION_BYTES) % 20 == 0
        self._padding = _NOP * _TIMESTAMP_OPTION_BYTES if is_stamped else b""
        self._mss = size + len(self._padding)
        self._uses_sack = any(ack.sack_edges for ack in self.own.acks + self.peer.acks)

    def packets(self) -> Iterator[tuple[Sent, Ack | None, Frame]]:
        first_seq = self.peer.sent[0].seq if self.peer.sent else 0
        latest = Ack(0, 0, first_seq + 1)
        for sent, ack in self._halves():
            latest = ack or Ack(0, 0, latest.ack, latest.window_bytes)
            if not sent.is_copy:
                yield sent, ack, self._frame(sent, latest)

    def _halves(self) -> list[tuple[Sent, Ack | None]]:
        """Each segment with the ACK of the same instant. An ACK with none was a bare one."""
        acks: defaultdict[int, deque[Ack]] = defaultdict(deque)
        for ack in self.peer.acks:
            acks[ack.time_ns].append(ack)
        halves: list[tuple[Sent | None, Ack | None]] = [
            (sent, acks[sent.time_ns].popleft() if acks.get(sent.time_ns) else None)
            for sent in self.own.sent
        ]
        halves += [(None, ack) for left in acks.values() for ack in left]
        halves.sort(key=lambda pair: next(half.time_ns for half in pair if half))
        return list(self._with_bare_acks_numbered(halves))

    def _with_bare_acks_numbered(
        self, halves: list[tuple[Sent | None, Ack | None]]
    ) -> Iterator[tuple[Sent, Ack | None]]:
        next_seq = self.own.sent[0].seq if self.own.sent else 1
        for sent, ack in halves:
            if sent:
                next_seq = sent.seq + sent.payload_bytes + bool(sent.flags & (Flag.SYN | Flag.FIN))
                yield sent, ack
            elif ack:
                yield Sent(ack.time_ns, ack.place, next_seq), ack

    def _frame(self, sent: Sent, ack: Ack) -> Frame:
        is_syn = bool(sent.flags & Flag.SYN)
        flags = sent.flags | (0 if is_syn and self.is_opener else ack.flags)
        options = self._syn_options() if is_syn else self._padding + _sack_option(ack.sack_edges)
        options = options[-40:]
        scale = 0 if is_syn else self._window_scale
        window = _MAX_WINDOW if ack.window_bytes is None else ack.window_bytes >> scale
        src, dst = self.own.direction
        tcp_bytes = 20 + len(options) + sent.payload_bytes
        headers = _HEADERS.pack(
            _VERSION_6 | (_CE_MARK if sent.ce_marked else 0),
            *(0, _TCP, _HOP_LIMIT, self._addresses),  # With length 0, the frame's length tells.
            *(src.port, dst.port, sent.seq % SEQUENCE_SPACE, ack.ack % SEQUENCE_SPACE),
            *((20 + len(options)) << 2, flags, min(window, _MAX_WINDOW)),
        )
        return Frame(sent.time_ns, RAW_IP, 40 + tcp_bytes, headers + options)

    def _syn_options(self) -> bytes:
        sack_permitted = b"\x01\x01\x04\x02" if self._uses_sack else b""
        return (
            struct.pack("!BBHBBBB", 2, 4, self._mss, 1, 3, 3, self._window_scale) + sack_permitted
        )


def _sack_option(edges: tuple[int, ...]) -> bytes:
    whole = [edge % SEQUENCE_SPACE for edge in edges[: len(edges) // 2 * 2]]
    return struct.pack(f"!4B{len(whole)}I", 1, 1, 5, 2 + 4 * len(whole), *whole) if whole else b""


def _segment_bytes(graph: TimeSequence) -> int | None:
    """The payload of a full wire segment: the size of which most frames and ACKs are multiples."""
    lengths = Counter(sent.payload_bytes for sent in graph.sent if sent.payload_bytes)
    if not lengths or max(lengths) < _SEGMENT_BYTES.start:
        return None
    if max(lengths) <= max(_USUAL_SEGMENT_BYTES):
        return max(lengths)
    steps = Counter(later.ack - ack.ack for ack, later in pairwise(graph.acks))
    seen = Counter(
        {size: n for size, n in (lengths + steps).items() if size >= _SEGMENT_BYTES.start}
    )
    common = [size for size, _ in seen.most_common() if size in _SEGMENT_BYTES]
    candidates = [*_USUAL_SEGMENT_BYTES, *sorted(common[:_CANDIDATE_SIZES], reverse=True)]
    multiples = {
        unit: sum(n for size, n in seen.items() if size % unit == 0) for unit in candidates
    }
    best = max(multiples, key=multiples.__getitem__)
    return best if 2 * multiples[best] > seen.total() else _USUAL_SEGMENT_BYTES[0]
