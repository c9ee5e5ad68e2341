"""Import these from `pathlens.replay`."""

from pathlens.replay.prediction.links_file import *  # noqa: F403
