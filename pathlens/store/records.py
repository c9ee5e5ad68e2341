"""Stored rows as typed values."""

from dataclasses import dataclass, field
from typing import Literal

Protocol = Literal["tcp", "rtp", "iperf3", "quic", "wireguard", "esp", "udp"]
Vantage = Literal["sender", "receiver", "middle", "both"]
Limit = Literal[
    "application", "receive-window", "congestion", "systemic-loss", "policer", "slow-start"
]


@dataclass(frozen=True, slots=True)
class Route:
    """A stretch of a flow's time with one delay floor. It lasts until the next begins."""

    start_s: float
    #: Under a queue a change is hidden, and may have come this much sooner or later.
    within_s: float
    #: Its delay, above that of the flow's shortest route.
    extra_ms: float


@dataclass(frozen=True, slots=True)
class Flow:
    """One direction of a connection or stream that carries data. Unknown is None, never 0.

    Its fields are the keys of `pathlens flows --json`, and their names end in their units.

    Attributes
    ----------
    id, protocol, src, src_port, dst, dst_port, vantage
        Which flow it is, and where it was captured.
    start_s, duration_s, data_bytes, goodput_mbps
        When it ran, and the distinct data that it carried.
    data_segments, lost_segments, retransmitted_segments, reordered_segments
        Counts of wire segments.
    base_rtt_ms, queue_delay_ms
        The path's round trip without queueing, and the mean forward queueing delay.
    limit, systemic_share
        Inferred: what held it back, and the share of its losses that no queue or policer caused.

    Examples
    --------
    >>> with pathlens.load("sample_traces/false-sharing.pcap.zst") as trace:
    ...     flow = trace.flows()[0]
    >>> flow.lost_segments, round(flow.base_rtt_ms)
    (39, 60)
    """

    id: int
    protocol: Protocol
    src: str
    src_port: int
    dst: str
    dst_port: int
    vantage: Vantage | None
    #: Subflows of one MPTCP connection have the same token.
    mptcp_token: int | None
    dscp: int | None
    #: Seconds from the first packet of the input.
    start_s: float
    duration_s: float
    #: A flow carries data, so 0 can only mean unknown, as from an RTT graph. It is null in JSON.
    data_bytes: int = field(metadata={"zero_is_null": True})
    data_segments: int | None
    lost_segments: int | None
    retransmitted_segments: int | None
    spurious_retransmissions: int | None
    reordered_segments: int | None
    #: Losses less than a round trip apart form one episode.
    loss_episodes: int | None
    ce_marked_segments: int | None
    rtt_min_ms: float | None
    rtt_mean_ms: float | None
    #: The whole path's round trip without queueing, wherever the capture was taken.
    base_rtt_ms: float | None
    queue_delay_ms: float | None
    #: What the queueing delay rests on; `rtt` includes queues on the ACK path.
    delay_source: Literal["timestamps", "rtt", "both-ends"] | None
    #: The step of the clock behind the queueing delay.
    delay_resolution_ms: float | None
    #: With both ends: how far the receiver's clock is ahead, if the path is symmetric.
    clock_offset_ms: float | None
    clock_skew_ppm: float | None
    goodput_mbps: float | None
    #: The payload of a full wire segment.
    mss_bytes: int | None
    sack: bool | None
    handshake_seen: bool | None
    acks_seen: bool | None
    max_window_bytes: int | None
    limit: Limit | None
    #: The share of the flow's time under each limit.
    limit_shares: dict[Limit, float]
    #: The share of its losses that neither a full queue nor a policer caused.
    systemic_share: float | None
    #: The rate and depth of the policer that dropped its segments, in IP bytes. Inferred.
    policer_mbps: float | None
    policer_burst_bytes: int | None
    #: What its input shows. tcptrace's totals and round trips show no segment's fate.
    detail: Literal["packets", "segments", "round-trips", "totals"] = "packets"
    handshake_rtt_ms: float | None = None
    #: For RTP, its source. For RTP and iperf3, the mean of RFC 3550's interarrival jitter.
    ssrc: int | None = None
    jitter_ms: float | None = None
    #: Inferred: the mean delay that a link added at any load. `queue_delay_ms` leaves it out.
    link_jitter_ms: float | None = None
    #: Inferred, of the whole flow. Empty unless its delay floor changed.
    routes: tuple[Route, ...] = ()
    #: For QUIC: whether its packets were opened, and if not why. `cut` is by the snap length.
    keys: Literal["read", "missing", "wrong", "cut"] | None = None

    @property
    def shows_resends(self) -> bool:
        """Whether it is a congestion-controlled transport whose ACKs can be read."""
        return self.protocol == "tcp" or self.keys == "read"

    @property
    def is_outline(self) -> bool:
        return self.detail in ("round-trips", "totals")


@dataclass(frozen=True)
class CaptureFile:
    path: str
    fingerprint: str | None = None
    frames: int | None = None
    #: Packets that the file itself says were dropped while capturing.
    dropped_packets: int | None = None
    #: Why reading stopped before the end.
    damage: str | None = None
    #: Frames at its start that another file has too. They come before `frames`, and were not read.
    repeated_frames: int | None = None


@dataclass(frozen=True)
class CaptureSet:
    """The files of one capture point, in time order, and what was counted in them."""

    kind: Literal["capture", "tcptrace", "qlog"]
    tracker_version: int
    digest: str
    files: tuple[CaptureFile, ...]
    filter: str | None = None
    first_ns: int | None = None
    last_ns: int | None = None
    frames: int | None = None
    filtered_frames: int | None = None
    tcp_packets: int | None = None
    tcp_connections: int | None = None
    tcp_payload_bytes: int | None = None
    udp_packets: int | None = None
    duplicate_packets: int | None = None
    misordered_packets: int | None = None
    offloaded_frames: int | None = None
    cut_option_packets: int | None = None
    missed_segments: int | None = None
    hurried_segments: int | None = None
    evicted_connections: int | None = None
    clock_steps: int | None = None
    #: QUIC connections whose packets could not be opened.
    sealed_connections: int | None = None
    #: Packets that reached no flow, by reason.
    skipped: dict[str, int] = field(default_factory=dict)
    #: The user's own. One without a value has an empty one.
    labels: dict[str, str] = field(default_factory=dict)
