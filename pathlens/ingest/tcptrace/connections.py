"""Sorts time-sequence graphs into connections, and puts those on one time line."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from pathlens.ingest.frames import Frame
from pathlens.ingest.tcptrace.endpoints import Direction
from pathlens.ingest.tcptrace.rebuild import Addresses, rebuild
from pathlens.ingest.tcptrace.time_sequence import Flag, TimeSequence

#: Between connections whose real order is unknown: too long for them to pass as one transfer.
UNRELATED_GAP_NS = 60 * 10**9


def frames_of(graphs: Iterable[TimeSequence], hosts: Addresses) -> list[Frame]:
    frames: list[Frame] = []
    free_ns = 0
    for graph, reverse in _paired(graphs):
        if not graph.is_relative:
            frames += rebuild(graph, reverse, hosts)
            continue
        if reverse:
            _align(reverse, graph)
        # Each of these starts at 0. Left so, they would all seem to have run at once.
        rebuilt = rebuild(graph, reverse, hosts)
        shift_ns = free_ns - rebuilt[0].time_ns
        frames += (frame._replace(time_ns=frame.time_ns + shift_ns) for frame in rebuilt)
        free_ns = frames[-1].time_ns + UNRELATED_GAP_NS
    return sorted(frames, key=lambda frame: frame.time_ns)


def _paired(graphs: Iterable[TimeSequence]) -> Iterator[tuple[TimeSequence, TimeSequence | None]]:
    """The two directions of each connection, the busier first. Ports may have been reused."""
    waiting: defaultdict[Direction, list[TimeSequence]] = defaultdict(list)
    for graph in graphs:
        if any(not sent.is_copy for sent in graph.sent) and graph not in waiting[graph.direction]:
            waiting[graph.direction].append(graph)
    for direction in sorted(waiting):
        while waiting[direction]:
            graph, others = waiting[direction].pop(0), waiting[direction.reverse]
            partners = [other for other in others if _overlap(graph, other)]
            if not partners:
                yield graph, None
                continue
            partner = min(partners, key=lambda other: abs(other.span_ns[1] - graph.span_ns[1]))
            others.remove(partner)
            yield (graph, partner) if graph.sent_bytes >= partner.sent_bytes else (partner, graph)


def _overlap(one: TimeSequence, other: TimeSequence) -> bool:
    (start_ns, end_ns), (other_start_ns, other_end_ns) = one.span_ns, other.span_ns
    return (
        one.is_relative == other.is_relative
        and start_ns <= other_end_ns
        and other_start_ns <= end_ns
    )


def _align(graph: TimeSequence, reference: TimeSequence) -> None:
    """With no handshake, each graph has its own zero. The last packet is drawn in both."""
    if not any(each.sent[0].flags & Flag.SYN for each in (graph, reference)):
        shift_ns = reference.span_ns[1] - graph.span_ns[1]
        for event in graph.events:
            event.time_ns += shift_ns
