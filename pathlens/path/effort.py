"""How much simulation an answer may spend."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Effort:
    #: Plausible paths, each of which replays the baseline and every change.
    members: int
    #: The packets in one run; a faster or longer transfer is scaled down or shortened to fit.
    packets: float
    #: The paths that are also replayed beside a competitor which the capture does not show.
    probes: int = 4
    #: Divides the limits on how far a run is scaled down or shortened.
    coarseness: float = 1.0
    #: The ranking leaves out the schemes' rivals, and what a useless change would cost others.
    is_brief: bool = False
    #: Calibration tries paths in runs of so many packets, up to so many runs or packets in all.
    trial_packets: float = 25_000
    most_trials: int = 400
    search_packets: float = 5e6


#: For one change; for a sweep or the ranking, which replay about ten; and for a first screen.
THOROUGH = Effort(members=20, packets=150_000, probes=8)
BROAD = Effort(members=10, packets=80_000, probes=6, search_packets=2e6)
QUICK = Effort(
    members=4,
    packets=20_000,
    probes=2,
    coarseness=4.0,
    is_brief=True,
    trial_packets=10_000,
    search_packets=4e5,
)
