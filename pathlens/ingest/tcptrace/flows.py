"""Writes the flows that tcptrace's output holds.

Each direction of a connection is taken from the richest file that has it: a time-sequence graph,
else its totals and its RTT graph together.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from pathlens.ingest.frames import FrameStream
from pathlens.ingest.source import ReadOptions
from pathlens.ingest.tcptrace import rows
from pathlens.ingest.tcptrace.connections import UNRELATED_GAP_NS, frames_of
from pathlens.ingest.tcptrace.endpoints import Direction
from pathlens.ingest.tcptrace.output import Output
from pathlens.ingest.tcptrace.rebuild import Addresses
from pathlens.ingest.tcptrace.round_trips import RoundTrips
from pathlens.ingest.tcptrace.totals import Totals
from pathlens.store import Row, SetWriter

#: A direction that sends no data still has these RTT samples: its SYN and its FIN.
HANDSHAKE_SAMPLES = 2
#: What the tracker counts that is true of the capture behind the graphs too.
GRAPH_COUNTS = (
    *("first_ns", "last_ns", "tcp_packets", "tcp_connections", "tcp_payload_bytes"),
    *("offloaded_frames", "missed_segments", "hurried_segments", "evicted_connections"),
)
_REBUILT_COLUMNS = ("dscp", "client_offers_scaling", "server_offers_scaling")


def write_flows(output: Output, writer: SetWriter, options: ReadOptions) -> dict[str, Any]:
    """Returns the capture set's counts."""
    tracked, first_id = _track_graphs(output, writer, options) if output.graphs else ({}, 0)
    flows: list[Row] = []
    for row, samples in _untracked_flows(output):
        if samples:
            writer.add("segment_rows", rows.sample_segments(first_id + len(flows), samples))
        flows.append(row)
    if flows:
        writer.add("flow_rows", rows.as_columns(flows, first_id))
    counts = {name: tracked.get(name) for name in GRAPH_COUNTS} | _summary_counts(output)
    spans = [(row["start_ns"], row["end_ns"]) for row in flows]
    if not (output.graphs or output.rtt_graphs):
        spans += [(each.first_ns, each.last_ns) for it in output.summaries for each in it.totals]
    times_ns = [counts["first_ns"], counts["last_ns"], *(at for span in spans for at in span)]
    known_ns = [at for at in times_ns if at is not None]
    content = repr((tracked.get("digest"), flows, counts)).encode(errors="replace")
    return counts | {
        "first_ns": min(known_ns, default=None),
        "last_ns": max(known_ns, default=None),
        "digest": hashlib.blake2b(content, digest_size=16).hexdigest(),
    }


def _track_graphs(
    output: Output, writer: SetWriter, options: ReadOptions
) -> tuple[dict[str, Any], int]:
    """The tracker's counts, and the number of flows it wrote."""
    hosts, flow_count = Addresses(), 0
    stream = FrameStream(frames_of(output.graphs, hosts))
    tracking = replace(options, filter=None).track([stream])
    while True:
        match tracking.poll():
            case ("segment_rows", columns):
                writer.add("segment_rows", columns)
            case ("flow_rows", columns):
                columns["detail"] = np.full(len(columns["id"]), "segments", dtype=object)
                # A graph with no SACK may have needed none.
                columns["sack"] = np.ma.masked_equal(columns["sack"], False)
                writer.add("flow_rows", _as_plotted(columns, hosts.names))
                flow_count += len(columns["id"])
            case ("capture_sets", counts):
                return counts, flow_count
            case (table, columns):
                writer.add(table, _as_plotted(columns, hosts.names))


def _as_plotted(columns: dict[str, Any], names: dict[str, str]) -> dict[str, Any]:
    """Takes out what only the rebuilt packets said, and gives the hosts their names back."""
    for end in {"src", "dst", "client", "server"} & columns.keys():
        columns[end] = np.array([names.get(host, host) for host in columns[end]], dtype=object)
    return {name: column for name, column in columns.items() if name not in _REBUILT_COLUMNS}


def _untracked_flows(output: Output) -> Iterator[tuple[Row, RoundTrips | None]]:
    """The flows that have no time-sequence graph, each with its timed RTT samples."""
    graphed = {graph.direction for graph in output.graphs}
    sampled = _samples_by_direction(output.rtt_graphs)
    totals = _distinct_totals(output)
    for each in totals:
        samples = sampled[each.direction].pop(0) if sampled[each.direction] else None
        if each.direction not in graphed and each.unique_bytes:
            row = rows.flow_from_totals(each)
            if samples:
                # The totals' delays are finer. The graph's times are in a known time zone.
                timed = rows.flow_from_samples(samples)
                row = timed | row | {key: timed[key] for key in ("start_ns", "end_ns")}
            yield row, samples
    for direction, unused in sampled.items():
        if direction not in graphed:
            yield from ((rows.flow_from_samples(samples), samples) for samples in unused)
    # These name no connection, so beside other files they could only count one twice.
    if not (graphed or totals or output.rtt_graphs):
        lists = (samples for samples in output.rtt_lists if (samples.span_bytes or 0) > 1)
        yield from ((rows.flow_from_samples(samples), None) for samples in lists)


def _samples_by_direction(graphs: Iterable[RoundTrips]) -> defaultdict[Direction, list[RoundTrips]]:
    by_direction: defaultdict[Direction, list[RoundTrips]] = defaultdict(list)
    useful = [samples for samples in graphs if len(samples.rtts_ms) > HANDSHAKE_SAMPLES]
    free_ns = UNRELATED_GAP_NS
    for samples in sorted(useful, key=lambda samples: samples.times_ns[0]):
        if samples.is_relative:
            free_ns = samples.start_at(free_ns) + UNRELATED_GAP_NS
        if samples not in by_direction[samples.direction]:
            by_direction[samples.direction].append(samples)
    return by_direction


def _distinct_totals(output: Output) -> list[Totals]:
    """One run may have been saved both as text and as a table. The copy with RTTs stands."""
    distinct: dict[object, Totals] = {}
    for summary in output.summaries:
        for each in summary.totals:
            key = (each.direction, each.first_ns % 10**9, each.packets, each.data_bytes)
            if key not in distinct or distinct[key].rtt_min_ms is None:
                distinct[key] = each
    return list(distinct.values())


def _summary_counts(output: Output) -> dict[str, int]:
    runs = {
        (summary.frames, summary.tcp_packets): summary.brief_connections
        for summary in output.summaries
        if summary.frames is not None
    }
    counts = {}
    if runs:
        counts["frames"] = sum(frames for frames, _ in runs)
        counts["tcp_packets"] = sum(packets or 0 for _, packets in runs)
        counts["tcp_connections"] = sum(runs.values())
    if totals := _distinct_totals(output):
        counts.setdefault("tcp_packets", sum(each.packets for each in totals))
        counts["tcp_connections"] = len(totals) // 2
        counts["tcp_payload_bytes"] = sum(each.data_bytes for each in totals)
    return counts
