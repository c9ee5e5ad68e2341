from dataclasses import replace

import pytest

from pathlens.features import open_traffic
from pathlens.replay.simulation.path import PathModel, Stream
from pathlens.replay.simulation.runs import to_scenario
from pathlens.replay.simulation.scaling import Plan
from pathlens.replay.simulation.scenario import Capture
from pathlens.replay.simulation.simulator import record


@pytest.fixture(scope="session")
def path():
    """Makes a path: one CUBIC stream for 20 s at 12 Mb/s and 50 ms, with a buffer of 60 packets."""

    def path(**differences):
        return replace(PathModel(20, (Stream(50),), 12, 60), **differences)

    return path


@pytest.fixture
def captured(tmp_path):
    """Opens a capture of a path's transfer, in which the competing flows are unseen."""
    opened = []

    def captured(path, capture=None):
        scenario = to_scenario(path, Plan(1, path.duration_s, 0), seed=99)
        own = len(path.streams)
        flows = [replace(flow, captured=i < own) for i, flow in enumerate(scenario.flows)]
        file = tmp_path / f"{len(opened)}.pcap"
        record(replace(scenario, flows=flows), {file: capture or Capture()})
        opened.append(open_traffic([file]))
        return opened[-1]

    yield captured
    for traffic in opened:
        traffic.close()
