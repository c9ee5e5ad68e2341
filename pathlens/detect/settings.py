"""What a user may choose."""

from dataclasses import dataclass

from pathlens.errors import UsageError


@dataclass(frozen=True)
class Settings:
    """The cut-offs that are matters of policy, and the budget."""

    #: Flows whose base round trips are further apart than this should not share state.
    rtt_ratio: float = 1.5
    #: The level of the intervals in Akella's tests.
    interval_level: float = 0.9
    #: The largest flows get a verdict for every pair; the others are only grouped.
    pairs_among: int = 16
    max_flows: int = 2000
    #: A capture with more segments than this is examined over its busiest stretch.
    max_segments: int = 4_000_000

    def __post_init__(self) -> None:
        if not self.rtt_ratio > 1:
            raise UsageError(f"the RTT ratio must be above 1, not {self.rtt_ratio}")
        if not 0 < self.interval_level < 1:
            raise UsageError(f"the interval level must lie in (0, 1), not {self.interval_level}")
        if min(self.pairs_among, self.max_flows) < 2:
            raise UsageError("it takes at least 2 flows to share a bottleneck")


#: About a second's work on any capture.
QUICK = Settings(pairs_among=6, max_flows=48, max_segments=400_000)
