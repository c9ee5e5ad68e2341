"""From a capture to an ensemble of paths that could have produced it."""

from pathlens.replay.calibration.assumptions import Assumptions
from pathlens.replay.calibration.ensemble import Calibration, calibrate
from pathlens.replay.calibration.estimates import Estimate, PathEstimates
from pathlens.replay.calibration.measurement import Withheld
from pathlens.replay.calibration.streams import Observed

__all__ = [
    "Assumptions",
    "Calibration",
    "Estimate",
    "Observed",
    "PathEstimates",
    "Withheld",
    "calibrate",
]
