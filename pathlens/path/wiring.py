"""What to simulate. These types mirror `crates/sim/src/wiring.rs` field for field."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

import numpy as np

from pathlens.features.series import Floats
from pathlens.path.controller import Controller

Aqm = Literal["droptail", "red", "codel", "pie"]
SplitMethod = Literal["dch", "dch-pr", "bbh", "nh", "round-robin", "static"]
#: `biased` fills better links first; `even` loads them in proportion to capacity.
SplitPolicy = Literal["biased", "even"]

#: IPv4 and TCP headers with timestamps. Link rates count them.
HEADER_BYTES = 52
#: Scaling raises a burst's drop probability no further, or it would wipe out whole windows.
MAX_SCALED_DROP = 0.3


@dataclass(frozen=True)
class LossChain:
    """A Markov chain whose state sets the probability that a packet is dropped."""

    clock: Literal["time", "packet"]
    #: From row to column: rates per second (the diagonal is ignored), or probabilities per packet.
    transitions: Sequence[Sequence[float]]
    drop_probabilities: Sequence[float]
    #: The probability of starting in each state.
    initial: Sequence[float]
    #: Where given, a timed state lasts a normal time with this deviation, not an exponential one.
    dwell_sd_s: Sequence[float | None] = ()

    @classmethod
    def independent(cls, loss_rate: float) -> Self:
        return cls("packet", [[1.0]], [loss_rate], [1.0])

    @classmethod
    def bursts(cls, gap_s: float, burst_s: float, burst_loss: float, gap_loss: float = 0.0) -> Self:
        """Bursts and the gaps between them, both of exponential length with these means."""
        in_burst = burst_s / (gap_s + burst_s)
        rates = [[0.0, 1 / gap_s], [1 / burst_s, 0.0]]
        return cls("time", rates, [gap_loss, burst_loss], [1 - in_burst, in_burst])

    @classmethod
    def runs(cls, loss_rate: float, run_packets: float) -> Self:
        """Gilbert's model: runs of consecutive losses, of geometric length with this mean."""
        leave = 1 / run_packets
        enter = leave * loss_rate / (1 - loss_rate)
        steps = [[1 - enter, enter], [leave, 1 - leave]]
        return cls("packet", steps, [0.0, 1.0], [1 - loss_rate, loss_rate])

    @property
    def loss_rate(self) -> float:
        """The share lost, given that `initial` holds the long-run shares of the states."""
        return float(np.dot(self.initial, self.drop_probabilities))

    @property
    def changes_per_s(self) -> float:
        return float(np.dot(self.initial, self._exits())) if self.clock == "time" else 0.0

    def episode_rate(self, packets_per_s: float) -> float:
        """Losses per packet, counting at most one for each visit to a state that is soon left."""
        exits = self._exits() / (packets_per_s if self.clock == "time" else 1)
        drops = np.asarray(self.drop_probabilities)
        is_burst = drops > self.loss_rate
        return float(np.dot(self.initial, np.where(is_burst, np.minimum(drops, exits), drops)))

    def scaled(self, scale: float, keep_share: bool) -> Self:
        """The chain for packets that each stand for `scale`, losing as often in time or as much."""
        if scale == 1 or keep_share:
            return self
        if self.clock == "packet":
            return self.independent(min(1.0, self.episode_rate(1.0) * scale))
        drops = [
            max(p, min(1 - (1 - p) ** scale, MAX_SCALED_DROP)) for p in self.drop_probabilities
        ]
        return replace(self, drop_probabilities=drops)

    def _exits(self) -> Floats:
        transitions = np.asarray(self.transitions, dtype=float)
        return np.asarray(transitions.sum(axis=1) - transitions.diagonal())


@dataclass(frozen=True)
class Policer:
    """A token bucket that drops what exceeds it."""

    rate_mbps: float
    burst_bytes: float


@dataclass(frozen=True)
class Jitter:
    """Extra delay that keeps packets in order."""

    mean_ms: float
    #: Exponential, like the retries of a radio link, instead of uniform.
    long_tailed: bool = False
    #: How long one draw holds; 0 draws for each packet.
    hold_ms: float = 0.0


@dataclass(frozen=True)
class Reordering:
    """Holds single packets back, so that later ones pass them."""

    probability: float
    delay_ms: float


@dataclass(frozen=True)
class Split:
    """How packets are spread over parallel links, given by index."""

    links: Sequence[int]
    method: SplitMethod | Literal["spray"]
    policy: SplitPolicy = "biased"
    #: For `spray`: the probability that a flow goes from the row's link to the column's.
    steps: Sequence[Sequence[float]] = ()
    #: DCH's dials are of equal size, as in Ji's own runs, and not weighted by capacity.
    equal_dials: bool = False
    #: Load is averaged over this long, and rebalanced this often. Ji gives no value.
    period_s: float = 0.5


@dataclass(frozen=True)
class Steps:
    """A value for each step of time from the start. The last holds to the end."""

    step_s: float
    values: tuple[float, ...]

    def at(self, times_s: Floats) -> Floats:
        return np.take(self.values, (times_s / self.step_s).astype(int), mode="clip")


@dataclass(frozen=True)
class Batches:
    """A link that waits for its turn, as Wi-Fi does, and then sends what queued up meanwhile."""

    #: Each wait is uniform, from 0 to twice this.
    mean_wait_ms: float
    most_packets: int


@dataclass(frozen=True)
class Link:
    """One direction of a link. A packet meets loss, policer, queue and delay in that order."""

    #: The rate in IP bytes. Without one the link has no queue.
    rate_mbps: float | None = None
    delay_ms: float = 0.0
    #: How many packets of each class can wait behind the one being sent.
    buffer_packets: int = 1000
    aqm: Aqm = "droptail"
    #: Whether the AQM marks ECN-capable packets instead of dropping them.
    ecn: bool = False
    #: One queue for each weight, served by weighted fair queueing.
    class_weights: Sequence[float] = (1.0,)
    loss: LossChain | None = None
    policer: Policer | None = None
    jitter: Jitter | None = None
    reordering: Reordering | None = None
    #: A router at its far end. A packet crosses one of that router's links, then goes on its route.
    split: Split | None = None
    #: One queue for each flow in place of the classes, all of equal weight. They share the buffer.
    per_flow: bool = False
    #: Multiples of the rate over time.
    rate_factors: Steps | None = None
    #: A shaper's bucket: after a lull, this much leaves at once.
    burst_bytes: float = 0.0
    batches: Batches | None = None
    #: Further delay over time, as from a queue that other traffic fills.
    extra_delay_ms: Steps | None = None
    #: Marks every ECN-capable packet that finds this many waiting, as DCTCP expects.
    mark_packets: int | None = None


@dataclass(frozen=True)
class Stack:
    """The habits of a connection's two ends, apart from congestion control."""

    #: `rack` finds losses by time, with probes and undo; `sack` by three segments above a hole.
    #: The others have no SACK, and `timeout` no fast retransmit either.
    recovery: Literal["rack", "sack", "newreno", "tahoe", "timeout"] = "rack"
    #: The window is kept in bytes, as in ns-3, and grows by all that a cumulative ACK covers.
    byte_window: bool = False
    #: Segments leave in offloaded bursts of about a millisecond, the last with PSH.
    offload: bool = True
    #: Paces a congestion control that does not pace itself, as the `fq` qdisc does.
    pacing: bool = False
    ecn: bool = False
    #: The receiver acknowledges once this many segments are waiting.
    ack_every: int = 2
    delayed_ack_ms: float = 40.0
    #: The receiver acknowledges at once at the start, after a pause, and on PSH.
    quick_acks: bool = True
    #: The receiver discards a segment that a later one has overtaken to fill a hole (RFC 7323).
    paws: bool = False
    initial_window: int = 10
    #: The floor of the variance term of the retransmission timeout.
    min_rto_ms: float = 200.0


LINUX = Stack()
#: TCP as the RFCs before RACK describe it, and as ns-3 has it.
CLASSIC = Stack(recovery="sack", byte_window=True, offload=False, quick_acks=False)


@dataclass(frozen=True)
class Bursts:
    """An application that writes in bursts; they and the pauses between them are Pareto."""

    mean_on_s: float
    mean_off_s: float
    pareto_shape: float


@dataclass(frozen=True)
class SendBuffer:
    """A writer that fills its socket's buffer, and sleeps until ACKs have drained it far enough."""

    size_bytes: int
    wake_bytes: int


@dataclass(frozen=True)
class Turn:
    """Once all before it is acknowledged, the application waits and then writes this much."""

    wait_s: float
    size_bytes: int


@dataclass(frozen=True)
class Connection:
    """One TCP connection, which sends in one direction."""

    #: The links that its data crosses, and those that its ACKs cross, by index.
    forward: Sequence[int]
    reverse: Sequence[int]
    cc: str | type[Controller] = "cubic"
    #: Each congestion control lists its options at the top of its file in `crates/sim`.
    cc_options: Mapping[str, float] = field(default_factory=dict)
    stack: Stack = LINUX
    mss_bytes: int = 1448
    start_s: float = 0.0
    #: `start_s` counts from when this earlier flow finishes.
    after: int | None = None
    #: When the application stops writing.
    stop_s: float | None = None
    #: How much the application writes, rounded up to whole segments.
    size_bytes: int | None = None
    #: What it writes, in place of one size.
    turns: Sequence[Turn] = ()
    send_buffer: SendBuffer | None = None
    #: How fast the application writes.
    app_mbps: float | None = None
    #: It writes at `app_mbps` only during these, a segment at a time.
    app_bursts: Bursts | None = None
    #: The receive window.
    window_bytes: int | None = None
    traffic_class: int = 0
    #: In a scaled-down replay, how many real segments each one stands for.
    scale: float = 1.0
    #: Whether it appears in captures. Flow `i` goes to port 5001 + `i`.
    captured: bool = True
    #: Captured flows with the same number end at the same address.
    receiver_host: int = 0
    #: It paces, and never faster than this, in IP bytes.
    pacing_mbps: float | None = None


@dataclass(frozen=True)
class CrossTraffic:
    """Cross traffic that ignores loss: datagrams at a steady rate, switched on and off."""

    forward: Sequence[int]
    #: The rate while it is on.
    rate_mbps: float
    mean_on_s: float = 1.0
    #: 0 keeps it on.
    mean_off_s: float = 0.0
    #: Periods are Pareto with this shape, or else exponential.
    pareto_shape: float | None = None
    packet_bytes: int = 1000
    traffic_class: int = 0
    start_s: float = 0.0
    stop_s: float | None = None


@dataclass(frozen=True)
class Wiring:
    """The links and connections of one run."""

    duration_s: float
    links: Sequence[Link]
    flows: Sequence[Connection]
    sources: Sequence[CrossTraffic] = ()
    seed: int = 0
    #: Counting starts here; it is part of `duration_s`.
    warmup_s: float = 0.0
    #: The step of the timeline of each flow that is captured or endless.
    sample_s: float | None = None
    #: The run ends early once every captured flow that has a size or turns has finished.
    ends_with_work: bool = False


@dataclass(frozen=True)
class Capture:
    """Where a simulated capture is taken, and the clocks that show in it."""

    at: Literal["sender", "receiver"] = "sender"
    #: The step of the capture's own clock.
    resolution_ns: int = 1000
    #: The step of both hosts' TCP timestamps; without one the option is absent.
    tsval_tick_ms: float | None = 1.0
    #: How far ahead the receiver's clock is, which shows only in a capture taken there.
    receiver_offset_s: float = 0.0
    #: How fast the receiver's clock runs, which also shows in its TCP timestamps.
    receiver_skew_ppm: float = 0.0
