"""Hacker, Noble and Athey: parallel streams under systemic loss."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import median

from benchmarks.papers.common import NS2, beside, estimate, run_each, way_back
from pathlens.path.simulator import Outcome
from pathlens.path.wiring import Connection, Link, LossChain, Wiring
from testbed.tables import table

LINK_MBPS = 100
CONGESTIVE_BUFFER, SYSTEMIC_BUFFER = 50, 100_000
#: The combined scheme's j, with each of those queues.
J = {SYSTEMIC_BUFFER: 10, CONGESTIVE_BUFFER: 2}
#: Assumed: the paper gives neither its round trip nor its loss model's parameters. These are the
#: ones under which its 0.01485% loss allows its measured 25 Mb/s.
RTT_MS, ONE_STREAM_MBPS = 70, 25
GAP_S, GAP_SD_S, LOSSES_PER_BURST = 7.0, 2.0, 2.2
SECONDS, WARMUP_S = 200, 40

SCHEMES = ("unmodified", "fractional", "combined")
TABLE_1 = {
    1: (32.58, 13.50, 11.21),
    2: (49.04, 16.32, 7.78),
    3: (47.49, 26.13, 10.29),
    4: (48.43, 26.11, 5.98),
    5: (45.15, 18.64, 7.16),
}
#: Section 6.3: the hosts, and the median goodput of one under each scheme.
HOSTS, HOST_MBPS = 6, (14, 16, 15)


def _access(streams: int) -> Link:
    """A host's link. As in section 5.2.3, its gaps between bursts are divided by its streams.

    Its bursts are thinner in proportion, so every stream loses the same share of its packets.
    """
    packets_per_s = streams * ONE_STREAM_MBPS / 8e-6 / 1500
    burst_s = RTT_MS / 1e3
    bursts = LossChain.bursts(GAP_S / streams, burst_s, LOSSES_PER_BURST / packets_per_s / burst_s)
    loss = replace(bursts, dwell_sd_s=[GAP_SD_S / streams, 0.0])
    return Link(LINK_MBPS, 0, SYSTEMIC_BUFFER, loss=loss)


def scenario(hosts: Sequence[int], scheme: str, buffer_packets: int) -> Wiring:
    """Figure 3, given each host's streams. A lone stream is standard under every scheme."""

    def divisors(streams: int) -> list[int]:
        return {
            "unmodified": [1] * streams,
            "fractional": [streams] * streams,
            "combined": [1] + [J[buffer_packets] * streams] * (streams - 1),
        }[scheme]

    links = [Link(LINK_MBPS, RTT_MS / 2, buffer_packets), way_back(RTT_MS / 2, LINK_MBPS)]
    flows = [
        # The window bounds slow start, which no loss would end while the queue is endless.
        Connection([2 + host, 0], [1], "reno", {"divisor": divisor}, NS2, window_bytes=2**20)
        for host, streams in enumerate(hosts)
        for divisor in divisors(streams)
    ]
    return Wiring(SECONDS, [*links, *map(_access, hosts)], flows, warmup_s=WARMUP_S)


def streams_table() -> str:
    theirs = {1: "just over 25%", 6: "over 80%"}
    runs = run_each({(n, size): scenario([n], "unmodified", size) for n in theirs for size in J})

    def share(outcomes: list[Outcome]) -> str:
        return estimate((run.goodput_mbps() / LINK_MBPS for run in outcomes), ".0%")

    rows = ([n, *(share(runs[n, size]) for size in J), text] for n, text in theirs.items())
    return table(["streams", "endless queue", "50-packet queue", "paper"], rows)


def table_1() -> str:
    def lost(cross: int, scheme: str) -> str:
        pairs = zip(runs[cross, 1, "unmodified"], runs[cross, 12, scheme], strict=True)
        own = slice(cross)
        return estimate((1 - b.goodput_mbps(own) / a.goodput_mbps(own) for a, b in pairs), ".0%")

    runs = run_each(
        {
            (cross, streams, scheme): scenario([*[1] * cross, streams], scheme, SYSTEMIC_BUFFER)
            for cross in TABLE_1
            for streams, scheme in [(1, "unmodified"), *((12, scheme) for scheme in SCHEMES)]
        }
    )
    rows = (
        [n, *(beside(lost(n, it), f"{b:.0f}%") for it, b in zip(SCHEMES, theirs, strict=True))]
        for n, theirs in TABLE_1.items()
    )
    return table(["cross streams", *SCHEMES], rows)


def efficiency_table() -> str:
    def median_mbps(streams: int, scheme: str) -> str:
        hosts = [slice(host * streams, (host + 1) * streams) for host in range(HOSTS)]
        return estimate(
            (median(map(it.goodput_mbps, hosts)) for it in runs[streams, scheme]), ".1f"
        )

    counts = (2, 12)
    runs = run_each(
        {(n, it): scenario([n] * HOSTS, it, CONGESTIVE_BUFFER) for n in counts for it in SCHEMES}
    )
    rows = [[n, *(median_mbps(n, scheme) for scheme in SCHEMES)] for n in counts]
    return table(["streams of each host", *SCHEMES], [*rows, ["paper, 1 to 12", *HOST_MBPS]])


EXPERIMENTS = {
    "hacker-streams": streams_table,
    "hacker-table-1": table_1,
    "hacker-efficiency": efficiency_table,
}
