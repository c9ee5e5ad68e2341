"""Hold QUIC's loss against the queue's own counter, and its round trips against the sender's qlog.

ngtcp2 runs in the testbed's guest, and aioquic on the tests' simulated path. Then time `flows`
beside tshark, both with keys, on a download over loopback. That needs root.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import click

from benchmarks.process import machine, take_turns
from testbed.draws.programs import CERTIFY, quic, scenario_of
from testbed.lab.runs import run
from testbed.programs import PATHLENS, output_of, require
from testbed.scenario import KEY_LOG, Link
from testbed.tables import page_option, table, update_page
from tests.quic.network import Download, largest_flow, write_pcapng

HEADER = [
    *("sender", "drops", "lost: at the sender", "at the receiver", "both ends, no keys"),
    *("least RTT, ms: qlog", "pathlens", "mean: qlog", "pathlens"),
]
DOWNLOAD_BYTES = 3_000_000
#: Megabits a second, the round trip in milliseconds, and the queue's packets.
PATHS = {"cubic": (8, 30, 20), "bbr": (12, 80, 16)}
PACKET_BITS = 8 * 1280

DOWNLOAD = f"""set -e; ip link set lo up; ethtool -K lo tx-udp-segmentation off
head -c $1 /dev/zero >file; {CERTIFY}
gtlsserver -q 127.0.0.1 4433 key certificate & server=$!
tcpdump -Z root -B 262144 -i lo -w download.pcap udp & recorder=$!
trap 'sleep 2; kill $server $recorder; wait' 0; sleep 1
SSLKEYLOGFILE={KEY_LOG} gtlsclient -q --exit-on-all-streams-close 127.0.0.1 4433 https://localhost/file
"""


def row(name: str, drops: int, ends: list[Path], events: list[dict[str, Any]]) -> list[object]:
    keys = ends[0].with_name(KEY_LOG)
    flows = [*(largest_flow(end, keylog=keys) for end in ends), largest_flow(*ends)]
    data = (event.get("data", {}) for event in events)
    own_ms = [metrics["latest_rtt"] for metrics in data if metrics.get("latest_rtt")]
    rtts_ms = min(own_ms), flows[0].rtt_min_ms, fmean(own_ms), flows[0].rtt_mean_ms
    return [name, drops, *(flow.lost_segments for flow in flows), *(f"{ms:.1f}" for ms in rtts_ms)]


def ngtcp2_rows(folder: Path) -> Iterator[list[object]]:
    for control, (mbps, rtt_ms, packets) in PATHS.items():
        service = quic(DOWNLOAD_BYTES, server_options=f"--cc {control} --qlog-dir /job")
        scenario = scenario_of(service, Link(delay_ms=rtt_ms / 2), [])
        scenario["links"]["down"] |= Link(mbps=mbps, qdisc=f"pfifo limit {packets}")
        case = folder / control
        drops = run(scenario, case)["queues"]["down"]["drops"]
        records = next(case.glob("*.sqlog")).read_text().split("\x1e")[1:]
        # The testbed calls the client's host the sender.
        ends = [case / "receiver.pcap.zst", case / "sender.pcap.zst"]
        yield row(f"ngtcp2, {control}", drops, ends, [*map(json.loads, records)])


def aioquic_rows(folder: Path) -> Iterator[list[object]]:
    for control, (mbps, rtt_ms, packets) in zip(("cubic", "reno"), PATHS.values(), strict=True):
        download = Download(
            DOWNLOAD_BYTES,
            rtt_s=rtt_ms / 1e3,
            rate_bps=mbps * 1e6,
            queue_s=packets * PACKET_BITS / (mbps * 1e6),
            server={"congestion_control_algorithm": control},
        ).run()
        (folder / KEY_LOG).write_text(download.key_log.getvalue())
        ends = [write_pcapng(folder / end, download.frames(end)) for end in ("server", "client")]
        events = download.qlog("server")["traces"][0]["events"]
        yield row(f"aioquic, {control}", download.drops, ends, events)


def speed(folder: Path, megabytes: int) -> str:
    require("unshare", "ethtool", "tcpdump", "tshark", "gtlsserver", "gtlsclient")
    output_of("unshare", "-n", "sh", "-c", DOWNLOAD, "sh", megabytes * 10**6, cwd=folder)
    capture, keys = folder / "download.pcap", folder / KEY_LOG
    decrypt = "tshark", "-nr", capture, "-o", f"tls.keylog_file:{keys}", "-T", "fields"
    commands = {
        "pathlens": (PATHLENS, "flows", capture, "--keylog", keys),
        "tshark": (*decrypt, "-e", "quic.packet_number", "-e", "quic.ack.largest_acknowledged"),
    }
    own, peer = take_turns(dict(commands), folder, runs=1).values()
    return (
        f"With keys, `flows` reads a download of {megabytes:,} MB in {own.cpu_s:.1f} CPU seconds. "
        f"tshark takes {peer.cpu_s:.0f} to list its packet numbers and ACKs, "
        f"{peer.cpu_s / own.cpu_s:.0f} times as long, on {machine()}."
    )


@click.command(help=__doc__, context_settings={"show_default": True})
@click.option("--megabytes", type=click.IntRange(1), default=100, help="Of the timed download.")
@page_option
def main(megabytes: int, page: Path | None) -> None:
    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = [*ngtcp2_rows(folder), *aioquic_rows(folder)]
        text = f"{table(HEADER, rows)}\n\n{speed(folder, megabytes)}"
    print(text)
    if page:
        update_page(page, "quic", text)


if __name__ == "__main__":
    main()
