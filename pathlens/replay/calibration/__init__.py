"""From a capture to an ensemble of paths that could have produced it."""

from pathlens.replay.calibration.assumptions import Assumptions
from pathlens.replay.calibration.ensemble import Calibration, calibrate
from pathlens.replay.calibration.findings import Finding, Findings
from pathlens.replay.calibration.measurement import Withheld
from pathlens.replay.calibration.selection import Observed

__all__ = ["Assumptions", "Calibration", "Finding", "Findings", "Observed", "Withheld", "calibrate"]
