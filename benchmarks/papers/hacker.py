"""Hacker, Noble and Athey: parallel streams under systemic loss."""

from dataclasses import replace

from benchmarks.papers.common import NS2, beside, mean_mbps, run_each, way_back
from pathlens.replay.simulation.scenario import Connection, Link, LossChain, Scenario
from testbed.tables import table

LINK_MBPS = 100
CONGESTIVE_BUFFER, SYSTEMIC_BUFFER = 50, 100_000
#: The combined scheme's j in the systemic-loss runs.
J = 10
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


def _access(streams: int, all_streams: int) -> Link:
    """A host's link. As in section 5.2.3, its gaps between bursts are divided by its streams."""
    packets_per_s = streams * min(ONE_STREAM_MBPS, LINK_MBPS / all_streams) / 8e-6 / 1500
    burst_s = RTT_MS / 1e3
    bursts = LossChain.bursts(GAP_S / streams, burst_s, LOSSES_PER_BURST / packets_per_s / burst_s)
    loss = replace(bursts, dwell_sd_s=[GAP_SD_S / streams, 0.0])
    return Link(LINK_MBPS, 0, SYSTEMIC_BUFFER, loss=loss)


def scenario(streams: int, scheme: str, cross: int, buffer_packets: int) -> Scenario:
    """Figure 3. The cross streams come first, each from a host of its own."""
    links = [Link(LINK_MBPS, RTT_MS / 2, buffer_packets), way_back(RTT_MS / 2, LINK_MBPS)]
    links += [_access(count, streams + cross) for count in [1] * cross + [streams]]
    divisors = {
        "unmodified": [1] * streams,
        "fractional": [streams] * streams,
        "combined": [1] + [J * streams] * (streams - 1),
    }
    hosts = [*range(cross), *[cross] * streams]
    flows = [
        # The window bounds slow start, which no loss would end while the queue is endless.
        Connection([2 + host, 0], [1], "reno", {"divisor": divisor}, NS2, window_bytes=2**20)
        for host, divisor in zip(hosts, [1] * cross + divisors[scheme], strict=True)
    ]
    return Scenario(SECONDS, links, flows, warmup_s=WARMUP_S)


def streams_table(seeds: int = 3) -> str:
    buffers = (SYSTEMIC_BUFFER, CONGESTIVE_BUFFER)
    theirs = {1: "just over 25%", 6: "over 80%"}
    runs = run_each(
        {(n, size): scenario(n, "unmodified", 0, size) for n in theirs for size in buffers}, seeds
    )
    rows = (
        [n, *(f"{mean_mbps(runs[n, size], slice(None)) / LINK_MBPS:.0%}" for size in buffers), text]
        for n, text in theirs.items()
    )
    return table(["streams", "ours, endless queue", "ours, 50-packet queue", "paper"], rows)


def table_1(seeds: int = 3) -> str:
    settings = [(1, "unmodified"), *((12, scheme) for scheme in SCHEMES)]
    runs = run_each(
        {
            (cross, streams, scheme): scenario(streams, scheme, cross, SYSTEMIC_BUFFER)
            for cross in TABLE_1
            for streams, scheme in settings
        },
        seeds,
    )
    rows = []
    for cross, theirs in TABLE_1.items():
        before, *after = (mean_mbps(runs[cross, *each], slice(cross)) for each in settings)
        pairs = zip(after, theirs, strict=True)
        rows.append([cross, *(beside(f"{1 - a / before:.0%}", f"{b:.0f}%") for a, b in pairs)])
    return table(["cross streams", *SCHEMES], rows)


EXPERIMENTS = {"hacker-streams": streams_table, "hacker-table-1": table_1}
