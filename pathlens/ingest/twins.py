"""Finds the flows that two capture sets both hold, in time and memory that follow their number."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pathlens.ingest.rotation import LONGEST_GAP_NS, OVERLAP_NS
from pathlens.store import Columns, Store

#: Clocks of two capture points can be a time zone apart, but not more than a day.
MAX_CLOCK_OFFSET_NS = 86_400 * 10**9
#: A flow is compared with this many on either side of it, by sequence number and then by time.
NEIGHBOURS = 4
#: A random first sequence number recurs only at further capture points: in one set, on the two
#: sides of a NAT. A commoner one comes from a simulator or a generator, and identifies nothing.
MOST_HOLDERS, MOST_HOLDERS_IN_A_SET = 2 * NEIGHBOURS + 1, 2

#: A flow that has been joined is still here, because another copy from its point may follow.
_FLOWS = """
SELECT
    id, set_id, src_port, dst_port, start_ns, end_ns, data_segments,
    first_seq::BIGINT AS first_seq,
    hash(protocol, src, src_port, dst, dst_port) AS endpoints,
    hash(src, dst) AS hosts,
    protocol = 'tcp' AS is_tcp,
    if(is_tcp, data_bytes, data_segments) AS extent,
    if(protocol = 'rtp', 65536, 4294967296) AS modulus,
    -- How far along the path it was captured. An unknown vantage could be anywhere.
    CASE vantage WHEN 'sender' THEN 0 WHEN 'receiver' THEN 2 ELSE 1 END AS position,
    vantage IS NULL AS is_anywhere,
    handshake_seen IS TRUE AS handshake_seen,
    by_flow_id IS NOT NULL AS is_joined,
    set_first_ns, set_last_ns
FROM flow_rows
LEFT JOIN replacements ON flow_id = id
JOIN (
    SELECT id AS set_id, coalesce(first_ns, 0) AS set_first_ns, coalesce(last_ns, 0) AS set_last_ns
    FROM capture_sets
) USING (set_id)
WHERE first_seq IS NOT NULL AND protocol IN ('tcp', 'rtp', 'iperf3')
    AND vantage IS DISTINCT FROM 'both'
    AND (NOT is_joined OR by_flow_id IN (SELECT id FROM flow_rows WHERE vantage = 'both'))
ORDER BY id
"""

#: Two captures at one host time a packet alike, but for an offset and a drift of 1,000 ppm or less.
SAME_PACKET_NS, MOST_DRIFT = 2_000_000, 1e-3
#: One segment in about this many is compared. It is prime, so that no MSS is a multiple of it.
COMPARED_ONE_IN = 61

#: The pairs, seen at one end, that are two runs of a simulator and not two copies.
_OUT_OF_STEP = f"""
SELECT pair FROM (
    SELECT pair, min(one.time_ns) AS time_ns, min(one.time_ns) - min(other.time_ns) AS apart_ns
    FROM batch
    JOIN segment_rows one ON one.flow_id = a AND one.stream_offset % {COMPARED_ONE_IN} = 0
    JOIN segment_rows other ON other.flow_id = b AND other.stream_offset + shift = one.stream_offset
    GROUP BY pair, one.stream_offset
) GROUP BY pair
HAVING mad(apart_ns) > {SAME_PACKET_NS} + {MOST_DRIFT} * (max(time_ns) - min(time_ns))"""

#: The pairs in which the later flow's first segment has the same time in the other.
_IN_STEP = """
SELECT DISTINCT pair FROM batch
JOIN segment_rows other ON other.flow_id = b AND other.time_ns = later_ns
JOIN segment_rows one ON one.flow_id = a AND one.time_ns = later_ns
    AND other.stream_offset + shift = one.stream_offset"""

#: Datagrams without a clock have a digest in its place. One in this many is looked for in the other
#: sets, and so are a flow's first, by their digests alone: a NAT changes addresses and ports.
SAMPLED_ONE_IN = 16

#: Pairs of flows that hold the same datagrams. One match may be chance, unless it is all of one.
_BY_DIGESTS = f"""
WITH flow AS (
    SELECT
        id, set_id, protocol, data_segments, data_segments AS extent,
        by_flow_id IS NOT NULL AS is_joined,
        CASE vantage WHEN 'sender' THEN 0 WHEN 'receiver' THEN 2 ELSE 1 END AS position
    FROM flow_rows LEFT JOIN replacements ON flow_id = id
    WHERE protocol NOT IN ('tcp', 'rtp', 'iperf3') AND vantage IS DISTINCT FROM 'both'
        AND (NOT is_joined OR by_flow_id IN (SELECT id FROM flow_rows WHERE vantage = 'both'))
    QUALIFY count(DISTINCT set_id) OVER (PARTITION BY protocol) > 1
), sampled AS (
    SELECT flow_id, set_id, protocol, tsval, stream_offset, time_ns
    FROM segment_rows JOIN flow ON id = flow_id
    WHERE tsval % {SAMPLED_ONE_IN} = 0 OR tsval IS NOT NULL AND stream_offset < {4 * SAMPLED_ONE_IN}
    QUALIFY count(*) OVER (PARTITION BY set_id, tsval) = 1
), matched AS (
    SELECT
        one.flow_id AS a, other.flow_id AS b, count(*) AS matches,
        arg_max(one.stream_offset - other.stream_offset, one.stream_offset) AS shift,
        -- How many more datagrams the first holds, between those that both do.
        shift - arg_min(one.stream_offset - other.stream_offset, one.stream_offset) AS surplus,
        median(other.time_ns - one.time_ns) AS lag_ns,
        mad(other.time_ns - one.time_ns)
            <= {SAME_PACKET_NS} + {MOST_DRIFT} * (max(one.time_ns) - min(one.time_ns)) AS is_in_step
    FROM sampled one JOIN sampled other USING (protocol, tsval) WHERE one.set_id < other.set_id
    GROUP BY a, b
)
SELECT one, other, shift, one.position = other.position AND surplus = 0 AND is_in_step AS is_copy,
    (one.position, -surplus, -lag_ns) <= (other.position, 0, 0) AS is_upstream
FROM matched JOIN flow one ON one.id = a JOIN flow other ON other.id = b
WHERE (matches > 1 OR least(one.data_segments, other.data_segments) = 1)
    AND (is_copy OR NOT (one.is_joined OR other.is_joined))
ORDER BY is_copy DESC, matches DESC, a, b"""

Indices = NDArray[np.intp]


class Sighting(NamedTuple):
    """A flow, as one capture set has it."""

    set_id: int
    id: int
    #: A digest of its sender and its receiver.
    hosts: int
    data_segments: int
    #: The sequence numbers that it spans: bytes for TCP, and otherwise datagrams.
    extent: int
    is_joined: bool


class Twins(NamedTuple):
    #: At one point, the one that starts earlier in the stream.
    upstream: Sighting
    downstream: Sighting
    #: Takes the downstream flow's offsets to the upstream flow's.
    shift: int
    at_one_point: bool
    #: The downstream flow's capture began as the other's ended.
    is_sequel: bool

    def from_the_start(self) -> "Twins":
        """With the one that starts earlier in the stream as the upstream flow."""
        if self.shift >= 0 or self.is_sequel:
            return self
        return self._replace(upstream=self.downstream, downstream=self.upstream, shift=-self.shift)


def candidates(store: Store) -> Iterator[Twins]:
    """The likeliest first. A flow may be in several.

    They have the same endpoints and sequence numbers that overlap or adjoin, or, through a NAT,
    the same random first sequence number and one port in common. Or they have the same datagrams.
    """
    yield from _by_digests(store)
    flows = store.columns(_FLOWS)
    alike = _neighbours(flows, "endpoints", np.arange(len(flows["id"])))
    for pairs in alike, _through_nat(flows):
        found = [_plausible(flows, *pair) for pair in pairs]
        a, b, shift, is_sequel = map(np.concatenate, zip(*found, strict=True))
        pair = {"pair": np.arange(len(a)), "a": flows["id"][a], "b": flows["id"][b], "shift": shift}
        pair["later_ns"] = np.maximum(flows["start_ns"][a], flows["start_ns"][b])
        at_one_point = is_sequel | (flows["position"][a] == flows["position"][b])
        # Without its handshake, a flow's vantage may have been misjudged.
        is_doubtful = ~at_one_point & ~(flows["handshake_seen"][a] & flows["handshake_seen"][b])
        is_at_one_end = at_one_point & ~is_sequel & (flows["position"][a] != 1)
        at_one_point[_among(store, _IN_STEP, pair, is_doubtful)] = True
        apart_ns = abs(flows["start_ns"][a] - flows["start_ns"][b])
        order = np.lexsort((flows["id"][b], flows["id"][a], apart_ns, abs(shift), ~at_one_point))
        order = order[~np.isin(order, _among(store, _OUT_OF_STEP, pair, is_at_one_end))]
        ends = (_sightings(flows, end[order]) for end in (a, b))
        relations = (column[order].tolist() for column in (shift, at_one_point, is_sequel))
        for twins in map(Twins, *ends, *relations):
            yield twins.from_the_start() if twins.at_one_point else twins


def _among(store: Store, query: str, pairs: Columns, asked: NDArray[np.bool_]) -> Indices:
    """Of the pairs that are asked about, those that the query finds."""
    if not asked.any():
        return np.flatnonzero(asked)
    with store.registered({name: column[asked] for name, column in pairs.items()}):
        return store.columns(query)["pair"]


def _by_digests(store: Store) -> Iterator[Twins]:
    """The join finds each datagram by its digest too, so only copies need a shift."""
    for row in store.rows(_BY_DIGESTS):
        one, other = (Sighting(*map(row[end].get, Sighting._fields)) for end in ("one", "other"))
        if row["is_copy"]:
            yield Twins(one, other, row["shift"], True, False).from_the_start()
        else:
            yield Twins(*((one, other) if row["is_upstream"] else (other, one)), 0, False, False)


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


def _plausible(flows: Columns, one: Indices, other: Indices) -> tuple[NDArray[Any], ...]:
    """The pairs that could be one flow: upstream, downstream, the shift, and which are sequels."""
    earlier, later = np.where(
        flows["start_ns"][one] <= flows["start_ns"][other], (one, other), (other, one)
    )
    a, b = ({name: column[end] for name, column in flows.items()} for end in (earlier, later))
    at_one_place = a["position"] == b["position"]
    can_follow = ~b["handshake_seen"] & (b["start_ns"] - a["end_ns"] <= LONGEST_GAP_NS)
    is_sequel = (
        can_follow
        & (at_one_place | a["is_anywhere"] | b["is_anywhere"])
        & (b["set_first_ns"] >= a["set_last_ns"] - OVERLAP_NS)
    )
    # A flow that takes up at the very byte at which another paused follows it in any case.
    adjoins = (b["first_seq"] - a["first_seq"] - a["extent"]) % a["modulus"] == 0
    is_sequel |= can_follow & adjoins & a["is_tcp"] & (b["start_ns"] > a["end_ns"])
    # Sequence numbers wrap. On one clock, the time tells how far the earlier flow had come.
    progress = (b["start_ns"] - a["start_ns"]) / np.maximum(a["end_ns"] - a["start_ns"], 1)
    expected = (a["extent"] * progress.clip(0, 1) * (at_one_place | is_sequel)).astype(np.int64)
    half = a["modulus"] // 2
    shift = expected + (b["first_seq"] - a["first_seq"] - expected + half) % a["modulus"] - half
    at_once = b["start_ns"] <= a["end_ns"]
    can_be_joined = (b["start_ns"] - a["start_ns"] < MAX_CLOCK_OFFSET_NS) & ~(
        a["is_joined"] | b["is_joined"]
    )
    keep = (
        (a["set_id"] != b["set_id"])
        & (shift < a["extent"] + is_sequel)
        & (-shift < b["extent"])
        & (is_sequel | np.where(at_one_place, at_once, can_be_joined))
    )
    rank = flows["position"].astype(np.int64) << 32 | flows["set_id"]
    swap = (rank[later] < rank[earlier]) & ~is_sequel
    upstream, downstream = np.where(swap, (later, earlier), (earlier, later))
    return upstream[keep], downstream[keep], np.where(swap, -shift, shift)[keep], is_sequel[keep]
