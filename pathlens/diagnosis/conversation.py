"""A conversation: all the connections from one client to one server port, and what they show."""

from dataclasses import dataclass, field
from itertools import dropwhile

from pathlens.diagnosis.terms import Cause, End, Outcome, Side, other_end

#: A queue that averages under this share of the round trip empties after each loss, and the link
#: then idles (Villamizar and Song 1994).
SHALLOW_QUEUE_RTTS = 0.06


@dataclass(frozen=True)
class Percentiles:
    p50_s: float
    p95_s: float
    max_s: float


@dataclass(frozen=True)
class Turns:
    """Requests that got an answer."""

    count: int
    server_time: Percentiles
    #: Before the request.
    client_time: Percentiles
    transfer_time: Percentiles
    #: Those that the server held far longer than the others, and for how long in all.
    slow_count: int
    slow_s: float


@dataclass(frozen=True)
class Stall:
    """A stretch in which one connection passed no new data."""

    start_s: float
    #: That by the capture's clock, in UTC and ISO 8601. None where the input has no dates.
    started: str | None
    duration_s: float
    cause: Cause
    #: Nobody was waiting: it is a pause of the client's, or of a stream's.
    is_idle: bool
    waiting: End
    client_port: int
    #: The frames before and after it. None where the input has no frames.
    first_frame: int | None
    last_frame: int | None
    wireshark_filter: str | None


@dataclass(frozen=True)
class Direction:
    """What one end sent. Sizes and delays are those of its largest flow."""

    sender: End
    data_bytes: int = 0
    data_segments: int = 0
    lost_segments: int = 0
    #: From mid-path: those of them that never reached the capture point.
    lost_upstream_segments: int | None = None
    loss_episodes: int = 0
    ce_marked_segments: int = 0
    timeouts: int = 0
    loss_probes: int = 0
    acks_seen: bool = True
    #: It is QUIC whose packets could not be opened.
    is_sealed: bool = False
    #: Whether delays or a token bucket gave its losses a cause.
    has_loss_causes: bool = True
    max_window_bytes: int | None = None
    max_flight_bytes: int | None = None
    queue_delay_ms: float | None = None
    #: Of its fastest short trains of packets, in IP bits. Behind a shaper, it is the line's rate.
    peak_rate_mbps: float | None = None
    policer_mbps: float | None = None
    black_hole_passes_bytes: int | None = None

    @property
    def receiver(self) -> End:
        return other_end(self.sender)


@dataclass(frozen=True)
class Waiting:
    """The waits with one cause, in which somebody was waiting."""

    seconds: float
    count: int
    longest_s: float
    #: The end whose packets were awaited for longest.
    sender: End


@dataclass(frozen=True)
class Failure:
    outcome: Outcome
    connections: int
    #: None in what an earlier release stored.
    side: Side | None


@dataclass(frozen=True)
class Lookups:
    """The questions to resolvers that led to its connections, or that it consists of."""

    #: Queries without a response, retries included.
    lost_queries: int
    #: The commonest, if any response was an error.
    error_code: int | None
    #: Of the last lookup that went wrong, or else of the last.
    resolver: str
    #: The shortest of those, since a search list only lengthens a name.
    name: str | None


@dataclass(frozen=True)
class Tier:
    """One conversation of a chain, in which each server waited for the next."""

    id: int
    server: str
    server_name: str | None
    server_port: int
    #: Without the time that it passed on.
    lost_s: float


@dataclass(frozen=True)
class Clues:
    """What a diagnosis rests on."""

    directions: dict[End, Direction]
    #: Longest first.
    waiting: dict[Cause, Waiting]
    #: The end that sent a stream at its own pace, if one did.
    streamer: End | None
    #: Commonest first.
    failures: list[Failure]
    #: By the names of the view `connection_events`.
    events: dict[str, int]
    icmp_mtu_bytes: int | None
    lookups: Lookups | None
    #: What failed first, as in the view `connections`.
    fell_back_from: str | None
    handshake_seen: bool
    #: The ends whose SYNs offered no window scaling.
    unscaled: list[End]
    #: That the client is the end that asks.
    role_probability: float
    #: Nothing timed the path apart from the ends' own time to reply.
    is_rtt_a_bound: bool
    #: The share of its capture's packets that the capture missed.
    missed_share: float

    @property
    def is_mostly_missed(self) -> bool:
        return 2 * self.missed_share > 1

    @property
    def is_one_way(self) -> bool:
        """Data without ACKs does not show that, if the other end's data is there."""
        both = self.directions.values()
        lacks_acks = not all(it.acks_seen or it.is_sealed for it in both)
        return lacks_acks and not all(it.data_bytes for it in both)

    @property
    def is_sealed(self) -> bool:
        return any(direction.is_sealed for direction in self.directions.values())

    def direction(self, cause: Cause) -> Direction:
        """The one whose packets were awaited in that cause's waits."""
        waiting = self.waiting.get(cause)
        return self.directions[waiting.sender if waiting else self.streamer or "client"]

    def count(self, event: str) -> int:
        return self.events.get(event, 0)


@dataclass(frozen=True)
class Conversation:
    #: The id of its first connection, in the view `connections`.
    id: int
    client: str
    server: str
    #: From a ClientHello or a lookup.
    server_name: str | None
    server_port: int
    #: `tcp` or `quic`, or `dns` for calls for names that led to no connection.
    protocol: str
    #: Its requests may overlap, as in HTTP/2, so its turns are no single requests.
    is_multiplexed: bool
    client_ports: list[int]
    connections: int
    failed_connections: int
    #: The commonest failure, if any connection failed.
    outcome: Outcome
    start_s: float
    duration_s: float
    data_bytes: int
    base_rtt_ms: float | None
    #: The one with most time.
    cause: Cause
    #: Longest first. They add up to the duration.
    seconds: dict[Cause, float]
    #: The time in which somebody was waiting: all but the client's pauses, and those of streams.
    waited_s: float
    #: That, less the time on a full link, and that which it passed on to another tier.
    lost_s: float
    #: The chain that it is one of, outermost first.
    tiers: list[Tier]
    turns: Turns | None
    #: The longest. Pauses come last, since they keep nobody waiting.
    stalls: list[Stall]
    clues: Clues = field(metadata={"json": False}, repr=False)

    @property
    def has_failed(self) -> bool:
        return self.outcome != "completed"

    @property
    def is_mostly_waiting(self) -> bool:
        return self.waited_s >= self.duration_s / 2

    @property
    def may_overlap(self) -> bool:
        return self.is_multiplexed and self.turns is not None and self.turns.count > 1

    def overflows_short_queue(self, sent: Direction) -> bool:
        most_ms = SHALLOW_QUEUE_RTTS * (self.base_rtt_ms or 0)
        is_short = sent.queue_delay_ms is not None and sent.queue_delay_ms < most_ms
        return is_short and sent.lost_segments > 0

    @property
    def later_tiers(self) -> list[Tier]:
        """Those that its server waited for."""
        return list(dropwhile(lambda tier: tier.id != self.id, self.tiers))[1:]
