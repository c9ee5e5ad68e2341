"""What is wrong with the capture, as opposed to the network, and what that does to the answers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pathlens import _core
from pathlens.features.traffic import Traffic
from pathlens.store import CaptureSet, queries
from pathlens.wording import counted

#: The headers of TCP with full options over IPv6 and one tunnel fit in this snap length.
GOOD_CAPTURE = "tcpdump -i IFACE -s 160 -B 65536 -w FILE.pcap"
HOW_TO_GET_KEYS = (
    "Start either end with SSLKEYLOGFILE=keys.log, capture from the handshake on, and give "
    "--keylog keys.log; or give an endpoint's qlog."
)


@dataclass(frozen=True)
class Finding:
    code: str
    count: int
    #: What was seen, as a phrase.
    what: str
    #: What it does to the answers.
    effect: str
    advice: str | None = None
    #: False where pathlens has fully made up for it.
    limits_answers: bool = True


@dataclass(frozen=True)
class Capture:
    """All the input, whatever time and flows are selected. None: the input does not say."""

    files: list[str]
    start_ns: int | None
    duration_s: float | None
    frames: int | None
    filtered_frames: int | None
    tcp_packets: int | None
    tcp_connections: int | None
    tcp_payload_bytes: int | None
    udp_packets: int | None
    #: Packets that reached no flow, by reason.
    skipped: dict[str, int]
    health: list[Finding]


def describe_capture(traffic: Traffic) -> Capture:
    sets = traffic.capture_sets
    ends_ns = [each.last_ns for each in sets if each.last_ns is not None]
    skipped = sum((Counter(each.skipped) for each in sets), Counter[str]())
    findings = [*_file_findings(sets), *_packet_findings(sets), *_clock_findings(traffic)]
    findings += [*_flow_findings(traffic), *_path_findings(traffic)]
    return Capture(
        files=[file.path for each in sets for file in each.files],
        start_ns=traffic.origin_ns if ends_ns else None,
        duration_s=(max(ends_ns) - traffic.origin_ns) / 1e9 if ends_ns else None,
        frames=_total(sets, "frames"),
        filtered_frames=_total(sets, "filtered_frames"),
        tcp_packets=_total(sets, "tcp_packets"),
        tcp_connections=_total(sets, "tcp_connections"),
        tcp_payload_bytes=_total(sets, "tcp_payload_bytes"),
        udp_packets=_total(sets, "udp_packets"),
        skipped=dict(skipped.most_common()),
        health=[finding for finding in findings if finding.count],
    )


def _total(sets: Sequence[CaptureSet], counter: str) -> int | None:
    known: list[int] = [count for each in sets if (count := getattr(each, counter)) is not None]
    return sum(known) if known else None


def _file_findings(sets: Sequence[CaptureSet]) -> Iterator[Finding]:
    files = [file for each in sets for file in each.files]
    count = sum(file.damage is not None for file in files)
    yield Finding(
        "cut-file",
        count,
        f"{counted(count, 'file')} cut off or damaged",
        "Packets after the damage are missing, so the last segments have no known fate.",
        "Stop tcpdump with Ctrl-C before copying its file.",
    )
    count = sum(file.dropped_packets or 0 for file in files)
    yield Finding(
        "recorded-drops",
        count,
        f"{counted(count, 'packet')} dropped by the capturing program",
        "They are not counted as loss, but resends among them go unseen.",
        f"Capture headers only, with a larger buffer: {GOOD_CAPTURE}",
    )
    count = sum(each.tracker_version < _core.TRACKER_VERSION for each in sets)
    yield Finding(
        "older-tracker",
        count,
        f"{counted(count, 'capture set')} ingested by an older release",
        "Their fates were decided by older rules, and their connections were not recorded.",
        "Ingest the captures into this store again.",
    )


def _packet_findings(sets: Sequence[CaptureSet]) -> Iterator[Finding]:
    count = _total(sets, "missed_segments") or 0
    yield Finding(
        "capture-drops",
        count,
        f"{counted(count, 'segment')} acknowledged but not captured",
        "They count as delivered. If resends were missed too, loss is undercounted.",
        f"Capture headers only, with a larger buffer: {GOOD_CAPTURE}",
    )
    count = _total(sets, "cut_option_packets") or 0
    yield Finding(
        "short-snap-length",
        count,
        f"TCP options cut off in {counted(count, 'packet')}",
        "Without their SACK blocks and timestamps, delay samples are fewer and fates less sure.",
        f"Keep more of each frame: {GOOD_CAPTURE}",
    )
    count = _total(sets, "duplicate_packets") or 0
    yield Finding(
        "duplicates",
        count,
        f"{counted(count, 'duplicate packet')} removed",
        "None: each packet counts once, and no copy is taken for a resend.",
        "Mirror one direction of each port, and capture on one interface rather than `any`.",
        limits_answers=False,
    )
    count = _total(sets, "misordered_packets") or 0
    yield Finding(
        "misordered-timestamps",
        count,
        f"{counted(count, 'packet')} out of time order",
        "None: they were sorted by time.",
        limits_answers=False,
    )
    count = _total(sets, "offloaded_frames") or 0
    yield Finding(
        "offload",
        count,
        f"{counted(count, 'offloaded frame')} split",
        "Counts are in wire segments. The segments of one frame share its timestamp.",
        "For exact timing: ethtool -K IFACE tso off gso off gro off",
        limits_answers=False,
    )
    count = (_total(sets, "hurried_segments") or 0) + (_total(sets, "evicted_connections") or 0)
    yield Finding(
        "over-limits",
        count,
        "more live flows or unacknowledged segments than the tracker holds",
        "The oldest were written out early, so some flows are split and some fates unknown.",
        "Select the traffic of interest with --filter.",
    )


def _flow_findings(traffic: Traffic) -> Iterator[Finding]:
    count = traffic.count(f"NOT {queries.SHOWS_FATES}")
    yield Finding(
        "tcptrace-outline",
        count,
        f"only tcptrace's totals or RTT samples for {counted(count, 'flow')}",
        "Loss and reordering are unknown, so nothing can be fitted or replayed. Resends and round "
        "trips are tcptrace's, which takes few samples during loss.",
        "Give the capture, or the time-sequence graphs of `tcptrace -nS`.",
    )
    yield from _key_findings(traffic)
    count = traffic.count("protocol = 'tcp' AND NOT handshake_seen")
    yield Finding(
        "no-handshake",
        count,
        f"no handshake for {counted(count, 'flow')}",
        "The MSS, the window scale and which end is the client are inferred.",
        "Start the capture before the transfer.",
    )
    count = traffic.count("NOT acks_seen")
    yield Finding(
        "one-way",
        count,
        f"no ACKs for {counted(count, 'flow')}",
        "There are no round trips, and every resend is taken to repair a loss.",
        "Capture both directions: filter with `host ADDRESS`, not `src` or `dst`.",
    )
    count = traffic.count(
        "protocol = 'tcp' AND delay_source = 'rtt' AND timestamps_bad IS NOT TRUE"
    )
    yield Finding(
        "rtt-only",
        count,
        f"no usable TCP timestamps in {counted(count, 'flow')}",
        "Their queueing delay comes from round trips, so it includes queues on the ACK path.",
        "Give the capture: tcptrace's output leaves timestamps out."
        if all(each.kind == "tcptrace" for each in traffic.capture_sets)
        else "Turn timestamps on at both hosts (Linux: sysctl net.ipv4.tcp_timestamps=1).",
    )


def _key_findings(traffic: Traffic) -> Iterator[Finding]:
    findings = {
        "missing": ("no-keys", "no keys for", HOW_TO_GET_KEYS),
        "wrong": (
            "wrong-keys",
            "keys that do not open",
            "Give the key log that an endpoint wrote during this capture, unedited.",
        ),
        "cut": (
            "cut-quic",
            "packets too short to be opened in",
            f"Capture whole packets, with -s 0. {HOW_TO_GET_KEYS}",
        ),
    }
    for keys, (code, what, advice) in findings.items():
        count = traffic.count(f"keys = '{keys}'")
        yield Finding(
            code,
            count,
            f"{what} {counted(count, 'QUIC flow')}",
            "Their resends and what held them back are unknown, and so is their loss unless both "
            "ends were captured.",
            advice,
        )


def _clock_findings(traffic: Traffic) -> Iterator[Finding]:
    captures = (each for each in traffic.capture_sets if each.kind == "capture")
    count = sum(it.frames or 0 for it in captures if it.frames != 1 and it.first_ns == it.last_ns)
    yield Finding(
        "no-timestamps",
        count,
        f"no time for any of {counted(count, 'frame')}, as in pcapng's simple packet blocks",
        "Counts stand, but there are no rates, delays or causes.",
        f"Capture with a program that records times: {GOOD_CAPTURE}",
    )
    count = _total(traffic.capture_sets, "clock_steps") or 0
    yield Finding(
        "clock-step",
        count,
        f"{counted(count, 'step')} of the capture's clock taken out",
        "Times after a step run on from those before it, and so differ from the file's.",
        "Let NTP slew the clock of the capturing host instead of stepping it.",
        limits_answers=False,
    )
    count = traffic.count("timestamps_bad")
    yield Finding(
        "bad-timestamps",
        count,
        f"TCP timestamps that jump or defy the round trip in {counted(count, 'flow')}",
        "Where they imply more delay than the round trip held, queueing delay is withheld.",
        "Capture at the sender, where round trips can stand in for them.",
    )
    count = traffic.count("handshake_slow")
    yield Finding(
        "slow-handshake",
        count,
        f"a handshake slower than the window and rate allow in {counted(count, 'flow')}",
        "A host delayed it, so it is not taken for the path's round trip.",
        limits_answers=False,
    )


def _path_findings(traffic: Traffic) -> Iterator[Finding]:
    count = traffic.count("sack_broken")
    yield Finding(
        "broken-sack",
        count,
        f"SACK blocks outside the data sent in {counted(count, 'flow')}",
        "A middlebox shifts sequence numbers but not SACK blocks. The sender cannot use them, "
        "and reordering and spurious retransmissions are undercounted.",
        "Turn off sequence number randomisation on the firewall.",
    )
    ((count, mtu_bytes),) = traffic.store.execute(
        "SELECT count(*), min(mtu_bytes) FROM event_rows WHERE event = 'icmp-too-big'"
    )
    yield Finding(
        "icmp-too-big",
        count,
        counted(count, "ICMP too-big message")
        + (f", for a path MTU of {mtu_bytes:,} bytes" if mtu_bytes else ""),
        "Larger segments were lost, and resent in smaller ones. Counts follow the new size.",
        "Clamp the MSS where the MTU narrows, as at a tunnel's entry.",
        limits_answers=False,
    )
