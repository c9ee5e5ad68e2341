"""A transfer on its path: described, changed, saved, wired up and simulated."""

from pathlens.path.change import Change
from pathlens.path.controller import Controller
from pathlens.path.running import Run
from pathlens.path.scenario import Scenario, load_scenario

__all__ = ["Change", "Controller", "Run", "Scenario", "load_scenario"]
