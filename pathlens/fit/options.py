"""The choices that a user has in a fit."""

import math
from dataclasses import dataclass
from typing import Literal

from pathlens.errors import UsageError
from pathlens.fit.estimation.chains import MAX_STATES
from pathlens.fit.models import MODELS, Hacker

WhichLosses = Literal["systemic", "all"]

#: Hacker's model is always fitted beside the chosen one, but has no likelihood to be chosen by.
CHOOSABLE = tuple(kind for kind in MODELS if kind != Hacker.kind)


@dataclass(frozen=True)
class Effort:
    #: Of each capture, and of all captures before they are pooled.
    most_paths: int
    most_pooled: int
    most_flows_per_path: int
    most_packets: int
    most_losses: int
    most_states: int
    #: Models drawn for the intervals.
    draws: int
    bootstrap: bool
    #: Whether Hacker's analysis tests the laws of the gaps.
    tests_laws: bool


THOROUGH = Effort(
    most_paths=5,
    most_pooled=1000,
    most_flows_per_path=1000,
    most_packets=100_000_000,
    most_losses=20_000,
    most_states=4,
    draws=400,
    bootstrap=True,
    tests_laws=True,
)
QUICK = Effort(
    most_paths=2,
    most_pooled=8,
    most_flows_per_path=32,
    most_packets=10_000_000,
    most_losses=2_000,
    most_states=2,
    draws=100,
    bootstrap=False,
    tests_laws=False,
)


@dataclass(frozen=True, kw_only=True)
class FitOptions:
    #: `systemic` leaves out what full queues and policers dropped.
    losses: WhichLosses = "systemic"
    #: Take all flows for one path, whatever their hosts and round trips.
    pool: bool = False
    #: The keys of the labels that keep captures apart. Without any, all do, or with `pool` none.
    by: tuple[str, ...] = ()
    #: Fit only the path with this number, counted from 1 in the order of their data.
    path: int | None = None
    #: Take this kind of model, whatever the comparison says.
    model: str | None = None
    #: The MMPP's states; by default BIC decides.
    states: int | None = None
    #: For Hacker's analysis: the gap that separates bursts, by default found from the data.
    split_s: float | None = None
    hacker_states: int = Hacker.PAPERS_STATES
    #: Look at fewer losses, try no larger MMPPs, and skip the bootstrap and the tests of laws.
    quick: bool = False
    seed: int = 0

    def __post_init__(self) -> None:
        if self.losses not in ("systemic", "all"):
            raise UsageError(f"the losses must be systemic or all, not {self.losses!r}")
        if self.model is not None and self.model not in CHOOSABLE:
            raise UsageError(f"the model must be one of {', '.join(CHOOSABLE)}")
        if self.states is not None and not 2 <= self.states <= MAX_STATES:
            raise UsageError(f"an MMPP has 2 to {MAX_STATES} states, not {self.states}")
        if self.split_s is not None and not 0 < self.split_s < math.inf:
            raise UsageError(f"the split between bursts must be above 0 s, not {self.split_s}")
        if self.hacker_states < 2:
            raise UsageError(f"Hacker's model has at least 2 states, not {self.hacker_states}")
        if self.seed < 0:
            raise UsageError(f"the seed must be 0 or more, not {self.seed}")

    @property
    def effort(self) -> Effort:
        return QUICK if self.quick else THOROUGH
