"""The answer key: what the emulator's log says of each captured flow and each queue."""

from collections import Counter
from itertools import pairwise
from statistics import fmean
from typing import Any

from testbed.lab.emulator import Log, Packet
from testbed.scenario import Flow, Route, Scenario, forward_routes, link_name

Json = dict[str, Any]

SEQUENCE_SPACE = 2**32


def answer_key(scenario: Scenario, log: Log) -> Json:
    flows = {
        str(flow["port"]): {
            "base_rtt_ms": _base_rtt_ms(scenario, flow),
            **flow_answers(log.packets[flow["port"]], is_tcp="rtp" not in flow),
        }
        for flow in scenario["flows"]
        # Real programs may open many connections, whose sequence numbers the log cannot tell apart.
        if flow["port"] in log.packets and "client" not in flow
    }
    return {
        "scenario": scenario,
        "flows": flows,
        "queues": _queue_answers(scenario, log),
        "duration_s": log.duration_s,
        "late_event_share": log.late_event_share,
    }


def flow_answers(logged: list[Packet], is_tcp: bool) -> Json:
    packets = _from_offset_zero(sorted(logged))
    originals, next_offset = set(), 0
    for packet in packets:
        if packet.sequence >= next_offset:
            originals.add(packet)
        next_offset = max(next_offset, packet.sequence + (packet.payload_bytes if is_tcp else 1))
    data_bytes = next_offset if is_tcp else sum(packet.payload_bytes for packet in packets)
    lost = [packet for packet in packets if packet.fate != "delivered"]
    arrived = [packet for packet in packets if packet.fate == "delivered"]
    arrived.sort(key=lambda packet: packet.ended_s)
    duration_s = (arrived or lost)[-1].ended_s - packets[0].sent_s
    return {
        "data_segments": len(packets),
        "data_bytes": data_bytes,
        "lost_segments": len(lost),
        "retransmitted_segments": len(packets) - len(originals),
        "spurious_retransmissions": len(arrived) - len({packet.sequence for packet in arrived}),
        "reordered_segments": _overtaken([packet for packet in arrived if packet in originals]),
        "path_switches": sum(a.lane != b.lane for a, b in pairwise(packets)),
        "lost_by_cause": dict(Counter(packet.fate for packet in lost)),
        "goodput_mbps": round(data_bytes * 8 / duration_s / 1e6, 4) if arrived else 0,
        "queue_delay_ms": round(1e3 * fmean(p.waited_s for p in arrived), 3) if arrived else None,
        "drops": [[packet.sent_s, packet.sequence, packet.fate] for packet in lost],
    }


def _from_offset_zero(packets: list[Packet]) -> list[Packet]:
    """Replace sequence numbers by offsets in the stream, which must be under 4 GB."""
    first = packets[0].sequence
    return [p._replace(sequence=(p.sequence - first) % SEQUENCE_SPACE) for p in packets]


def _overtaken(arrivals: list[Packet]) -> int:
    """Packets that arrived after one with a higher number (RFC 4737)."""
    count, highest = 0, -1
    for packet in arrivals:
        count += packet.sequence < highest
        highest = max(highest, packet.sequence)
    return count


def _base_rtt_ms(scenario: Scenario, flow: Flow) -> float:
    links = scenario["links"]

    def delay_ms(route: Route) -> float:
        lanes = (links[name].get("lanes", [name]) for name in map(link_name, route))
        return sum(min(links[name].get("delay_ms", 0) for name in each) for each in lanes)

    return round(min(map(delay_ms, forward_routes(flow))) + delay_ms(flow["reverse"]), 3)


def _queue_answers(scenario: Scenario, log: Log) -> Json:
    return {
        name: {
            "drops": int(totals.dropped_packets),
            "mean_queue_ms": round(1e3 * totals.waited_s / totals.sent_packets, 2),
            "utilisation": totals.utilisation,
        }
        for name, totals in zip(scenario["links"], log.links, strict=True)
        if totals.sent_packets
    }
