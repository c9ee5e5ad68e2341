"""A transfer on its path: described, changed, saved, wired up and simulated."""

from pathlens.path.change import Change
from pathlens.path.running import Run
from pathlens.path.scenario import Scenario, load_scenario

__all__ = ["Change", "Run", "Scenario", "load_scenario"]
