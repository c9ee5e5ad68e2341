"""What `detect` returns. Field names are the JSON keys; arrays exist for plots."""

from dataclasses import dataclass, field
from typing import Literal

from pathlens.features import Flow
from pathlens.features.series import Floats

SharingVerdict = Literal["shared", "false-shared", "inconclusive"]
Kind = Literal["disjoint", "partial", "separate-queues", "rtt-mismatch"]
DelaySource = Literal["timestamps", "rtt", "both-ends"]


@dataclass(frozen=True)
class Outcome:
    """One test's own answer for one pair of flows."""

    verdict: SharingVerdict
    #: From when the verdict held without a break, in seconds from the input's first packet.
    decided_at_s: float | None = None
    statistics: dict[str, float | None] = field(default_factory=dict)
    #: Why it is inconclusive, or what it fell back on.
    note: str | None = None


@dataclass(frozen=True)
class Cost:
    """What one congestion window for both flows of a false-shared pair would do to them."""

    #: Measured, in the order of the pair's flows.
    alone_mbps: tuple[float, float]
    #: Inferred: what each would get.
    shared_state_mbps: float
    formula: Literal["akella-1", "akella-2"]
    advice: Literal["share", "split"]


@dataclass(frozen=True)
class Uncoupling:
    """Inferred: two MPTCP subflows' total on disjoint bottlenecks, coupled (LIA) and not."""

    coupled_mbps: float
    uncoupled_mbps: float
    #: 0.74 means 74% more.
    gain: float


@dataclass(frozen=True)
class Stretch:
    """The verdict on two flows between two changes in their relation."""

    from_s: float
    until_s: float
    verdict: SharingVerdict
    kind: Kind | None
    confidence: float | None
    evidence: str


@dataclass(frozen=True)
class Pair:
    """The verdict on two flows. It is inferred from measured delays."""

    flows: tuple[int, int]
    verdict: SharingVerdict
    evidence: str
    kind: Kind | None = None
    #: The probability that the verdict is right; None when there is no verdict.
    confidence: float | None = None
    #: Of a `partial` pair, the flow that passes a second queue.
    extra_queue_flow: int | None = None
    #: Of a pair with no queue in common: whether one link serves them equally, as fq_codel does.
    #: None where the capture cannot tell.
    fair_queued: bool | None = None
    #: The longer base round trip over the shorter.
    rtt_ratio: float | None = None
    #: The weaker of the two flows' sources; `rtt` includes queues on the ACK path.
    delay_source: DelaySource | None = None
    cost: Cost | None = None
    uncoupling: Uncoupling | None = None
    tests: dict[str, Outcome] = field(default_factory=dict)
    #: Empty unless their relation changed. The pair's verdict is then that of the least shared.
    stretches: tuple[Stretch, ...] = ()
    #: The time in which both were examined.
    span_s: tuple[float, float] | None = field(default=None, metadata={"json": False})


@dataclass(frozen=True)
class Group:
    """The flows behind one bottleneck, whatever their round trips."""

    flows: tuple[int, ...]


@dataclass(frozen=True)
class Undecided:
    """A flow that is in no group, and why."""

    flow: int
    reason: str


@dataclass(frozen=True)
class Period:
    """A stretch of the capture in which the groups stayed the same."""

    from_s: float
    until_s: float
    groups: tuple[Group, ...]


@dataclass(frozen=True)
class Overlay:
    """A flow's measured queueing delay, shifted to lie on the others of its group."""

    flow: int
    time_s: Floats
    delay_ms: Floats


@dataclass(frozen=True)
class Sharing:
    """Which flows share a bottleneck."""

    #: The flows that were examined, largest first.
    flows: tuple[Flow, ...] = ()
    #: Every pair among the largest flows.
    pairs: tuple[Pair, ...] = ()
    #: Largest first.
    groups: tuple[Group, ...] = ()
    undecided: tuple[Undecided, ...] = ()
    #: Empty unless sharing changed during the capture.
    timeline: tuple[Period, ...] = ()
    #: What was not examined, and how to ask for it.
    left_out: tuple[str, ...] = ()
    #: For the flows that appear in `pairs`.
    overlays: tuple[Overlay, ...] = field(default=(), metadata={"json": False})
    #: The time from which its seconds count.
    origin_ns: int = field(default=0, metadata={"json": False})
