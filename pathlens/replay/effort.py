"""Import these from `pathlens.replay`."""

from pathlens.replay.simulation.effort import *  # noqa: F403
