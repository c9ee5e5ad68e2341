"""Import these from `pathlens.replay`."""

from pathlens.replay.simulation.scenario import *  # noqa: F403
from pathlens.replay.simulation.scenario import CrossTraffic

Source = CrossTraffic
