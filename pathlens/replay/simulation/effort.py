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
    #: Divides the limits on how far a run is scaled down or shortened.
    coarseness: float = 1.0


#: For one change; for a sweep or the ranking, which replay about ten; and for a first screen.
THOROUGH = Effort(members=20, trials=4, packets=150_000)
BROAD = Effort(members=10, trials=3, packets=80_000)
QUICK = Effort(members=6, trials=2, packets=40_000, coarseness=4.0)
