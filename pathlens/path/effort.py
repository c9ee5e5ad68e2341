"""How much simulation an answer may spend."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    #: Plausible paths, each of which replays the baseline and every change.
    members: int
    #: Runs that test each reading of the capture.
    trials: int
    #: The packets in one run; a faster or longer transfer is scaled down or shortened to fit.
    packets: float
    #: The paths that are also replayed beside a competitor which the capture does not show.
    probes: int = 4
    #: Divides the limits on how far a run is scaled down or shortened.
    coarseness: float = 1.0
    #: The ranking leaves out the schemes' rivals, and what a useless change would cost others.
    is_brief: bool = False


#: For one change; for a sweep or the ranking, which replay about ten; and for a first screen.
THOROUGH = Effort(members=20, trials=4, packets=150_000, probes=8)
BROAD = Effort(members=10, trials=3, packets=80_000, probes=6)
QUICK = Effort(members=4, trials=2, packets=20_000, probes=2, coarseness=4.0, is_brief=True)
