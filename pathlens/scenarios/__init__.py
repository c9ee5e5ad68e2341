"""A transfer on its path as one object, to describe or calibrate, and to run, save or export."""

from pathlens.scenarios.running import Run
from pathlens.scenarios.scenario import Scenario, calibrate_scenario, load_scenario

__all__ = ["Run", "Scenario", "calibrate_scenario", "load_scenario"]
