"""Import these from `pathlens.replay`."""

from pathlens.replay.simulation.simulator import *  # noqa: F403
