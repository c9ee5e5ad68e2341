"""Finds the flows that two capture sets both hold, in time and memory that follow their number."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pathlens.store import Columns, Store

#: Clocks of two capture points can be a time zone apart, but not more than a day.
MAX_CLOCK_OFFSET_NS = 86_400 * 10**9
#: A flow is compared with this many on either side of it, by sequence number and then by time.
NEIGHBOURS = 4
#: A random first sequence number recurs only at further capture points: in one set, on the two
#: sides of a NAT. A commoner one comes from a simulator or a generator, and identifies nothing.
MOST_HOLDERS, MOST_HOLDERS_IN_A_SET = 2 * NEIGHBOURS + 1, 2

_FLOWS = """
SELECT
    id, set_id, src_port, dst_port, start_ns, end_ns, data_bytes, data_segments,
    first_seq::BIGINT AS first_seq,
    hash(protocol, src, src_port, dst, dst_port) AS endpoints,
    protocol = 'tcp' AS is_tcp,
    if(protocol = 'rtp', 65536, 4294967296) AS modulus,
    -- How far along the path it was captured. An unknown vantage could be anywhere.
    CASE vantage WHEN 'sender' THEN 0 WHEN 'receiver' THEN 2 ELSE 1 END AS position
FROM flows
WHERE first_seq IS NOT NULL AND protocol != 'quic' AND vantage IS DISTINCT FROM 'both'
"""

#: Two captures at one host time a packet alike, but for an offset and a drift of 1,000 ppm or less.
SAME_PACKET_NS, MOST_DRIFT = 2_000_000, 1e-3
#: One segment in about this many is compared. It is prime, so that no MSS is a multiple of it.
COMPARED_ONE_IN = 61

_OUT_OF_STEP = f"""
SELECT pair FROM (
    SELECT pair, min(one.time_ns) AS time_ns, min(one.time_ns) - min(other.time_ns) AS apart_ns
    FROM batch
    JOIN segment_rows one ON one.flow_id = a AND one.stream_offset % {COMPARED_ONE_IN} = 0
    JOIN segment_rows other ON other.flow_id = b AND other.stream_offset + shift = one.stream_offset
    GROUP BY pair, one.stream_offset
) GROUP BY pair
HAVING mad(apart_ns) > {SAME_PACKET_NS} + {MOST_DRIFT} * (max(time_ns) - min(time_ns))"""

Indices = NDArray[np.intp]


class Sighting(NamedTuple):
    """A flow, as one capture set has it."""

    set_id: int
    id: int
    data_bytes: int
    data_segments: int


class Twins(NamedTuple):
    upstream: Sighting
    downstream: Sighting
    #: Takes the downstream flow's offsets to the upstream flow's.
    shift: int
    at_one_point: bool


def candidates(store: Store) -> Iterator[Twins]:
    """The likeliest first. A flow may be in several.

    They have the same endpoints and overlapping sequence numbers, or, through a NAT, the same
    random first sequence number and one port in common.
    """
    flows = store.columns(_FLOWS)
    alike = _neighbours(flows, "endpoints", np.arange(len(flows["id"])))
    for pairs in alike, _through_nat(flows):
        found = [_plausible(flows, *pair) for pair in pairs]
        a, b, shift = map(np.concatenate, zip(*found, strict=True))
        at_one_point = flows["position"][a] == flows["position"][b]
        apart_ns = abs(flows["start_ns"][a] - flows["start_ns"][b])
        order = np.lexsort((flows["id"][b], flows["id"][a], apart_ns, abs(shift), ~at_one_point))
        at_one_end = np.flatnonzero(at_one_point & (flows["position"][a] != 1))
        pairs_there = {"pair": at_one_end, "shift": shift[at_one_end]}
        pairs_there |= {"a": flows["id"][a[at_one_end]], "b": flows["id"][b[at_one_end]]}
        order = order[~np.isin(order, _out_of_step(store, pairs_there))]
        ends = (_sightings(flows, end[order]) for end in (a, b))
        yield from map(Twins, *ends, shift[order].tolist(), at_one_point[order].tolist())


def _out_of_step(store: Store, pairs: Columns) -> Indices:
    """Of pairs seen at one end, those that are two runs of a simulator and not two copies."""
    if not len(pairs["pair"]):
        return pairs["pair"]
    with store.registered(pairs):
        return store.columns(_OUT_OF_STEP)["pair"]


def _sightings(flows: Columns, which: Indices) -> Iterator[Sighting]:
    return map(Sighting, *(flows[name][which].tolist() for name in Sighting._fields))


def _through_nat(flows: Columns) -> Iterator[tuple[Indices, Indices]]:
    def holders(values: NDArray[np.int64]) -> Indices:
        _, inverse, counts = np.unique(values, return_inverse=True, return_counts=True)
        return counts[inverse]

    seq = flows["first_seq"]
    in_its_set = holders(flows["set_id"].astype(np.int64) << 32 | seq)
    is_rare = (holders(seq) <= MOST_HOLDERS) & (in_its_set <= MOST_HOLDERS_IN_A_SET)
    random = np.flatnonzero(flows["is_tcp"] & (seq > 1) & is_rare)
    for a, b in _neighbours(flows, "first_seq", random):
        same = {it: flows[it][a] == flows[it][b] for it in ("endpoints", "src_port", "dst_port")}
        keep = ~same["endpoints"] & (same["src_port"] | same["dst_port"])
        yield a[keep], b[keep]


def _neighbours(flows: Columns, key: str, among: Indices) -> Iterator[tuple[Indices, Indices]]:
    """Flows with the same key stand in a ring, as sequence numbers do. Each meets the next few."""
    ring = among[np.lexsort([flows[name][among] for name in ("start_ns", "first_seq", key)])]
    _, starts, sizes = np.unique(flows[key][ring], return_index=True, return_counts=True)
    start, size = np.repeat([starts, sizes], sizes, axis=1)
    place: Indices = np.arange(len(ring)) - start
    for step in range(1, NEIGHBOURS + 1):
        # Past half way round, the two have met from the other side.
        is_new = (2 * step < size) | ((2 * step == size) & (place < step))
        yield ring[is_new], ring[(start + (place + step) % size)[is_new]]


def _plausible(flows: Columns, one: Indices, other: Indices) -> tuple[Indices, Indices, Indices]:
    """The pairs that could be one flow: upstream, downstream, and the shift between them."""
    rank = flows["position"].astype(np.int64) << 32 | flows["set_id"]
    first, second = np.where(rank[one] < rank[other], (one, other), (other, one))
    a, b = ({name: column[end] for name, column in flows.items()} for end in (first, second))
    half = a["modulus"] // 2
    shift = (b["first_seq"] - a["first_seq"] + half) % a["modulus"] - half
    extent_a, extent_b = (
        np.where(it["is_tcp"], it["data_bytes"], it["data_segments"]) for it in (a, b)
    )
    at_once = (a["start_ns"] <= b["end_ns"]) & (b["start_ns"] <= a["end_ns"])
    in_reach = abs(a["start_ns"] - b["start_ns"]) < MAX_CLOCK_OFFSET_NS
    keep = (
        (a["set_id"] != b["set_id"])
        & (shift < extent_a)
        & (-shift < extent_b)
        & np.where(a["position"] == b["position"], at_once, in_reach)
    )
    return first[keep], second[keep], shift[keep]
