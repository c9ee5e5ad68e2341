"""Which flows share a bottleneck."""

from pathlens.detect.analysis import detect
from pathlens.detect.archives import detect_by_capture
from pathlens.detect.published import PUBLISHED_TESTS
from pathlens.detect.results import (
    Cost,
    Group,
    Outcome,
    Overlay,
    Pair,
    Period,
    Sharing,
    Stretch,
    Uncoupling,
    Undecided,
)
from pathlens.detect.settings import QUICK, Settings

__all__ = [
    "PUBLISHED_TESTS",
    "QUICK",
    "Cost",
    "Group",
    "Outcome",
    "Overlay",
    "Pair",
    "Period",
    "Settings",
    "Sharing",
    "Stretch",
    "Uncoupling",
    "Undecided",
    "detect",
    "detect_by_capture",
]
